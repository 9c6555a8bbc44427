"""What a profiler recorded, whichever one it was."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

NCU, ROCPROF = "ncu", "rocprofv3"

Counters = dict[str, float]
"""By the keys of `counters.COUNTERS`. One that was not collected is absent."""


@dataclass
class Line:
    """A source line, or an instruction where there is no line information."""

    file: str | None
    line: int | None
    text: str
    stall: str | None  # what warps most often wait for there
    share: float  # of the kernel's samples of where its warps are
    conflicts: float  # likewise, of its needless shared wavefronts
    uncoalesced: float  # and of its needless global sectors


@dataclass
class ProfiledKernel:
    """The launches of one kernel with one shape, and the counters of a typical one."""

    name: str
    shape: str = ""
    launches: int = 1
    seconds: float | None = None  # of all its launches
    counters: Counters = field(default_factory=dict)
    launch_id: int | None = None  # the typical launch's place in its report
    first_id: int | None = None  # and the first one's

    @property
    def key(self) -> tuple[str, str]:
        return self.name, self.shape

    @property
    def function(self) -> str:
        """The bare name: no result type, namespace, template arguments or parameters."""
        name = self.name[:4000]
        for group in (r"\([^()]*\)", r"<[^<>]*>", r"\[[^][]*\]"):
            while (shorter := re.sub(group, " ", name)) != name:
                name = shorter
        words: list[str] = re.findall(r"[\w$]+", name.removesuffix(".kd"))
        return words[-1] if words else self.name


@dataclass
class Capture:
    tool: str
    kernels: list[ProfiledKernel] = field(default_factory=list)
    lines: dict[str, list[Line]] = field(default_factory=dict)  # by kernel name, hottest first
    device: str | None = None
    report: Path | None = None  # an .ncu-rep, which can give the lines of any of its launches
    is_whole: bool = True  # whether it holds every launch of the run
    notes: list[str] = field(default_factory=list)

    def add(self, other: Capture) -> None:
        """Takes in another pass over the same program. The times that were here first stand."""
        known = {kernel.key: kernel for kernel in self.kernels}
        for kernel in other.kernels:
            if mine := known.get(kernel.key):
                mine.counters = mine.counters | kernel.counters
                mine.launch_id, mine.seconds = kernel.launch_id, mine.seconds or kernel.seconds
            else:
                self.kernels.append(kernel)
        self.lines |= other.lines
        self.device, self.report = self.device or other.device, other.report or self.report
        self.notes += other.notes


def grouped(launches: Iterable[ProfiledKernel]) -> list[ProfiledKernel]:
    """Of the launches with the most counters, the one of middling length stands for all."""
    groups: dict[tuple[str, str], list[ProfiledKernel]] = {}
    for launch in launches:
        groups.setdefault(launch.key, []).append(launch)
    kernels = []
    for group in groups.values():
        most = max(len(launch.counters) for launch in group)
        fullest = [launch for launch in group if len(launch.counters) == most]
        typical = sorted(fullest, key=lambda launch: launch.seconds or 0)[len(fullest) // 2]
        seconds = sum(launch.seconds or 0 for launch in group) or None
        count = sum(launch.launches for launch in group)
        kernels.append(
            replace(typical, launches=count, seconds=seconds, first_id=group[0].launch_id)
        )
    return kernels
