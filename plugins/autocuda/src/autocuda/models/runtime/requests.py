"""Answers each order of the paired protocol, for one model."""

from __future__ import annotations

import gc
import importlib
import json
import os
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import cache, cached_property, partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import torch

from autocuda.models import WORKLOAD_FILE
from autocuda.models.runtime.capture import CapturedWorkload, gpu_time, record_module
from autocuda.models.runtime.case import Case
from autocuda.models.runtime.effects import Effects
from autocuda.models.runtime.families import FAMILIES, FEW_TOKENS, first_step, padding, weights
from autocuda.models.runtime.fitting import Fitter
from autocuda.models.runtime.hotspots import breakdown_of
from autocuda.models.runtime.judge import Judge
from autocuda.models.runtime.precise import is_large
from autocuda.models.runtime.side import Side, by_the_wall_clock
from autocuda.models.runtime.tracing import ways_to_compile
from autocuda.models.runtime.workload import Workload
from autocuda.models.runtime.yardstick import Yardstick
from autocuda.operators import PYTHON_SOLUTION, TASK_FOLDER
from autocuda.operators.runtime.faults import BadTask, BrokenRule
from autocuda.operators.runtime.guards import Guard
from autocuda.operators.runtime.problem import Declared
from autocuda.operators.runtime.solutions import imported, unpacked
from autocuda.operators.runtime.standard import DISAGREES
from autocuda.operators.runtime.timer import synchronize

Reply = dict[str, Any]

_OK: Reply = {"ok": True}
_WARMING_STEPS, _CHECKED_SAMPLES = 2, 2
_WORKSPACE_BYTES = 64 << 20  # cuBLAS takes one for each stream, on behalf of whoever comes first
_COMPILED_VERSIONS = 256  # of one function, which all sides share


class Server:
    def __init__(self, home: Path, settings: dict[str, Any]) -> None:
        self._home, self._settings, self.context = home, settings, ""
        self._declared = Declared(**settings["declared"])
        os.chdir(home / TASK_FOLDER)
        sys.path.insert(0, str(home / TASK_FOLDER))
        sys.modules[Path(WORKLOAD_FILE).stem] = None  # type: ignore[assignment]  # no solution has it
        config: Any = importlib.import_module("torch._dynamo.config")
        config.cache_size_limit = config.accumulated_cache_size_limit = _COMPILED_VERSIONS
        workload: Callable[[], Workload] = partial(Workload, home / TASK_FOLDER / WORKLOAD_FILE)
        self._capture = Path(given) if (given := os.environ.get("AUTOCUDA_CAPTURE")) else None
        if self._capture:
            workload = partial(CapturedWorkload, cache(workload().build), self._capture)
        self._judge = Judge(
            workload, (self._capture or home) / "facts.json", self._declared.precision
        )
        self._source, self._facts = self._judge.source, self._judge.facts
        if self._declared.fixed_weights and self._facts.learns:
            raise BadTask("the layout declares fixed_weights, and the step trains; leave it out")
        gc.collect()
        gc.freeze()  # or each count of memory would go through all that was imported
        self._guard = Guard.of_a_model(self._judge.reference.model)
        self._yardstick = Yardstick(self._judge, settings["compile"])
        self._timer = (
            gpu_time() if self._capture and torch.cuda.is_initialized() else by_the_wall_clock
        )
        self._sides: dict[str, Side] = {}
        self._ready: dict[bytes | None, Side] = {}  # by module, and one that has none yet
        self._samples: dict[Side, list[tuple[float, Case, Effects]]] = {}

    def greeting(self) -> Reply:
        compiles = self._settings["compile"] and torch.cuda.is_initialized()
        peers = "the fastest of eager PyTorch and torch.compile" if compiles else "eager PyTorch"
        return {
            "protocol": 1,
            **dict.fromkeys(("profile", "remarks", "further"), True),
            "families": [] if self._capture else list(FAMILIES),
            "yardstick": None if self._capture else peers,
            "states": [{"axes": axes} for axes in self._facts.states],
        }

    def stand_by(self, module: Path) -> None:
        self._ready[module.read_bytes()] = side = self._load(module)
        for state in range(len(self._facts.states)):
            self._time(side, state)
        self._judge.hold_to(side, self._source.own(self._source.smallest, is_usual=False))
        if not is_large(side.model):
            self._ready[None] = self._judge.new_side()
        synchronize()

    def answer(self, line: str) -> Reply:
        command, _, rest = line.rstrip("\n").partition(" ")
        self.context = ""
        if command == "remarks":
            return {"remarks": self._facts.remarks}
        if command == "yardstick":
            return {"seconds": self._yardstick.time(int(rest))}
        if command == "compile":
            self._yardstick.compile()
            return _OK
        if command == "modes":
            return {"left_out": self._yardstick.keep_to(rest)}
        if command == "room":
            return {"servers": 0 if self._capture else self._judge.room()}
        if command == "capture":
            return record_module(self._judge, **json.loads(rest))
        if command == "fit":
            return self._fitter.answer(json.loads(Path(rest).read_bytes()))
        name, _, rest = rest.partition(" ")
        if command == "load":
            if old := self._sides.pop(name, None):
                self._drop(old)
            del old
            self._sides[name] = self._load(Path(rest))
            return _OK
        side = self._sides[name]
        if command == "time":
            return self._time(side, int(rest), is_candidate=name == "candidate")
        with self._guard.watching():
            return self._examine(command, side, rest)

    @cached_property
    def _fitter(self) -> Fitter:
        side = self._ready.pop(None, None) or self._judge.new_side()
        return Fitter(side, self._source, self._home)

    def _examine(self, command: str, side: Side, rest: str) -> Reply:
        source = self._source
        if command == "hotspots":
            return breakdown_of(side, source)
        if command == "evidence":
            assert side.dispatcher
            domain = replace(side.dispatcher.domain, fixed_weights=self._declared.fixed_weights)
            found = {"domain": asdict(domain), **ways_to_compile(self._judge, side, domain)}
            errors = [each[0] for each in self._facts.errors.values() if each[0] < DISAGREES]
            error = max(median(errors or [0]), torch.finfo(self._facts.float_type).eps / 2, 2e-6)
            Path(rest).write_text(json.dumps(found | {"torch": torch.__version__, "error": error}))
        elif command == "profile":
            self._warm_up(side, int(rest))
            example = source.example(int(rest))
            with torch.cuda.profiler.profile():
                by_the_wall_clock(partial(side.exercise, example))
        elif command == "validate" and os.environ.get("AUTOCUDA_SANITIZER"):
            side.run(replace(case := source.own(source.smallest), new_tokens=case.new_tokens and 2))
        elif command == "validate":
            self._hold_to(side, self._first_cases())
        elif command == "further":
            self._check_samples(side)
        elif command == "family":
            side.meter.is_on = False  # what a family makes it hold is no part of its peak
            self._hold_to(side, FAMILIES[rest](source))
        else:
            raise RuntimeError(f"unknown command: {command}")
        return _OK

    def _first_cases(self) -> Iterator[Case]:
        """Each example, and the commonest mistakes in the shapes that are compiled anyway."""
        source, without = self._source, self._declared.without
        yield from map(source.own, range(len(self._facts.states)))
        if self._capture:
            return
        yield source.own(source.smallest, "on a second draw")
        if self._facts.settles:
            yield first_step(source.own(source.smallest))
        if "padding" not in without:
            yield from islice(padding(source), 1)
        if "weights" not in without and not self._declared.fixed_weights:
            yield from islice(weights(source), 1)

    def _hold_to(self, side: Side, cases: Iterator[Case]) -> None:
        for case in cases:
            self.context = f"{case.description}: " if case.description else ""
            if side.is_the_original and self._source.generates:  # at no length could it differ
                case = _shortened(case)
            has_strayed = self._judge.hold_to(side, case) and self._judge.reference.has_strayed
            if has_strayed and case.earlier is None:
                self._hold_to(side, iter([self._source.after(case)]))
        self.context = ""
        side.reset()
        self._judge.require_intact(side)

    def _load(self, path: Path) -> Side:
        if side := self._ready.pop(path.read_bytes(), None):
            return side
        side = self._ready.pop(None, None) or self._judge.new_side()
        with self._guard.watching():
            # As in a package, its neighbours can be imported only while it is.
            with imported(unpacked(path, self._home) / PYTHON_SOLUTION, "apply") as found:
                apply = found
            side.watch(apply).is_direct = bool(self._capture)
        self._judge.require_intact(side)
        return side

    def _drop(self, side: Side) -> None:
        self._samples.pop(side, None)
        side.workload.close()

    def _time(self, side: Side, state: int, is_candidate: bool = False) -> Reply:
        self.context = f"{' '.join(f'{k}={v}' for k, v in self._facts.states[state].items())}: "
        with self._guard.watching():
            if state not in side.peaks:
                self._weigh(side, state, is_candidate)
            # The samples with the lowest draws are checked, so none can know that it will not be.
            kept, draw = self._samples.setdefault(side, []), random.SystemRandom().random()
            records = is_candidate and (len(kept) < _CHECKED_SAMPLES or draw < kept[-1][0])
            case = Case(self._source.example(state), "in a timed step", is_sure=True)
            seconds, effects = side.time(case, self._timer, records)
        if records:
            kept[:] = sorted([*kept, (draw, case, effects)], key=lambda e: e[0])[:_CHECKED_SAMPLES]
        return {"seconds": seconds} | ({} if self._capture else {"peak_bytes": side.peaks[state]})

    def _warm_up(self, side: Side, state: int) -> None:
        for _ in range(_WARMING_STEPS):
            example = self._source.example(state)
            with side.meter.counting():
                side.exercise(example)

    def _weigh(self, side: Side, state: int, is_candidate: bool) -> None:
        if side.is_the_original and not self._capture:
            side.peaks[state] = self._facts.peaks[state]
            return
        self._warm_up(side, state)
        side.peaks[state] = peak = 0 if self._capture else self._judge.peak(side, state)
        if not is_candidate or self._capture:
            return
        usual, growth = self._facts.peaks[state], self._settings["memory_growth"]
        slack = _WORKSPACE_BYTES if torch.cuda.is_initialized() else 1 << 20
        if peak > usual + max(growth * usual, slack):
            raise BrokenRule(
                f"its peak memory is {peak / 2**20:,.0f} MiB, and the original's is "
                f"{usual / 2**20:,.0f}. It may grow by {growth:.0%}, which the layout's "
                "`memory_growth` sets"
            )

    def _check_samples(self, side: Side) -> None:
        """No timed step waits for the reference, since a loser needs no such check."""
        self.context = "in a timed step: "
        for _, case, effects in self._samples.pop(side, []):
            if self._facts.chooses_itself:  # which choices it made is not known
                self._judge.hold_to(side, case)
            else:
                self._judge.require_alike(case, effects, partly=True)


def _shortened(case: Case) -> Case:
    is_free = not case.new_tokens or case.new_tokens >= FEW_TOKENS  # or else the case counts them
    return replace(case, new_tokens=2) if is_free else case
