"""A trial: saves a candidate, has the referee judge it, and then commits or reverts it."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from autocuda.build.builder import Build
from autocuda.campaign.config import CampaignConfig, bandwidth_notes
from autocuda.campaign.edits import require_no_conflict, require_room
from autocuda.campaign.jobs import Workspace, executor_of
from autocuda.campaign.pending import Pending
from autocuda.campaign.repeats import Earlier, earlier_verdicts
from autocuda.core.cores import cores
from autocuda.core.errors import Failure, name_some
from autocuda.core.paths import recipe_owner
from autocuda.core.progress import Progress
from autocuda.executors.job import Job
from autocuda.records.events import Judgement, RecipeChange, TrialEvent
from autocuda.records.figures import States
from autocuda.records.limits import GAINS, PROTECTED_FILES
from autocuda.records.verdict import Verdict
from autocuda.referee.edit_rules import why_no_simpler
from autocuda.referee.evaluation import BrokenEditRule, build_ahead, evaluate
from autocuda.referee.runner import BenchRunner


@dataclass
class Candidate:
    message: str
    tree: str
    simplify: bool = False
    in_working_tree: bool = False
    revert: bool = True
    cumulative: bool = False  # whether it holds the earlier candidates' changes too
    notes: list[str] = field(default_factory=list)
    built_on: str | None = None  # the working tree's edit, where the candidate is a variant of it
    measure: bool = False  # whether to time it even if its code is the incumbent's
    capture: str | None = None  # on which it must win first
    # The protected files that judge it and were changed along with it, each with its date.
    protected: dict[str, int] = field(default_factory=dict)
    waited: float = 0  # seconds, in a queue that came before this trial
    earlier: Earlier | None = None  # the ledger's verdict on the same code


def judge(
    config: CampaignConfig,
    candidates: list[Candidate],
    progress: Progress,
    jobs: int | None = 1,
    stands_by: bool = True,
) -> Iterator[TrialEvent]:
    """Judges each in turn against the head as it then is, building `jobs` of them at a time.

    With None, that is one for each core, up to 16. The caller holds the campaign's lock.
    `stands_by` keeps a server warm afterwards, which only delays a command that follows at once.
    """
    campaign = config.campaign
    known = earlier_verdicts(campaign) if campaign.agent_number or campaign.is_driven() else {}
    for candidate in candidates:
        campaign.require_no_secret("HEAD", candidate.tree)
        if not candidate.in_working_tree:
            require_room(campaign.repo, candidate.built_on or "HEAD", candidate.tree)
        elif campaign.agent_number:
            require_no_conflict(campaign.repo, candidate.tree)
        if earlier := known.get(candidate.tree):
            trees = campaign.repo.tree_of("HEAD"), candidate.tree
            simplifies = candidate.simplify and not why_no_simpler(campaign.repo, *trees)
            candidate.earlier = earlier if earlier.answers(simplifies, candidate.measure) else None
    trials = executor_of(config, progress).stream(TrialsJob(candidates, jobs, stands_by=stands_by))
    yield from islice(trials, len(candidates))  # a worker need not be waited for any longer


@dataclass(frozen=True)
class TrialsJob(Job[Workspace, Iterator[TrialEvent]]):
    candidates: list[Candidate]
    jobs: int | None
    carried: list[str] = field(default_factory=list)  # ideas that were not kept just before
    stands_by: bool = True

    def trees(self) -> list[str]:
        return [candidate.tree for candidate in self.candidates]

    def resumed(self, trials: Sequence[TrialEvent], seconds: float) -> TrialsJob:
        carried = self.carried
        for trial in trials:
            carried = _carried_on(carried, trial)
        return replace(self, candidates=self.candidates[len(trials) :], carried=carried)

    def run(self, workspace: Workspace) -> Iterator[TrialEvent]:
        return self.run_with(workspace.config(), workspace.progress)

    def run_with(self, config: CampaignConfig, progress: Progress) -> Iterator[TrialEvent]:
        carried = self.carried
        size = self.jobs or min(cores(), 16)
        with config.runner(progress) as runner:
            for first in range(0, len(self.candidates), size):
                summary = config.campaign.ledger.summary()
                numbered = enumerate(self.candidates[first : first + size], summary.trials)
                batch = [_Trial(config, candidate, number) for number, candidate in numbered]
                incumbent = Build(runner.repo.tree_of(summary.head), batch[0].logs / "incumbent")
                batch[0].begin()
                if len(batch) > 1:
                    timed = any(t.candidate.measure or t.candidate.simplify for t in batch)
                    runner.progress = progress
                    new = [trial.build for trial in batch if not trial.candidate.earlier]
                    build_ahead(incumbent, new, runner, timed)
                for trial in batch:
                    if trial is not batch[0]:
                        trial.begin()
                    record = trial.conclude(incumbent, runner, progress, carried)
                    if record["status"] in GAINS:
                        incumbent = trial.build
                    carried = _carried_on(carried, record)
                    if self.stands_by and trial.candidate is self.candidates[-1]:
                        runner.stand_by(incumbent)
                    yield record
                    if trial.candidate is not self.candidates[-1]:
                        runner.close_sessions()


def judge_here(config: CampaignConfig, candidate: Candidate, progress: Progress) -> TrialEvent:
    """For a job that is on the GPU's machine already."""
    config.campaign.require_no_secret("HEAD", candidate.tree)
    [record] = TrialsJob([candidate], 1).run_with(config.whole or config, progress)
    return record


def _carried_on(carried: list[str], trial: TrialEvent) -> list[str]:
    return [] if trial["status"] in GAINS else [*carried, trial["message"].split("\n")[0]]


class _Trial:
    def __init__(self, config: CampaignConfig, candidate: Candidate, number: int) -> None:
        self.candidate, self._config, self._number = candidate, config, number
        self._campaign, self._repo = config.campaign, config.campaign.repo
        self.logs = self._campaign.logs_of(number)
        shutil.rmtree(self.logs, ignore_errors=True)
        self.build = Build(candidate.tree, self.logs, watched=True)

    def begin(self) -> None:
        """Saves the candidate, before anything can go wrong."""
        candidate, self._summary = self.candidate, self._campaign.ledger.summary()
        self._began, head = time.monotonic(), self._summary.head
        seen = candidate.tree if candidate.in_working_tree else candidate.built_on or head
        self._pending = Pending(self._number, candidate.message, head, [], seen, candidate.revert)
        self._save(candidate.tree)

    def conclude(
        self, incumbent: Build, runner: BenchRunner, progress: Progress, carried: list[str]
    ) -> TrialEvent:
        """`carried` names the earlier ideas that were not kept on their own."""
        pending, campaign = self._pending, self._campaign
        if carried and self.candidate.cumulative:
            pending.message += "\n\n" + "\n".join(f"Includes: {idea}" for idea in carried)
        runner.progress = lambda doing: progress(f"trial {self._number}: {doing}")
        turns = runner.shell.machine.turns
        waited = turns.waited if turns else 0
        verdict = self._evaluate(incumbent, runner)
        if turns:
            runner.release_gpu()
            verdict.seconds["queue"] = round(turns.waited - waited + self.candidate.waited, 3)
        if verdict.tree != self.candidate.tree:
            self._save(verdict.tree)
        record = self._judgement(verdict)
        record["seconds"] = verdict.seconds | {"total": round(time.monotonic() - self._began, 3)}
        return campaign.conclude(pending, record)

    def _save(self, tree: str) -> None:
        self._pending.tree, self._pending.paths = tree, self._repo.changed(self._pending.base, tree)
        self._campaign.begin(self._pending, self._repo.diff(self._pending.base, tree))

    def _evaluate(self, incumbent: Build, runner: BenchRunner) -> Verdict:
        candidate, restore = self.candidate, f"`autocuda restore {self._number}` brings"

        def rejected(reason: str) -> Verdict:
            return Verdict(self.build.tree, "rejected", reason, environment=runner.environment())

        if incumbent.tree != self._repo.tree_of(self._pending.base):
            return rejected("something other than the referee moved HEAD between two trials")
        if names := list(candidate.protected):
            left = "Those are left as they are, and out of every build"
            if self._pending.paths and candidate.revert:
                left += f"; {restore} the rest of the edit back"
            return rejected(f"{PROTECTED_FILES}{name_some(names)}. {left}")
        if earlier := self._earlier():
            environment = runner.environment()
            return Verdict(self.build.tree, earlier.status, earlier.reason, environment=environment)
        verdict = evaluate(
            incumbent,
            self.build,
            runner,
            deficits=self._summary.deficits,
            simplify=candidate.simplify,
            measure=candidate.measure,
            capture=candidate.capture,
        )
        if isinstance(self.build.failure, BrokenEditRule):
            verdict.reason += f"; {restore} the edit back"
        elif verdict.interrupted:
            verdict.reason += "; the working tree was left as it was"
        elif verdict.is_keep and (altered := self._config.altered_inputs()):
            reason = f"{name_some(altered)} is protected, and changed while it ran"
            verdict.fail(Failure("rejected", reason))
        return verdict

    def _earlier(self) -> Earlier | None:
        earlier = None if self.candidate.protected else self.candidate.earlier
        return earlier if earlier and earlier.base == self._pending.base else None

    def _judgement(self, verdict: Verdict) -> Judgement:
        """The keys with nothing to say are left out."""
        config, notes = self._config, self.candidate.notes + verdict.notes
        record: Judgement = {"status": verdict.status, "reason": verdict.reason}
        if verdict.figures:
            states = self._against_yardstick(config.described(verdict.figures["states"]))
            record = {**record, **verdict.figures, "states": states}
            notes += bandwidth_notes(states, config.infos, config.card_limits)
        if verdict.deficits is not None:
            record["deficits"] = verdict.deficits
        if verdict.log:
            record["log"] = str(verdict.log.relative_to(self._campaign.home.root))
        if verdict.interrupted:
            record["interrupted"] = True
        if self.candidate.protected:
            record["protected"] = self.candidate.protected
        if earlier := self._earlier():
            record["repeats"] = earlier.trial
        if verdict.binary:
            record["binary"] = verdict.binary
        if verdict.hotspots:
            record["hotspots"] = verdict.hotspots
        if recipes := self._changed_recipes():
            record["recipes"], paths = recipes, [each["path"] for each in recipes]
            record["new_recipes"] = [p for p in paths if not self._repo.read(self._pending.base, p)]
        assert verdict.environment
        return {**record, "environment": verdict.environment, "notes": notes}

    def _changed_recipes(self) -> list[RecipeChange]:
        fitted = {each.path: each for each in self.build.recipes}
        return [
            {"path": path, "status": "removed", "plan": None}
            if path not in fitted
            else {"path": path, "status": fitted[path].status, "plan": fitted[path].recipe.plan}
            for path in self._pending.paths
            if recipe_owner(path) and (path in fitted or not self._repo.read(self.build.tree, path))
        ]

    def _against_yardstick(self, states: States) -> States:
        """The yardstick is timed at the baseline and by `finish`, not in every trial.

        The machine's speed may have changed since, so only side-by-side ratios are carried on.
        """
        for name, state in states.items():
            if (known := self._summary.states.get(name)) and "of_limit" in known:
                ratio = known["of_limit"] * state["speedup"]
                state |= {"yardstick": ratio * state["after"], "of_limit": ratio}
        return states
