"""One input on which a solution is held to the reference."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from autocuda.operators.live.nesting import Tensor
from autocuda.operators.task import Workload


@dataclass(frozen=True)
class Case:
    workload: Workload
    inputs: list[Any]
    about: str = ""  # how it differs from the task's own draw, as in "with x all zeros"
    later: Sequence[list[Any]] = ()  # the inputs of further calls, which come in the same tensors
    weights: dict[str, Tensor] | None = None
    weights_in_place: bool = False  # as an optimiser writes them, and not by `load_state_dict`
    counters: dict[str, int] | None = None  # attributes that calls count up, and where they start
    other_mode: bool = False  # evaluation for a model that trains, and the reverse
    there_and_back: bool = False  # whether it was called in each mode before
    frozen: bool = False  # whether its weights ask for no gradient
    gradients: Literal["weights", "inputs"] | None = None  # which ask for one
    may_refuse: bool = False  # the task never asked for it, so raising an error is no fault
    finite_only: bool = False  # references differ on its values, and only NaN is wrong
    has_nan: bool = False
    equivalent: Case | None = None  # the same values, whose answer is right for this one too
    unlike: Case | None = None  # if given, a wrong answer counts only if it is the one for this

    @property
    def is_own(self) -> bool:
        return not self.about
