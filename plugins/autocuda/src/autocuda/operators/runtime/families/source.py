"""What every family makes its cases from."""

from __future__ import annotations

import inspect
import random
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

import torch

from autocuda.operators.runtime.calls import Call
from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.effects import Effects, Prepare, observe
from autocuda.operators.runtime.errors import typical_size
from autocuda.operators.runtime.faults import BadTask
from autocuda.operators.runtime.nesting import (
    Leaves,
    Tensor,
    is_float,
    is_tensor,
    relocated,
    replaced,
    tensors_in,
)
from autocuda.operators.runtime.problem import INPUT, Entry, Problem
from autocuda.operators.runtime.subject import Implementation
from autocuda.operators.runtime.tracing import Trace, place_of
from autocuda.operators.task import Workload

MOST_WORKLOADS = 16
_SECONDS, _LEAST_CASES = 0.5, 24


class CaseSource:
    def __init__(self, problem: Problem, reference: Implementation) -> None:
        self.problem, self.reference = problem, reference
        self.solution = reference  # whose cases are being made
        self.indices: set[str] = set()  # the inputs that may count from the end, once `traced`
        self.summed: set[str] = set()  # and those at whose places values are added up
        self.written: set[str] = set()  # and those at whose places values are written at all
        self.labels: dict[str, set[int]] = {}  # by input, the values that it tests for or ignores
        # The dimensions that the reference lets vary together, as `sizes` found, and their length.
        self.free_axes: dict[frozenset[tuple[str, int]], int] = {}
        self.work: dict[frozenset[tuple[str, int]], list[int]] = {}  # at 1, 2 and 3 times that
        self.methods: list[tuple[str, Call]] = []  # in words too; `instances` found them to fit
        self.readers: list[Call] = []  # those that take nothing, and whose answers were right
        self._right: WeakValueDictionary[int, Case] = WeakValueDictionary()

    def note_right(self, case: Case) -> None:
        self._right[id(case)] = case

    def was_right(self, case: Case) -> bool:
        """Whether the solution answered a case that was yielded, and rightly."""
        return id(case) in self._right

    def checks(self, family: str) -> bool:
        """Whether the solution has passed it. Otherwise the layout or the baseline rules it out."""
        return family in self.solution.answered

    def within_time(
        self, cases: Iterator[Case], least: int = _LEAST_CASES, seconds: float = _SECONDS
    ) -> Iterator[Case]:
        """For a family that could go on for long. The time is this thread's, judging included."""
        end = time.thread_time() + seconds
        for number, case in enumerate(cases, 1):
            yield case
            if number >= least and time.thread_time() > end:
                return

    @property
    def workloads(self) -> list[Workload]:
        """The smallest first. A solution may take another path for each."""
        task = self.problem.task
        every = sorted(task.workloads, key=lambda each: task.bytes(each.axes))
        if len(every) <= MOST_WORKLOADS:
            return every
        return [every[0], *random.sample(every[1:-1], MOST_WORKLOADS - 2), every[-1]]

    @property
    def after_other_mode(self) -> str:
        """`uses.other_mode` in words."""
        return "after `eval()`" if self.reference.model.training else "after `train()`"

    @property
    def is_tiny(self) -> bool:
        return sum(each.nbytes for each in tensors_in(self.draw(self.problem.smallest))) < 1 << 16

    @property
    def unsaved_state(self) -> set[str]:
        """The attributes that calls change, and that are not in the `state_dict`."""
        return self.reference.moving - self.problem.weights().keys()

    def draw(self, workload: Workload) -> list[Any]:
        """A copy that may be written to, as a task may hand out the same tensors each time."""
        inputs: list[Any] = self.problem.draw(workload)
        return relocated(inputs) if self.problem.task.is_model or workload.inputs else inputs

    def tensors(self, inputs: list[Any]) -> Leaves:
        named = self.problem.named(inputs).items()
        return {name.removeprefix(INPUT): e for name, e in named if is_tensor(e) and e.numel()}

    def sizes_in(self, inputs: list[Any]) -> dict[str, float]:
        floats = {name: each for name, each in self.tensors(inputs).items() if is_float(each)}
        return {name: typical_size(each.detach().float()) for name, each in floats.items()}

    @cached_property
    def usual_sizes(self) -> dict[str, float]:
        return self.sizes_in(self.draw(self.problem.smallest))

    def range_of(self, name: str) -> Sequence[float] | None:
        ranges = self.problem.declared.range
        return ranges.get(name) or ranges.get("*")

    def in_range(self, name: str, value: Any) -> Any:
        """With its floats brought within what the layout declares for that input."""
        if not (ends := self.range_of(name)) or not tensors_in(value):
            return value

        def clamped(tensor: Tensor) -> Tensor:
            if not is_float(tensor) or tensor.element_size() == 1 or "mask" in name:
                return tensor
            return tensor.detach().clamp(*ends).requires_grad_(tensor.requires_grad)

        return replaced(value, clamped)

    def expected(self, case: Case, seed: int) -> Effects | None:
        """What the reference does, or None if it refuses the case."""
        own = self.traced[0]
        # A trace that refuses the task's own draw is too strict, and would leave nothing checked.
        is_traced = (own.can_assert or case.may_refuse) and not own.has_refused
        try:
            with Trace() if is_traced else nullcontext():
                found = observe(self.problem, self.reference, case, seed)
        except torch.OutOfMemoryError as error:
            raise BadTask("the reference ran out of memory") from error
        except Exception:
            return None
        found.outputs = self.problem.as_declared(found.outputs)
        return found

    def shapes(self, case: Case) -> list[tuple[int, ...]] | None:
        """Of the reference's outputs, if it takes the case."""
        return want.shapes if (want := self.expected(case, 0)) else None

    @cached_property
    def traced(self) -> tuple[Trace, dict[str, set[int]]]:
        """One run of the reference, and by input the integers that it treats apart."""
        problem = self.problem
        trace, arguments = self.trace(Case(problem.smallest, problem.draw(problem.smallest)))
        trace.reads_integers |= bool(re.search(r"\.(tolist|numpy)\(", problem.task.reference))
        given = self.tensors(arguments).items()
        self.indices = {name for name, each in given if place_of(each) in trace.indices}
        self.summed = {name for name, each in given if trace.summed.get(place_of(each))}
        self.written = {name for name, each in given if place_of(each) in trace.summed}
        self.labels = {name: trace.labels.get(place_of(each), set()) for name, each in given}
        return trace, {name: trace.sentinels.get(place_of(each), set()) for name, each in given}

    def variables(self, case: Case) -> dict[str, Any]:
        """Those of a model's `forward` as it returns. What it returns is under `return`."""
        found: dict[str, Any] = {}
        if (model := self.reference.model) is None:
            return found
        code, before = getattr(inspect.unwrap(model.forward), "__code__", None), sys.gettrace()

        def note(frame: FrameType, event: str, returned: Any) -> Any:
            if event == "return":
                found.update({**frame.f_locals, "return": returned})
            return note if frame.f_code is code else None

        sys.settrace(note)
        try:
            self.expected(case, 0)
        finally:
            sys.settrace(before)
        return found

    def trace(self, case: Case) -> tuple[Trace, list[Any]]:
        """With the arguments that it was given. If the reference raises, the trace ends there."""
        trace, arguments = Trace(thorough=True), list[Any]()

        def invoke(prepare: Prepare, entry: Entry) -> tuple[list[Any], Any]:
            arguments.extend(prepare())
            with trace:
                return arguments, entry(*arguments)

        with suppress(Exception):
            observe(self.problem, self.reference, case, 0, invoke)
        return trace, arguments
