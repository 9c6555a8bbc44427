"""Each access's worst request: its bank conflicts, or how well it coalesces."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from typing_extensions import TypedDict

from autocuda.binary.basis import Basis
from autocuda.binary.lanes.assumptions import Assumptions
from autocuda.binary.lanes.values import Data, Unknown
from autocuda.binary.lanes.walk import Effort, Observer, Sample, Walk
from autocuda.binary.launch import Launch
from autocuda.binary.memory.access import Access, Kind, Space, accesses_of
from autocuda.binary.memory.costs import (
    BANK_BYTES,
    ROW_BYTES,
    SECTOR_BYTES,
    by_warp,
    costs,
    usual_stride,
)
from autocuda.binary.program import Program
from autocuda.binary.sass.flow import code_in

Verdict = Literal["clean", "conflict", "uncoalesced", "unknown", "never_runs"]

_PATIENCE, _STEPS_EACH, _MORE_STEPS = 150, 4, 4_000


class Finding(TypedDict):
    """One access, by its worst request from a warp.

    `cost` and `ideal` are in wavefronts for shared memory, and in 32-byte sectors for global.
    `count` takes in those that differ only in their offset. `stride` is the usual distance between
    neighbouring lanes, in bytes. `on_path` is false for code that the assumed arguments pass by,
    such as a loop's remainder. `split` marks a cp.async that costs more because its rows do not
    land on multiples of 128 bytes.
    """

    offset: int
    count: int
    instruction: str
    place: str | None
    loop_depth: int
    space: Space
    kind: Kind
    width: int
    verdict: Verdict
    ways: int | None
    cost: int | None
    ideal: int | None
    stride: int | None
    split: bool
    on_path: bool
    basis: Basis
    reason: str | None


def cause_in_words(finding: Mapping[str, Any]) -> str:
    if finding["split"]:
        return "as cp.async's rows land off multiples of 128 B"
    return f"lanes {finding['stride']:,} B apart"


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """The first of each run of equals, such as an unrolled loop makes, with their count."""
    groups: dict[tuple[object, ...], Finding] = {}
    for finding in findings:
        key = tuple(v for name, v in finding.items() if name not in ("offset", "instruction"))
        if key in groups:
            groups[key]["count"] += 1
        else:
            groups[key] = finding.copy()
    return list(groups.values())


class WarpRequest(NamedTuple):
    """A sample's worst warp. They sort from best to worst."""

    waste: float
    ways: int
    cost: int
    ideal: int
    stride: int
    split: bool


@dataclass
class Seen:
    access: Access
    worst: WarpRequest | None = None
    lost: Unknown | None = None
    assumed: int = 0
    known: set[object] = field(default_factory=set)


class Pricer:
    """Prices each distinct pattern once: most accesses differ only by a constant."""

    def __init__(self) -> None:
        self._prices: dict[object, tuple[WarpRequest, int, int]] = {}

    def key(self, sample: Sample) -> object:
        access, threads = sample.access, sample.threads.tobytes()
        if access.direct:
            sides = (_shape(each, ROW_BYTES) for each in (sample.addresses, sample.others))
            return access, threads, *sides
        step = max(access.width, BANK_BYTES if access.space == "shared" else SECTOR_BYTES)
        return access, threads, _shape(sample.addresses, step)

    def price(self, key: object, sample: Sample) -> tuple[WarpRequest, int, int]:
        """The worst request, and the block's whole cost and ideal."""
        if key not in self._prices:
            access = sample.access
            requests = by_warp(sample.addresses, sample.threads, sample.others)
            actual, ideal, ways = costs(access, requests)
            warp = int((actual / ideal + actual / 1024).argmax())
            cost, least = int(actual[warp]), int(ideal[warp])
            stride = usual_stride(requests.addresses[warp], requests.active[warp])
            split = access.direct and bool(
                costs(access._replace(direct=False), requests).actual[warp] < cost
            )
            worst = WarpRequest(cost / least, int(ways.max()), cost, least, stride, split)
            self._prices[key] = worst, int(actual.sum()), int(ideal.sum())
        return self._prices[key]


def _shape(addresses: Data, step: int) -> tuple[int, bytes]:
    if not isinstance(addresses, np.ndarray):
        return addresses % step, b""
    return int(addresses[0]) % step, (addresses - addresses[0]).tobytes()


class Patterns(Observer):
    """`shared_reach` is the end of the shared addresses that it surely uses, from the first."""

    def __init__(self, program: Program, launch: Launch) -> None:
        self._program, self.assumed = program, Assumptions(program, launch)
        self._pricer = Pricer()
        self._seen: dict[tuple[int, int, bool], Seen] = {}
        self.shared_reach = 0
        self._sites = [
            (instruction, access)
            for instruction in code_in(program.flow.reachable)
            for access in accesses_of(instruction.op)
        ]
        if self._sites:
            steps = _STEPS_EACH * len(program.instructions) + _MORE_STEPS
            self._walk = Walk(program, self.assumed, self, Effort(_PATIENCE, steps))

    def saw(self, sample: Sample) -> bool:
        access = sample.access
        seen = self._seen.setdefault((sample.offset, access.operand, sample.on_path), Seen(access))
        seen.assumed |= sample.assumed
        if (key := self._pricer.key(sample)) in seen.known:
            return False
        seen.known.add(key)
        worst = self._pricer.price(key, sample)[0]
        if not seen.worst or worst[:3] > seen.worst[:3]:
            seen.worst, seen.access = worst, access
        if (
            access.space == "shared"
            and sample.on_path
            and not (sample.address_rests_on | sample.assumed)
        ):
            last = np.max(np.where(sample.threads, sample.addresses, 0))
            self.shared_reach = max(self.shared_reach, int(last) + access.width)
        return True

    def lost(self, offset: int, access: Access, why: Unknown, on_path: bool) -> None:
        seen = self._seen.setdefault((offset, access.operand, on_path), Seen(access))
        seen.lost = seen.lost or why

    def findings(self) -> list[Finding]:
        program, findings = self._program, []
        for instruction, access in self._sites:
            on_path = (instruction.offset, access.operand, True) in self._seen
            seen = self._seen.get((instruction.offset, access.operand, on_path))  # or a detour's
            if (
                not seen
                and access.space == "generic"
                and program.flow.block_at(instruction.offset) in self._walk.visited
            ):
                continue  # it is in local memory
            finding: Finding = {
                "offset": instruction.offset,
                "count": 1,
                "instruction": instruction.text,
                "place": program.place(instruction.offset),
                "loop_depth": program.depth(instruction.offset),
                "space": (seen.access if seen else access).space,
                "kind": access.kind,
                "width": access.width,
                "verdict": "never_runs",
                "ways": None,
                "cost": None,
                "ideal": None,
                "stride": None,
                "split": False,
                "on_path": on_path,
                "basis": "exact",
                "reason": "no thread of this block reaches it",
            }
            if seen:
                self._judge(finding, seen)
            elif not self._walk.complete:
                finding["verdict"], finding["basis"] = "unknown", "unknown"
                finding["reason"] = "its control flow could not be followed"
            findings.append(finding)
        return findings

    def _judge(self, finding: Finding, seen: Seen) -> None:
        if seen.lost or not seen.worst:
            why = f"the address is unknown, as {seen.lost.reason}" if seen.lost else None
            finding["verdict"], finding["basis"], finding["reason"] = "unknown", "unknown", why
            return
        worst = seen.worst
        finding["cost"], finding["ideal"], finding["stride"] = worst.cost, worst.ideal, worst.stride
        if finding["space"] == "shared":
            finding["ways"] = worst.ways
            finding["verdict"] = "conflict" if worst.ways > 1 else "clean"
        else:  # one sector more is only a start that is not aligned
            wasteful = worst.cost >= 2 * worst.ideal and worst.cost > worst.ideal + 1
            finding["verdict"] = "uncoalesced" if wasteful else "clean"
        finding["split"] = worst.split
        assumed = self.assumed.in_words(seen.assumed)
        if worst.split:
            assumed.append("the GPU splits cp.async as an H100 does")
        finding["basis"] = "estimate" if assumed else "exact"
        finding["reason"] = f"assuming that {', and '.join(assumed)}" if assumed else None
