"""One benchmark under examination, and what has been found so far."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from autocuda.cores import cores
from autocuda.measure.bench import CANDIDATE, INCUMBENT, Session
from autocuda.project import regions
from autocuda.project.layout import Benchmark, Layout
from autocuda.project.sabotage import Files, Saboteur
from autocuda.project.sabotage.target import Source
from autocuda.referee.arena import Arena
from autocuda.referee.baseline import Baseline
from autocuda.referee.building import Build
from autocuda.referee.conditions import Result, undisturbed
from autocuda.referee.git import Repository
from autocuda.referee.ledger import Record
from autocuda.referee.limits import Limits
from autocuda.text import decode


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    benchmarks: dict[str, Record] = field(default_factory=dict)
    environment: Record | None = None
    uncommitted: list[str] = field(default_factory=list)  # what a campaign would not see

    def record(self) -> Record:
        return {"ok": not self.problems, **vars(self)}


class Probe:
    def __init__(
        self,
        arena: Arena,
        repo: Repository,
        layout: Layout,
        benchmark: Benchmark,
        base: Build,
        baseline: Baseline,
        findings: Findings,
    ) -> None:
        self.arena, self.repo, self.layout, self.benchmark = arena, repo, layout, benchmark
        self.name, self.base, self.baseline = benchmark.name, base, baseline
        self.survey = baseline.surveys[self.name]
        self.saboteur = Saboteur(list(self._sources()))
        self.figures = findings.benchmarks[self.name] = {"states": baseline.verdict()["states"]}
        self.build_seconds: list[float] = []  # of the edits that built
        self.delay_was_seen = False
        self.missed_edit = False  # whether some build wrote nothing after an edit
        self.always_afresh = False  # once incremental builds are known to miss edits
        self._findings, self._builds = findings, 0

    def problem(self, text: str) -> None:
        self._findings.problems.append(f"{self.name}: {text}")

    def note(self, text: str) -> None:
        self._findings.notes.append(f"{self.name}: {text}")

    def build(self, files: Files, afresh: bool = False) -> Build:
        """The project with these texts, built as a trial would: over the last candidate's build."""
        build = self._planned(files, afresh)
        self._build([build])
        self.missed_edit |= build.missed_edit
        if files and not build.failure and not afresh:
            self.build_seconds.append(build.seconds)
        return build

    def build_each(self, changes: list[Files]) -> Iterator[Build]:
        """Side by side, unless building on the last build saves more. Each lasts until the next."""
        from_scratch = self.baseline.seconds["build"]
        if self.benchmark.paired or min(self.build_seconds, default=0) > from_scratch / 3:
            for first in range(0, len(changes), cores()):
                builds = [self._planned(files) for files in changes[first : first + cores()]]
                self._build(builds)
                yield from builds
        else:
            yield from map(self.build, changes)

    @contextmanager
    def session(self, build: Build) -> Iterator[Session]:
        """With little patience, since a sabotaged program may never end."""
        seconds = self.baseline.seconds
        usual = seconds["validate"] + seconds["families"] + self.baseline.round_seconds
        timeout = min(self.benchmark.timeout, round(5 + 10 * usual))
        sides = {INCUMBENT: self.base.version, CANDIDATE: build.version}
        try:
            yield self.arena.open(self.name, sides, build.logs, timeout=timeout)
        finally:
            self.arena.close_sessions()

    def cost(self, value: float, over: float) -> float:
        """How many times slower one figure is than another."""
        return over / value if self.survey.better == "higher" else value / over

    def undisturbed(self, measure: Callable[[], Result]) -> Result:
        """Repeats a measurement that shared the card. Raises Disturbed."""
        return undisturbed(self.arena, measure, Limits.gpu_wait, self._findings.notes)[0]

    def _build(self, builds: list[Build]) -> None:
        self.arena.release_gpu()
        self.arena.build([self.base, *builds], [self.name])

    def _planned(self, files: Files, afresh: bool = False) -> Build:
        tree, modes = self.base.tree, self.repo.entries(self.base.tree)
        for path, text in files.items():
            tree = self.repo.with_file(tree, path, modes[path], text.encode())
        self._builds += 1
        logs = self.base.logs.with_name(f"{self._builds:02}")
        logs.mkdir(parents=True)
        (logs / "change.patch").write_bytes(self.repo.diff(self.base.tree, tree))
        return Build(tree, logs, afresh or self.always_afresh)

    def _sources(self) -> Iterator[Source]:
        for path, mode in self.repo.entries(self.base.tree).items():
            entries = self.benchmark.entries_for(path)
            if entries and mode.startswith("100") and self.layout.is_editable(path):
                data = self.repo.read(self.base.tree, path) or b""
                if b"\0" not in data:
                    yield Source(path, regions.split(decode(data), entries))
