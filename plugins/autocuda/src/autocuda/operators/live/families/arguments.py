"""Other values of the arguments that are no tensors, and those that the task leaves out."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch

from autocuda.operators.live.case import Case
from autocuda.operators.live.families.source import Source
from autocuda.operators.live.families.values import redraw
from autocuda.operators.live.nesting import Tensor, is_float, tensors_in

_MOST_GUESSES, _MOST_GUESSED_ELEMENTS = 3, 1 << 26


def cases(source: Source) -> Iterator[Case]:
    problem, workload = source.problem, source.problem.smallest
    inputs = redraw(source, source.draw(workload))
    given, names = len(inputs), problem.input_names
    inputs += _defaults(source)[given:]
    for place, (name, value) in enumerate(zip(names, inputs, strict=False)):

        def case(other: Any, about: str, place: int = place, **options: Any) -> Case:
            own = [*inputs[:place], other, *inputs[place + 1 : given]]
            return Case(workload, own, about, **options)

        if value is None:
            # Its convention is a guess too, so a solution need only not ignore it.
            plain = Case(workload, inputs[:given], "as the task calls it")
            guesses = (
                case(
                    each, f"with {name} given as {list(each.shape)}", may_refuse=True, unlike=plain
                )
                for each in _guesses(name, inputs)
            )
            yield from islice((g for g in guesses if source.expected(g, 0)), _MOST_GUESSES)
        elif name not in problem.task.axes:
            least, most = source.range_of(name) or (-math.inf, math.inf)
            for other in _others(value):
                if other != value and (not isinstance(other, float) or least <= other <= most):
                    # A whole number may be a size that a kernel was written for.
                    may_refuse = place >= given or type(value) is int
                    yield case(other, f"with {name} = {other}", may_refuse=may_refuse)


def _defaults(source: Source) -> list[Any]:
    """For each parameter of a model's `forward` that can be given by its place."""
    if source.reference.model is None:
        return []
    takes = inspect.signature(source.reference.model.forward).parameters.values()
    return [each.default for each in takes if each.kind is each.POSITIONAL_OR_KEYWORD]


def _others(value: Any) -> list[Any]:
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [value + 1, value // 2 or 5]
    return [value / 2 + 0.125, value * 3] if isinstance(value, float) else []


def _guesses(name: str, inputs: list[Any]) -> Iterator[Tensor]:
    """In the shapes that masks, biases and states usually have."""
    if not (tensors := tensors_in(inputs)) or not tensors[0].dim():
        return
    first = tensors[0]
    batch, shapes = len(first), [tuple(first.shape), first.shape[:-1], first.shape[-1:]]
    for length in dict.fromkeys(reversed(first.shape[:-1])):
        shapes += [
            (length, length),
            (batch, length),
            (batch, 1, 1, length),
            (batch, length, length),
        ]
    dtype = next((each.dtype for each in tensors if is_float(each)), torch.float32)
    for shape in dict.fromkeys([*map(tuple, shapes), (batch,), (1, batch, first.shape[-1])]):
        if shape and math.prod(shape) <= _MOST_GUESSED_ELEMENTS:
            values = torch.randn(shape, device=first.device)
            yield values > 0 if "mask" in name else values.to(dtype)
