"""Holds a solution's steps to the reference's."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from autocuda.core.errors import name_some
from autocuda.models.runtime.case import Case
from autocuda.models.runtime.choices import Choices, Lead, is_biased, widest_tie
from autocuda.models.runtime.compare import Comparison, Errors
from autocuda.models.runtime.effects import Effects
from autocuda.models.runtime.examples import changed, resized
from autocuda.models.runtime.facts import Facts, observe_steps
from autocuda.models.runtime.families import Source
from autocuda.models.runtime.precise import PreciseSide
from autocuda.models.runtime.side import Side
from autocuda.models.runtime.weights import other_weights
from autocuda.models.runtime.workload import Example, Workload, blaming_the_workload
from autocuda.operators.runtime.errors import DECLARED_EPSILON
from autocuda.operators.runtime.evaluator import gpu_survives
from autocuda.operators.runtime.faults import BadTask, BrokenRule, WrongResult, described
from autocuda.operators.runtime.nesting import identical, is_float, tensors_in
from autocuda.operators.runtime.standard import DISAGREES
from autocuda.operators.runtime.tracing import Trace

_OTHER_ROUTES, _ROWS_TO_TRY = 6, 4
_COPIES = 4  # of the weights: the reference's, a solution's, and those in a wider type
_GROWTH, _CONTEXT_BYTES = 16, 2 << 30
_DEPTH = 4  # a deep model's error, in roundings of one step


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


@contextmanager
def _on_one_core() -> Iterator[None]:
    """The host's tensors are small, and a pool's threads would spin in the way of other servers."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Judge:
    """A method that takes a solution's side raises WrongResult, BrokenRule or BadTask."""

    def __init__(
        self, workload: Callable[[], Workload], stored: Path, precision: str | None
    ) -> None:
        self._workload, self.stored = workload, stored
        known = Facts.read(stored)
        self.facts = known or observe_steps(first := workload())
        if not known:
            first.close()
            release_memory()
        self.reference = Side(workload(), self.facts)
        self.reference.watch()
        self.source = Source(self.reference)
        if torch.cuda.is_initialized():  # or the first side to multiply would pay for the workspace
            square = torch.ones(8, 8, device="cuda")
            torch.nn.functional.linear(square @ square, square, square[0])
        own = torch.finfo(self.facts.float_type).eps
        self._epsilon = max(own, _DEPTH * DECLARED_EPSILON.get(precision or "", 0))
        self.reference.meter.is_on = False
        if not known:
            self._weigh_the_reference()
            self._calibrate()
            self.facts.write(stored)

    def new_side(self) -> Side:
        return Side(self._workload(), self.facts, self.reference)

    @cached_property
    def precise(self) -> PreciseSide:
        side = PreciseSide(self._workload(), self.reference)
        release_memory()
        return side

    def peak(self, side: Side, state: int) -> int:
        """Of a side that has run that state before."""
        return side.meter.peak(partial(side.exercise, self.source.example(state)))

    def room(self) -> int:
        """For how many more servers on the card. A family may be far larger than an example."""
        if not torch.cuda.is_initialized():
            return 0
        held, (free, _) = self.reference.meter.resident, torch.cuda.mem_get_info()
        need = _COPIES * held + _GROWTH * max(0, max(self.facts.peaks) - held) + _CONTEXT_BYTES
        return max(0, int(0.75 * (free + torch.cuda.memory_reserved()) / need) - 1)

    def hold_to(self, side: Side, case: Case) -> bool:
        """Returns whether it gave the reference's answer. A case outside the domain has none."""
        known = dict(side.strays)
        try:
            with _on_one_core() if torch.cuda.is_initialized() else nullcontext():
                return self._hold_to(side, case)
        except WrongResult:
            if case.is_sure and self.facts.chooses and side.strays != known:
                return self.hold_to(side, case)  # it ran first, before those could be passed on
            if case.retry and self.hold_to(side, case.retry):
                return True
            raise

    def _hold_to(self, side: Side, case: Case) -> bool:
        sides = [self.reference, side, self.precise] if case.weights else [self.reference]
        with other_weights(case.weights, sides, case.scales):
            want = None
            inner = self.source.hides_scores and not case.is_usual  # which has a precise run anyway
            case = replace(case, with_logits=self.source.generates, with_inner_call=inner)
            if not (case.is_sure and self.facts.chooses) and not (want := self._expected(case)):
                return False
            if not (got := self._attempt(side, case)):
                return False
            if case.finite_only:
                _require_finite(got, want)
                return True
            self.require_alike(case, got, want)
            forms = side.forms
            # A solution may well have another path for the plain call.
            if case.with_logits and not side.is_the_original:
                plain = replace(case, with_logits=False)
                if not (again := self._attempt(side, plain)):
                    return False
                if not (_are_alike(again.lead, got.lead) and _return_alike(again, got)):
                    self.require_alike(plain, again)
        assert side.dispatcher
        # A package leaves to the original a size that changes the model as no example does.
        if not (case.is_resized and self.reference.has_strayed) and case.unserved is None:
            for entry, form in forms + side.forms:
                side.dispatcher.domain.learn(entry, form)
        return True

    def require_alike(
        self, case: Case, got: Effects, want: Effects | None = None, partly: bool = False
    ) -> None:
        tie = self.facts.tie
        if want is None or (self.facts.chooses and not _are_alike(got.lead, want.lead)):
            want = self._led(case, got.lead, tie)
        if case.is_usual and not self._difference(got, want, None, tie, partly):
            return
        exact = self._exactly(case, want)
        if exact and (wider := widest_tie(want.choices, exact.choices, self._epsilon)) > tie:
            tie = wider
            if not _are_alike(got.lead, want.lead):
                exact = self._exactly(case, want := self._led(case, got.lead, tie))
        if not (why := self._difference(got, want, exact, tie, partly)):
            return
        errors = None if exact else self._errors_on_one_row(case)
        if errors and not (why := self._difference(got, want, None, tie, partly, errors)):
            return
        # A router's near tie sends a token to another expert, and either is right.
        for _ in range(_OTHER_ROUTES if self.facts.routes else 0):
            with blaming_the_workload("step()"):
                other = self.reference.run(
                    case, Choices(got.lead, tie, jitter=_DEPTH * self._epsilon)
                )
            if not self._difference(got, other, self._exactly(case, other), tie, partly, errors):
                return
        raise WrongResult(why)

    def require_intact(self, side: Side) -> None:
        """The twin shares the caller's weights, which a solution may move but not change."""
        ours, theirs = side.tensors, self.reference.tensors | self.reference.start
        for name in (name for name in ours if not identical(ours[name], theirs[name])):
            raise BrokenRule(
                f"it changes {name}, which the caller's `state_dict` and the original code still "
                "use; keep what you derive from a weight in a tensor of its own"
            )

    def _attempt(self, side: Side, case: Case) -> Effects | None:
        try:
            return side.run(case, Choices() if self.facts.chooses_itself else None)
        except (BrokenRule, torch.OutOfMemoryError):
            raise
        except Exception as error:
            if gpu_survives() and (case.may_refuse or not self._expected(case)):
                return None
            raise WrongResult(
                f"it raises an error, and the original does not: {described(error)}"
            ) from error

    def _expected(self, case: Case) -> Effects | None:
        """None if the reference raises an error, overflows or does not fit."""
        guarded = case.may_assert and torch.cuda.is_initialized()
        with blaming_the_workload("step()") if case.is_sure else suppress(Exception):
            with Trace() if guarded else nullcontext():
                want = self.reference.run(case, Choices() if self.facts.chooses else None)
            floats = (each for each in want.values.values() if is_float(each))
            if not case.description or not any(each.isnan().any() for each in floats):
                return want
        if not gpu_survives():
            raise BadTask(
                "the original fails an assertion on the GPU; list this family under `without`"
            )
        release_memory()
        return None

    def _led(self, case: Case, lead: Lead, tie: float) -> Effects:
        with blaming_the_workload("step()"):
            return self.reference.run(case, Choices(lead, tie) if self.facts.chooses else None)

    def _exactly(self, case: Case, want: Effects) -> Effects | None:
        """None if it does not fit, or cannot run in a wider type."""
        # Checkpointing runs its modules again outside the mode that widens, and then fails.
        for is_widening in (True, False):
            self.precise.is_widening = is_widening
            choices = Choices(followed=want.choices) if self.facts.chooses else None
            try:
                return self.precise.run(case, choices)
            except torch.OutOfMemoryError:
                break
            except Exception:
                continue
        release_memory()
        return None

    def _errors_on_one_row(self, case: Case) -> Errors | None:
        """The reference's own on such values, where the whole case has no precise run."""
        if not (found := self._on_one_row(case)):
            return None
        _, want, exact = found
        return Comparison(want, exact, self.facts.errors, self._epsilon).errors()

    def _on_one_row(self, case: Case) -> tuple[Case, Effects, Effects] | None:
        """With its precise run. A row may be of no use alone, as one with no label is."""
        for row in range(_ROWS_TO_TRY):
            with suppress(Exception):
                want = self._led(one := _of_one_row(case, row), Lead(), 0)
                if not _returns_nan(want):
                    exact = self._exactly(one, want)
                    return (one, want, exact) if exact else None
        return None

    def _difference(
        self,
        got: Effects,
        want: Effects,
        exact: Effects | None,
        tie: float,
        partly: bool,
        errors: Errors | None = None,
    ) -> str | None:
        comparison = Comparison(want, exact, errors or self.facts.errors, self._epsilon)
        if why := comparison.difference(got, partly):
            return why
        if is_biased(want.choices, tie):
            return "its tokens are the original's second choice more often than rounding explains"
        return None

    def _weigh_the_reference(self) -> None:
        self.reference.meter.is_on = True
        for state in range(len(self.facts.states)):
            example = self.source.example(state)
            with self.reference.meter.counting(), blaming_the_workload("step()"):
                self.reference.exercise(example)
            self.facts.peaks.append(self.peak(self.reference, state))
        self.reference.meter.is_on = False

    def _calibrate(self) -> None:
        """Learns the reference's own error, and proves that a step can be repeated."""
        facts, is_cut = self.facts, False
        for state in self.source.ends:
            case = self.source.own(state, with_logits=self.source.generates)
            want = self._led(case, Lead(), 0)
            if _returns_nan(want):
                raise BadTask(
                    "the original gives NaN on its own example, so nothing can be held to it"
                )
            if not (exact := self._exactly(case, want)) and (found := self._on_one_row(case)):
                case, want, exact = found
                is_cut = True
            comparison = Comparison(want, exact, facts.errors, self._epsilon)
            facts.errors = comparison.errors()
            if exact:
                facts.tie = max(facts.tie, widest_tie(want.choices, exact.choices, self._epsilon))
            self._note_weak_spots(comparison, exact)
            again = self._led(case, want.lead, facts.tie)
            if why := self._difference(again, want, exact, facts.tie, False):
                raise BadTask(
                    f"the step is not repeatable: on the same example, seed and weights, {why}. "
                    "Make anything that it carries over, such as a cache, within the step"
                )
        if is_cut:
            facts.remarks.append(
                "only one row at a time runs in a wider type, so a right solution may be refused, "
                "as where a batch's gradients cancel; a smaller batch would avoid that"
            )

    def _note_weak_spots(self, comparison: Comparison, exact: Effects | None) -> None:
        outputs = [e for name, e in comparison.own.items() if " returns" in name]
        if outputs and all(each.rms > DISAGREES for each in outputs):
            raise BadTask(
                "the original disagrees with its own run in a wider type by over 10%, so rounding "
                "or chance decides its results. Use real weights or a wider type, or no dropout"
            )
        if not exact:
            self.facts.remarks = [
                "it cannot run in a wider type, so only a few roundings are allowed"
            ]
        elif weak := [name for name, each in comparison.own.items() if each.rms > DISAGREES]:
            self.facts.remarks = [
                f"only the size is checked of what rounding alone decides: {name_some(weak, 2)}"
            ]


def _of_one_row(case: Case, row: int) -> Case:
    def cut(example: Example) -> Example:
        batch = next(each.shape[:1] for each in tensors_in(example) if each.dim())
        rolled = changed(lambda e: e.shape[:1] == batch, lambda e: e.roll(-row, 0), example)
        return resized([0], 1, rolled)

    earlier, between = (each and cut(each) for each in (case.earlier, case.between))
    return replace(case, example=cut(case.example), earlier=earlier, between=between)


def _returns_nan(effects: Effects) -> bool:
    returned = (each for name, each in effects.values.items() if " returns" in name)
    return any(is_float(each) and each.isnan().any() for each in returned)


def _require_finite(got: Effects, want: Effects | None) -> None:
    for name, theirs in want.values.items() if want else ():
        ours: Any = got.values.get(name)
        if (
            is_float(theirs)
            and is_float(ours)
            and theirs.isfinite().all()
            and not ours.isfinite().all()
        ):
            raise WrongResult(f"{name} holds NaN or infinity, and the original's does not")


def _are_alike(one: Lead, other: Lead) -> bool:
    ours, theirs = (
        tensors_in([each.outside, [e[:1] for e in each.returned]]) for each in (one, other)
    )
    return len(ours) == len(theirs) and all(map(identical, ours, theirs))


def _return_alike(one: Effects, other: Effects) -> bool:
    names = [name for name in one.values | other.values if "generate " not in name]
    return all(identical(one.values.get(name), other.values.get(name)) for name in names)
