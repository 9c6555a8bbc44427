"""Inputs beyond the task's own draw. A family is a function that yields cases."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from autocuda.operators.live.case import Case
from autocuda.operators.live.families import masks, models, shapes, values
from autocuda.operators.live.families.source import Source

Family = Callable[[Source], Iterator[Case]]

FAMILIES: dict[str, Family] = {
    **{name: partial(values.cases, name) for name in values.PATTERNS},
    "masks": masks.cases,
    "sizes": shapes.sizes,
    "strides": shapes.strides,
    "sequences": models.sequences,
    "weights": models.weights,
    "modes": models.modes,
    "gradients": models.gradients,
}
