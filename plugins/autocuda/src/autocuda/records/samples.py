"""What a benchmark measures, and the samples that it yields."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

INCUMBENT, CANDIDATE, YARDSTICK = "incumbent", "candidate", "yardstick"
PEAK_OF = "peak memory of the "  # before a side's name, for its bytes where a server gives them
Round = dict[str, dict[str, float]]
"""One value for each side and state."""


@dataclass
class BenchmarkInfo:
    """What a benchmark measures, as found at the baseline. State names start with its name."""

    states: dict[str, dict[str, str]]  # each state's axes
    unit: str = "s"
    better: str = "lower"
    skipped: dict[str, str] = field(default_factory=dict)
    yardstick: str | None = None
    bytes_moved: dict[str, float] = field(default_factory=dict)  # by one call, where it is known
    flops: dict[str, float] = field(default_factory=dict)  # likewise
    pipes: dict[str, str] = field(default_factory=dict)  # whose rate bounds each state's flops
    left_out: dict[str, str] = field(default_factory=dict)  # families that the baseline fails
    sanitizers: dict[str, float] = field(default_factory=dict)  # seconds, of those run at a keep


def merge_rounds(rounds: Iterable[Round]) -> Round:
    """One round from a round of each of several benchmarks."""
    merged: Round = {}
    for one in rounds:
        for side, values in one.items():
            merged.setdefault(side, {}).update(values)
    return merged
