"""Other values of the arguments that are no tensors, and those that the task leaves out."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice, permutations, product
from typing import Any

import torch

from autocuda.operators.live.case import Case
from autocuda.operators.live.families.source import Source
from autocuda.operators.live.families.values import redraw
from autocuda.operators.live.nesting import Tensor, is_float, is_tensor, tensors_in

_REDUCTIONS = ("mean", "sum", "none")
_MOST_GUESSES, _MOST_GUESSED_ELEMENTS = 3, 1 << 26


def cases(source: Source) -> Iterator[Case]:
    problem, workload = source.problem, source.problem.smallest
    inputs = redraw(source, source.draw(workload))
    given = len(inputs)
    inputs += _defaults(source)[given:]
    names = problem.input_names[: len(inputs)]

    def case(changes: dict[int, Any]) -> Case:
        count = max([given, *(place + 1 for place in changes)])
        own = [changes.get(place, each) for place, each in enumerate(inputs[:count])]
        about = " and ".join(_in_words(names[place], each) for place, each in changes.items())
        # A whole number may be a size that a kernel was written for, and a word may be none at all.
        is_open = all(place < given and type(e) in (bool, float) for place, e in changes.items())
        return Case(workload, own, f"with {about or 'its own arguments'}", may_refuse=not is_open)

    flags = [
        {place: not each} for place, each in enumerate(inputs[: len(names)]) if type(each) is bool
    ]
    optional: list[dict[int, Any]] = []
    for place, (name, value) in enumerate(zip(names, inputs, strict=False)):
        if value is None:
            fitting = (
                each for each in _guesses(name, inputs) if source.expected(case({place: each}), 0)
            )
            guesses = list(islice(fitting, _MOST_GUESSES))
            optional += [{place: each} for each in guesses[:1]]
            for guess, flag in product(guesses, [{}, *flags]):
                # Its convention is a guess too, so a solution need only not ignore it.
                yield replace(case({place: guess} | flag), unlike=case(flag))
        elif name not in problem.task.axes:
            least, most = source.range_of(name) or (-math.inf, math.inf)
            for other in _others(value, problem.task.reference):
                if other != value and (not isinstance(other, float) or least <= other <= most):
                    yield case({place: other})
    yield from (case(one | other) for one, other in combinations(flags, 2))
    for one, other in permutations(optional, 2):
        yield replace(case(one | other), unlike=case(one))


def _in_words(name: str, value: Any) -> str:
    return f"{name} given as {list(value.shape)}" if is_tensor(value) else f"{name} = {value!r}"


def _defaults(source: Source) -> list[Any]:
    """For each parameter of a model's `forward` that can be given by its place."""
    if source.reference.model is None:
        return []
    takes = inspect.signature(source.reference.model.forward).parameters.values()
    return [each.default for each in takes if each.kind is each.POSITIONAL_OR_KEYWORD]


def _others(value: Any, reference: str) -> list[Any]:
    if isinstance(value, str):
        words = re.findall(r"""["'](\w{1,20})["']""", reference)
        return list(dict.fromkeys([*_REDUCTIONS, *words] if value in _REDUCTIONS else words))[:8]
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
