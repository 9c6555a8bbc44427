"""Builds and runs an application in a copy of the project, with a layout or without one yet."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import yaml

from autocuda.build.builder import Build
from autocuda.build.seed.copying import remove_tree
from autocuda.campaign.edits import Edit
from autocuda.campaign.jobs import Subject, Workspace
from autocuda.core.errors import Refusal
from autocuda.core.paths import CHECK_LOGS
from autocuda.executors.job import Job, Result
from autocuda.gpu.device import choose_gpu
from autocuda.project.fields import Command
from autocuda.project.layout import Benchmark
from autocuda.records.limits import Limits
from autocuda.referee.runner import BenchRunner

Keys = dict[str, Any]
LONGEST_SECONDS = 3600


def as_keys(command: Command) -> str | Keys:
    keys = command.model_dump(by_alias=True, exclude_defaults=True)
    return keys if len(keys) > 1 else command.command


def front_matter(benchmark: Keys) -> str:
    layout = {"schema": 1, "benchmarks": [benchmark]}
    return yaml.safe_dump(layout, sort_keys=False, width=1 << 20, allow_unicode=True)


def provisional_layout(name: str, build: Command | None, run: Command) -> str:
    benchmark: Keys = {"name": name, "editable": ["**"], "timeout": LONGEST_SECONDS}
    benchmark |= {"build": as_keys(build)} if build else {}
    benchmark |= {"run": as_keys(run), "metric": "wall", "application": {}}
    return f"---\n{front_matter(benchmark)}---\n"


@contextmanager
def scratch_runner(subject: Subject, workspace: Workspace) -> Iterator[BenchRunner]:
    try:
        with subject.runner(workspace, Limits()) as runner:
            yield runner
    finally:
        remove_tree(workspace.campaign.folder / ".slots")


def require_gpu(card: str | None) -> None:
    if not choose_gpu(card):
        raise Refusal(
            "Watching a program needs an NVIDIA GPU, and none was found. Name another machine, "
            "as in `--gpu ssh://USER@HOST`, or run `autocuda doctor`."
        )


@dataclass(frozen=True)
class BenchmarkJob(Job[Workspace, Result]):
    """On one benchmark, as the working tree has it. Outside a campaign it has a subject, and
    inside one the working tree's edit."""

    benchmark: str
    subject: Subject | None = None
    edit: Edit | None = None

    @abstractmethod
    def work(self, runner: BenchRunner, benchmark: Benchmark, build: Build) -> Result: ...

    def trees(self) -> list[str]:
        return [each.tree for each in (self.subject, self.edit) if each]

    def run(self, workspace: Workspace) -> Result:
        """Raises Failure."""
        if self.subject:
            with scratch_runner(self.subject, workspace) as runner:
                if not runner.layout.benchmarks[0].model:
                    require_gpu(self.subject.card)
                return self._build_and_work(workspace, runner, [self.subject.tree])
        assert self.edit
        head = workspace.campaign.home.tree_of(workspace.campaign.ledger.summary().head)
        with workspace.config(self.edit).runner(workspace.progress) as runner:
            # Naming the head keeps its slot for the next trial.
            return self._build_and_work(
                workspace, runner, list(dict.fromkeys([head, self.edit.tree]))
            )

    def _build_and_work(
        self, workspace: Workspace, runner: BenchRunner, trees: list[str]
    ) -> Result:
        remove_tree(logs := workspace.campaign.repo.git_dir / CHECK_LOGS)
        logs.mkdir()
        builds = [Build(tree, logs / str(number)) for number, tree in enumerate(trees)]
        runner.build(builds, [self.benchmark])
        found = self.work(runner, runner.layout.select([self.benchmark]).benchmarks[0], builds[-1])
        if self.edit:
            runner.stand_by(builds[0])
        return found
