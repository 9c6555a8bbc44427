"""Names what limits a kernel, from its counters. docs/profile.md gives the rules in words.

A kernel takes as long as its busiest unit needs, unless it fails to keep that unit fed. So the
questions are whether some unit is near its peak; if one is, whether its work is wasted; and if
none is, why not.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from autocuda.profile.capture import Counters, ProfiledKernel
from autocuda.profile.counters import MEMORIES, PIPES, STALL, STALLS, UNITS, shown

UNKNOWN = "unknown"

SATURATED = 70  # percent of its peak; DRAM itself tops out at about 90
TENSOR_SATURATED = 60  # its peak leaves no time for a prologue or an epilogue
LAUNCH_SECONDS = 2.5e-6  # about what an empty kernel takes
FEW_WARPS = 35  # percent occupancy

_BLOCK_LIMITS = {
    "blocks_by_shared": ("shared", "shared memory", "shared_bytes"),
    "blocks_by_registers": ("registers", "registers", "registers"),
    "blocks_by_slots": ("block-size", "its number of block slots", "threads"),
}
_STALL_CAUSES = {
    "memory": ("long_scoreboard", "lg_throttle", "tex_throttle", "drain"),
    "barrier": ("barrier", "membar", "sleeping"),
    "shared": ("short_scoreboard", "mio_throttle"),
    "fetch": ("no_instruction", "imc_miss", "branch_resolving"),
}


@dataclass(frozen=True)
class Symptom:
    kind: str  # the class
    cause: str  # narrows it, for the advice
    summary: str
    evidence: tuple[str, ...]  # the keys of the counters that show it


def diagnose(counters: Counters) -> list[Symptom]:
    """The bottleneck, and then whatever else would hold the kernel back once that is gone."""
    if unit := _saturated(counters):
        first = _tail(counters) if unit not in ("dram", "l2", "memory") else None
        first = first or _at_its_peak(counters, unit)
    else:
        first = _too_short(counters) or _tail(counters) or _starved(counters)
    if first.kind == "launch-overhead":
        return [first]
    others = _found(counters, _conflicts, _divergence, _uncoalesced, _spills, _tail)
    return [first, *(other for other in others if other.cause != first.cause)]


def short_launches(kernels: list[ProfiledKernel]) -> Symptom | None:
    """Many small kernels may together matter more than the largest one."""
    total = sum(kernel.seconds or 0 for kernel in kernels)
    short = sum(kernel.seconds or 0 for kernel in kernels if _too_short(kernel.counters))
    if not short or short < 0.3 * total:
        return None
    why = f"{short / total:.0%} of the kernels' time is in launches of a few microseconds"
    return Symptom("launch-overhead", "launch", why, ())


def _found(c: Counters, *rules: Callable[[Counters], Symptom | None]) -> list[Symptom]:
    return [finding for rule in rules if (finding := rule(c))]


def _busiest(c: Counters, keys: Iterable[str]) -> str | None:
    return max((key for key in keys if key in c), key=c.__getitem__, default=None)


def _saturated(c: Counters) -> str | None:
    unit = _busiest(c, [*MEMORIES, *PIPES])
    summary = _busiest(c, ("memory", "compute"))
    if summary and (not unit or c[summary] > c[unit] + 5):
        unit = summary  # a unit that has no counter of its own here
    if not unit:
        return None
    # The traffic that feeds the tensor cores rises with their rate, as does L2's with DRAM's.
    if c.get("tensor", 0) >= max(TENSOR_SATURATED, c[unit] - 10):
        return "tensor"
    if unit == "l2" and c.get("dram", 0) >= max(SATURATED, c[unit] - 10):
        return "dram"
    if unit == "issue" and (pipe := _busiest(c, PIPES.keys() - {"issue"})):
        unit = pipe if c[pipe] >= max(SATURATED, c[unit] - 10) else unit
    return unit if c[unit] >= SATURATED else None


def _at_its_peak(c: Counters, unit: str) -> Symptom:
    busy = f"{UNITS[unit]} is {c[unit]:.0f}% busy"
    waste = None
    if unit in ("l1", "lsu", "memory"):
        waste = _conflicts(c) or _uncoalesced(c) or _spills(c)
    elif unit in MEMORIES:
        waste = _contention(c) or _spills(c) or _uncoalesced(c)
    if not waste and unit not in ("tensor", "memory", *MEMORIES):
        waste = _divergence(c) or (_conflicts(c) if unit == "valu" else None)
    if waste:
        kind = "bandwidth" if waste.kind == "latency" else waste.kind
        return Symptom(kind, waste.cause, f"{busy}, and {waste.summary}", (unit, *waste.evidence))
    if unit == "l1" and "conflict_time" not in c and "conflict_ways" not in c:
        why = f"{busy}, but no counter says whether with bank conflicts"
        return Symptom(UNKNOWN, UNKNOWN, why, (unit,))
    if unit == "memory" or unit in MEMORIES:
        return Symptom("bandwidth", unit, busy, (unit, "dram_rate", "l2_hits", "sector_ratio"))
    return Symptom("pipe", unit, busy, (unit, "issue", "lanes"))


def _starved(c: Counters) -> Symptom:
    """No unit is near its peak, as far as the counters go."""
    memory, compute = _busiest(c, ("memory", "dram")), _busiest(c, ("compute", "valu"))
    if found := _found(c, _contention, _conflicts):
        return found[0]
    if not memory or not compute:
        lacking = "the memory system" if compute else "the pipes" if memory else "any unit"
        return Symptom(UNKNOWN, UNKNOWN, f"no counter says how busy {lacking} is", ())
    if divergence := _divergence(c):
        return divergence
    if c.get("tensor", 0) >= 25:  # such kernels keep few warps by design, and pipeline instead
        why = f"the tensor pipe is only {c['tensor']:.0f}% busy, and waits for its operands"
        return Symptom("latency", "tensor-feed", why, ("tensor", *_stalls(c)[:2]))
    if "occupancy" not in c:
        why = "no unit is near its peak, but no counter says whether there are enough warps"
        return Symptom(UNKNOWN, UNKNOWN, why, ())
    return _few_warps(c) or _waiting(c)


def _too_short(c: Counters) -> Symptom | None:
    if c.get("seconds", math.inf) > 2 * LAUNCH_SECONDS:
        return None
    why = f"it runs for only {shown('seconds', c['seconds'])}, much of it the cost of any launch"
    return Symptom("launch-overhead", "launch", why, ("seconds", "blocks", "sm_active"))


def _tail(c: Counters) -> Symptom | None:
    if "sm_active" not in c or "seconds" not in c:
        return None
    if c.get("blocks", math.inf) < c.get("sms", 0):
        if c["blocks"] > 0.75 * c["sms"]:
            return None
        why = f"{c['blocks']:.0f} blocks cannot fill {c['sms']:.0f} SMs"
        return Symptom("occupancy", "grid", why, ("blocks", "sms", "sm_active", "occupancy"))
    waves, evidence = c.get("waves", math.inf), ("sm_active", "waves", "blocks", "sms")
    part_wave = 1 <= waves < 4 and waves % 1 <= 0.5
    if 100 - c["sm_active"] - 100 * LAUNCH_SECONDS / c["seconds"] >= 25:
        why = (
            f"an SM is idle for {100 - c['sm_active']:.0f}% of the time, while the last blocks run"
        )
        # A last wave of equal blocks costs at most one wave's time.
        by_wave = part_wave and c["sm_active"] >= 90 * waves / (math.floor(waves) + 1)
        return Symptom("tail", "last-wave" if by_wave else "imbalance", why, evidence)
    thin = c.get("occupancy", 100) < 0.75 * c.get("occupancy_limit", 0)
    if part_wave and waves % 1 and thin and not _saturated(c):
        why = f"its blocks make {waves:.2f} waves, and the last leaves the SMs mostly empty"
        return Symptom("tail", "last-wave", why, ("waves", "occupancy", "occupancy_limit"))
    return None


def _conflicts(c: Counters) -> Symptom | None:
    ways = c.get("conflict_ways")
    if "conflict_time" in c:
        if c["conflict_time"] < 20:
            return None
        why = f"bank conflicts take {c['conflict_time']:.0f}% of the time"
    elif ways and c.get("l1", 0) * (1 - 1 / ways) >= 40:
        why = f"bank conflicts make shared memory do {ways:.1f} times the work"
    else:
        return None
    stalls = (f"{STALL}{key}" for key in _STALL_CAUSES["shared"])
    return Symptom("bank-conflicts", "banks", why, ("conflict_ways", "conflict_time", *stalls))


def _divergence(c: Counters) -> Symptom | None:
    # Beside tensor cores, the lone lane is a producer that issues copies and polls barriers.
    if c.get("lanes", 100) > 60 or c.get("tensor", 0) >= 25:
        return None
    why = f"only {c['lanes']:.0f}% of a warp's lanes work in an instruction"
    cause = "small-blocks" if c.get("threads", 32) < 32 else "branches"
    return Symptom("divergence", cause, why, ("lanes", "threads"))


def _uncoalesced(c: Counters) -> Symptom | None:
    if c.get("sector_ratio", 1) < 2 or c.get("local_share", 0) > 50 or c.get("tensor", 0) >= 25:
        return None
    why = f"uncoalesced accesses touch {c['sector_ratio']:.1f} times the sectors that they need"
    return Symptom("bandwidth", "uncoalesced", why, ("sector_ratio", "dram_rate"))


def _spills(c: Counters) -> Symptom | None:
    if c.get("local_share", 0) < 30 or c.get("tensor", 0) >= 25:
        return None
    why = f"{c['local_share']:.0f}% of its loads' and stores' sectors are local memory"
    return Symptom("bandwidth", "local", why, ("local_share", "registers"))


def _contention(c: Counters) -> Symptom | None:
    """A slice takes some cycles for each atomic on one address, so it is full well under 100%."""
    if c.get("atomics", 0) < 25:
        return None
    return Symptom("latency", "atomics", "atomics queue up in L2", ("atomics", *_stalls(c)[:1]))


def _few_warps(c: Counters) -> Symptom | None:
    if c["occupancy"] > FEW_WARPS:
        return None
    why = f"at {c['occupancy']:.0f}% occupancy, too few warps hide each other's waits"
    evidence = ("occupancy", "occupancy_limit", *_stalls(c)[:1])
    if c.get("waves", 1) < 0.6:
        why += f"; the grid fills {c['waves']:.0%} of the GPU"
        return Symptom("occupancy", "grid", why, (*evidence, "blocks", "waves"))
    limit = min((key for key in _BLOCK_LIMITS if key in c), key=c.__getitem__, default=None)
    if not limit or c.get("occupancy_limit", 0) > 50:
        return Symptom("occupancy", "warps", why, (*evidence, "registers", "shared_bytes"))
    cause, words, resource = _BLOCK_LIMITS[limit]
    why += f"; an SM is limited by {words}"
    return Symptom("occupancy", cause, why, (*evidence, limit, resource))


def _waiting(c: Counters) -> Symptom:
    why, cause = "no unit is near its peak, though there are warps enough", "any"
    if stalls := _stalls(c):
        stall = stalls[0].removeprefix(STALL)
        why = f"no unit is near its peak: warps wait for {STALLS[stall]}"
        why += f" {c[stalls[0]]:.0f}% of the time"
        cause = next((name for name, own in _STALL_CAUSES.items() if stall in own), "dependency")
    return Symptom("latency", f"{cause}-wait", why, (*stalls[:2], "occupancy", "dram_rate"))


def _stalls(c: Counters) -> list[str]:
    return sorted((key for key in c if key.startswith(STALL)), key=lambda key: -c[key])
