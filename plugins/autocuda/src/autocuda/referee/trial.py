"""Judges candidates: build, validate, measure, confirm, then commit or revert."""

from __future__ import annotations

import json
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from autocuda.errors import Failure, name_some
from autocuda.measure.bench import CANDIDATE, INCUMBENT, Session, Survey, Version
from autocuda.project.sources import forbidden_names, language
from autocuda.referee.arena import Arena, Build, Progress, machine_notes, stopwatch
from autocuda.referee.campaign import Pending
from autocuda.referee.ledger import Record, Standing
from autocuda.referee.limits import KEPT
from autocuda.referee.message import commit_message
from autocuda.referee.sampling import (
    FEWEST_ROUNDS,
    PAIRED_LOOKS,
    WHOLE_RUN_LOOKS,
    Contest,
    Sampler,
)
from autocuda.referee.setting import Setting, higher_is_better, with_units
from autocuda.referee.verdict import Rules
from autocuda.text import decode


@dataclass
class Candidate:
    message: str
    tree: str
    simplify: bool = False
    in_working_tree: bool = False
    revert: bool = True
    cumulative: bool = False  # whether it holds the earlier candidates' changes too
    notes: list[str] = field(default_factory=list)


def judge(
    setting: Setting, candidates: Sequence[Candidate], progress: Progress, jobs: int = 1
) -> Iterator[Record]:
    """Judges each in turn against the head as it then is, building `jobs` of them at a time.

    The caller holds the campaign's lock.
    """
    campaign, repo = setting.campaign, setting.campaign.repo
    carried: list[str] = []
    with setting.arena(progress) as arena:
        for first in range(0, len(candidates), jobs):
            standing = campaign.ledger.standing()
            batch = [
                _Trial(setting, arena, candidate, standing.trials + offset)
                for offset, candidate in enumerate(candidates[first : first + jobs])
            ]
            incumbent = Build(repo.tree_of(standing.head), batch[0].logs / "incumbent")
            batch[0].begin(standing)
            lawful = [trial for trial in batch if not trial.broken_rule(standing.head)]
            paths = [path for t in lawful for path in repo.changed(standing.head, t.build.tree)]
            if names := [benchmark.name for benchmark in setting.layout.edited_by(paths)]:
                arena.build([incumbent, *(trial.build for trial in lawful)], names, open_early=True)
            for trial in batch:
                if trial is not batch[0]:
                    trial.begin(campaign.ledger.standing())
                record = trial.conclude(incumbent, carried if trial.candidate.cumulative else [])
                if record["status"] in KEPT:
                    incumbent, carried = trial.build, []
                else:
                    carried.append(trial.candidate.message.split("\n")[0])
                yield record
                if trial.candidate is not candidates[-1]:
                    arena.close_sessions()


class _Trial:
    def __init__(self, setting: Setting, arena: Arena, candidate: Candidate, number: int) -> None:
        self.setting, self.arena, self.candidate, self.number = setting, arena, candidate, number
        self.campaign, self.repo = setting.campaign, setting.campaign.repo
        self.logs = self.campaign.trial_folder(number)
        shutil.rmtree(self.logs, ignore_errors=True)
        self.build = Build(candidate.tree, self.logs)
        self.seconds: dict[str, float] = {}

    def begin(self, standing: Standing) -> None:
        """Saves the candidate, before anything can go wrong."""
        candidate, head = self.candidate, standing.head
        self.began, self.standing = time.monotonic(), standing
        paths = self.repo.changed(head, candidate.tree)
        seen = candidate.tree if candidate.in_working_tree else head
        self.pending = Pending(self.number, candidate.message, head, paths, seen, candidate.revert)
        self.campaign.begin(self.pending, self.repo.diff(head, candidate.tree))

    def broken_rule(self, head: str) -> str | None:
        layout, paths = self.setting.layout, self.repo.changed(head, self.candidate.tree)
        if protected := [path for path in paths if not layout.is_editable(path)]:
            saved = f"`autocuda restore {self.number}` brings the edit back"
            return f"it changes protected files: {name_some(protected)} ({saved})"
        for path in paths:
            if patterns := [p for benchmark in layout.edited_by([path]) for p in benchmark.forbid]:
                source = decode(self.repo.read(self.candidate.tree, path) or b"")
                if found := forbidden_names(source, patterns):
                    return f"{path} uses {name_some(sorted(found))}, which the layout forbids"
        return None

    def conclude(self, incumbent: Build, carried: list[str]) -> Record:
        """`carried` names the earlier ideas, not kept on their own, that are part of this one."""
        if carried:
            self.pending.message += "\n\n" + "\n".join(f"Includes: {idea}" for idea in carried)
        try:
            verdict = self._verdict(incumbent)
        except Failure as failure:
            verdict = {"status": failure.status, **failure.details(self.repo.root)}
        verdict["environment"] = self.arena.environment()
        verdict["notes"] = self.candidate.notes + self.build.notes
        verdict["notes"] += machine_notes(verdict["environment"])
        if verdict["status"] in KEPT:
            message = commit_message(self.pending.message, self.number, verdict)
            verdict["commit"] = self.repo.commit(self.candidate.tree, self.pending.base, message)
        verdict["seconds"] = self.seconds | {"total": round(time.monotonic() - self.began, 3)}
        return self.campaign.conclude(self.pending, verdict)

    def _verdict(self, incumbent: Build) -> Record:
        head, paths = self.pending.base, self.pending.paths
        if not paths:
            return {"status": "unchanged", "reason": "it is identical to the incumbent"}
        if rule := self.broken_rule(head):
            raise Failure("rejected", rule)
        if self.build.slot is None:
            raise Failure("rejected", "it broke a rule when its batch was built")
        self.seconds["build"] = round(self.build.seconds, 3)
        if failure := incumbent.failure:
            raise Failure(failure.status, f"for the incumbent, {failure.reason}", failure.log)
        sides = {INCUMBENT: incumbent.version, CANDIDATE: self.build.version}
        benchmarks = self.setting.layout.edited_by(paths)
        surveys = {benchmark.name: self.setting.surveys[benchmark.name] for benchmark in benchmarks}

        self.arena.hold_gpu()
        with stopwatch(self.seconds, "validate"):
            self.arena.progress(f"trial {self.number}: validating")
            sessions = self._open(surveys, sides, spare=len(surveys) == 1)
            for session, _ in sessions:
                session.validate(CANDIDATE)

        def fresh() -> Sampler:
            if len(surveys) > 1 or not self.arena.has_spare():
                self.arena.close_sessions()
            # Loaded the other way round, in case it matters whose code lies where.
            return self._warmed(self._open(surveys, dict(reversed(sides.items()))), "confirming")

        rules = Rules(self.setting.limits, self.standing.deficits, self._may_simplify())
        looks = PAIRED_LOOKS if all(b.paired for b in benchmarks) else WHOLE_RUN_LOOKS
        contest = Contest(rules, looks, higher_is_better(surveys))
        with stopwatch(self.seconds, "measure"):
            decision = contest.run(self._warmed(sessions, "measuring"), fresh)
        (self.logs / "samples.json").write_text(json.dumps([s.rounds for s in contest.stages]))

        verdict: Record = {"status": decision.status, "reason": decision.reason}
        usable = [stage for stage in contest.stages if len(stage.rounds) >= FEWEST_ROUNDS]
        if usable:
            verdict |= usable[-1].summary()
            verdict["states"] = self._against_yardstick(with_units(verdict["states"], surveys))
        if decision.status in KEPT:
            verdict["deficits"] = rules.deficits_after(usable[-1].evidence())
        return verdict

    def _open(
        self, surveys: dict[str, Survey], sides: dict[str, Version], spare: bool = False
    ) -> list[tuple[Session, Survey]]:
        return [(self.arena.open(name, sides, self.logs, spare), s) for name, s in surveys.items()]

    def _warmed(self, sessions: list[tuple[Session, Survey]], doing: str) -> Sampler:
        for session, survey in sessions:
            session.warm_up([CANDIDATE, INCUMBENT], survey)
        return self.arena.sampler(sessions, f"trial {self.number}: {doing}")

    def _may_simplify(self) -> bool:
        """Only a smaller source, or one in another language, may be kept without a gain."""
        if not self.candidate.simplify:
            return False
        sizes, suffixes = [], []
        for tree in (self.pending.base, self.candidate.tree):
            files = {path: self.repo.read(tree, path) for path in self.pending.paths}
            sizes.append(sum(len(content or b"") for content in files.values()))
            suffixes.append({language(p) for p, content in files.items() if content is not None})
        if sizes[1] < sizes[0] or (suffixes[0] - suffixes[1] and suffixes[1] - suffixes[0]):
            return True
        grew = f"{sizes[0]} bytes to {sizes[1]}"
        self.candidate.notes.append(f"--simplify did not apply: the source went from {grew}")
        return False

    def _against_yardstick(self, states: dict[str, Record]) -> dict[str, Record]:
        """The yardstick is timed at the baseline and by `finish`, not in every trial."""
        for name, state in states.items():
            if yardstick := self.standing.states[name].get("yardstick"):
                state |= {"yardstick": yardstick, "of_limit": yardstick / state["after"]}
        return states
