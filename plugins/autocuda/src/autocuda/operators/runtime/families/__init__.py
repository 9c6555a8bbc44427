"""Inputs beyond the task's own draw. A family is a function that yields cases."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.families import (
    arguments,
    branches,
    constants,
    gradients,
    instances,
    integers,
    masks,
    mixtures,
    models,
    programs,
    relations,
    sequences,
    shapes,
    strides,
    symbols,
    ties,
    values,
)
from autocuda.operators.runtime.families.source import CaseSource

Family = Callable[[CaseSource], Iterator[Case]]

FAMILIES: dict[str, Family] = {
    **{name: partial(values.cases, name) for name in values.PATTERNS},
    "masks": masks.cases,
    "integers": integers.cases,
    "arguments": arguments.cases,
    "sizes": shapes.sizes,
    "strides": strides.cases,
    "sequences": sequences.cases,
    "weights": models.weights,
    "modes": models.modes,
    "gradients": gradients.cases,
    # These build on those above, as far as the solution has been held to them.
    "instances": instances.cases,
    "constants": constants.cases,
    "branches": branches.cases,
    "ties": ties.cases,
    "relations": relations.cases,
    "symbols": symbols.cases,
    "programs": programs.cases,
    "mixtures": mixtures.cases,
}
