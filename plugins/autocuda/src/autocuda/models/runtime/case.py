"""One input, and the way in which a step is run on it."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from autocuda.models.runtime.workload import Example

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Case:
    example: Example
    description: str = ""
    seed: int = field(default_factory=lambda: random.SystemRandom().getrandbits(31))
    is_sure: bool = False  # that the reference takes it
    is_usual: bool = True  # in its values, so that the errors seen on the examples apply
    may_assert: bool = False  # on the GPU, as for a position beyond a table's end
    may_refuse: bool = (
        False  # whether a solution may raise an error, and so leave it to the original
    )
    weights: str = ""  # how they differ from the model's own
    scales: dict[str, float] = field(default_factory=dict)  # of some weights, if that is how
    retry: Case | None = None  # which must fail too, where chance may part two right versions
    earlier: Example | None = None  # for a step that comes just before, with no reset between
    is_resized: bool = False  # whether it has, or follows, a size that no example has
    is_first: bool = False  # whether no step has yet settled the model's attributes
    counted: int = 0  # what is added to each of the model's counters
    unserved: int | None = None  # which of two steps, from 0, runs the model's own code
    in_place: bool = False  # whether the example is written over that one's tensors
    between: Example | None = None  # for a step that comes after the first call of the model
    repeats_calls: bool = False  # whether a method first gets other values in the same tensors
    with_inner_call: bool = False  # whether the `forward` within another method is compared too
    finite_only: bool = False  # where right versions differ widely, but none gives NaN
    by_position: int | None = None  # how many arguments are passed so
    in_inference_mode: bool = False
    edit: Callable[[Arguments], Arguments] | None = None  # of each call of the model
    # These are for the `generate` of transformers.
    new_tokens: int | None = None
    has_gradients: bool | None = None
    end_token: int | None = None  # in its generation_config
    with_logits: bool = False
