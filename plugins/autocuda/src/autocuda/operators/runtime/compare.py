"""Decides whether a solution had every effect that the reference had, and no other."""

from __future__ import annotations

from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.closeness import ValueComparison
from autocuda.operators.runtime.effects import CARRIES, GRADIENT, Effect, Effects
from autocuda.operators.runtime.faults import WrongResult
from autocuda.operators.runtime.standard import Standard


class CaseComparison:
    """One case. `require_alike` raises WrongResult."""

    def __init__(
        self, standard: Standard, case: Case, seed: int, want: Effects, quick: bool = False
    ) -> None:
        self._problem, self._case, self._want = standard.problem, case, want
        self._values = ValueComparison(standard, case, seed, want, quick)

    def require_alike(self, got: Effects) -> None:
        want = self._want
        if missing := [name for name in want.outputs if name not in got.outputs]:
            raise WrongResult(f"it does not return {missing[0]}")
        if extra := [name for name in got.outputs if name not in want.outputs]:
            raise WrongResult(f"it returns {extra[0]}, and the reference does not")
        added = [
            n
            for n in got.changes
            if n not in want.changes and self._problem.is_callers(n.removeprefix(GRADIENT))
        ]
        # A gradient that cancels is zero by chance in one version, and rounding in another.
        for name in [each for each in added if each.startswith(GRADIENT)]:
            want.changes[name] = Effect(zeros := got.changes[name].before, zeros)
            added.remove(name)
        for name in [*want.outputs, *want.changes]:
            if name.endswith(CARRIES) and self._may_carry_otherwise(got.outputs[name]):
                continue
            theirs = want.get(name)
            assert theirs
            ours = got.get(name) or Effect(theirs.before, theirs.before)
            if why := self._values.difference(name, ours, theirs):
                why = (
                    why if got.get(name) else "the reference makes a change, and the solution none"
                )
                raise WrongResult(f"in {name}, {why}")
        if added:
            raise WrongResult(f"it changes {added[0]}, and the reference does not")
        if held := sorted(got.held - want.held):
            raise WrongResult(f"{held[0]} is in the model's memory, and the reference's is not")
        if overwritten := sorted(got.overwritten - want.overwritten):
            raise WrongResult(
                f"a later call overwrites {overwritten[0]}, which the caller still holds"
            )
        if spoilt := sorted(got.spoilt - want.spoilt):
            raise WrongResult(
                f"its backward pass writes to the gradient that flows into {spoilt[0]}, which a "
                "residual branch would share; write to a new tensor"
            )
        if inference := sorted(got.inference - want.inference):
            raise WrongResult(
                f"{inference[0]} is an inference tensor, which a caller can neither train on nor "
                "change in place; use torch.no_grad() in the place of torch.inference_mode()"
            )
        self._require_gradients_of_one_kind(got)

    def _may_carry_otherwise(self, carries: bool) -> bool:
        """A fused operator marks all of its outputs, and the one weight that learns may cancel."""
        case = self._case
        if carries:
            return case.gradients == "weights" or bool(case.gradients and case.uses)
        return case.gradients == "weights" and bool(case.uses)

    def _require_gradients_of_one_kind(self, got: Effects) -> None:
        """An optimiser takes one layout, and moves a weight on zeros but not on None."""
        want, case = self._want, self._case
        for name in sorted(got.layouts.keys() & want.layouts.keys()):
            if (ours := got.layouts[name]) != (theirs := want.layouts[name]):
                raise WrongResult(
                    f"{GRADIENT}{name} has the layout {ours}, and should have {theirs}"
                )
        # A fused backward pass gives zeros for an unused output, and a tie picks any expert.
        is_partial = any(each != slice(None) for each in case.passes)
        if is_partial or case.finite_only or "zero_grad" in self._problem.task.reference:
            return
        for name in sorted(got.layouts.keys() - want.layouts.keys()):
            if GRADIENT + name not in got.changes:
                raise WrongResult(
                    f"{GRADIENT}{name} is zeros, and should be None, so an optimiser would move a "
                    "weight that the call never used; leave it out where gradients are recorded"
                )
        # A weight that cancels may be left out for good.
        for name in sorted(got.idle & want.layouts.keys()):
            if GRADIENT + name not in want.changes:
                raise WrongResult(
                    f"{GRADIENT}{name} is None, and should be zeros, so an optimiser would pass "
                    "over that weight; do not skip it where gradients are recorded"
                )
