"""What callers do to a model: they call it again, load weights, evaluate it and train it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from autocuda.operators.live.case import Case
from autocuda.operators.live.errors import typical_size
from autocuda.operators.live.families.masks import is_mask
from autocuda.operators.live.families.source import Source
from autocuda.operators.live.families.values import LARGE, SIGNED, SMALL, ZEROS, Pattern, redraw
from autocuda.operators.live.nesting import Tensor, is_float, tensors_in

_LONG_RUN, _SMALL_BYTES = 20, 16 << 20

Change = Callable[[Tensor], Tensor]


def _redrawn(weight: Tensor) -> Tensor:
    return torch.randn_like(weight) * (typical_size(weight) or 0.5)


def _is_bias(weight: Tensor) -> bool:
    return bool(weight.squeeze().dim() <= 1)


def _biases(change: Change) -> Change:
    return lambda weight: change(weight) if _is_bias(weight) else weight


def _no_bias(weight: Tensor) -> Tensor:
    """A norm's gain is all positive, and stays."""
    return weight * 0 if _is_bias(weight) and weight.min() <= 0 else weight


# With the inputs that each is tried on. A bias would hide small ones from every later layer.
_WEIGHTS: list[tuple[str, Change, Pattern | None]] = [
    ("other weights", _redrawn, SIGNED),
    ("large biases of both signs", _biases(lambda w: 3 * torch.randn_like(w)), None),
    ("biases that are greater by 1.5", _biases(lambda w: w + 1.5), None),
    ("biases that are less by 8", _biases(lambda w: w - 8), SMALL),
    ("biases that are less by 100", _biases(lambda w: w - 100), SMALL),
    ("biases of zero", _no_bias, SMALL),
    ("biases of zero", _no_bias, ZEROS),
    ("weights 8 times as large", lambda w: 8 * _redrawn(w), SIGNED),
    ("zero weights in places", lambda w: _redrawn(w) * (torch.rand_like(w) < 0.5), SIGNED),
    ("weights of zero", torch.zeros_like, None),
]


def sequences(source: Source) -> Iterator[Case]:
    """State shows in later calls, and so does an answer that is kept by its input's address."""
    for workload in source.workloads:
        inputs = source.draw(workload)
        is_small = sum(each.nbytes for each in tensors_in(inputs)) <= _SMALL_BYTES
        for calls in (2, 4, _LONG_RUN) if source.reference.moving and is_small else (2,):
            later = [source.draw(workload) for _ in range(calls - 1)]
            forms = {tuple(each.shape for each in tensors_in(own)) for own in (inputs, *later)}
            if len(forms) == 1:
                yield Case(workload, inputs, f"over {calls} calls in a row", later=later)


def weights(source: Source) -> Iterator[Case]:
    workload = source.problem.smallest
    for about, change, pattern in _WEIGHTS if source.problem.weights() else ():
        inputs, about = source.draw(workload), f"after loading {about}"
        if pattern:
            inputs, about = redraw(source, inputs, pattern), f"{about}, with inputs {pattern.about}"
        case = Case(workload, inputs, about, weights=_changed(source, change))
        yield case
        if change is _redrawn:
            yield replace(case, about="after its weights change in place", weights_in_place=True)


def modes(source: Source) -> Iterator[Case]:
    model, problem = source.reference.model, source.problem
    if model is None:
        return
    about = "after `eval()`" if model.training else "after `train()`"
    for pattern in (SMALL, LARGE, ZEROS, SIGNED):
        inputs = redraw(source, source.draw(problem.smallest), pattern)
        case = Case(
            problem.smallest, inputs, f"{about}, with inputs {pattern.about}", other_mode=True
        )
        yield case
    if (
        problem.weights()
        and not problem.declared.fixed_weights
        and "weights" not in problem.declared.without
    ):
        loaded = _changed(source, _redrawn)
        yield replace(case, about=f"{about}, with other weights", weights=loaded)


def gradients(source: Source) -> Iterator[Case]:
    model, workload = source.reference.model, source.problem.smallest
    inputs = source.draw(workload)
    asking = [*tensors_in(inputs), *(model.parameters() if model is not None else ())]
    if any(each.requires_grad for each in asking):
        case = Case(workload, inputs, "with gradients recorded", gradients="weights")
        yield case
        yield replace(case, inputs=redraw(source, source.draw(workload)))
    if model is not None:  # the layers before it need theirs
        about = "with inputs that require a gradient"
        for own in (source.draw(workload), redraw(source, source.draw(workload))):
            yield Case(workload, own, about, gradients="inputs", may_refuse=True)


def _changed(source: Source, change: Change) -> dict[str, Tensor]:
    """A mask stays, a buffer such as a variance stays positive, and tied weights stay tied."""
    buffers, made = dict(source.reference.model.named_buffers()), dict[int, Tensor]()
    own: dict[str, Any] = source.problem.weights()
    for name, weight in own.items():
        if not is_float(weight) or weight.element_size() == 1 or not weight.numel():
            continue
        if name not in buffers:
            made[weight.data_ptr()] = change(weight.float()).to(weight.dtype)
        elif not is_mask(name, weight):
            values = _redrawn(weight.float())
            is_positive = bool(weight.min() > 0)
            made[weight.data_ptr()] = (values.abs() + weight / 4 if is_positive else values).to(
                weight.dtype
            )
    return {name: made.get(each.data_ptr(), each).clone() for name, each in own.items()}
