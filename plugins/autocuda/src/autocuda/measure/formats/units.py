"""Converts a printed unit to the metric's own."""

import re

from autocuda.measure.results import Unreadable
from autocuda.project.metric import seconds_in

_PREFIXES = {"": 1.0, "k": 1e3} | {
    prefix + mark: float(base**power)
    for power, prefix in enumerate("KMGTP", 1)
    for mark, base in (("", 1000), ("i", 1024))
}
_SPELLINGS = {
    "B/s": r"(?:B|[Bb]ytes?)(?:/s(?:ec)?|ps)",
    "FLOP/s": r"(?i:flops|flops?/s(?:ec)?)",
    "OP/s": r"(?i:ops|ops?/s(?:ec)?)",
}


def scale(printed: str, wanted: str) -> float:
    """What a reading in the printed unit is multiplied by. Raises Unreadable."""
    if wanted == "s":
        if seconds := seconds_in(printed):
            return seconds
        raise Unreadable(
            f"the unit {printed!r} is none of s, ms, us and ns; if the figure is no time, give "
            "the metric its unit and better"
        )
    ours = _readings(wanted)
    for base, size in _readings(printed).items():
        if base in ours:
            return size / ours[base]
    raise Unreadable(
        f"the unit {printed!r} cannot be converted to {wanted}; narrow the pattern to lines of "
        "one kind, or correct the metric's unit"
    )


def _readings(unit: str) -> dict[str, float]:
    """Each way to split the unit into a prefix and a base, with the prefix's size."""
    return {
        _base(unit.removeprefix(prefix)): size
        for prefix, size in _PREFIXES.items()
        if unit.startswith(prefix)
    }


def _base(text: str) -> str:
    return next((base for base, form in _SPELLINGS.items() if re.fullmatch(form, text)), text)
