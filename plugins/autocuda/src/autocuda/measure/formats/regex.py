"""Any text, through a pattern. The group `value` is the figure; other named groups are axes."""

import re
from statistics import median

from autocuda.measure.results import Results, Unreadable, measurement
from autocuda.project.metric import SECONDS_PER_UNIT, Metric


def read_regex(text: str, metric: Metric) -> Results:
    """A state that is printed several times counts by its median."""
    results = Results()
    readings: dict[str, list[float]] = {}
    for found in re.finditer(metric.pattern or "", text, re.MULTILINE):
        axes = {name: part.strip() for name, part in found.groupdict().items() if part is not None}
        figure = axes.pop("value", "")
        state = " ".join(
            part if name == "state" else f"{name}={part}" for name, part in axes.items()
        )
        readings.setdefault(state, []).append(measurement(_plain(figure), state))
        results.axes[state] = axes
    if not readings:
        raise Unreadable(f"nothing in the output matches the pattern {metric.pattern}")
    scale = SECONDS_PER_UNIT.get(metric.unit, 1.0)
    results.values = {state: median(values) * scale for state, values in readings.items()}
    return results


def _plain(figure: str) -> str:
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", figure):
        return figure.replace(",", "")
    if re.fullmatch(r"[\d.]+,\d+", figure):
        raise Unreadable(f"{figure} has a decimal comma; put LC_ALL=C before the run command")
    return figure
