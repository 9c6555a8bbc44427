"""Decides which tools of compute-sanitizer run, when, and what is held against a candidate."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from autocuda.benches.bench import Bench
from autocuda.benches.sanitizer import PROGRAM, SLOWDOWN
from autocuda.build.builder import Build
from autocuda.core.errors import Failure
from autocuda.project.layout import Benchmark

DEFAULT_TOOLS = ("memcheck", "racecheck")
"""initcheck and synccheck are left to the layout, as they flag more kernels that are right."""

KEEP_SECONDS = 1.5  # for all of them together
APPLICATION_KEEP_SECONDS = 12  # a whole program's keep takes many times that anyway
FINISH_SECONDS = 300  # for each


@dataclass(frozen=True)
class ToolRun:
    tool: str
    seconds: float
    failure: Failure | None

    @property
    def is_late(self) -> bool:
        return self.failure is not None and self.failure.status == "timeout"


@dataclass(frozen=True)
class Sanitizers:
    """One benchmark's. The caller holds the GPU."""

    benchmark: Benchmark
    bench: Bench
    finish_seconds: float = FINISH_SECONDS

    @property
    def by_default(self) -> bool:
        return self.benchmark.sanitize is None and bool(shutil.which(PROGRAM))

    @property
    def keep_seconds(self) -> float:
        return APPLICATION_KEEP_SECONDS if self.bench.abilities.is_traced else KEEP_SECONDS

    def run_named(self, build: Build) -> None:
        """The layout's own tools, whatever they cost. Raises Failure."""
        for tool in self.benchmark.sanitize or ():
            self.bench.sanitize(tool, build.version, build.logs, SLOWDOWN * self.benchmark.timeout)

    def try_baseline(self, build: Build, usual: float) -> tuple[dict[str, float], list[str]]:
        """The seconds of each tool that a keep can afford, and notes on the others.

        `usual` is what validation takes without a tool.
        """
        # PyTorch takes many seconds to load under a tool. Other servers leave out large sizes.
        can = self.bench.abilities
        if can.is_traced:  # its first launches are worth checking, even if the rest are not reached
            return dict.fromkeys(DEFAULT_TOOLS, 0), []
        if can.runs_pytorch or (not can.has_server and usual > KEEP_SECONDS):
            return {}, [self._deferred(list(DEFAULT_TOOLS))]
        tools = list(DEFAULT_TOOLS)
        if self.bench.abilities.concurrent:
            runs = self._side_by_side(tools, build, KEEP_SECONDS)
        else:
            runs = [self._run(tool, build, KEEP_SECONDS) for tool in tools]
        notes = [self._left_out(run) for run in runs if run.failure and not run.is_late]
        if late := [run.tool for run in runs if run.is_late]:
            notes.append(self._deferred(late))
        return {run.tool: round(run.seconds, 3) for run in runs if not run.failure}, notes

    def before_keep(
        self, build: Build, costs: dict[str, float], deadline: float, baseline: Callable[[], Build]
    ) -> list[str]:
        """Runs the tools that should end by the deadline. Raises Failure."""
        runs: list[ToolRun] = []
        if self.bench.abilities.concurrent:
            left = deadline - time.monotonic()
            runs = self._side_by_side([t for t in costs if costs[t] < left], build, left)
        else:  # two runs in one copy could write to the same file
            for done_so_far, (tool, cost) in enumerate(costs.items()):
                if cost < (left := deadline - time.monotonic()):
                    share = left if cost else left / (len(costs) - done_so_far)
                    runs.append(self._run(tool, build, share))
        patience = self.keep_seconds if self.bench.abilities.is_traced else self._longest
        failed = (run for run in runs if run.failure and not run.is_late)
        notes = [self._excuse(run, baseline, patience) for run in failed]
        done = [run.tool for run in runs if not run.is_late]
        if late := [tool for tool in costs if tool not in done]:
            notes.append(self._deferred(late))
        return notes

    def at_finish(self, build: Build, baseline: Callable[[], Build], tool: str) -> list[str]:
        """Raises Failure."""
        if (run := self._run(tool, build, most := self._longest)).is_late:
            return [
                f"{tool} found nothing in {self.bench.name} in {most:g} s, and was cut short; "
                "name it under `sanitize` to have it run to the end"
            ]
        return [self._excuse(run, baseline, most)] if run.failure else []

    @property
    def _longest(self) -> float:
        return min(self.finish_seconds, SLOWDOWN * self.benchmark.timeout)

    def _excuse(self, run: ToolRun, baseline: Callable[[], Build], patience: float) -> str:
        """Raises the run's failure, unless the baseline fails too on this very machine."""
        assert run.failure
        if (control := baseline()).failure:
            raise run.failure
        again = self._run(run.tool, control, patience)
        if not again.failure or again.is_late:
            raise run.failure
        return self._left_out(again)

    def _side_by_side(self, tools: list[str], build: Build, timeout: float) -> list[ToolRun]:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda tool: self._run(tool, build, timeout), tools))

    def _run(self, tool: str, build: Build, timeout: float) -> ToolRun:
        version, began, failure = build.version, time.monotonic(), None
        try:
            self.bench.sanitize(tool, version, build.logs, timeout)
        except Failure as error:
            failure = error
        return ToolRun(tool, time.monotonic() - began, failure)

    def _deferred(self, tools: list[str]) -> str:
        return (
            f"a keep of {self.bench.name} has no time for {' and '.join(tools)}, "
            "which `finish` runs"
        )

    def _left_out(self, run: ToolRun) -> str:
        assert run.failure
        return (
            f"{self.bench.name} is not checked by {run.tool}, under which the starting version "
            f"fails too: {run.failure.reason}"
        )
