"""Advice on shared and global accesses."""

from __future__ import annotations

import math
from collections.abc import Iterator

from autocuda.binary.advice.fix import Analysis, Clue, Confidence, Fix, Rule, fix
from autocuda.binary.memory.patterns import Finding, cause_in_words
from autocuda.binary.memory.solve import WMMA_NOTE, solution_of

_LONGEST_RUN = 64  # bytes; up to this, a thread probably walks a run of its own


def _worst_first(case: Analysis, verdict: str) -> list[Finding]:
    found = [a for a in case.report["accesses"] if a["verdict"] == verdict and not a["split"]]
    return sorted(
        found, key=lambda each: -_harm(case, each) * (2 if each["basis"] == "exact" else 1)
    )


def _harm(case: Analysis, access: Finding) -> float:
    waste = (access["cost"] or 1) / (access["ideal"] or 1)
    size = min(1.0, 0.2 + math.log2(waste) / 4)
    return size * case.heat(access["loop_depth"]) * (1 if access["on_path"] else 0.5)


def _confidence(access: Finding) -> Confidence:
    """A stride that comes from an argument may well be 1."""
    if access["basis"] == "exact":
        return "high"
    return "low" if "argument" in (access["reason"] or "") and not access["on_path"] else "medium"


def _evidence(case: Analysis, access: Finding) -> Clue:
    what = (
        f"{access['ways']}-way"
        if access["ways"]
        else f"{access['cost']} sectors for {access['ideal']}"
    )
    which = f"{access['count']} x {access['width']} B {access['kind']}"
    text = f"{which}: {what}, {cause_in_words(access)}"
    return case.at(access["offset"], ", ".join(filter(None, [text, access["reason"]])))


def _conflicts(case: Analysis) -> Iterator[Fix]:
    if not (found := _worst_first(case, "conflict")):
        return
    action = "Swizzle or pad the array; `inspect solve` finds how."
    confidence = _confidence(found[0])
    if case.solving:
        solution = solution_of(case.program, case.launch)
        array = next(
            (a for a in solution["arrays"] if found[0]["offset"] in a["conflicts_at"]), None
        )
        cures = (
            [cure["name"] for cure in (array["swizzle"], array["padding"]) if cure] if array else []
        )
        if array and cures:
            action = (
                f"Lay out its {array['element_bytes']}-byte elements by {', or by '.join(cures)}; "
                "`inspect solve` gives the CUDA."
            )
            action += f" Note that {WMMA_NOTE}." if array["matrices"] else ""
        elif array and (relief := array["relief"]):
            action = (
                f"Lay it out by {relief['name']}, which leaves {relief['worst_ways']}-way "
                "conflicts; `inspect solve` gives the CUDA."
            )
        else:
            action = "No swizzle or padding that was tried cures it. Give a warp 32 words in a row."
        if confidence == "high" and not (cures and solution["verified"]):
            confidence = "medium"
    yield fix(
        "bank-conflicts",
        f"Shared memory has {found[0]['ways']}-way bank conflicts",
        action,
        confidence=confidence,
        harm=_harm(case, found[0]),
        evidence=[_evidence(case, each) for each in found],
        guide="bank-conflicts",
    )


def _coalescing(case: Analysis) -> Iterator[Fix]:
    if not (found := _worst_first(case, "uncoalesced")):
        return
    worst = found[0]
    action = (
        "Have threadIdx.x run along the contiguous axis, or go through a shared tile; "
        "`inspect why` shows where the stride arises."
    )
    if abs(worst["stride"] or 0) <= _LONGEST_RUN:
        action = "Give neighbouring lanes neighbouring elements, or move 16 bytes at a time."
    yield fix(
        "uncoalesced",
        f"A global {worst['kind']} touches {worst['cost']} sectors where {worst['ideal']} would do",
        action,
        confidence=_confidence(worst),
        harm=_harm(case, worst),
        evidence=[_evidence(case, each) for each in found],
        guide="coalescing",
    )


def _split_copies(case: Analysis) -> Iterator[Fix]:
    if not (found := [each for each in case.report["accesses"] if each["split"]]):
        return
    found.sort(key=lambda each: -_harm(case, each))
    yield fix(
        "split-copy",
        "cp.async fills rows that do not start on multiples of 128 bytes",
        "Take out the rows' padding, and swizzle instead; `inspect solve` then finds how.",
        confidence="medium",
        harm=_harm(case, found[0]) / 2,
        evidence=[_evidence(case, each) for each in found],
        guide="bank-conflicts",
    )


RULES: tuple[Rule, ...] = _conflicts, _coalescing, _split_copies
