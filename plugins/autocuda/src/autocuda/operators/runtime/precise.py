"""Runs the reference in float64, on a case as it is or with its values nudged."""

from __future__ import annotations

import copy
import math
import re
import secrets
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.effects import Effects, observe
from autocuda.operators.runtime.nesting import (
    Tensor,
    holds_counts,
    is_float,
    is_tensor,
    replaced,
    tensors_in,
    without_repeats,
)
from autocuda.operators.runtime.problem import Problem, seed_generators
from autocuda.operators.runtime.subject import as_the_reference

# A cast to FP8 stays, as it is part of what a task computes.
_WIDER = dict.fromkeys((torch.float32, torch.float16, torch.bfloat16), torch.float64)
_WIDER[torch.complex64] = torch.complex128
_ROUNDS = re.compile(r"^(add|sub|mul|div|sum|mean|cumsum)$|mm$|convolution|norm")
_INEXACT = re.compile(
    r"mm$|mv$|convolution|norm|mean|var|std|dist|attention|softmax|avg_pool|upsample|sampler|rnn"
    r"|exp|log[^i]|log$|sqrt|pow|reciprocal|divide|lerp|sigmoid|[sg][ie]lu|erf|sin|cos|tan"
)
_MOST_WITHIN = 2**-21  # sums are float32's even in a 16-bit task, whose own error shows the rest
RANDOM = frozenset(
    {"rand", "rand_like", "randn", "randn_like", "normal", "normal_", "uniform_"}
    | {"bernoulli", "bernoulli_", "exponential_", "native_dropout", "multinomial"}
)


def run_precisely(
    problem: Problem, case: Case, seed: int, nudge: float = 0, wide: bool = True
) -> Effects:
    """Inputs, weights and sums are off by up to `nudge` of themselves. `wide` is float64."""

    storages: dict[tuple[int, Any], Tensor] = {}

    def change(tensor: Tensor) -> Tensor:
        """A whole storage at a time, so that strides and shared memory stay."""
        dtype = _WIDER.get(tensor.dtype, tensor.dtype) if wide else tensor.dtype
        if (key := (tensor.untyped_storage().data_ptr(), tensor.dtype)) not in storages:
            whole = tensor.new_empty(0).set_(tensor.untyped_storage())
            storages[key] = whole.to(dtype, copy=True)
        made = (
            storages[key]
            .as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
            .detach()
        )
        if nudge and is_float(made) and made.element_size() > 1 and not holds_counts(made):
            own = without_repeats(made)
            off = torch.empty_like(own).uniform_(-nudge, nudge).mul_(own).nan_to_num_(0, 0, 0)
            own += off.masked_fill_(_is_round(own), 0) if case.has_ties else off
            if case.gradients or problem.trains:  # a zero is often a kink
                own += torch.randn_like(own).mul_(own == 0).mul_(torch.finfo(tensor.dtype).tiny)
        if isinstance(tensor, torch.nn.Parameter):
            made = torch.nn.Parameter(made, tensor.requires_grad)
            for hook in (tensor._backward_hooks or {}).values() if made.requires_grad else ():
                made.register_hook(hook)
            return made
        return made.requires_grad_(tensor.requires_grad)

    seed_generators(secrets.randbits(62))  # the last run left them as the next one would
    entry: Any = problem.reference
    if problem.task.is_model:
        held = tensors_in([vars(module) for module in entry.modules()])
        entry = copy.deepcopy(entry, {id(each): change(each) for each in held})
    parts = {n: getattr(case, n) for n in ("inputs", "later", "weights", "keywords", "uses")}
    case = replace(case, **replaced(parts, change))
    within = nudge if case.has_ties else min(nudge, _MOST_WITHIN)
    with _InFloat64(problem.float_type, within, case.has_ties) if wide else nullcontext():
        return observe(problem, as_the_reference(problem, entry), case, seed)


class EagerMode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or the first operator would import torch.compile, which takes seconds."""
        return False


class _InFloat64(EagerMode):
    """Overrides the types that the reference names, and those of the tensors that it makes."""

    def __init__(self, own_type: Any, nudge: float, has_ties: bool) -> None:
        super().__init__()
        self._own_type, self._nudge, self._has_ties = own_type, nudge, has_ties

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if func.is_view:
            return func(*args, **kwargs)
        if name in RANDOM:
            return self._draw(func, name, args, kwargs)
        if self._nudge and name in ("topk", "sort") and not kwargs.get("stable"):
            return _breaking_ties(func, _widened(args[0]), args[1:], kwargs)
        written = 1 if name.endswith("_") else 0
        made = func(
            *args[:written], *tree_map(_widened, args[written:]), **tree_map(_widened, kwargs)
        )
        if func._schema.is_mutable:
            return made
        made = tree_map(_widened, made)
        if self._nudge and self._has_ties:
            return tree_map(partial(self._rounded_unless, _may_be_exact(name, args)), made)
        return tree_map(self._rounded, made) if self._nudge and _ROUNDS.search(name) else made

    def _rounded(self, value: Any) -> Any:
        """So that terms which cancel within the reference do so no better than in another order."""
        if is_float(value) and value.element_size() > 1 and not holds_counts(value):
            value.mul_(_chances(value).sub_(0.5).mul_(2 * self._nudge).add_(1))
        return value

    def _rounded_unless(self, may_be_exact: bool, value: Any) -> Any:
        """The inputs stay as they are, so every inexact step must show its own rounding."""
        if is_float(value) and value.element_size() > 1:
            off = _chances(value).sub_(0.5).mul_(2 * self._nudge)
            value.mul_((off.masked_fill_(_is_round(value), 0) if may_be_exact else off).add_(1))
        return value

    def _draw(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        """In the task's own type, as a generator gives other numbers for another."""

        def narrowed(value: Any) -> Any:
            if value is torch.float64:
                return self._own_type
            return value.to(self._own_type) if is_float(value) else value

        made = func(*tree_map(narrowed, args), **tree_map(narrowed, kwargs))
        if name == "native_dropout" and args[1] < 1:
            return args[0] * made[1] / (1 - args[1]), made[1]
        return args[0].copy_(made) if name.endswith("_") else tree_map(_widened, made)


def _is_round(tensor: Tensor) -> Tensor:
    """Where it has so few digits that every type holds it."""
    return tensor == tensor.bfloat16()


def _may_be_exact(name: str, args: Any) -> bool:
    """Whether every fair way to compute it from round numbers gives the same round number."""
    numbers = [each for each in args if type(each) in (int, float)]
    if name == "div":  # a kernel may multiply by the reciprocal
        return bool(numbers) and abs(math.frexp(numbers[0])[0]) == 0.5
    is_scaled = name == "mul" and not all((math.frexp(e)[0] * 256).is_integer() for e in numbers)
    return not is_scaled and not _INEXACT.search(name)


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return _WIDER.get(value, value)
    return value.to(_WIDER[value.dtype]) if is_tensor(value) and value.dtype in _WIDER else value


def _chances(like: Tensor) -> Tensor:
    """From a generator of their own, which leaves the task's draws as they were."""
    draws = torch.Generator(like.device).manual_seed(secrets.randbits(62))
    return torch.rand(like.shape, generator=draws, dtype=like.dtype, device=like.device)


def _breaking_ties(func: Any, values: Tensor, args: Any, kwargs: Any) -> Any:
    """PyTorch promises no order among equal values, so any other is as right."""
    if not is_float(values):
        return func(values, *args, **kwargs)
    finite = values.clamp(-1e300, 1e300)
    _, order = func(finite + _chances(values) * (finite.abs() * 1e-13 + 1e-300), *args, **kwargs)
    place = 1 if func.overloadpacket.__name__ == "topk" else 0
    return values.gather(args[place] if len(args) > place else kwargs.get("dim", -1), order), order
