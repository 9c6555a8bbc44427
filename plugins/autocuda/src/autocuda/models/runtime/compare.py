"""Decides whether a step's effects are the reference's, to within the reference's own error."""

from __future__ import annotations

import re
from collections.abc import Iterator
from statistics import median
from typing import Any

import torch

from autocuda.models.runtime.effects import CHANGE, EARLIER, GRADIENT, INNER, Effects
from autocuda.operators.runtime.errors import Error, ErrorScale, typical_size
from autocuda.operators.runtime.nesting import Tensor, identical, is_float, is_tensor
from autocuda.operators.runtime.standard import DISAGREES

Errors = dict[str, list[float]]

_NONE = Error(0, 0, 0)
_MOST_RMS = 0.25  # zeros in the place of normal values are off by 0.42
_MANY = 4096
_LOUDER = 256  # so many times the original's noise is no longer noise


def _kind(name: str) -> str:
    return re.sub(rf" in call \d+|{EARLIER}", "", name)


class Comparison:
    """Of one case. `usual` has the reference's errors on its own examples."""

    def __init__(self, want: Effects, exact: Effects | None, usual: Errors, epsilon: float) -> None:
        self._want, self._exact, self._usual, self._epsilon = want, exact, usual, epsilon
        gradients = [each for name, each in want.values.items() if name.startswith(GRADIENT)]
        largest = max((typical_size(each.nan_to_num(0, 0, 0)) for each in gradients), default=0)
        self._least_gradient = largest * max(4 * 2**-23, epsilon / 16)
        self.own = dict(self._own_errors())
        # One gradient's error is often a single draw, of a factor that all its elements share.
        known = self.own or {name: Error(*each) for name, each in usual.items()}
        pooled = [
            each
            for name, each in known.items()
            if name.startswith(GRADIENT) and 0 < each.rms < DISAGREES
        ]
        self._of_gradients = Error(*map(median, zip(*pooled, strict=True))) if pooled else _NONE

    def errors(self) -> Errors:
        """The greatest of each kind, with those that were known."""
        found = dict(self._usual)
        for name, error in self.own.items():
            found[_kind(name)] = list(error.at_least(Error(*found.get(_kind(name), _NONE))))
        return found

    def difference(self, got: Effects, partly: bool = False) -> str | None:
        """With `partly`, `got` has only some of the effects."""
        want = self._want
        for name in got.values if partly else want.values | got.values:
            if name.startswith(INNER) and got.forms.get(name) != want.forms.get(name):
                continue
            if name not in want.values:
                return f"the original has no such thing as {name}"
            if name not in got.values:
                is_nothing = (
                    name.startswith(GRADIENT)
                    and want.values[name].abs().max() <= self._least_gradient
                )
                if is_nothing and self._least_gradient:
                    continue
                return f"{name} is missing"
            if got.forms.get(name) != want.forms.get(name):
                ours, theirs = (e.forms.get(name) or repr(e.values[name]) for e in (got, want))
                return f"{name} is {ours}, and should be {theirs}"
            ours = self._without_flips(name, got) if name.startswith(CHANGE) else got.values[name]
            if why := self._of_values(name, _numbers(ours), _numbers(want.values[name])):
                return f"in {name}, {why}"
        return None

    def _without_flips(self, name: str, got: Effects) -> Any:
        """Adam moves a weight as far for a tiny gradient, whose sign is a matter of rounding."""
        ours, theirs, of = (
            got.values[name],
            self._want.values[name],
            GRADIENT + name.removeprefix(CHANGE),
        )
        if of not in got.values or of not in self._want.values or not len(ours):
            return ours
        gradient = self._want.values[of]
        share = ((got.values[of] - gradient) / gradient).abs().nan_to_num(0).clamp(max=1)
        slack = 2 * share * theirs.abs().max()
        return ours - (ours - theirs).clamp(-slack, slack)

    def _of_values(self, name: str, got: Any, want: Any) -> str | None:
        if identical(got, want):
            return None
        if not (is_tensor(got) and is_tensor(want)):
            return f"{got!r:.60} should be {want!r:.60}"
        right = self._precise(name, want)
        if not is_float(want):
            wrong = (got != want) & (got != (want if right is None else right))
            spared = 0 if right is None else 2 * int((want != right).sum())
            if wrong.sum() <= spared:
                return None
            first = int(wrong.byte().argmax())
            return (
                f"{int(wrong.sum())} of {len(want)} elements differ, and no tie explains it: "
                f"element {first} is {got[first].item()}, and should be {want[first].item()}"
            )
        if (lost := ~got.isfinite() & want.isfinite() | want.isinf() & (got != want)).any():
            first = int(lost.byte().argmax())
            return f"an element is {got[first]:.7g}, and should be {want[first]:.7g}"
        own = self.own.get(name, _NONE)
        is_noise = self._usual_error(name).rms > DISAGREES
        # Attention with dropout has no precise run, so there two roundings may agree by chance.
        is_tiny = name.startswith(GRADIENT) and typical_size(want) < self._least_gradient
        is_still_noise = name not in self.own or name.startswith(CHANGE) or is_tiny
        if own.rms > DISAGREES or (is_noise and is_still_noise):
            # Rounding alone decides it, as it does a gradient that cancels.
            most = _LOUDER * max(float(want.nan_to_num(0, 0, 0).abs().max()), self._least_gradient)
            is_loud = not name.startswith(CHANGE) and got.nan_to_num(0, 0, 0).abs().max() > most
            return (
                f"an element is {got.abs().max():.3g}, where all should be tiny"
                if is_loud
                else None
            )
        right = want if right is None or name.startswith(CHANGE) else right
        scale, shares = self._shares(name, got, right, want)
        error = scale.error(shares)
        if error.within(bound := self._bound(name, scale, own, len(want))):
            return None
        excess, place = max(e / b for e, b in zip(error, bound, strict=True)), shares.argmax()
        return (
            f"the error is {excess:.3g} times what rounding explains: an element is "
            f"{got[place]:.7g}, and should be {right[place]:.7g}"
        )

    def _usual_error(self, name: str) -> Error:
        return Error(*self._usual.get(_kind(name), _NONE))

    def _bound(self, name: str, scale: ErrorScale, own: Error, count: int) -> Error:
        if (usual := self._usual_error(name)).rms <= DISAGREES:
            own = own.at_least(usual)
        if is_learnt := name.startswith((GRADIENT, CHANGE)):
            own = own.at_least(self._of_gradients)
        allowed = scale.allowed(own)
        # Over many elements of a deep 16-bit model, two fair versions have nearly the same median.
        if count >= _MANY and self._epsilon > 2**-11 and not is_learnt:
            allowed = allowed._replace(median=allowed.median / 2)
        bound = scale.floor(self._epsilon, is_own=False).at_least(allowed)
        return bound._replace(rms=min(bound.rms, _MOST_RMS))

    def _own_errors(self) -> Iterator[tuple[str, Error]]:
        for name, value in self._want.values.items():
            want = _numbers(value)
            if is_float(want) and len(want) and (right := self._precise(name, want)) is not None:
                scale, shares = self._shares(name, want, right, want)
                if (
                    name.startswith(GRADIENT)
                    and want.any()
                    and typical_size(right) < self._least_gradient / 16
                ):
                    shares = torch.ones_like(shares)  # it cancels
                yield name, scale.error(shares)

    def _precise(self, name: str, want: Tensor) -> Tensor | None:
        right: Any = _numbers(self._exact.values.get(name)) if self._exact else None
        if not is_tensor(right) or right.shape != want.shape:
            return None
        return right.where(right.isfinite(), want) if is_float(right) else right

    def _shares(
        self, name: str, got: Tensor, right: Tensor, want: Tensor
    ) -> tuple[ErrorScale, Tensor]:
        negligible = (
            self._least_gradient if name.startswith(GRADIENT) else self._want.steps.get(name, 0)
        )
        scale = ErrorScale(right.where(judged := want.isfinite(), 0), negligible)
        return scale, scale.shares((got - right).where(judged, 0))


def _numbers(value: Any) -> Any:
    """A Python float is probably a tensor's item."""
    return torch.tensor([value], dtype=torch.float64) if isinstance(value, float) else value
