"""The versions that are not on the branch, and the lines that they form."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from autocuda.core.figures import speedup
from autocuda.core.words import clip, subject
from autocuda.report.gains import Gain
from autocuda.report.report_types import ShownTrial

MOST_NAMED = 8  # trials in one cell


@dataclass
class SideLine:
    fork: int  # the kept trial that it leaves
    trials: str
    idea: str  # of its last version
    speedup: str  # of its last version, over the fork
    merges: str


def side_versions(trials: list[ShownTrial]) -> dict[int, ShownTrial]:
    """Those that advanced or that led somewhere, by trial. Any other loser is only an attempt."""
    needed: set[int | None] = {trial["against"] for trial in trials}
    found = {}
    for trial in reversed(trials):
        if trial["commit"] or trial["outcome"] == "advanced" or trial["trial"] in needed:
            needed.add(trial.get("merges"))
            if not trial["commit"]:
                found[trial["trial"]] = trial
    return found


def side_lines(trials: list[ShownTrial]) -> list[SideLine]:
    """One for each side version that no other continues. Those that gained most come first."""
    versions, merges = side_versions(trials), defaultdict[int, list[ShownTrial]](list)
    for trial in trials:
        if "merges" in trial:
            merges[trial["merges"]].append(trial)
    lines = []
    for last in versions.keys() - {version["against"] for version in versions.values()}:
        line = [versions[last]]
        while (parent := line[-1]["against"]) in versions:
            line.append(versions[parent])
        lines.append(line[::-1])
    lines.sort(key=lambda line: (-_gain(line).centre, line[-1]["trial"]))
    return [_worded(line, [m for each in line for m in merges[each["trial"]]]) for line in lines]


def _gain(line: list[ShownTrial]) -> Gain:
    return Gain(sum(trial["step"] for trial in line))


def _worded(line: list[ShownTrial], merges: list[ShownTrial]) -> SideLine:
    return SideLine(
        line[0]["against"] or 0,
        " → ".join(_shortened([str(trial["trial"]) for trial in line])),
        subject(line[-1]["message"]),
        speedup(_gain(line).figures()["speedup"]),
        ", ".join(_shortened([f"{m['trial']} ({clip(m['outcome'], 30)})" for m in merges])),
    )


def _shortened(names: list[str]) -> list[str]:
    return names if len(names) <= MOST_NAMED else [names[0], "…", *names[2 - MOST_NAMED :]]
