"""Measures of a tensor's error, and how much of it rounding explains."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from autocuda.operators.runtime.nesting import Tensor, identical, is_float
from autocuda.operators.task import Tolerance

FEW = 64  # with fewer elements, an error is one draw and no average
SINGLE = float(torch.finfo(torch.float32).eps)
DECLARED_EPSILON = {"tf32": 2**-10, "float16": 2**-10, "bfloat16": 2**-7}

_TIMES = 4
"""How many times as far off as the reference a candidate may be; its worst element, twice."""
_SUM_ORDER = 32  # in ε of float32: about what another order of a long sum costs
_AT_EXTREMES = 4  # for inputs that no usual method is written for
_SAMPLED = 4096


class Error(NamedTuple):
    """Each element's error is a share of its own size plus the tensor's typical one."""

    rms: float
    worst: float
    median: float  # which a few flipped choices in the reference do not move

    def within(self, bound: Error) -> bool:
        return all(own <= most for own, most in zip(self, bound, strict=True))

    def at_least(self, other: Error) -> Error:
        return Error(*map(max, self, other))

    def times(self, factor: float) -> Error:
        return Error(*(each * factor for each in self))


class ErrorScale:
    """Measures errors against one tensor of right values. Those under `negligible` are none."""

    def __init__(self, right: Tensor, negligible: float, usual: float = 1) -> None:
        """`usual` stands in for the typical size where every value is zero."""
        typical, self._negligible = typical_size(right) or usual, negligible
        self._unit = right.abs().add_(max(typical, torch.finfo(right.dtype).tiny))
        self._right, self._count = right, right.numel()

    def shares(self, difference: Tensor, whole: bool = False) -> Tensor:
        """With `whole`, nothing is negligible."""
        return (
            difference.abs()
            .sub_(0 if whole else self._negligible)
            .clamp_(min=0)
            .div_(self._unit)
            .clamp_(max=1e15)
        )

    def error(self, shares: Tensor, outliers: float = 0) -> Error:
        """`outliers` is the share of the elements that is left out, the worst first."""
        flat = shares.flatten()
        if spared := int(outliers * self._count):
            flat = flat.topk(self._count - spared, largest=False, sorted=False).values
        sample = flat[:: len(flat) // _SAMPLED | 1] if len(flat) >= FEW else flat.new_zeros(1)
        norm, *rest = torch.stack([flat.norm(), flat.max(), sample.median()]).tolist()
        return Error(norm / math.sqrt(len(flat)), *rest)

    def floor(self, epsilon: float, is_own: bool) -> Error:
        """What is allowed even where the reference is exact: a few roundings, or a sum's order."""
        order = _SUM_ORDER * min(SINGLE, 8 * epsilon) * (1 if is_own else _AT_EXTREMES)
        rounding = epsilon
        if epsilon > order:  # it is in proportion to each element, so small ones add none
            rounding *= 0.85 * float((self._right / self._unit).norm()) / math.sqrt(self._count)
        rms = max(rounding, order) * self._luck()
        return Error(rms, max(4 * epsilon, 8 * order), max(epsilon, order))

    def allowed(self, noise: Error) -> Error:
        rms, worst, median = noise.times(_TIMES * self._luck())
        return Error(rms, 2 * worst, median)

    def _luck(self) -> float:
        """The fewer elements there are, the more two equally good answers' errors differ."""
        return 1 + 3 / math.sqrt(self._count)


def typical_size(tensor: Tensor) -> float:
    """The root mean square, without the huge negative values that mark what is masked."""
    if not tensor.numel():
        return 0.0
    least, most = torch.stack(tensor.aminmax()).tolist()
    if least < (limit := -max(9e3, 1e3 * most)) and (rest := tensor[tensor > limit]).any():
        tensor, least = rest, float(rest.min())
    if not 1e-15 < (largest := max(-least, most)) < 1e15:  # or the squares would leave the range
        tensor = tensor / tensor.new_tensor(largest or 1)
        return float(largest * tensor.norm().item() / math.sqrt(tensor.numel()))
    return float(tensor.norm()) / math.sqrt(tensor.numel())


def epsilon_of(dtype: Any) -> float:
    """FP8's steps are too coarse to pass as rounding, and are treated as choices."""
    return float(min(torch.finfo(dtype).eps, torch.finfo(torch.bfloat16).eps))


def outside_tolerance(got: Tensor, want: Tensor, tolerance: Tolerance) -> str | None:
    """As the task's own evaluator has it."""
    if not want.numel():
        return None
    wide = torch.float64 if want.dtype == torch.float64 else torch.float32
    ours, right = got.to(wide), want.to(wide)
    error = (ours - right).abs_().masked_fill_(ours == right, 0).nan_to_num_(math.inf, math.inf)
    relative = right.abs().nan_to_num_(0, 0).mul_(tolerance.max_rtol)
    absolute = tolerance.max_atol
    limit = relative.clamp_(min=absolute) if tolerance.either else relative.add_(absolute)
    outside, worst = (error > limit).count_nonzero().item(), error.max().item()
    if 1 - outside / right.numel() < tolerance.required_matched_ratio:
        return (
            f"{outside} of {right.numel()} elements are outside the task's tolerance, "
            f"by up to {worst:.3g}"
        )
    if tolerance.max_error_cap is not None and worst > tolerance.max_error_cap:
        return f"an error of {worst:.3g} is over the task's cap of {tolerance.max_error_cap:g}"
    return None


def resembles(one: Any, other: Any) -> bool:
    """A loose test, for whether a change of input has made a difference."""
    if type(one) is type(other) is float:
        return math.isclose(one, other, rel_tol=1e-4)
    if not (is_float(one) and is_float(other) and one.shape == other.shape):
        return identical(one, other)
    ours, theirs = (each.detach().float().nan_to_num(0, 0, 0) for each in (one, other))
    share = max(1e-4, 4 * torch.finfo(one.dtype).eps)
    return bool(torch.dist(ours, theirs) <= share * torch.linalg.vector_norm(ours))
