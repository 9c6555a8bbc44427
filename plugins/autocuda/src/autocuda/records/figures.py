"""What was measured of each state, and how a terminal and a commit message show it."""

from collections.abc import Mapping

from typing_extensions import NotRequired, ReadOnly, TypedDict

from autocuda.core.figures import quantities, ratio, speedup, table


class Speedup(TypedDict):
    speedup: float
    interval: list[float]


class MaybeTimed(TypedDict):
    """Fits a state, a trial and a finish alike."""

    speedup: ReadOnly[float | None]
    interval: ReadOnly[NotRequired[list[float] | None]]


class StateTiming(TypedDict):
    before: float
    after: float
    speedup: float
    interval: NotRequired[list[float]]  # a product of several trials' figures has none
    yardstick: NotRequired[float]
    of_limit: NotRequired[float]
    peak_bytes: NotRequired[list[int]]  # of a model's step, before and after


class RooflineShare(TypedDict, total=False):
    of_roofline: float
    binds: str


class _WithUnit(StateTiming):
    unit: str


class StateFigures(_WithUnit, RooflineShare):
    pass


States = dict[str, StateFigures]


class TimingSummary(Speedup):
    """What the samples alone can tell."""

    states: dict[str, StateTiming]
    pairs: int


class ComparedStates(Speedup):
    states: States
    pairs: int


def add_peaks(
    states: dict[str, StateTiming], before: dict[str, float], after: dict[str, float]
) -> None:
    for name in states.keys() & before.keys() & after.keys():
        states[name]["peak_bytes"] = [int(before[name]), int(after[name])]


def speedup_and_bounds(figures: MaybeTimed) -> tuple[float, float, float]:
    """Of what is known to have been timed."""
    gain, interval = figures["speedup"], figures["interval"]
    assert gain is not None and interval
    return gain, interval[0], interval[1]


def speedup_with_interval(figures: MaybeTimed) -> str:
    gain, *bounds = speedup_and_bounds(figures)
    low, high = (ratio(bound, abs(gain - 1) < 0.05) for bound in bounds)
    return f"{speedup(gain)} [{low}, {high}]"


def peak_memory(peaks: list[int]) -> str:
    return (
        " to ".join(dict.fromkeys(f"{each / 2**20:,.{2 * (each < 1e8)}f}" for each in peaks))
        + " MiB"
    )


def state_table(states: Mapping[str, StateFigures], compared: bool = True) -> list[str]:
    if not states:
        return []
    rows = [
        [
            "state",
            "before",
            "after",
            "speedup",
            "vs yardstick",
            "peak memory",
            "of roofline",
            "binds",
        ]
    ]
    for name, state in states.items():
        shares = [
            speedup(state["of_limit"]) if "of_limit" in state else "",
            peak_memory(state["peak_bytes"]) if "peak_bytes" in state else "",
            f"{state['of_roofline']:.0%}" if "of_roofline" in state else "",
        ]
        values = quantities([state["before"], state["after"]], state["unit"])
        rows.append([name, *values, speedup(state["speedup"]), *shares, state.get("binds", "")])
    if not compared:
        rows[0][2] = "baseline"
    columns = [0, 1, 2, 3] if compared else [0, 2]
    columns += [column for column in (4, 5, 6, 7) if any(row[column] for row in rows[1:])]
    figures = range(1, len(columns) - (7 in columns))
    return table([[row[column] for column in columns] for row in rows], right=figures)
