"""Two bounds on an output's error: the task's own, and one that follows the output's scale."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from autocuda.operators.live.inputs import Tensor, as_bytes
from autocuda.operators.task import Tolerance

_TIMES_RTOL, _TIMES_EPSILON, _MOST_SHARE = 5, 4, 0.25
_LEAST_EPSILON = 1e-5
_ONE_ELEMENT = 8  # how far beyond the bound on the whole one element may be
_ENOUGH_FOR_A_SPREAD = 64
_TIMES_NOISE, _PROBES = 4, 8
_MASKED = 1e30  # a value beyond this stands for an infinity
_SAMPLED, _REPEATS, _LEAST_MOVE = 1024, 4, 1e-6

Rerun = Callable[[], Tensor]  # the reference's output again, for inputs that were `nudged`


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def difference(
    got: Tensor,
    want: Tensor,
    inputs: Sequence[Any],
    tolerance: Tolerance,
    outliers: float = 0,
    rerun: Rerun | None = None,
) -> str | None:
    """What is wrong, or None. `outliers` is the share of elements that may be far off."""
    if got.shape != want.shape or got.dtype != want.dtype:
        return f"it is {_form(got)}, and should be {_form(want)}"
    if not want.numel():
        return None
    got, want = _real(got), _real(want)
    if not _is_float(want):
        # A lone element counts as contiguous whatever its stride, and then has no view as bytes.
        got, want = (e.squeeze() if e.numel() == 1 else e for e in (got, want))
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
    if why := _by_the_task(error, right, tolerance):
        return why
    why = _by_scale(error, right, want.dtype, inputs, tolerance, outliers)
    why = why or _by_precision(ours, right, error, inputs)
    if why and rerun and not _by_the_task(error, right, Tolerance(*tolerance[:2], 1)):
        # Where terms cancel, the output's size says nothing of theirs. With a few elements, that
        # happens by chance.
        noise, is_small = _noise(want, rerun), want.numel() < _ENOUGH_FOR_A_SPREAD
        if 2 * noise >= _size(right) or (is_small and _size(error) <= _TIMES_NOISE * noise):
            return None
    return why


def nudged(value: Any) -> Any:
    """Off by about a rounding. Whole numbers stay, as they may be masks or positions."""
    if not is_tensor(value) or not value.dtype.is_floating_point or value.element_size() == 1:
        return value
    epsilon = _epsilon(value.dtype)
    step = torch.empty_like(value).uniform_(-epsilon, epsilon).mul_(value)
    return step.masked_fill_(value == value.round(), 0).add_(value)


class Repeats:
    """A mean of many inputs moves less than any tolerance, so a kept answer would pass one."""

    def __init__(self) -> None:
        self._first: dict[Hashable, tuple[Tensor, Tensor, int]] = {}

    def stands_still(self, key: Hashable, got: Tensor, want: Tensor, rerun: Rerun | None) -> bool:
        """Whether `got` has stayed the same for several calls in which `want` has moved."""
        if not _is_float(want) or not want.numel():
            return False
        ours, right = (each.flatten()[:: want.numel() // _SAMPLED | 1] for each in (got, want))
        ours, right = ours.to(torch.float64, copy=True), right.to(torch.float64, copy=True)
        if key not in self._first or not torch.equal(ours, self._first[key][0]):
            self._first[key] = ours, right, 0
            return False
        _, before, count = self._first[key]
        moved = _size((right - before).nan_to_num_(0))
        if moved > 2 * max(_LEAST_MOVE, torch.finfo(want.dtype).eps) * _size(right):
            is_real = moved > _TIMES_NOISE * (_noise(want, rerun) if rerun else 0)
            count = count + 1 if is_real else 0  # over many calls, noise has its outliers
        self._first[key] = ours, before, count
        return count >= _REPEATS


def passes_the_task(got: Tensor, want: Tensor, tolerance: Tolerance) -> bool:
    right = want.float()
    return not want.numel() or not _by_the_task(
        (got.float() - right).abs_().nan_to_num_(math.inf), right, tolerance
    )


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
    epsilon = max(map(_epsilon, types))
    share = min(_MOST_SHARE, max(_TIMES_RTOL * tolerance.max_rtol, _TIMES_EPSILON * epsilon))
    lazy = {"zeros": _size(right)}
    if lazy["zeros"] * math.sqrt(right.numel()) > _MASKED:  # those would hide every other value
        masked = (right.abs() > _MASKED) & (error <= share * right.abs())
        right, error = right.masked_fill(masked, 0), error.masked_fill(masked, 0)
        lazy["zeros"] = _size(right)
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
        first = [int(i) for i in torch.unravel_index(is_far.flatten().byte().argmax(), right.shape)]
        return f"{far} of {right.numel()} elements are far off, the first at {first}"
    return None


def _by_precision(ours: Tensor, right: Tensor, error: Tensor, inputs: Sequence[Any]) -> str | None:
    """No usual tolerance is tight enough to tell float32 from float64."""
    types = {each.dtype for each in (ours, *inputs) if is_tensor(each) and _is_float(each)}
    if types != {torch.float64} or _size(error) <= 1e-9 * _size(right):
        return None
    fits = [torch.equal(each.float().double(), each) for each in (ours, right)]
    return "it is float64 with only the digits of float32" if fits == [True, False] else None


def _noise(want: Tensor, rerun: Rerun) -> float:
    """How far the reference's own output moves when its inputs are rounded otherwise."""
    wide, sizes = torch.float64 if want.dtype == torch.float64 else torch.float32, []
    for _ in range(_PROBES if want.numel() < _ENOUGH_FOR_A_SPREAD else 1):
        if (again := _real(rerun())).shape == want.shape:
            sizes.append(_size((again.to(wide) - want.to(wide)).nan_to_num_(0, 0, 0)))
    return math.hypot(*sizes) / math.sqrt(len(sizes) or 1)


def _epsilon(dtype: Any) -> float:
    return max(_LEAST_EPSILON, float(torch.finfo(dtype).eps))


def _is_float(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating_point and "float4" not in str(tensor.dtype)


def _real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _size(tensor: Tensor) -> float:
    """The root mean square. A mask's huge values would overflow, unless they are scaled first."""
    size = torch.linalg.vector_norm(tensor).item()
    if not math.isfinite(size):
        size = torch.linalg.vector_norm(tensor.double().nan_to_num(0, 0, 0)).item()
    return float(size / math.sqrt(tensor.numel()))


def _form(tensor: Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"
