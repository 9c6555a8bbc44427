"""One `autocuda tune` from end to end: reference builds, the search, the finals, the trial."""

from __future__ import annotations

import random
import re
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from autocuda.build.builder import Build
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.edits import Edit
from autocuda.campaign.jobs import Workspace, executor_of
from autocuda.core.cores import cores
from autocuda.core.errors import Failure, Refusal
from autocuda.core.files import write_atomically
from autocuda.core.progress import Progress, stopwatch
from autocuda.executors.job import Job, Result
from autocuda.gpu.watch import Disturbed
from autocuda.project.formats import TIMING_ON_THE_HOST
from autocuda.proposers.tune.build_pool import BuildPool, Configuration
from autocuda.proposers.tune.config_timer import ConfigTimer, Unanchored
from autocuda.proposers.tune.finals import Finals
from autocuda.proposers.tune.options import TuneOptions
from autocuda.proposers.tune.plan import Choice, Plan
from autocuda.proposers.tune.race import Race
from autocuda.proposers.tune.results import ConfigResults, Scale
from autocuda.proposers.tune.search import Search
from autocuda.proposers.tune.space import MOST_LISTED, Point, Space
from autocuda.proposers.tune.spills import Spills, worst_of
from autocuda.proposers.tune.submit import submit
from autocuda.proposers.tune.summary import describe, findings, remarks
from autocuda.records.events import TrialEvent
from autocuda.records.limits import KEPT
from autocuda.records.results import TuneResult
from autocuda.records.samples import CANDIDATE
from autocuda.records.searches import ListedSpace, SpaceListing, TuneEvent, TuneSummary
from autocuda.records.stamp import Stamp
from autocuda.referee.runner import BenchRunner

_FINALS_SHARE = 0.1  # of the budget


def list_spaces(
    config: CampaignConfig, options: TuneOptions, only: list[str], progress: Progress
) -> SpaceListing:
    return executor_of(config, progress).run(ListingJob(config.edit(), options, only))


def tune(
    config: CampaignConfig, options: TuneOptions, only: list[str], progress: Progress
) -> TuneResult:
    """The caller holds the campaign's lock."""
    ledger, job = config.campaign.ledger, TuneJob(config.edit(), options, only)
    before = ledger.summary().offset
    found = executor_of(config, progress).run(job)
    trials = list(ledger.trials(before))
    if (kept := any(t["commit"] for t in trials)) and config.edit().paths:
        found["notes"].append(
            "the working tree was edited meanwhile; see that it has the winning values, or the "
            "next trial undoes them"
        )
    return {**found, "kept": kept, "trials": trials}


@dataclass(frozen=True)
class _TuningJob(Job[Workspace, Result]):
    output_folder = "tune"

    edit: Edit | None  # None once a kept trial has taken it in
    options: TuneOptions
    only: list[str]

    def trees(self) -> list[str]:
        return [self.edit.tree] if self.edit else []

    def tuning(self, workspace: Workspace) -> Tuning:
        """With no number of jobs, the machine that builds uses all its cores."""
        options = replace(self.options, jobs=self.options.jobs or min(cores(), 256))
        edit = self.edit or Edit(workspace.campaign.repo.tree_of("HEAD"), [])
        config = workspace.config(edit).through(options.capture)
        return Tuning(Plan.of(config, self.only), options, workspace.progress)


class ListingJob(_TuningJob[SpaceListing]):
    def run(self, workspace: Workspace) -> SpaceListing:
        return self.tuning(workspace).listing()


class TuneJob(_TuningJob[TuneSummary]):
    def resumed(self, trials: Sequence[TrialEvent], seconds: float) -> TuneJob:
        left = max(self.options.budget - seconds, self.options.budget * _FINALS_SHARE)
        edit = None if any(trial["commit"] for trial in trials) else self.edit
        return replace(self, edit=edit, options=replace(self.options, fresh=False, budget=left))

    def run(self, workspace: Workspace) -> TuneSummary:
        return self.tuning(workspace).run()


class Tuning:
    """The caller holds the campaign's lock."""

    def __init__(self, plan: Plan, options: TuneOptions, progress: Progress) -> None:
        self._plan, self._options, self._progress = plan, options, progress
        self._config, self._campaign = plan.config, plan.config.campaign
        self._folder = self._campaign.folder / "tune" / plan.key()
        self._notes = list(plan.notes)
        self._seconds: dict[str, float] = {}
        for space in plan.spaces if options.exhaustive else []:
            if space.listed is None:
                raise Refusal(
                    f"{space.scope} has {space.combinations:,} combinations, and --exhaustive "
                    f"takes up to {MOST_LISTED:,}. Leave it out, or list fewer values."
                )

    def listing(self) -> SpaceListing:
        """What would be searched. It builds nothing."""
        known = {(space, point) for space, point, _ in self._open_results().earlier()}
        spaces: list[ListedSpace] = [
            {**describe(space), "judged": sum(owner is space for owner, _ in known)}
            for space in self._plan.spaces
        ]
        return {"spaces": spaces, "notes": self._notes}

    def run(self) -> TuneSummary:
        plan, began = self._plan, time.monotonic()
        if self._options.fresh:
            shutil.rmtree(self._folder, ignore_errors=True)
        results = self._open_results()
        with (
            self._config.runner(self._progress) as runner,
            BuildPool(plan, runner, self._folder / "logs", self._options.jobs) as build_pool,
        ):
            with stopwatch(self._seconds, "prepare"):
                race = self._prepare(runner, build_pool, results)
            resumed = sum(map(len, results.of.values()))
            search = Search(self._options, build_pool, race, self._overlaps(runner), self._notes)
            reason, detail, ranking = self._search(search)
            noise = race.timer.noise()
        with stopwatch(self._seconds, "trial"):
            tried = list(submit(plan, ranking, results, self._options.message, self._progress))
        winners: Choice = tried[-1][0] if tried else {}
        trials = [record for _, record in tried]
        kept = any(trial["status"] in KEPT for trial in trials)
        spaces = [
            findings(
                plan,
                space,
                results,
                winners.get(space),
                noise,
                "exhaustive" if search.optimisers[space].exhaustive else "tpe",
                self._write_table(results, space),
            )
            for space in plan.spaces
        ]
        judged = search.judged.total()
        summary: TuneSummary = {
            "stop_reason": reason,
            "detail": detail,
            "judged": judged,
            "resumed": resumed,
            "per_minute": round(60 * judged / max(self._seconds["search"], 1e-3), 1),
            "overlapped": search.overlap,
            "seconds": self._seconds | {"total": round(time.monotonic() - began, 3)},
            "kept": kept,
            "spaces": spaces,
            "notes": self._notes + remarks(plan, results, kept),
        }
        numbers = [trial["trial"] for trial in trials]
        event: TuneEvent = {**Stamp(), "event": "tune", **summary, "trials": numbers}
        self._campaign.ledger.append(event)
        return summary

    def _open_results(self) -> ConfigResults:
        scale = Scale(self._config.scoring(), self._config.limits)
        return ConfigResults(self._folder, self._plan.spaces, scale)

    def _prepare(self, runner: BenchRunner, build_pool: BuildPool, results: ConfigResults) -> Race:
        self._require_sound_elsewhere(runner)
        incumbent, start, spills = self._build_references(build_pool, results)
        states = [state for space in self._plan.spaces for state in space.states]
        timer = ConfigTimer(self._config, runner, incumbent, states, self._folder)
        race = Race(self._config, runner, timer, results, spills)
        self._progress("tuning: validating the present values")
        try:
            figures = race.undisturbed(lambda: timer.calibrate(start))
        except Failure as failure:
            raise _unusable("The source as it stands", failure) from None
        except (Disturbed, Unanchored) as why:
            raise Refusal(f"The incumbent cannot be timed: {why}. Mend that first.") from None
        timer.unload(start)
        if start is not incumbent:
            build_pool.release(start)
            patch = self._campaign.repo.diff(self._plan.head, self._plan.start)
            write_atomically(self._folder / "edit.patch", patch)
        results.resume(self._plan.head, figures, spills_count=spills is not None)
        return race

    def _require_sound_elsewhere(self, runner: BenchRunner) -> None:
        """The working tree's edit may reach other benchmarks, and would fail every winner there."""
        plan, tuned = self._plan, self._plan.benchmarks(self._plan.spaces)
        edited = self._config.layout.edited_by(self._campaign.repo.changed(plan.head, plan.start))
        if not (names := [benchmark.name for benchmark in edited if benchmark.name not in tuned]):
            return
        build = Build(plan.start, self._folder / "logs" / "edit")
        runner.build([build], names)
        try:
            for name in names:
                runner.open(name, {CANDIDATE: build.version}, build.logs).validate(CANDIDATE)
                runner.close_sessions()
        except Failure as failure:
            raise _unusable("The source as it stands", failure) from None
        runner.release_gpu()

    def _build_references(
        self, build_pool: BuildPool, results: ConfigResults
    ) -> tuple[Configuration, Configuration, Spills | None]:
        """The incumbent, the working tree's version, and what the two spill."""
        plan = self._plan
        trees, names = [*dict.fromkeys([plan.head, plan.start])], plan.benchmarks(plan.spaces)
        spills = results.spills(trees, names)
        # A build that has nothing to do reports nothing.
        afresh = spills is None and not self._options.allow_spills
        self._progress("tuning: building the present values")
        jobs = [build_pool.start_tree(tree, afresh) for tree in trees]
        while build_pool.waiting:
            build_pool.take()
        for job, what in zip(jobs, ("The incumbent", "The source as it stands"), strict=False):
            if job.build.failure:
                raise _unusable(what, job.build.failure)
        if afresh:
            spills = worst_of(*(job.spills for job in jobs))
            results.note_spills(trees, names, spills)
        return jobs[0], jobs[-1], None if self._options.allow_spills else spills

    def _overlaps(self, runner: BenchRunner) -> bool:
        """Compilers on every core would slow whatever is timed on the host."""
        if self._options.overlap is not None:
            return self._options.overlap
        tuned = self._config.layout.select(self._plan.benchmarks(self._plan.spaces)).benchmarks
        return bool(runner.gpu) and not any(
            b.metric and b.metric.format in TIMING_ON_THE_HOST for b in tuned
        )

    def _search(self, search: Search) -> tuple[str, str | None, dict[Space, list[Point]]]:
        """Why it stopped, any detail of that, and the finalists."""
        budget, began = self._options.budget, time.monotonic()
        finals = Finals(search.build_pool, search.race, random.Random(self._options.seed))
        try:
            with stopwatch(self._seconds, "search"):
                reason = search.run(began + budget * (1 - _FINALS_SHARE))
            with stopwatch(self._seconds, "finals"):
                ranking = finals.run(began + budget)
        except (Disturbed, Unanchored) as why:
            return "failed", str(why), {}
        return reason, None, ranking

    def _write_table(self, results: ConfigResults, space: Space) -> str:
        name = re.sub(r"[^\w.]+", "-", space.scope, flags=re.ASCII)[:100]
        if sum(other.scope == space.scope for other in self._plan.spaces) > 1:
            name += f"-{self._plan.spaces.index(space) + 1}"
        path = self._folder / f"{name}.csv"
        results.write_table(space, path)
        with suppress(ValueError):
            path = path.relative_to(self._campaign.repo.root)
        return str(path)


def _unusable(what: str, failure: Failure) -> Refusal:
    log = f" See {failure.log}." if failure.log else ""
    return Refusal(
        f"{what} fails ({failure.status}): {failure.reason}.{log} A search starts from values "
        "that build and validate; mend that first."
    )
