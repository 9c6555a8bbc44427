"""Takes samples. Each has new inputs at new addresses, and its outputs are checked."""

from __future__ import annotations

import math
import random
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import torch

from autocuda.operators.live.compare import (
    Repeats,
    Rerun,
    difference,
    is_tensor,
    nudged,
    passes_the_task,
)
from autocuda.operators.live.faults import BadTask, BrokenRule, WrongResult
from autocuda.operators.live.guards import Guard
from autocuda.operators.live.inputs import as_bytes, moved
from autocuda.operators.live.memory import Memory, Poison
from autocuda.operators.live.problem import Entry, Problem
from autocuda.operators.live.solutions import CudaSolution
from autocuda.operators.live.timer import Timed, timer_for
from autocuda.operators.task import Workload
from autocuda.project.formula import FormulaError

FURTHER_SHAPES = 4
_SHORT, _REPEATS = 100e-6, 3  # a call shorter than this is timed so many times for one sample
_DRAWS = 200


class Examiner:
    """A method that takes an entry raises WrongResult, BrokenRule or BadTask."""

    def __init__(self, problem: Problem, outliers: float = 0) -> None:
        self.problem, self._outliers = problem, outliers
        self.timer, self.guard = timer_for(problem.device), Guard(problem)
        self._memory, self._repeats = Memory(), Repeats()
        self._generators = [torch.default_generator, *torch.cuda.default_generators]

    def check(self, entry: Entry, workload: Workload, poisoned: bool = False) -> float:
        """One call, and its seconds. It comes before the reference's, which leaves it no answer.

        A `poisoned` call finds NaN in its new memory, and its seconds mean nothing.
        """
        inputs, seed = self._draw(workload), random.getrandbits(31)

        def call(*arguments: Any) -> Any:
            threads = threading.active_count()
            returned = entry(*arguments)
            self.guard.require_no_thread(threads)
            return returned

        self._seed(seed)
        with Poison() if poisoned else nullcontext(), self.guard.watching():
            timed = self._time(entry, workload, inputs, call)
        outputs = self._real(timed.returned)
        versions = [each._version if is_tensor(each) else 0 for each in inputs]
        self._seed(seed)
        with _blaming_the_task("the reference"):
            expected = self.problem.expected(self.problem.reference(*inputs))
        if len(outputs) != len(expected):
            raise WrongResult(
                f"it returns {len(outputs)} outputs, and should return {len(expected)}"
            )
        names = [each.name for each in self.problem.task.outputs]
        written = [is_tensor(e) and e._version != v for e, v in zip(inputs, versions, strict=True)]
        for number, (got, want) in enumerate(zip(outputs, expected, strict=True)):
            got = got if is_tensor(got) else torch.tensor(got, dtype=want.dtype, device=want.device)
            name = names[number] if names else f"output {number}"
            rerun = None if any(written) else partial(self._rerun, inputs, seed, number, want)
            self._require_close(name, got, want, inputs, workload, rerun)
            key = entry, number, *workload.axes.values()
            if self._repeats.stands_still(key, got, want, rerun):
                raise WrongResult(f"in {name}, it gives one answer whatever the inputs are")
        for number, (ours, theirs) in enumerate(zip(timed.arguments, inputs, strict=True)):
            if written[number]:  # the task works in place
                self._require_close(f"input {number}", ours, theirs, [], workload)
            elif is_tensor(theirs) and not torch.equal(as_bytes(ours), as_bytes(theirs)):
                raise WrongResult(f"it changes its input {number}")
        self._memory.require_own(outputs, timed.arguments, expected, inputs)
        return timed.seconds

    def time(self, entry: Entry, workload: Workload) -> float:
        first = self.check(entry, workload)
        more = range(_REPEATS - 1 if first < _SHORT else 0)
        return median([first, *(self.check(entry, workload) for _ in more)])

    def time_unchecked(self, entry: Entry, workload: Workload) -> float:
        """For a yardstick, which is no solution."""
        times = [self._time(entry, workload, self._draw(workload), entry).seconds for _ in range(3)]
        return median(times)

    def further_shapes(self) -> Iterator[Workload]:
        """Drawn afresh within the workloads' ranges, and no larger than its largest."""
        task, found = self.problem.task, 0
        free = [w for w in task.workloads if all("path" not in way for way in w.inputs.values())]
        most = max(task.bytes(each.axes) for each in task.workloads)
        for number in range(_DRAWS if free and task.variables else 0):
            axes = {
                name: _between([w.axes[name] for w in task.workloads], aligned=number % 2 == 1)
                for name in task.variables
            }
            # A task does not say which sizes it allows, so its reference is asked.
            with suppress(FormulaError, BadTask):
                if task.bytes(axes) <= most and all(axes != w.axes for w in task.workloads):
                    self._expected(workload := replace(random.choice(free), axes=axes))
                    yield workload
                    if (found := found + 1) == FURTHER_SHAPES:
                        return

    def lazy_answers(self, workload: Workload) -> list[str]:
        """Those that the task's own tolerance would let pass."""
        inputs, expected = self._expected(workload)
        if not any(want.numel() for want in expected):
            return []
        if not all(want.dtype.is_floating_point and want.element_size() > 1 for want in expected):
            return []
        tries = {"zeros": [[torch.zeros_like(want)] for want in expected]}
        tries["a copy of an input"] = [
            [
                each
                for each in inputs
                if is_tensor(each)
                and each.shape == want.shape
                and not torch.equal(each.float(), want.float())
            ]
            for want in expected
        ]
        return [
            name
            for name, answers in tries.items()
            if all(
                any(
                    passes_the_task(each, want, self.problem.tolerance(workload, want))
                    for each in own
                )
                for own, want in zip(answers, expected, strict=True)
            )
        ]

    def repeats_its_inputs(self, workload: Workload) -> bool:
        """As a task does that seeds its own, or that reads only integers from a file."""
        return all(
            one.shape == other.shape and torch.equal(as_bytes(one), as_bytes(other))
            if is_tensor(one)
            else isinstance(one, int | float | None) and one == other
            for one, other in zip(self._draw(workload), self._draw(workload), strict=True)
        )

    def _rerun(self, inputs: list[Any], seed: int, number: int, want: Any) -> Any:
        with suppress(Exception):  # a reference that refuses such inputs shows no noise
            self._reseed(secrets.randbits(62))
            near = [nudged(each) for each in inputs]
            self._seed(seed)
            return self.problem.expected(self.problem.reference(*near))[number]
        return want

    def _seed(self, seed: int) -> None:
        """A model may use dropout, and then both versions must draw the same numbers."""
        if self.problem.task.is_model:
            self._reseed(seed)

    def _reseed(self, seed: int) -> None:
        """`torch.manual_seed` would format a traceback for each kind of device that is absent."""
        for generator in self._generators:
            generator.manual_seed(seed)

    def _draw(self, workload: Workload) -> list[Any]:
        self._reseed(secrets.randbits(62))  # whatever seed a solution may have set
        with _blaming_the_task("making the inputs"):
            return self.problem.draw(workload)

    def _expected(self, workload: Workload) -> tuple[list[Any], list[Any]]:
        inputs = self._draw(workload)
        with _blaming_the_task("the reference"):
            copies = [each.clone() if is_tensor(each) else each for each in inputs]
            return inputs, self.problem.expected(self.problem.reference(*copies))

    def _time(self, entry: Entry, workload: Workload, inputs: list[Any], call: Entry) -> Timed:
        def prepare() -> list[Any]:
            return [moved(e, random.randrange(64)) if is_tensor(e) else e for e in inputs]

        if isinstance(entry, CudaSolution):
            entry.axes = self.problem.task.resolved(workload.axes)
        return self.timer.time((id(entry), id(workload)), prepare, call)

    def _real(self, returned: Any) -> list[Any]:
        """A subclass could put its work off until it is looked at, after the timer has stopped."""
        kind = type(returned)
        if isinstance(returned, tuple | list | dict) and kind.__module__ not in (
            "builtins",
            "torch.return_types",
        ):
            raise BrokenRule(f"it returns a {kind.__name__}, which could be lazy; return a tuple")
        outputs = self.problem.outputs(returned)
        for each in outputs:
            if each is None:
                raise WrongResult("an output is None")
            if type(each) not in (torch.Tensor, torch.nn.Parameter, int, float, bool):
                raise BrokenRule(
                    f"it returns a {type(each).__name__}, and no plain tensor, so it could be lazy"
                )
            if is_tensor(each) and (vars(each) or each.layout != torch.strided):
                raise BrokenRule("it returns a tensor with attributes or a layout of its own")
            if is_tensor(each) and each.device.type != self.problem.device:
                raise WrongResult(f"it returns a tensor on {each.device}")
        return outputs

    def _require_close(
        self,
        name: str,
        got: Any,
        want: Any,
        inputs: list[Any],
        workload: Workload,
        rerun: Rerun | None = None,
    ) -> None:
        tolerance = self.problem.tolerance(workload, want)
        if why := difference(got, want, inputs, tolerance, self._outliers, rerun):
            raise WrongResult(f"in {name}, {why}")


def _between(sizes: list[int], aligned: bool) -> int:
    """As likely to be small as large. An aligned one takes a solution's fast path, as they do."""
    low, high = min(sizes), max(sizes)
    size = max(low, min(high, round((low + 1) * ((high + 1) / (low + 1)) ** random.random()) - 1))
    return size - size % (math.gcd(*sizes) or 1) if aligned else size


@contextmanager
def _blaming_the_task(what: str) -> Iterator[None]:
    try:
        yield
    except BadTask:
        raise
    except Exception as error:
        raise BadTask(f"{what} failed with {type(error).__name__}: {error}") from error
