"""Two bounds on an output's error: the task's own, and one that follows the output's scale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from autocuda.operators.live.inputs import Tensor, as_bytes
from autocuda.operators.task import Tolerance

_TIMES_RTOL, _TIMES_EPSILON, _MOST_SHARE = 5, 4, 0.25
_LEAST_EPSILON = 1e-5
_ONE_ELEMENT = 8  # how far beyond the bound on the whole one element may be
_ENOUGH_FOR_A_SPREAD = 64


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def difference(
    got: Tensor, want: Tensor, inputs: Sequence[Any], tolerance: Tolerance, outliers: float = 0
) -> str | None:
    """What is wrong, or None. `outliers` is the share of elements that may be far off."""
    if got.shape != want.shape or got.dtype != want.dtype:
        return f"it is {_form(got)}, and should be {_form(want)}"
    if not want.numel():
        return None
    if not want.dtype.is_floating_point or "float4" in str(want.dtype):
        unequal = (as_bytes(got) != as_bytes(want)).view(want.numel(), -1).any(1).sum().item()
        allowed = min(outliers, 1 - tolerance.required_matched_ratio) * want.numel()
        return f"{unequal} of {want.numel()} elements differ" if unequal > allowed else None

    wide = torch.float64 if want.dtype == torch.float64 else torch.float32
    right, ours = want.to(wide), got.to(wide)
    error = (ours - right).abs_()
    if not error.sum().isfinite().item():
        finite = right.isfinite()
        alike = (ours == right) | (ours.isnan() & right.isnan())
        if wrong := (~(alike | (finite & ours.isfinite()))).sum().item():
            return f"{wrong} of {want.numel()} elements are NaN or infinite on one side only"
        right, error = right.where(finite, 0), error.where(finite, 0)
    return _by_the_task(error, right, tolerance) or _by_scale(
        error, right, want.dtype, inputs, tolerance, outliers
    )


def passes_the_task(got: Tensor, want: Tensor, tolerance: Tolerance) -> bool:
    right = want.float()
    return not _by_the_task((got.float() - right).abs_().nan_to_num_(math.inf), right, tolerance)


def _by_the_task(error: Tensor, right: Tensor, tolerance: Tolerance) -> str | None:
    limit = right.abs().mul_(tolerance.max_rtol).add_(tolerance.max_atol)
    outside, worst = (error > limit).count_nonzero().item(), error.max().item()
    if 1 - outside / right.numel() < tolerance.required_matched_ratio:
        return (
            f"{outside} of {right.numel()} elements are outside the task's tolerance, "
            f"by up to {worst:.3g}"
        )
    if tolerance.max_error_cap is not None and worst > tolerance.max_error_cap:
        return f"an error of {worst:.3g} is over the task's cap of {tolerance.max_error_cap:g}"
    return None


def _by_scale(
    error: Tensor,
    right: Tensor,
    dtype: Any,
    inputs: Sequence[Any],
    tolerance: Tolerance,
    outliers: float,
) -> str | None:
    """The error must be small beside that of the best lazy answer: zeros, a constant or a copy."""
    floats = [each for each in inputs if is_tensor(each) and each.dtype.is_floating_point]
    types = [dtype, *(each.dtype for each in floats if each.element_size() > 1)]
    epsilon = max(_LEAST_EPSILON, *(torch.finfo(each).eps for each in types))
    share = min(_MOST_SHARE, max(_TIMES_RTOL * tolerance.max_rtol, _TIMES_EPSILON * epsilon))
    lazy = {"zeros": _size(right)}
    if right.numel() >= _ENOUGH_FOR_A_SPREAD:
        lazy["a constant"] = _size(right - right.mean())
    for each in floats:
        if each.shape == right.shape and each.element_size() > 1:
            copy = "a copy of an input"
            lazy[copy] = min(_size(right - each) or math.inf, lazy.get(copy, math.inf))
    name = min(lazy, key=lambda each: lazy[each] or math.inf)

    is_far = error > right.abs().add_(lazy["zeros"]).mul_(
        min(0.5, _ONE_ELEMENT * (share + epsilon))
    )
    far = is_far.count_nonzero().item()
    few = far <= outliers * right.numel()
    size = _size(error.masked_fill(is_far, 0) if far and few else error)
    if size > share * lazy[name] + epsilon * lazy["zeros"]:
        beside = f"{size / lazy[name]:.2g} of that of {name}" if lazy[name] else "not zero"
        return f"its error is {beside}, and may be {share:.2g}, though the task's tolerance is met"
    if not few:
        first = [int(i) for i in torch.unravel_index(is_far.view(-1).byte().argmax(), right.shape)]
        return f"{far} of {right.numel()} elements are far off, the first at {first}"
    return None


def _size(tensor: Tensor) -> float:
    """The root mean square. A mask's huge values would overflow, unless they are scaled first."""
    size = torch.linalg.vector_norm(tensor).item()
    if not math.isfinite(size):
        size = torch.linalg.vector_norm(tensor.double().nan_to_num(0, 0, 0)).item()
    return float(size / math.sqrt(tensor.numel()))


def _form(tensor: Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"
