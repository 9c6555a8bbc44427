"""Answers each order of the paired protocol, for one task."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from autocuda.operators import FACTS_FILE, TASK_FOLDER
from autocuda.operators.facts import Facts, label_of
from autocuda.operators.live.examiner import Examiner
from autocuda.operators.live.problem import Entry, Problem, prepare_torch
from autocuda.operators.live.solutions import load_module
from autocuda.operators.reading import read_task
from autocuda.operators.task import Workload

Reply = dict[str, Any]

_OK: Reply = {"ok": True}


class Server:
    def __init__(self, home: Path, settings: dict[str, Any]) -> None:
        self._home, self._facts = home, Facts.read(home / FACTS_FILE)
        self._task = read_task(home / TASK_FOLDER)
        self._problem = Problem(self._task, prepare_torch())
        self._examiner = Examiner(self._problem, settings["outliers"])
        self._compiles = settings["compile"] and self._problem.device == "cuda"
        self._precision = settings.get("declared", {}).get("precision")
        self._entries: dict[str, Entry] = {}
        self._loaded: dict[bytes, Entry] = {}
        self.context = ""  # the workload under way, for a failure's reason

    def greeting(self) -> Reply:
        peers = (
            "the faster of eager PyTorch and torch.compile" if self._compiles else "eager PyTorch"
        )
        extras = dict.fromkeys(("profile", "further", "remarks"), True)
        return {
            "protocol": 1,
            **extras,
            "yardstick": peers,
            "states": self._facts.states(self._task, self._precision),
        }

    def answer(self, line: str) -> Reply:
        command, _, rest = line.rstrip("\n").partition(" ")
        self.context, examiner = "", self._examiner
        if command == "remarks":
            return {"remarks": [*self._task.notes, *self._remarks()]}
        if command == "yardstick":
            workload = self._about(self._task.workloads[int(rest)])
            return {"seconds": min(examiner.time_unchecked(peer, workload) for peer in self._peers)}
        side, _, rest = rest.partition(" ")
        if command == "load":
            self._entries[side] = self._load(Path(rest))
            return _OK
        entry = self._entries[side]
        if command == "time":
            return {"seconds": examiner.time(entry, self._about(self._task.workloads[int(rest)]))}
        if command == "profile":
            self._profile(entry, self._about(self._task.workloads[int(rest)]))
        elif command in ("validate", "further"):
            for workload in (
                self._task.workloads if command == "validate" else examiner.further_shapes()
            ):
                examiner.check(entry, self._about(workload), poisoned=True)
        else:
            raise RuntimeError(f"unknown command: {command}")
        return _OK

    @cached_property
    def _peers(self) -> list[Entry]:
        reference = self._problem.reference
        if not self._compiles:
            return [reference]
        return [reference, self._problem.compiled(reference, len(self._task.workloads))]

    def _about(self, workload: Workload) -> Workload:
        axes = label_of(workload.axes)
        further = "" if workload in self._task.workloads else "at the further shape "
        self.context = f"{further}{axes}: " if axes else ""
        return workload

    def _load(self, path: Path) -> Entry:
        if (key := path.read_bytes()) not in self._loaded:
            signature = self._facts.signature(self._task)
            guard, threads = self._examiner.guard, threading.active_count()
            with guard.watching():
                entry = load_module(path, self._problem, signature, self._home)
                guard.require_no_thread(threads)
            self._loaded[key] = entry
        return self._loaded[key]

    def _remarks(self) -> Iterator[str]:
        found = [self._examiner.lazy_answers(self._about(each)) for each in self._task.workloads]
        for name in dict.fromkeys(name for names in found for name in names):
            count = sum(name in names for names in found)
            yield (
                f"the task's own tolerance passes {name} in {count} of {len(found)} workloads; "
                "the referee also bounds the error by the output's scale"
            )
        if count := sum(map(self._examiner.repeats_its_inputs, self._task.workloads)):
            yield (
                f"the inputs are the same at every call in {count} of {len(found)} workloads, "
                "so a solution that remembers its answer would pass"
            )

    def _profile(self, entry: Entry, workload: Workload) -> None:
        """The first call compiles. A wrong result is profiled too."""
        self._examiner.time_unchecked(entry, workload)
        inputs = self._problem.draw(workload)
        torch.cuda.synchronize()
        with torch.cuda.profiler.profile():
            entry(*inputs)
            torch.cuda.synchronize()
