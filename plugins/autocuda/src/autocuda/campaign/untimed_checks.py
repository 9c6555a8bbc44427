"""What a model's proof need not time runs while its yardstick compiles, if the card has room."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

from autocuda.benches.bench import Session
from autocuda.benches.model import ModelSession
from autocuda.build.builder import Build
from autocuda.core.errors import Failure
from autocuda.project.layout import Benchmark
from autocuda.records.samples import CANDIDATE, YARDSTICK, BenchmarkInfo
from autocuda.referee.runner import BenchRunner
from autocuda.referee.sanitizers import DEFAULT_TOOLS

# These are for a run with no agent. max-autotune alone can take over five minutes.
QUICK_MODE, QUICK_RACECHECK_SECONDS = "reduce-overhead", 45


class UntimedChecks:
    """One benchmark's families of inputs and sanitizers. Its methods raise Failure."""

    def __init__(
        self, runner: BenchRunner, benchmark: Benchmark, before: Build, after: Build, is_quick: bool
    ) -> None:
        self._runner, self._benchmark, self._before, self._after = runner, benchmark, before, after
        self._is_quick = is_quick and bool(benchmark.model)
        self._tools = runner.sanitizers(benchmark.name)
        is_own = benchmark.model and runner.gpu and self._tools.by_default
        self._waiting = list(DEFAULT_TOOLS) if is_own else None
        self._has_met_families = False
        self.notes: list[str] = []
        self.caveats: set[str] = set()

    def warm_up(self, session: Session, sides: list[str], info: BenchmarkInfo) -> None:
        """Readies the sides for timing."""
        if isinstance(session, ModelSession):
            model = self._benchmark.model
            is_open = self._is_quick and model and "compile" not in model.model_fields_set
            if is_open and session.keep_yardstick_to(QUICK_MODE):
                self.caveats.add(f"the yardstick tried torch.compile only in the mode {QUICK_MODE}")
            if not self._has_met_families and session.room():
                self._check_while_warming(session, [e for e in sides if e != YARDSTICK], info)
                # Other inputs may have displaced what the candidate holds for the examples, and
                # the yardstick's modes are compared only now, with the card to themselves.
                sides = [CANDIDATE, YARDSTICK]
        session.warm_up(sides, info)

    def _check_while_warming(
        self, session: ModelSession, sides: list[str], info: BenchmarkInfo
    ) -> None:
        def warm_up() -> None:
            session.warm_up(sides, info)
            session.compile_yardstick()

        def attempt(tool: str) -> None:
            with suppress(Failure):  # which it must show again, with the card to itself
                self._sanitize(tool)

        self._runner.progress(f"validating {self._benchmark.name} further")
        tools = [partial(attempt, each) for each in reversed(self._waiting or [])]
        session.validate_beside(CANDIDATE, warm_up, tools)
        self._has_met_families = True

    def conclude(self, session: Session) -> None:
        """Runs what is left of them, and closes the session."""
        runner, name = self._runner, self._benchmark.name
        runner.progress(f"validating {name} further")
        session.validate_further(CANDIDATE, families=not self._has_met_families)
        runner.close_sessions()
        if self._waiting is None:
            self.notes += runner.sanitize(self._after, [name], thorough=True)
        for tool in list(self._waiting or []):
            runner.progress(f"running compute-sanitizer on {name}")
            self._sanitize(tool)

    def _sanitize(self, tool: str) -> None:
        assert self._waiting
        tools = self._tools
        if self._is_quick and tool == "racecheck":
            tools = replace(tools, finish_seconds=QUICK_RACECHECK_SECONDS)
        notes = tools.at_finish(self._after, lambda: self._before, tool)
        self.notes.extend(notes)
        self._waiting.remove(tool)
