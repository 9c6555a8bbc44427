"""One input on which a solution is held to the reference."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal

from autocuda.operators.runtime.calls import Call
from autocuda.operators.runtime.nesting import Tensor, fits
from autocuda.operators.runtime.subject import Implementation
from autocuda.operators.task import Workload

Use = Callable[[Implementation, "Case"], AbstractContextManager[Implementation]]
"""What a caller does to a model before the call. It yields what to call, and then undoes it."""


@dataclass(frozen=True)
class Case:
    workload: Workload
    inputs: list[Any]
    about: str = ""  # how it differs from the task's own draw, as in "with x all zeros"
    later: Sequence[list[Any]] = ()  # the inputs of further calls, in the same tensors if they fit
    keywords: Mapping[str, Any] = field(default_factory=dict)
    uses: Sequence[Use | Call] = ()
    names: Sequence[str] = ()  # of the inputs, if a use passes them to another method
    weights: dict[str, Tensor] | None = None  # for one of the uses to load
    gradients: Literal["weights", "inputs"] | None = None  # which ask for one
    constant: Sequence[str] = ()  # but not these inputs, which are masks
    passes: Sequence[slice] = (slice(None),)  # the outputs that each backward pass starts from
    edited: str = ""  # an output or an input, which the caller clears before the backward pass
    upstream: Callable[[Tensor], Tensor] | None = None  # lays out each gradient that flows in
    may_refuse: bool = False  # the task never asked for it, so raising an error is no fault
    finite_only: bool = False  # references differ on its values, and only NaN is wrong
    if_finite: bool = False  # it counts only if the reference gives no NaN and no infinity
    is_costly: bool = False  # so it gets fewer nudged runs, and no case starts from it
    has_nan: bool = False
    has_ties: bool = False  # its round numbers are exact, so no rounding excuses a flipped choice
    equivalent: Case | None = None  # the same values, whose answer is right for this one too
    unlike: Case | None = None  # if given, a wrong answer counts only if it is the one for this
    frees_inputs: bool = (
        False  # each later call gets new tensors, where the last ones lay if it can
    )

    @property
    def is_own(self) -> bool:
        return not self.about

    @property
    def overwrites_inputs(self) -> bool:
        """Between calls. A backward pass needs each call's inputs."""
        may = not self.frees_inputs and not self.gradients
        return may and any(fits(each, self.inputs) for each in self.later)

    @property
    def description(self) -> str:
        if self.frees_inputs:
            return f"{self.about} (each call gets new tensors, at the addresses of freed ones)"
        if self.overwrites_inputs:
            return f"{self.about} (the inputs are overwritten in place between calls)"
        return self.about
