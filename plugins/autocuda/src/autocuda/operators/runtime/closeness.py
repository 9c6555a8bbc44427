"""Decides whether a value is the reference's, to within the reference's own error.

The cheapest evidence comes first: the reference's result, then its precise run, and last precise
runs on nudged values, which show where rounding is amplified or flips a choice.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, takewhile
from typing import Any

import torch

from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.effects import GRADIENT, Effect, Effects
from autocuda.operators.runtime.errors import (
    DECLARED_EPSILON,
    FEW,
    SINGLE,
    ErrorScale,
    epsilon_of,
    outside_tolerance,
    typical_size,
)
from autocuda.operators.runtime.nesting import (
    Kind,
    Tensor,
    as_bytes,
    identical,
    is_float,
    is_tensor,
)
from autocuda.operators.runtime.precise import run_precisely
from autocuda.operators.runtime.standard import DISAGREES, Standard, finite
from autocuda.operators.runtime.tracing import Trace

_NUDGE = 4  # in ε. It is eight roundings, so that it flips whatever a rounding can
_CHECKPOINTS = (2, 4, 8, 16)  # the numbers of nudged runs after which the error is judged again
_ROUNDS_WITH_TIES = 6
_LONG_ROW = 1024
_STRAYS = 7  # so many elements of -inf may be NaN in a family
_AMPLIFIED = 32  # an element that moves by so many times the nudge has jumped


class ValueComparison:
    """Of the effects of one case. `want` has the reference's."""

    def __init__(
        self, standard: Standard, case: Case, seed: int, want: Effects, quick: bool = False
    ) -> None:
        """A quick one stops at its first look, so it may refuse what is right."""
        self._nudges = _CHECKPOINTS[0 if quick else 1 if case.is_costly else -1]
        self._standard, self._problem = standard, standard.problem
        self._case, self._seed, self._want = case, seed, want
        self._declared, self._outliers = self._problem.declared, standard.outliers
        self._lowered = 2 * DECLARED_EPSILON.get(self._declared.precision or "", 0)
        if self._declared.tolerance and (own := self._problem.tolerance(case.workload, 2)):
            # Its absolute part means nothing at another scale, and lets zeros pass a softmax.
            self._lowered = min(0.05, max(2 * DECLARED_EPSILON["bfloat16"], 2 * own.max_rtol))
            self._outliers = min(0.5, max(self._outliers, 1 - own.required_matched_ratio))

    def difference(self, name: str, ours: Effect, theirs: Effect) -> str | None:
        """In words, if there is one that rounding does not explain."""
        got, want = ours.value, theirs.value
        if isinstance(want, float) and isinstance(got, float):  # probably a float32's item
            ours, theirs = (
                Effect(torch.tensor(each, dtype=self._problem.float_type)) for each in (got, want)
            )
            got, want = ours.value, theirs.value
        if not is_tensor(got) or not is_tensor(want):
            return (
                None if identical(got, want) else f"it is {_form(got)}, and should be {_form(want)}"
            )
        if got.shape != want.shape or got.dtype != want.dtype or got.device != want.device:
            return f"it is {_form(got)}, and should be {_form(want)}"
        if self._case.is_own and name not in self._standard.sizes and is_float(want):
            self._standard.sizes[name] = typical_size(finite(_numbers(theirs)))
        if identical(got, want):
            return None
        if not is_float(want) and not want.is_complex():
            return self._of_integers(name, got, want)
        if self._declared.tolerance and self._case.is_own and name in self._want.outputs:
            tolerance = self._problem.tolerance(self._case.workload, want.element_size())
            if why := outside_tolerance(_real(got), _real(want), tolerance):
                return why
        return self._of_floats(name, _numbers(ours), _numbers(theirs), _real(want))

    def _of_floats(self, name: str, got: Tensor, want: Tensor, stored: Tensor) -> str | None:
        case, count = self._case, want.numel()
        if not (got.sum() + want.sum()).isfinite():
            if (why := self._of_special(name, got, want, stored)) or case.finite_only:
                return why
            judged = got.isfinite() & want.isfinite()
            got, want = got.where(judged, 0), want.where(judged, 0)
        else:
            judged = None
        if case.finite_only:
            return None

        if name.startswith(GRADIENT):
            got = _without_cancellation(got, want)
        epsilon = max(epsilon_of(stored.dtype), self._lowered)
        negligible, usual = self._negligible(name, stored), self._standard.sizes.get(name) or 1
        scale, key = ErrorScale(want, negligible, usual), (id(case.workload), name)
        bound = scale.floor(epsilon, case.is_own)
        if case.is_own:
            bound = bound.at_least(self._standard.bounds.get(key, bound))
        if scale.error(scale.shares(got - want), self._outliers).within(bound):
            return None

        def beside(precise: Effects | None) -> Tensor | None:
            """A precise run's values less the reference's, which float32 has the digits for."""
            values = _values(precise, name, self._want.get(name), stored)
            if values is None:
                return None
            apart = values.sub_(want).to(want.dtype).nan_to_num_(0, 0, 0)
            return apart if judged is None else apart.where(judged, 0)

        if (off := beside(self._exact)) is None:  # the shape itself turns on a rounding
            if not case.is_own:
                return None
            off = torch.zeros_like(want)
        scale = ErrorScale(want + off, negligible, usual)
        shares, own = scale.shares(got - want - off), scale.error(scale.shares(off, whole=True))
        if not case.is_own and (own.rms > DISAGREES or self._overflows(name, stored)):
            return None
        bound = scale.floor(epsilon, case.is_own).at_least(scale.allowed(own))
        if case.is_own and count >= FEW and own.rms < DISAGREES:
            self._standard.bounds[key] = bound
        if (error := scale.error(shares, self._outliers)).within(bound):
            return None

        # On the task's own draw a 16-bit solution has float32's slack, as it may add in any order.
        coarsest = max(epsilon, epsilon_of(self._problem.float_type))
        is_strict = case.is_own and count >= FEW and not self._lowered and self._is_wide
        rounding = (min(coarsest, SINGLE) if is_strict else coarsest) / 2 / (_NUDGE * coarsest)
        most, squares = torch.zeros_like(want), torch.zeros_like(want)
        for number, nudged in self._nudged(_NUDGE * coarsest):
            if (other := beside(nudged)) is not None:
                moved = scale.shares(other.sub_(off))
                most, squares = most.maximum(moved), squares.addcmul_(moved, moved)
            if number in _CHECKPOINTS:
                usual = (squares / number).sqrt_()
                jump = _jump(usual, _AMPLIFIED * _NUDGE * coarsest)
                noise = scale.error(usual.clamp_(max=jump)).times(rounding)
                rest = (shares - 2 * most.where(most > jump, 0)).clamp_(min=0)
                error = scale.error(rest, self._outliers)
                if error.within(most_allowed := bound.at_least(scale.allowed(noise))):
                    return None
        place = _greatest(rest)
        at = f" at {list(place)}" if place else ""
        change = (
            "the change" if (theirs := self._want.get(name)) and _is_change(name, theirs) else "it"
        )
        excess = max(own / most for own, most in zip(error, most_allowed, strict=True))
        return (
            f"the error is {excess:.3g} times what rounding explains:{at} {change} is "
            f"{float(got[place]):.7g}, and should be {float((want + off)[place]):.7g}"
        )

    def _overflows(self, name: str, stored: Tensor) -> bool:
        exact = _values(self._exact, name, self._want.get(name), stored)
        return exact is not None and bool((stored.to(exact.dtype).isinf() & exact.isfinite()).any())

    def _of_special(self, name: str, got: Tensor, want: Tensor, stored: Tensor) -> str | None:
        """-inf is how masks are written, and must be exact. An overflow need only stay in sight."""
        case, lost = self._case, want.isnan()
        wrong = want.isfinite() & ~got.isfinite()
        spoilt = want.isinf() & got.isnan()
        wrong |= want.isinf() & (got != want) & ~spoilt
        # In a stray element, which of the two comes out depends on the order of the terms.
        spoilt &= want < 0
        if case.is_own or (spoilt.sum() > _STRAYS and not self._is_spoilt_state(name)):
            wrong |= spoilt
        if case.is_own or (case.has_nan and got[lost].isfinite().all()):
            wrong |= lost & got.isfinite()
        if not wrong.any():
            return None
        exact = _values(self._exact, name, self._want.get(name), stored)
        if exact is not None:
            agrees = (exact.isfinite() & want.isfinite()) | (exact == want) | (exact.isnan() & lost)
            scale = ErrorScale(right := finite(exact), self._negligible(name, stored))
            own = scale.error(scale.shares((finite(want) - right).where(agrees, 0)))
            if not case.is_own and (not agrees.all() or own.rms > DISAGREES):
                return None
            wrong &= agrees
        if not (count := int(wrong.count_nonzero())):
            return None
        first = _greatest(wrong.byte())
        return (
            f"{count} of {want.numel()} elements are NaN or infinite on one side only: the first "
            f"is {float(got[first]):.7g}, and should be {float(want[first]):.7g}"
        )

    def _is_spoilt_state(self, name: str) -> bool:
        """A statistic of a call whose own answer is NaN holds no mask."""
        is_state = name in self._want.changes and not name.startswith(GRADIENT)
        outputs = filter(is_float, self._want.outputs.values())
        return is_state and any(each.float().isnan().any() for each in outputs)

    def _of_integers(self, name: str, got: Tensor, want: Tensor) -> str | None:
        """They must be equal, but where a rounding or a tie decides them."""

        def unlike(one: Tensor, run: Effects | None) -> Tensor:
            effect = run.get(name) if run else None
            other = effect.value if effect and is_tensor(effect.value) else want
            other = other.to(want.dtype) if other.shape == want.shape else want
            return (as_bytes(one) != as_bytes(other)).view(want.numel(), -1).any(1)

        wrong, spared = unlike(got, None), self._outliers * want.numel()
        # Where a NaN ranks is not defined.
        if self._case.finite_only or self._case.has_nan or wrong.sum() <= spared:
            return None
        wrong &= unlike(got, self._exact)
        spared += int(unlike(want, self._exact).sum()) // 8
        unstable, seen = torch.zeros_like(wrong), torch.zeros_like(wrong)
        by = _NUDGE * max(epsilon_of(self._problem.float_type), self._lowered)
        # Where runs have shown ties, a place may turn on one rare way of breaking several.
        rounds = takewhile(lambda n: not n or unstable.any(), range(_ROUNDS_WITH_TIES))
        nudges = chain.from_iterable(self._nudged(by) for _ in rounds)
        # Where most places are tied, as in a sort of 16-bit values, any answer is unstable.
        while (wrong & ~unstable).sum() > spared or (
            self._case.is_own and (wrong & ~seen).sum() > max(4, spared, wrong.sum() // 2)
        ):
            if not (step := next(nudges, None)):
                return f"{int(wrong.sum())} of {want.numel()} elements differ"
            unstable |= unlike(want, step[1])
            seen |= ~unlike(got, step[1])
        return None

    def _negligible(self, name: str, stored: Tensor) -> float:
        """An error that is nothing beside the usual size of this effect, or of its fellows."""
        limits, size = torch.finfo(stored.dtype), self._standard.sizes.get(name, 0)
        epsilon = min(SINGLE, limits.eps)
        if name.startswith(GRADIENT):
            size, epsilon = self._largest_gradient, max(epsilon, limits.eps / 64)
        # A GPU flushes float32's subnormal numbers. float16's are large enough to matter.
        least = limits.tiny * (limits.eps if limits.tiny > 1e-30 else 1)
        return float(
            max(least, 0 if self._case.is_own and not self._problem.trains else 4 * epsilon * size)
        )

    @cached_property
    def _largest_gradient(self) -> float:
        own = [e.value for name, e in self._want.changes.items() if name.startswith(GRADIENT)]
        return max((typical_size(finite(_numbers(Effect(each)))) for each in own), default=0)

    @cached_property
    def _is_wide(self) -> bool:
        return self._standard.has_precise_run

    @cached_property
    def _exact(self) -> Effects | None:
        return self._precisely(0) if self._is_wide else self._want

    def _nudged(self, by: float) -> Iterator[tuple[int, Effects | None]]:
        return ((number, self._precisely(by)) for number in range(1, self._nudges + 1))

    def _precisely(self, nudge: float) -> Effects | None:
        try:
            with Trace():
                return run_precisely(self._problem, self._case, self._seed, nudge, self._is_wide)
        except torch.OutOfMemoryError:
            raise
        except Exception:  # as where a nudge takes a probability past 1
            return None if nudge else self._want


def _without_cancellation(got: Tensor, want: Tensor) -> Tensor:
    """Where a long row's maximum is subtracted, its gradient gets the rounding of the row's sum."""
    for dimension in (d for d, length in enumerate(want.shape) if length >= _LONG_ROW):
        apart, room = got - want, 4 * SINGLE * want.abs().sum(dimension, keepdim=True)
        place = apart.abs().argmax(dimension, keepdim=True)
        got = got.scatter_add(dimension, place, -apart.gather(dimension, place).clamp(-room, room))
    return got


def _greatest(tensor: Tensor) -> tuple[int, ...]:
    """Where it is. `torch.unravel_index` takes a second to import SymPy."""
    index, place = int(tensor.argmax()), list[int]()
    for length in reversed(tensor.shape):
        index, rest = divmod(index, length)
        place.insert(0, rest)
    return tuple(place)


def _jump(moved: Tensor, most: float) -> float:
    """The movement beyond which an element has flipped, or lost its digits."""
    sample = moved.flatten()[:: moved.numel() // 4096 | 1]
    return min(most, 6 * float(some.median())) if len(some := sample[sample > 0]) else 0


def _values(run: Effects | None, name: str, want: Effect | None, stored: Tensor) -> Tensor | None:
    """In float64. A value that marks the end of its type's range stays that mark."""
    if run is None or want is None:
        return None
    effect = run.get(name) or Effect(want.before, want.before)
    if isinstance(effect.value, int | float):
        effect = Effect(torch.tensor(effect.value, dtype=torch.float64, device=stored.device))
    if not is_tensor(effect.value) or _real(effect.value).shape != stored.shape:
        return None
    values, limit = _numbers(effect).to(torch.float64, copy=True), torch.finfo(stored.dtype).max
    return values.where(values.isinf(), values.clamp(-limit, limit))


def _is_change(name: str, effect: Effect) -> bool:
    return effect.before is not None and not name.startswith(GRADIENT)


def _numbers(effect: Effect) -> Tensor:
    """A small update would be lost beside the weight that it changes, so the change is judged."""
    value = _real(effect.value.detach())
    wide = value.to(torch.float64 if value.dtype == torch.float64 else torch.float32)
    return wide if effect.before is None else wide - finite(_real(effect.before).to(wide.dtype))


def _real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _form(value: Any) -> str:
    if is_tensor(value):
        where = "" if value.is_cuda == torch.cuda.is_available() else f" on the {value.device.type}"
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}{where}"
    return f"a {value.name}" if isinstance(value, Kind) else repr(value)[:60]
