"""One piece of advice, and how it is ranked."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from autocuda.binary.launch import Launch
from autocuda.binary.program import Program
from autocuda.binary.report import KernelReport

Confidence = Literal["high", "medium", "low"]

_TRUST = {"high": 1.0, "medium": 0.7, "low": 0.35}


class Clue(TypedDict):
    text: str
    place: str | None
    offset: int | None


class Fix(TypedDict):
    """`confidence` is that the fault is real and that `action` cures it. `score` runs to 100, and
    only orders the fixes: it predicts no speed-up. `guide` names a page of `autocuda guide`.
    """

    kind: str
    title: str
    action: str
    confidence: Confidence
    score: int
    evidence: list[Clue]
    register_cap: int | None
    guide: str


class Analysis(NamedTuple):
    program: Program
    launch: Launch
    report: KernelReport
    solving: bool

    def heat(self, depth: int | None) -> float:
        """Code outside the loops counts for less, in a kernel whose loops do the work."""
        return 1.0 if depth or not self.program.flow.loops else 0.45

    def at(self, offset: int, text: str) -> Clue:
        return {"text": text, "place": self.program.place(offset), "offset": offset}


Rule = Callable[[Analysis], Iterable[Fix]]


def fact(text: str) -> Clue:
    return {"text": text, "place": None, "offset": None}


def fix(
    kind: str,
    title: str,
    action: str,
    *,
    confidence: Confidence,
    harm: float,
    evidence: Sequence[Clue],
    guide: str,
    register_cap: int | None = None,
) -> Fix:
    """`harm` is from 0 to 1."""
    return {
        "kind": kind,
        "title": title,
        "action": action,
        "confidence": confidence,
        "score": max(1, round(100 * min(1.0, harm) * _TRUST[confidence])),
        "evidence": list(evidence[:4]),
        "register_cap": register_cap,
        "guide": guide,
    }
