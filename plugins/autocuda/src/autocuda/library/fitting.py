"""How an entry says whether it fits a model.

An entry's module defines `fit(calls) -> Fit`, and `apply(model, **options) -> model`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


class Unfit(Exception):
    """Its text completes "The entry does not fit, as ..."."""


@dataclass(frozen=True)
class Call:
    """A step's first call of one of the model's methods. There is one for each example."""

    model: Any
    name: str  # such as `forward`, `generate` or `encoder.forward`
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    with_gradients: bool  # whether the step runs a backward pass


@dataclass(frozen=True)
class Fit:
    found: dict[str, int]  # how often the model does each thing that the entry speeds up
    options: dict[str, Any] = field(default_factory=dict)  # for `apply`; they must be literals
