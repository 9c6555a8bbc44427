"""Any text, through a pattern. The group `value` is the figure and `unit` its unit.

Other named groups are axes. Those of the label apply to the matches after it.
"""

import re
from array import array
from collections.abc import Iterator
from functools import cache
from statistics import median

from autocuda.benches.formats.capture import ValueGroup
from autocuda.benches.formats.names import name_from
from autocuda.benches.formats.rows import Row
from autocuda.core.errors import Unreadable
from autocuda.core.numbers import plain
from autocuda.core.units import scale
from autocuda.project.metric import Metric

_MOST_STATES = 100_000


def read_regex(text: str, metric: Metric) -> list[Row]:
    """A state that is printed several times counts by its median."""
    text = _one_micro_sign(text)
    pattern = _compile(metric.pattern or "")
    capture = ValueGroup(pattern)
    scale_of = cache(lambda unit: _scale(unit, metric))
    states: dict[frozenset[tuple[str, str]], tuple[Row, array[float]]] = {}
    for found, axes in _labelled(text, pattern, metric.label):
        unit = axes.pop("unit", "")
        key = frozenset(axes.items())
        if key not in states:
            if len(states) == _MOST_STATES:
                raise Unreadable(
                    f"the pattern finds over {_MOST_STATES:,} states; name only the groups that "
                    "tell states apart"
                )
            states[key] = Row(name_from(axes), axes), array("d")
        row, readings = states[key]
        try:
            value = row.accept(plain(capture.figure(found), metric.decimal), scale_of(unit))
        except Unreadable as problem:
            line = text.count("\n", 0, max(found.start(), found.start("value"))) + 1
            raise Unreadable(f"in line {line}, {problem}") from None
        if value:
            readings.append(value)
    capture.require_none_missed(text)
    if not states:
        odd = ", which has no-break spaces," if "\u00a0" in text else ""
        last = text[-2000:].strip().rpartition("\n")[2][:100]
        raise Unreadable(
            f"nothing in the output{odd} matches the pattern {metric.pattern}; compare it with "
            f"the output, whose last line is {last!r}"
        )
    for row, readings in states.values():
        if readings:
            row.value, row.readings = median(readings), len(readings)
    return [row for row, _ in states.values()]


def _one_micro_sign(text: str) -> str:
    return text.replace("\u03bc", "\u00b5")


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(_one_micro_sign(pattern), re.MULTILINE)


def _groups(found: re.Match[str]) -> dict[str, str]:
    groups = found.groupdict().items()
    return {name: " ".join(part.split()) for name, part in groups if part and name != "value"}


def _labelled(
    text: str, pattern: re.Pattern[str], label: str | None
) -> Iterator[tuple[re.Match[str], dict[str, str]]]:
    """A label holds until another sets one of its groups, so alternatives carry side by side."""
    labels = _compile(label).finditer(text) if label else iter(())
    coming = next(labels, None)
    if label and not coming:
        raise Unreadable(f"nothing in the output matches the label {label}")
    order = list(coming.re.groupindex) if coming else []
    holding: list[dict[str, str]] = []
    carried: dict[str, str] = {}
    for found in pattern.finditer(text):
        while coming and coming.start() <= max(found.start(), found.start("value")):
            groups = _groups(coming)
            holding = [held for held in holding if held and held.keys().isdisjoint(groups)]
            holding.append(groups)
            carried = {name: held[name] for name in order for held in holding if name in held}
            coming = next(labels, None)
        yield found, carried | _groups(found)


def _scale(printed: str, metric: Metric) -> float:
    unit = printed or metric.unit
    if not unit and metric.result_unit:
        raise Unreadable("the value has no unit; give the metric a unit for such lines")
    return scale(unit, metric.result_unit)
