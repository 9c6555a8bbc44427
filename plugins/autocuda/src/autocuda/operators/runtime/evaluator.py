"""Takes samples, and holds a solution to the reference on any case."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from statistics import fmean, median
from typing import Any, NamedTuple

import torch

from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.compare import CaseComparison
from autocuda.operators.runtime.effects import Effects, Prepare, call_plainly, observe
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.faults import BadTask, BrokenRule, WrongResult, described
from autocuda.operators.runtime.guards import Guard
from autocuda.operators.runtime.memory import Memory, poisoned
from autocuda.operators.runtime.nesting import identical, tensors_in
from autocuda.operators.runtime.problem import Entry, Problem
from autocuda.operators.runtime.standard import Standard
from autocuda.operators.runtime.subject import Implementation, as_the_reference
from autocuda.operators.runtime.timer import (
    GpuTimer,
    HostTimer,
    Stopwatch,
    synchronize,
    time_the_host,
)
from autocuda.operators.runtime.tracing import Trace
from autocuda.operators.task import Workload

_SHORT, _REPEATS = 100e-6, 3  # a call shorter than this is timed so many times for one sample
_INDICES = torch.int32, torch.int64


class TimedCall(NamedTuple):
    seconds: float
    on_the_host: float
    case: Case
    has_changes: bool  # to an input or to the model, which a second call would then build on


class Evaluator:
    """A method that takes a solution raises WrongResult, BrokenRule or BadTask."""

    def __init__(self, problem: Problem, outliers: float = 0, counts_the_host: bool = True) -> None:
        self.problem, self.standard = problem, Standard(problem, outliers)
        self.guard, self._memory = Guard.of_an_operator(problem), Memory()
        self.source = CaseSource(problem, as_the_reference(problem, problem.reference))
        self._timer = GpuTimer() if problem.device == "cuda" else HostTimer()
        self._counts_the_host = counts_the_host and not problem.declared.graph
        self._checked: set[tuple[Implementation, int]] = set()

    def check(self, solution: Implementation, workload: Workload) -> None:
        """One of the task's own draws, with every attribute looked at and new memory poisoned."""
        case, seed = self._own_case(workload), random.getrandbits(31)
        want = self._expected(case, seed, thorough=True)
        try:
            self._require_alike(case, seed, self._observe(solution, case, seed), want)
        except WrongResult as error:
            if name := self._unlike_weight(solution):
                raise WrongResult(
                    f"{error}; its {name} starts with other values than the reference's, so make "
                    "the weights as `Model.__init__` does, and in that order"
                ) from error
            raise
        self._checked.add((solution, id(workload)))
        if self.problem.declared.graph:
            self._sample(solution, workload)

    def _unlike_weight(self, solution: Implementation) -> str | None:
        ours = solution.model.state_dict() if solution.model is not None else {}
        theirs = self.problem.weights()
        return next((n for n in theirs if n in ours and not identical(ours[n], theirs[n])), None)

    def require_checked(self, solution: Implementation, workload: Workload) -> None:
        """That first call shows which attributes move, and how large each effect is as a rule."""
        if (solution, id(workload)) not in self._checked:
            self.check(solution, workload)

    def launch(self, solution: Implementation, case: Case) -> None:
        self._aim(solution, case.workload)
        observe(self.problem, solution, case, 0)

    def hold_to(self, solution: Implementation, case: Case) -> bool:
        """Returns whether it gave the reference's answer. A case outside the domain has none."""
        try:
            return self._hold_to(solution, case)
        except WrongResult as error:
            try:
                if case.gradients and not self.problem.trains:
                    self._hold_to(solution, replace(case, gradients=None))
            except WrongResult as plain:
                raise WrongResult(
                    f"the fault is in the forward pass, and shows with no gradients too: {plain}"
                ) from error
            raise

    def _hold_to(self, solution: Implementation, case: Case) -> bool:
        seed = random.getrandbits(31)
        want = self.source.expected(case, seed)
        if not want or (case.if_finite and not want.is_finite):
            return False
        # PyTorch refuses a bad index on a GPU by an assertion, which would end this process.
        given = tensors_in([case.inputs, case.keywords, case.uses])
        indexes = case.may_refuse and any(each.dtype in _INDICES for each in given)
        try:
            with Trace() if indexes else nullcontext():
                got = self._observe(solution, case, seed)
        except (WrongResult, BrokenRule, torch.OutOfMemoryError):
            raise
        except Exception as error:
            if case.may_refuse and gpu_survives():
                return False
            raise WrongResult(
                f"it raises an error, and the reference does not: {described(error)}"
            ) from error
        if case.unlike:
            if self._answers(case, seed, got, want, quick=True):
                return True
            if not self._answers(case.unlike, seed, got, quick=True):
                return False
        try:
            self._require_alike(case, seed, got, want)
        except WrongResult:
            if case.equivalent and self._answers(case.equivalent, seed, got):
                return False  # it is the reference that ignores the strides, or an edit
            raise
        return True

    def _answers(
        self, case: Case, seed: int, got: Effects, want: Effects | None = None, quick: bool = False
    ) -> bool:
        with suppress(WrongResult):
            if want := want or self.source.expected(case, seed):
                CaseComparison(self.standard, case, seed, want, quick).require_alike(got)
                return True
        return False

    def time(self, solution: Implementation, workload: Workload) -> float:
        self.require_checked(solution, workload)
        return self._cost(
            partial(self._sample, solution, workload), partial(self._observe, solution)
        )

    def time_unchecked(self, peer: Entry, workload: Workload) -> float:
        """For a yardstick, which is no solution. It has the reference's model, if there is one."""
        subject = self.source.reference.calling(peer)
        run = partial(observe, self.problem, subject)

        def sample() -> TimedCall:
            case = self._own_case(workload)
            stopwatch = Stopwatch(partial(self._timer.time, (id(peer), id(workload))))
            found = run(case, 0, stopwatch)
            return TimedCall(stopwatch.seconds, stopwatch.on_the_host, case, bool(found.changes))

        return median(self._cost(sample, run) for _ in range(3))

    def _cost(
        self, sample: Callable[[], TimedCall], run: Callable[[Case, int, Stopwatch], Effects]
    ) -> float:
        """What a caller waits for in a stream of calls: the slower of the GPU and the host."""
        first = sample()
        # That call was cold, and may have waited for the held stream, so its host time is a bound.
        if self._counts_the_host and first.on_the_host > first.seconds:
            once = first.has_changes or bool(self.source.reference.moving)
            stopwatch = Stopwatch(partial(time_the_host, once=once))
            run(first.case, 0, stopwatch)
            if stopwatch.seconds > first.seconds:
                return stopwatch.seconds
        more = range(_REPEATS - 1 if first.seconds < _SHORT else 0)
        return fmean([first.seconds, *(sample().seconds for _ in more)])

    def _sample(self, solution: Implementation, workload: Workload) -> TimedCall:
        """One timed call. It comes before the reference's, which leaves it no answer in memory."""
        case, seed = self._own_case(workload), random.getrandbits(31)
        timer = partial(self._timer.time, (id(solution), id(workload)))
        if self.problem.declared.graph:
            assert isinstance(self._timer, GpuTimer)
            timer = partial(self._timer.replay, warm=not self.source.reference.moving)
        got = self._observe(solution, case, seed, stopwatch := Stopwatch(timer))
        want = self._expected(case, seed, thorough=False)
        self._require_alike(case, seed, got, want)
        return TimedCall(stopwatch.seconds, stopwatch.on_the_host, case, bool(want.changes))

    def _observe(
        self, solution: Implementation, case: Case, seed: int, timed: Stopwatch | None = None
    ) -> Effects:
        self._aim(solution, case.workload)

        def invoke(prepare: Prepare, entry: Entry) -> tuple[list[Any], Any]:
            watched = self.guard.leaving_no_thread(entry)
            return timed(prepare, watched) if timed else call_plainly(prepare, poisoned(watched))

        options = {"thorough": not timed, "keeps_its_own": not self.source.reference.moving}
        with self.guard.watching():
            return observe(self.problem, solution, case, seed, invoke, **options)

    def _aim(self, solution: Implementation, workload: Workload) -> None:
        solution.aim(self.problem.task.resolved(workload.axes))

    def _own_case(self, workload: Workload) -> Case:
        with _blaming_the_task("making the inputs"):
            return Case(workload, self.problem.draw(workload))

    def _expected(self, case: Case, seed: int, thorough: bool) -> Effects:
        with _blaming_the_task("the reference"):
            want = observe(self.problem, self.source.reference, case, seed, thorough=thorough)
            want.outputs = self.problem.as_declared(want.outputs)
            return want

    def _require_alike(self, case: Case, seed: int, got: Effects, want: Effects) -> None:
        CaseComparison(self.standard, case, seed, want).require_alike(got)
        self._memory.require_own(got, want)


def gpu_survives() -> bool:
    """A fault in a kernel is no refusal."""
    try:
        synchronize()
    except RuntimeError:
        return False
    return True


@contextmanager
def _blaming_the_task(what: str) -> Iterator[None]:
    try:
        yield
    except BadTask:
        raise
    except Exception as error:
        raise BadTask(f"{what} failed with {type(error).__name__}: {error}") from error
