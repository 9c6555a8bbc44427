"""Other layouts in memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

import torch

from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.families.masks import is_mask
from autocuda.operators.runtime.families.shapes import MOST_GROUPS, SMALL_BYTES
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.nesting import (
    Tensor,
    is_float,
    replaced,
)
from autocuda.operators.runtime.problem import INPUT


def cases(source: CaseSource) -> Iterator[Case]:
    """Random numbers are dealt out in memory's order, so a task that draws any has none.

    Every start stays aligned, as PyTorch's own attention faults on one that is not.
    """
    if source.traced[0].draws:
        return
    for workload in source.workloads:
        for how in LAYOUTS:
            yield laid_out(Case(workload, source.draw(workload)), how)
    for dimension, which in ((0, "first"), (-1, "last")):
        workload = source.problem.smallest
        about = f"with each float input expanded along its {which} dimension"
        inputs = replaced(source.draw(workload), partial(expanded, dimension))
        dense = Case(workload, replaced(inputs, torch.Tensor.contiguous), about)
        yield replace(dense, inputs=inputs, may_refuse=True, equivalent=dense)
    yield from _shared(source)


def laid_out(dense: Case, how: str) -> Case:
    about = "; ".join(filter(None, [dense.about, f"with each input {how}"]))
    dense = replace(dense, about=about)
    inputs = replaced(dense.inputs, partial(moved, LAYOUTS[how]))
    return replace(dense, inputs=inputs, may_refuse=True, equivalent=dense)


def _shared(source: CaseSource) -> Iterator[Case]:
    """One tensor for two arguments, as in self-attention, unless the task writes to its inputs."""
    problem, workload = source.problem, source.problem.smallest
    inputs = source.draw(workload)
    floats = [n for n, each in enumerate(inputs[: len(problem.input_names)]) if is_float(each)]
    pairs = [
        (one, other)
        for one, other in combinations(floats, 2)
        if (inputs[one].shape, inputs[one].dtype) == (inputs[other].shape, inputs[other].dtype)
        and not any(
            source.range_of(problem.input_names[n]) or is_mask(problem.input_names[n], inputs[n])
            for n in (one, other)
        )
    ]
    want = source.expected(Case(workload, inputs), 0) if pairs else None
    for one, other in (
        pairs[:MOST_GROUPS] if want and not any(INPUT in n for n in want.changes) else ()
    ):
        own = [inputs[one] if n == other else each for n, each in enumerate(inputs)]
        names = f"{problem.input_names[one]} and {problem.input_names[other]}"
        yield Case(workload, own, f"with one tensor as both {names}", may_refuse=True)


def moved(room: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
    if not tensor.dim() or not tensor.numel():
        return tensor
    return room(tensor).copy_(tensor.detach()).requires_grad_(tensor.requires_grad)


def expanded(dimension: int, tensor: Tensor) -> Tensor:
    if not is_float(tensor) or tensor.dim() < 2 or not tensor.numel():
        return tensor
    return tensor.detach().narrow(dimension, 0, 1).clone().expand(tensor.shape)


def _room(like: Tensor, *shape: int) -> Tensor:
    """Zeros are valid indices, and NaN shows wherever it is read."""
    room = torch.zeros(shape, dtype=like.dtype, device=like.device)
    return room.fill_(math.nan) if is_float(like) and like.element_size() > 1 else room


def _sliced(tensor: Tensor) -> Tensor:
    return _room(tensor, *tensor.shape[:-1], tensor.shape[-1] + 16)[..., :-16]


def _stepped(tensor: Tensor) -> Tensor:
    return (
        _room(tensor, *tensor.shape, 2)[..., 0] if tensor.nbytes <= SMALL_BYTES else _sliced(tensor)
    )


def _transposed(tensor: Tensor) -> Tensor:
    return _room(tensor, *tensor.shape[::-1]).permute(*range(tensor.dim())[::-1])


LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "a slice of a wider tensor": _sliced,
    "transposed in memory": _transposed,
    "every second element of a tensor": _stepped,
}
