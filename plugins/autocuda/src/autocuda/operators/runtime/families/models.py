"""What callers do to a model: they load other weights, and evaluate it."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from autocuda.operators.runtime import uses
from autocuda.operators.runtime.case import Case, Use
from autocuda.operators.runtime.errors import typical_size
from autocuda.operators.runtime.families.integers import shuffled
from autocuda.operators.runtime.families.masks import choices_of, is_mask, patterns
from autocuda.operators.runtime.families.sequences import two_calls
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.families.values import (
    LARGE,
    SIGNED,
    SMALL,
    ZEROS,
    Pattern,
    redraw,
    redrawn_case,
)
from autocuda.operators.runtime.nesting import Tensor, is_float

Change = Callable[[Tensor], Tensor]

_MOST_ALONE = 6
_BETWEEN = "with other weights loaded between 2 calls on the same tensors"


def _redrawn(weight: Tensor) -> Tensor:
    return torch.randn_like(weight) * (typical_size(weight) or 0.5)


def _is_bias(weight: Tensor) -> bool:
    return bool(weight.squeeze().dim() <= 1)


def _biases(change: Change) -> Change:
    return lambda weight: change(weight) if _is_bias(weight) else weight


def _raised(quarter: int, bias: Tensor) -> Tensor:
    """One gate of several is then held open."""
    raised = bias.flatten().clone()
    raised.tensor_split(4)[quarter].add_(3)
    return raised.view(bias.shape)


def _no_bias(weight: Tensor) -> Tensor:
    """A norm's gain is all positive, and stays."""
    return weight * 0 if _is_bias(weight) and weight.min() <= 0 else weight


# With the inputs that each is tried on. A bias would hide small ones from every later layer.
_WEIGHTS: list[tuple[str, Change, Pattern | None]] = [
    ("other weights", _redrawn, SIGNED),
    ("large biases of both signs", _biases(lambda w: 3 * torch.randn_like(w)), None),
    ("biases raised by 1.5", _biases(lambda w: w + 1.5), None),
    ("biases raised by 6", _biases(lambda w: w + 6), SIGNED),
    *(
        (f"biases raised by 3 in quarter {n + 1}", _biases(partial(_raised, n)), None)
        for n in (1, 2)
    ),
    ("biases lowered by 8", _biases(lambda w: w - 8), SMALL),
    ("biases lowered by 100", _biases(lambda w: w - 100), SMALL),
    ("biases of zero", _no_bias, SMALL),
    ("biases of zero", _no_bias, ZEROS),
    ("weights 8 times as large", lambda w: 8 * _redrawn(w), SIGNED),
    ("zero weights in places", lambda w: _redrawn(w) * (torch.rand_like(w) < 0.5), SIGNED),
    ("weights of zero", torch.zeros_like, None),
]


def weights(source: CaseSource) -> Iterator[Case]:
    workload = source.problem.smallest
    for about, change, pattern in _WEIGHTS if source.problem.weights() else ():
        inputs, about = source.draw(workload), f"after loading {about}"
        if pattern:
            inputs, about = redraw(source, inputs, pattern), f"{about}, with inputs {pattern.about}"
        case = Case(
            workload,
            inputs,
            about,
            uses=[uses.called, uses.loaded],
            weights=other_weights(source, change),
        )
        yield case
        if change is _redrawn:
            for name in [None, *some_of(source.problem.weights())]:
                steps: list[Use] = [uses.called, partial(uses.written, only=name)]
                about = f"after {name or 'every weight'} changes in place"
                yield replace(case, about=about, uses=steps)
            yield replace(case, about=_BETWEEN, uses=[uses.loaded_between])


def some_of(names: Collection[str]) -> list[str]:
    """Those that each get a case in which they alone differ."""
    return random.sample(list(names), min(len(names), _MOST_ALONE)) if len(names) > 1 else []


def modes(source: CaseSource) -> Iterator[Case]:
    model, problem = source.reference.model, source.problem
    if model is None:
        return
    about = source.after_other_mode
    for pattern in (SMALL, LARGE, ZEROS, SIGNED):
        said = f"{about}, with inputs {pattern.about}"
        yield (case := redrawn_case(source, said, pattern, uses=[uses.other_mode]))
    again = partial(uses.other_mode, switch=False)
    yield replace(case, about=f"after `train({model.training})`", uses=[again])
    yield replace(case, about=f"{about} and back", uses=[uses.other_mode] * 2)
    if source.reference.moving:
        yield replace(
            case,
            about=f"{about} for the second time",
            uses=[uses.other_mode, uses.called, uses.other_mode, uses.called, uses.other_mode],
        )
    if problem.weights() and source.checks("weights"):
        case = replace(case, weights=other_weights(source))
        steps: list[Use] = [uses.other_mode, uses.called, uses.loaded]
        yield replace(case, about=f"{about}, with other weights", uses=steps)
        steps = [uses.other_mode, uses.loaded_between]
        yield replace(case, about=f"{about}, {_BETWEEN}", uses=steps)
    for each in two_calls(source, problem.smallest) if source.checks("sequences") else ():
        yield replace(each, about=f"{about}, {each.about}", uses=[uses.other_mode])


def other_weights(source: CaseSource, change: Change = _redrawn) -> dict[str, Tensor]:
    """Tied weights stay tied."""
    buffers, made = dict(source.reference.model.named_buffers()), dict[int, Tensor]()
    own: dict[str, Any] = source.problem.weights()
    for name, weight in own.items():
        if not weight.numel() or weight.is_complex():
            continue
        if name in buffers or not is_float(weight):
            made[weight.data_ptr()] = _other_buffer(name, weight, source.reference.moving)
        elif weight.element_size() > 1:
            made[weight.data_ptr()] = change(weight.float()).to(weight.dtype)
    return {name: made.get(each.data_ptr(), each).clone() for name, each in own.items()}


def _other_buffer(name: str, buffer: Tensor, moving: set[str]) -> Tensor:
    """A mask with a pattern stays, as a causal one is no weight, and a variance stays positive."""
    if not buffer.dtype.is_floating_point and (name in moving or not buffer.dim()):
        return buffer
    if is_mask(name, buffer) or buffer.dtype == torch.bool:
        is_blank = buffer.dim() and buffer.min() == buffer.max()
        return patterns(choices_of(name, buffer))[0][1](buffer) if is_blank else buffer
    if not is_float(buffer) or buffer.element_size() == 1:
        return buffer if buffer.dtype.is_floating_point else shuffled(buffer)
    values = _redrawn(buffer.float())
    return (values.abs() + buffer / 4 if buffer.min() > 0 else values).to(buffer.dtype)
