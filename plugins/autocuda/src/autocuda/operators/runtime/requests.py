"""Answers each order of the paired protocol, for one task."""

from __future__ import annotations

import json
import os
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from autocuda.operators import FACTS_FILE, TASK_FOLDER
from autocuda.operators.facts import TaskFacts, label_of
from autocuda.operators.reading import read_task
from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.evaluator import Evaluator
from autocuda.operators.runtime.families import FAMILIES, mixtures
from autocuda.operators.runtime.faults import BadTask
from autocuda.operators.runtime.matching import match
from autocuda.operators.runtime.nesting import relocated
from autocuda.operators.runtime.problem import Declared, Entry, Problem, prepare_torch
from autocuda.operators.runtime.remarks import remarks
from autocuda.operators.runtime.solutions import load_module
from autocuda.operators.runtime.subject import Implementation
from autocuda.operators.task import Workload

Reply = dict[str, Any]

_OK: Reply = {"ok": True}
_SANITIZED_BYTES, _SANITIZED_CASES = 32 << 20, 4


class Server:
    def __init__(self, home: Path, settings: dict[str, Any]) -> None:
        self._home, self._facts = home, TaskFacts.read(home / FACTS_FILE)
        self._task = read_task(home / TASK_FOLDER)
        declared = Declared(**settings.get("declared", {}))
        self._problem = Problem(self._task, prepare_torch(), declared)
        _check_declarations(self._problem)
        self._evaluator = Evaluator(self._problem, settings["outliers"])
        self._compiles = settings["compile"] and self._problem.device == "cuda"
        self._solutions: dict[str, Implementation] = {}
        self._loaded: dict[bytes, Implementation] = {}
        self.context = ""  # the input under way, for a failure's reason

    def greeting(self) -> Reply:
        baselines = (
            "the faster of eager PyTorch and torch.compile" if self._compiles else "eager PyTorch"
        )
        return {
            "protocol": 1,
            **dict.fromkeys(("profile", "remarks", "graph", "range"), True),
            "families": list(FAMILIES),
            "yardstick": baselines,
            "states": self._facts.states(self._task, self._problem.declared.precision),
        }

    def stand_by(self, module: Path) -> None:
        solution = self._load(module)
        for workload in self._task.workloads:
            self._evaluator.time(solution, workload)

    def answer(self, line: str) -> Reply:
        command, _, rest = line.rstrip("\n").partition(" ")
        self.context, evaluator = "", self._evaluator
        if command == "remarks":
            return {"remarks": [*self._task.notes, *remarks(evaluator.source, evaluator.standard)]}
        if command == "yardstick":
            workload = self._about(self._task.workloads[int(rest)])
            return {
                "seconds": min(evaluator.time_unchecked(peer, workload) for peer in self._peers)
            }
        if command == "fit":
            return match(self._problem, **json.loads(Path(rest).read_bytes()))
        side, _, rest = rest.partition(" ")
        if command == "load":
            self._solutions[side] = self._load(Path(rest))
            return _OK
        solution = self._solutions[side]
        if command == "time":
            workload = self._about(self._task.workloads[int(rest)])
            return {"seconds": evaluator.time(solution, workload)}
        if command == "profile":
            self._profile(solution, self._about(self._task.workloads[int(rest)]))
        elif command == "validate" and os.environ.get("AUTOCUDA_SANITIZER"):
            self._launch_small_cases(solution)
        elif command == "validate":
            for workload in self._task.workloads:
                evaluator.check(solution, self._about(workload))
        elif command == "family":
            self._hold_to_family(solution, rest)
        else:
            raise RuntimeError(f"unknown command: {command}")
        return _OK

    @cached_property
    def _peers(self) -> list[Entry]:
        reference = self._problem.reference
        if not self._compiles:
            return [reference]
        return [reference, self._problem.compiled(reference, len(self._task.workloads))]

    def _about(self, workload: Workload, how: str = "") -> Workload:
        axes = label_of(workload.axes)
        parts = [axes if workload in self._task.workloads else "", how]
        self.context = f"{said}: " if (said := ", ".join(filter(None, parts))) else ""
        return workload

    def _load(self, path: Path) -> Implementation:
        if (key := path.read_bytes()) not in self._loaded:
            signature, guard = self._facts.signature(self._task), self._evaluator.guard
            load = partial(load_module, path, self._problem, signature, self._home)
            with guard.watching():
                self._loaded[key] = guard.leaving_no_thread(load)()
        return self._loaded[key]

    def _hold_to_family(self, solution: Implementation, name: str) -> None:
        if name in solution.leaves_out:
            return
        self._evaluator.require_checked(solution, self._about(self._problem.smallest))
        source, answered = self._evaluator.source, []
        source.solution = solution
        for case in FAMILIES[name](source):
            self._about(case.workload, case.description)
            is_right, self.context = self._evaluator.hold_to(solution, case), ""
            if not is_right:
                continue
            source.note_right(case)
            if mixtures.can_start(source, name, case):  # a copy, as a family reuses its inputs
                answered.append(replace(case, inputs=relocated(case.inputs)))
        solution.answered[name] = answered

    def _launch_small_cases(self, solution: Implementation) -> None:
        """A sanitizer needs only the launches. A ragged size is where a kernel strays."""
        source, task = self._evaluator.source, self._task
        small = [each for each in source.workloads if task.bytes(each.axes) <= _SANITIZED_BYTES]
        cases = [
            Case(each, source.draw(each))
            for each in small[:1] + small[1:][-1:] or source.workloads[:1]
        ]
        if "sizes" not in (*self._problem.declared.without, *solution.leaves_out):
            most = max(_SANITIZED_BYTES, task.bytes(cases[0].workload.axes))
            further = (c for c in FAMILIES["sizes"](source) if task.bytes(c.workload.axes) <= most)
            cases += islice((c for c in further if source.expected(c, 0)), _SANITIZED_CASES)
        for case in cases:
            self._about(case.workload, case.description)
            with suppress(Exception) if case.may_refuse else nullcontext():
                self._evaluator.launch(solution, case)

    def _profile(self, solution: Implementation, workload: Workload) -> None:
        """The first call compiles. A wrong result is profiled too."""
        self._evaluator.launch(solution, Case(workload, self._problem.draw(workload)))
        inputs = self._problem.draw(workload)
        torch.cuda.synchronize()
        with torch.set_grad_enabled(self._problem.trains), torch.cuda.profiler.profile():
            solution.entry(*inputs)
            torch.cuda.synchronize()


def _check_declarations(problem: Problem) -> None:
    declared = problem.declared
    if declared.graph and problem.device != "cuda":
        raise BadTask("the layout declares graph, which needs a GPU; leave it out")
    if unknown := sorted(set(declared.range) - {"*", *problem.input_names}):
        names = ", ".join(problem.input_names)
        raise BadTask(f"the layout declares a range for {unknown[0]}, and the inputs are {names}")
