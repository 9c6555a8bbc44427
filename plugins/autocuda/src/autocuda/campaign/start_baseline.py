"""The part of `start` that needs the GPU's machine: the baseline, and `check` on the same build."""

from __future__ import annotations

from dataclasses import dataclass

from autocuda.build.builder import Build
from autocuda.build.seed.copying import remove_tree
from autocuda.campaign.baseline import Baseline, measure_baseline
from autocuda.campaign.check import begin_checking
from autocuda.campaign.check.benchmark import build_ahead, examine_benchmark
from autocuda.campaign.check.probe import Findings, Probe
from autocuda.campaign.edits import card_record
from autocuda.campaign.jobs import Subject, Workspace
from autocuda.core.progress import stopwatch
from autocuda.executors.job import Job
from autocuda.records.limits import Limits
from autocuda.records.machine import CardRecord


@dataclass
class BaselineResult:
    baseline: Baseline
    card: CardRecord | None
    findings: Findings


@dataclass(frozen=True)
class BaselineJob(Job[Workspace, BaselineResult]):
    output_folder = "trials/0000"

    subject: Subject
    axes: dict[str, list[str]]
    limits: Limits
    is_dry_run: bool
    to_check: list[str]  # the benchmarks that have yet to pass `check`
    is_quick: bool

    def trees(self) -> list[str]:
        return [self.subject.tree]

    def run(self, workspace: Workspace) -> BaselineResult:
        goes_on = False
        try:
            result, goes_on = self._measure(workspace), not self.is_dry_run
        finally:
            if not goes_on:
                remove_tree(workspace.campaign.folder / ".slots")
        return result

    def _measure(self, workspace: Workspace) -> BaselineResult:
        findings, probes, seconds = Findings(), [], dict[str, float]()
        with self.subject.runner(workspace, self.limits) as runner:
            build = Build(self.subject.tree, workspace.campaign.trial_folder(0), watched=True)
            layout = runner.layout
            if self.to_check:
                checking = begin_checking(runner, findings)
                chosen = layout.select(self.to_check).benchmarks
                probes = [Probe(checking, benchmark, build) for benchmark in chosen]
            with stopwatch(seconds, "build"):
                if probes and len(layout.benchmarks) == 1:  # several build side by side anyway
                    build_ahead(probes[0])
            baseline = measure_baseline(runner, build, layout, self.axes, self.is_quick)
            baseline.seconds["build"] = round(baseline.seconds["build"] + seconds["build"], 3)
            baseline.try_sanitizers(runner, build)
            if self.is_dry_run:
                runner.run_tests(build)
            for probe in (probe for probe in probes if probe.name in baseline.infos):
                with stopwatch(baseline.seconds, "check"):
                    examine_benchmark(probe, baseline)
            for home in runner.homes - {build.version.folder.parent, runner.servers_home}:
                remove_tree(home)  # they hold sabotaged builds
            if not (self.is_dry_run or self.is_quick):  # the library's tests of fit come next
                runner.stand_by(build)
        return BaselineResult(baseline, card_record(runner.gpu, baseline.ceilings), findings)
