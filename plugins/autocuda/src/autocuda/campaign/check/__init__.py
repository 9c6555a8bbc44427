"""Proves a layout sound before a night is spent on it, and leaves the project as it was."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from autocuda.build.builder import Build
from autocuda.build.seed.copying import remove_tree
from autocuda.campaign.baseline import measure_baseline
from autocuda.campaign.campaign import Campaign, exclusive
from autocuda.campaign.check.benchmark import blame_the_baseline, build_ahead, examine_benchmark
from autocuda.campaign.check.passes import Passes
from autocuda.campaign.check.probe import Checking, Findings, Probe
from autocuda.campaign.config import bandwidth_notes
from autocuda.campaign.edits import read_working_tree
from autocuda.campaign.folders import prepare_folder, remove_folder
from autocuda.campaign.jobs import Subject, Workspace, executor_before_start
from autocuda.campaign.layout_checks import mismatches, read_layout
from autocuda.core.errors import Failure, Refusal, name_some
from autocuda.core.git import Repository
from autocuda.core.paths import CHECK_LOGS, SCAFFOLD_FOLDER
from autocuda.core.progress import Progress
from autocuda.executors.job import Job
from autocuda.project.layout import Layout, parse_layout
from autocuda.records.limits import Limits
from autocuda.records.results import CheckResult
from autocuda.referee.runner import BenchRunner


def check(
    repo: Repository, names: list[str], gpu: str | None, shared_gpu: bool, progress: Progress
) -> CheckResult:
    """Judges the working tree as it is, uncommitted edits and all."""
    data, findings = read_layout(repo.root), Findings()
    if repo.resolve("HEAD") is None:
        raise Refusal("This repository has no commit yet. Commit the project first.")
    try:
        whole = parse_layout(data)
    except Refusal as mistake:
        findings.problems.append(str(mistake))
        return findings.record()
    layout = whole.select(names)
    with exclusive(repo):
        tree = _working_tree(repo, layout, findings)
        findings.problems += mismatches(repo, tree, layout)
        if not findings.problems:
            scratch = Campaign(repo, ".check")  # no campaign's tag opens with a dot
            remove_folder(scratch)
            try:
                sources = prepare_folder(scratch, layout, repo.text("rev-parse", "HEAD"))
                passes = Passes(repo, tree, sources, gpu)
                chosen = [benchmark.name for benchmark in layout.benchmarks]
                executor = executor_before_start(scratch, sources, gpu, progress)
                subject = Subject(tree, os.fsdecode(data), chosen, sources, executor.card)
                with watching_the_working_tree(repo) as problems:
                    findings = executor.run(CheckJob(subject, shared_gpu, findings))
                findings.problems += problems
                findings.notes += executor.notes
                passes.record(chosen, not findings.problems)
            finally:
                remove_folder(scratch)
    for source in (reference.source for reference in layout.references):
        if "://" not in source and not (repo.root / Path(source).expanduser()).exists():
            findings.notes.append(f"the reference {source} is not on this machine")
    return findings.record()


def _working_tree(repo: Repository, layout: Layout, findings: Findings) -> str:
    edit = read_working_tree(repo, layout)
    if edited := edit.paths:
        findings.notes.append(
            f"this took in uncommitted edits to {name_some(edited)}; commit them before `start`"
        )
    findings.uncommitted = edited
    if any(path.startswith(f"{SCAFFOLD_FOLDER}/") for path in edit.left_out):
        findings.uncommitted.append(f"{SCAFFOLD_FOLDER}/")
    return edit.tree


@contextmanager
def watching_the_working_tree(repo: Repository) -> Iterator[list[str]]:
    """Gives a list, which afterwards holds the problem if a tracked file changed meanwhile."""
    before, problems = repo.status()[0], list[str]()
    yield problems
    if changed := {*repo.status()[0]} - {*before}:
        problems.append(
            f"{name_some(sorted(changed))} changed in your own working tree meanwhile. If a "
            "command wrote there, give it a relative path. If you did, just try again."
        )


def begin_checking(runner: BenchRunner, findings: Findings) -> Checking:
    shutil.rmtree(logs := runner.repo.git_dir / CHECK_LOGS, ignore_errors=True)
    logs.mkdir()
    return Checking(runner, logs, findings)


@dataclass(frozen=True)
class CheckJob(Job[Workspace, Findings]):
    subject: Subject
    shared_gpu: bool
    findings: Findings  # so far

    def trees(self) -> list[str]:
        return [self.subject.tree]

    def run(self, workspace: Workspace) -> Findings:
        try:
            with self.subject.runner(workspace, Limits(shared_gpu=self.shared_gpu)) as runner:
                self._examine(runner)
                self.findings.environment = runner.environment()
        finally:
            remove_tree(workspace.campaign.folder / ".slots")
        return self.findings

    def _examine(self, runner: BenchRunner) -> None:
        checking = begin_checking(runner, self.findings)
        limits = runner.gpu.limits() if runner.gpu else None
        for benchmark in runner.layout.benchmarks:
            base = Build(self.subject.tree, checking.logs / benchmark.name / "baseline")
            probe, own = Probe(checking, benchmark, base), runner.layout.select([benchmark.name])
            try:
                build_ahead(probe)
                baseline = measure_baseline(runner, base, own, {})
            except Failure as failure:
                blame_the_baseline(probe, failure)
                runner.release_gpu()
                continue
            self.findings.notes += baseline.notes
            self.findings.notes += bandwidth_notes(baseline.states, baseline.infos, limits)
            examine_benchmark(probe, baseline)
