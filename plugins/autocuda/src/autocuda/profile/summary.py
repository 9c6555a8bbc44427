"""A capture as one JSON value: its kernels by time, and the diagnosis of the one that matters."""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from autocuda.core.errors import Refusal, name_some
from autocuda.core.words import clip
from autocuda.profile import ncu, rocprof
from autocuda.profile.advice import advise
from autocuda.profile.bottleneck import UNKNOWN, diagnose, short_launches
from autocuda.profile.capture import NCU, Capture, Line, ProfiledKernel
from autocuda.profile.counters import COUNTERS, PIPES, STALL, UNITS

Record = dict[str, Any]

MOST_KERNELS = 20


def ranked(
    kernels: list[ProfiledKernel], wanted: str | None, own: Collection[str] = ()
) -> list[ProfiledKernel]:
    """By their total time; but those whose function is one of `own` come first."""
    chosen = [kernel for kernel in kernels if (wanted or "") in kernel.name]
    if not chosen:
        names = name_some(list(dict.fromkeys(clip(kernel.function, 60) for kernel in kernels)), 10)
        raise Refusal(f"No kernel's name holds {wanted!r}. There are: {names}.")
    return sorted(chosen, key=lambda k: (not own or k.function not in own, -(k.seconds or 0)))


def summarise(capture: Capture, wanted: str | None = None, own: Collection[str] = ()) -> Record:
    kernels = ranked(
        capture.kernels or [ProfiledKernel(name) for name in capture.lines], wanted, own
    )
    # Only some kernels' counters may have been collected.
    focus = next((k for k in kernels if k.counters.keys() & UNITS.keys()), kernels[0])
    counters, notes = focus.counters, list(capture.notes)
    findings = diagnose(counters)
    if findings[0].cause != "launch" and (crumbs := short_launches(kernels)):
        findings.append(crumbs)
    if len(kernels) > 1 and not focus.seconds:
        notes.append("no duration was collected, so this is the first kernel and not the slowest")
    lines = _lines(capture, focus)
    if lines and lines[0].line is None:
        notes.append("these are instructions: for source lines, compile with -lineinfo")
    total = sum(kernel.seconds or 0 for kernel in capture.kernels)
    how = ncu.HOW_TO_COLLECT if capture.tool == NCU else rocprof.HOW_TO_COLLECT
    is_partial = capture.tool == NCU and not any(key.startswith(STALL) for key in counters)
    return {
        "tool": capture.tool,
        "device": capture.device,
        "kernel": focus.name,
        "shape": focus.shape,
        "class": findings[0].kind,
        "cause": findings[0].cause,
        "summary": findings[0].summary,
        "evidence": _evidence(findings[0].evidence, focus),
        "also": [{"class": f.kind, "cause": f.cause, "summary": f.summary} for f in findings[1:]],
        "counters": {key: counters[key] for key in COUNTERS if key in counters},
        "lines": [asdict(line) for line in lines],
        "advice": advise(findings, counters, capture.tool),
        "collect": how if findings[0].kind == UNKNOWN or is_partial else None,
        "kernel_seconds": total or None,
        "kernel_count": len(kernels),
        "kernels": [_row(kernel, total) for kernel in kernels[:MOST_KERNELS]],
        "report": str(capture.report) if capture.report else None,
        "notes": notes,
    }


def compare(before: Record, after: Record) -> Record:
    """The later profile, with the earlier one and each counter that both have."""
    if before["tool"] != after["tool"]:
        raise Refusal("One profile is ncu's and one rocprofv3's. Give two from the same profiler.")
    changes = {
        key: {"before": before["counters"][key], "after": value}
        for key, value in after["counters"].items()
        if key in before["counters"]
    }
    notes = list(after["notes"])
    if before["device"] and after["device"] and before["device"] != after["device"]:
        notes.append(f"the first profile is from another GPU, {before['device']}")
    return after | {"before": before, "changes": changes, "notes": notes}


def _lines(capture: Capture, kernel: ProfiledKernel) -> list[Line]:
    if capture.report and kernel.launch_id is not None:
        return ncu.import_lines(capture.report, kernel.launch_id)
    return capture.lines.get(kernel.name, [])


def _evidence(own: tuple[str, ...], kernel: ProfiledKernel) -> list[str]:
    """The finding's counters, then those that show the other limits to be further off."""
    counters = kernel.counters
    pipes = [key for key in PIPES if key in counters]
    busiest = max(pipes, key=counters.__getitem__, default="compute")
    if counters.get("compute", 0) > counters.get(busiest, 0) + 5:
        busiest = "compute"
    memories = ["dram", "l2", "l1"] if "dram" in counters else ["memory"]
    keys = [key for key in (*own, *memories, busiest, "occupancy", "seconds") if key in counters]
    return list(dict.fromkeys(keys))[:9]


def _row(kernel: ProfiledKernel, total: float) -> Record:
    return {
        "name": kernel.name,
        "shape": kernel.shape,
        "launches": kernel.launches,
        "seconds": kernel.seconds,
        "share": kernel.seconds / total if kernel.seconds else None,
        "class": diagnose(kernel.counters)[0].kind,
    }
