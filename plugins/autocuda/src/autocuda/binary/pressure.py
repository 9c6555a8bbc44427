"""Register pressure: how many values are live along a kernel's code."""

from __future__ import annotations

from typing_extensions import TypedDict

from autocuda.binary.program import Program
from autocuda.binary.sass.flow import code_in

_POINTS, _LINES = 64, 5


class PressurePoint(TypedDict):
    offset: int
    place: str | None
    live: int


class Pressure(TypedDict):
    """General registers that hold a value which may still be read.

    `curve` has the highest point of each of up to 64 equal stretches of the kernel's own code, and
    `by_line` that of each of the highest lines.
    """

    peak: int
    peak_in_loops: int | None
    curve: list[PressurePoint]
    by_line: list[PressurePoint]


def pressure_of(program: Program) -> Pressure:
    everywhere = program.liveness.pressure()
    own = [offset for offset in everywhere if offset < program.kernel.own_bytes] or [0]
    step = -(-len(own) // _POINTS)

    def point(offset: int) -> PressurePoint:
        return {"offset": offset, "place": program.place(offset), "live": everywhere[offset]}

    curve = [
        max(own[at : at + step], key=everywhere.__getitem__) for at in range(0, len(own), step)
    ]
    lines: dict[str | None, PressurePoint] = {}
    for offset in sorted(everywhere, key=everywhere.__getitem__, reverse=True):
        lines.setdefault(program.place(offset), point(offset))
        if len(lines) == _LINES or not program.kernel.lines:
            break
    looped = (each.offset for each in code_in(program.flow.looped))
    return {
        "peak": max(everywhere.values()),
        "peak_in_loops": max(map(everywhere.__getitem__, looped), default=None),
        "curve": list(map(point, curve)),
        "by_line": list(lines.values()),
    }
