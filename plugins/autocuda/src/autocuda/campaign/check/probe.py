"""One benchmark under examination, and what has been found so far."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from autocuda.benches.bench import Session
from autocuda.benches.kinds import abilities
from autocuda.build.builder import Build
from autocuda.campaign.baseline import Baseline
from autocuda.core.cores import cores
from autocuda.core.errors import Failure
from autocuda.core.filters import checked_out, encodings
from autocuda.core.text import decode
from autocuda.operators import CUDA_SOLUTION, PYTHON_SOLUTION
from autocuda.project import regions
from autocuda.project.layout import Benchmark
from autocuda.project.sabotage import Files, Saboteur
from autocuda.project.sabotage.python import ModelEntry, OperatorEntry
from autocuda.project.sabotage.target import Source
from autocuda.records.hotspots import Hotspot
from autocuda.records.machine import Environment
from autocuda.records.results import CheckedBenchmark, CheckResult
from autocuda.records.samples import CANDIDATE, INCUMBENT
from autocuda.referee.conditions import Result, undisturbed
from autocuda.referee.runner import BenchRunner

MOST_SERVERS = 7  # that start side by side


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    benchmarks: dict[str, CheckedBenchmark] = field(default_factory=dict)
    environment: Environment | None = None
    uncommitted: list[str] = field(default_factory=list)  # what a campaign would not see

    def record(self) -> CheckResult:
        return {
            "ok": not self.problems,
            "problems": self.problems,
            "notes": self.notes,
            "benchmarks": self.benchmarks,
            "environment": self.environment,
            "uncommitted": self.uncommitted,
        }


@dataclass
class Checking:
    """What the probes of one command share."""

    runner: BenchRunner
    logs: Path
    findings: Findings


class Probe:
    def __init__(self, checking: Checking, benchmark: Benchmark, base: Build) -> None:
        self.runner = runner = checking.runner
        self.repo, self.layout, self.can = runner.repo, runner.layout, abilities(benchmark)
        self.benchmark, self.name, self.base = benchmark, benchmark.name, base
        self._encodings = encodings(self.repo, list(self.repo.entries(base.tree)))
        self.saboteur = self._saboteur()
        self.build_seconds: list[float] = []  # of the edits that built
        self.delay_was_seen = False
        self.missed_edit = False  # whether some build wrote nothing after an edit
        self.always_afresh = False  # once incremental builds are known to miss edits
        self._checking, self._builds = checking, 0
        self._modules: list[tuple[Files, Build]] = []  # a paired benchmark's, each in its slot
        self._unvisited = 0  # how many of those have yet to meet a server
        self._is_crowded = False  # once servers may have been in each other's way

    def begin(self, baseline: Baseline) -> None:
        """Takes this benchmark's part of the baseline's figures."""
        self.info, self.seconds = baseline.infos[self.name], baseline.seconds_of[self.name]
        self.breakdown = baseline.hotspots.get(self.name)
        self.first_build_seconds = baseline.seconds["build"]
        states = {s: v for s, v in baseline.states.items() if s in self.info.states}
        self.usual = {name: state["after"] for name, state in states.items()}
        self.figures: CheckedBenchmark = {
            "states": states,
            "left_out": self.info.left_out,
            "side_effects": baseline.side_effects,
        }
        self._checking.findings.benchmarks[self.name] = self.figures

    def editable_kernels(self) -> list[Hotspot]:
        """Those that a traced run was seen to use, the hottest first."""
        listed = self.breakdown["hotspots"] if self.breakdown else []
        return [each for each in listed if each["kind"] == "kernel" and each["source"]]

    def problem(self, text: str) -> None:
        self._checking.findings.problems.append(f"{self.name}: {text}")

    def note(self, text: str) -> None:
        self._checking.findings.notes.append(f"{self.name}: {text}")

    def text_of(self, path: str) -> str | None:
        """As the commands find it, whatever git stores. None for a binary file."""
        data = checked_out(self.repo, self.base.tree, path)
        if encoding := self._encodings.get(path):
            data = data.decode(encoding, errors="replace").encode()
        return None if b"\0" in data else decode(data)

    def build(self, files: Files, afresh: bool = False) -> Build:
        """The project with these texts, built as a trial would: over the last candidate's build."""
        if self.can.runs_one_module:
            return next(self.build_each([files]))
        build = self._planned(files, afresh)
        self._build([build])
        self.missed_edit |= build.missed_edit
        if files and not build.failure and not afresh:
            self.build_seconds.append(build.seconds)
        return build

    def build_each(self, changes: list[Files]) -> Iterator[Build]:
        """Side by side, unless building on the last build saves more. Each lasts until the next."""
        if self.can.runs_one_module:
            self.build_ahead(changes)
            for files in changes:
                yield next(build for built, build in self._modules if built == files)
        elif min(self.build_seconds, default=0) > self.first_build_seconds / 3:
            for first in range(0, len(changes), cores()):
                builds = [self._planned(files) for files in changes[first : first + cores()]]
                self._build(builds)
                yield from builds
        else:
            yield from map(self.build, changes)

    def build_ahead(self, changes: list[Files]) -> None:
        """Builds a paired benchmark's modules, which last. Raises the baseline's Failure."""
        for first in range(0, len(changes), cores()):
            known = [files for files, _ in self._modules]
            batch = [files for files in changes[first : first + cores()] if files not in known]
            if not batch:
                continue
            # Naming the earlier ones keeps their slots from being given away.
            held = [Build(b.tree, b.logs) for _, b in self._modules if not b.failure]
            builds = [self._planned(files) for files in batch]
            self._build([*held, *builds])
            if self.base.failure:
                raise self.base.failure
            self._modules += zip(batch, builds, strict=True)
            self._unvisited += len(builds)
            self.build_seconds += [build.seconds for build in builds if not build.failure]

    def in_session(self, build: Build, work: Callable[[Session], Result]) -> Result:
        """In a session of its own, with little patience: a sabotaged program may never end."""
        timeout = min(self.benchmark.timeout, round(5 + 10 * sum(self.seconds.values())))
        timeout = self.benchmark.timeout if self.can.runs_a_model else timeout  # it loads weights
        sides = {INCUMBENT: self.base.version, CANDIDATE: build.version}
        is_alone = self._is_crowded or self.can.runs_a_model
        if not self.runner.has_spare() and not is_alone and self._unvisited > 1:
            self.runner.open_ahead(self.name, min(self._unvisited, cores(), MOST_SERVERS), timeout)
        self._unvisited = max(0, self._unvisited - 1)
        try:
            if self.runner.has_spare():
                return work(self.runner.open(self.name, sides, build.logs))
            return work(self.runner.open(self.name, sides, build.logs, timeout=timeout))
        except Failure as failure:
            if failure.status not in ("runtime_error", "timeout") or not self.runner.has_spare():
                raise
        finally:
            self.runner.close_sessions(wait=not self.runner.has_spare())
        # The servers that were waiting may have held the memory that it needed.
        self._is_crowded = True
        self.runner.release_gpu()
        return self.in_session(build, work)

    def cost(self, value: float, over: float) -> float:
        """How many times slower one figure is than another."""
        return over / value if self.info.better == "higher" else value / over

    def measure(self, build: Build, work: Callable[[Session], Result]) -> Result:
        """In a session, and again if it shared the card. Raises Disturbed."""
        notes = self._checking.findings.notes
        return undisturbed(self.runner, lambda: self.in_session(build, work), notes)[0]

    def _build(self, builds: list[Build]) -> None:
        self.runner.release_gpu()
        self.runner.build([self.base, *builds], [self.name], servers_apart=True)

    def _planned(self, files: Files, afresh: bool = False) -> Build:
        tree, modes = self.base.tree, self.repo.entries(self.base.tree)
        for path, text in files.items():
            data = text.encode(self._encodings.get(path, "utf-8"), errors="replace")
            tree = self.repo.with_file(tree, path, modes[path], data)
        self._builds += 1
        logs = self._checking.logs / self.name / f"{self._builds:02}"
        logs.mkdir(parents=True)
        (logs / "change.patch").write_bytes(self.repo.diff(self.base.tree, tree))
        return Build(tree, logs, afresh or self.always_afresh)

    def _saboteur(self) -> Saboteur:
        """An operator's file may hold much that never runs, so only what is called is harmed."""
        sources = {source.path: source for source in self._sources()}
        if self.can.runs_pytorch and not self.can.runs_a_model and CUDA_SOLUTION in sources:
            return Saboteur([sources[CUDA_SOLUTION]])
        if self.can.runs_pytorch and (solution := sources.get(PYTHON_SOLUTION)):
            entry = (ModelEntry if self.can.runs_a_model else OperatorEntry)(solution)
            return Saboteur(list(sources.values()), [(solution, entry)])
        return Saboteur(list(sources.values()))

    def _sources(self) -> Iterator[Source]:
        for path, mode in self.repo.entries(self.base.tree).items():
            entries = self.benchmark.entries_for(path)
            is_editable = entries and mode.startswith("100") and self.layout.is_editable(path)
            if is_editable and (text := self.text_of(path)) is not None:
                yield Source(path, regions.split(text, entries))
