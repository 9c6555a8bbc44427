"""Judges one tree against another: edit rules, build, validation, timing, then further checks."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial

from autocuda.benches.bench import Session
from autocuda.benches.capture.store import captures_to_try
from autocuda.benches.kinds import abilities
from autocuda.build.builder import Build
from autocuda.build.hotspots import stored_hotspots
from autocuda.build.text_changes import changes_code
from autocuda.core.errors import Failure, name_some
from autocuda.core.progress import stopwatch
from autocuda.gpu.watch import Disturbed
from autocuda.records.machine import machine_notes
from autocuda.records.samples import CANDIDATE, INCUMBENT, BenchmarkInfo
from autocuda.records.verdict import Verdict
from autocuda.referee.conditions import undisturbed
from autocuda.referee.edit_rules import broken_rule, why_no_simpler
from autocuda.referee.rules import Decision, Deficits, Rules
from autocuda.referee.runner import BenchRunner
from autocuda.referee.sampling import FEWEST_ROUNDS, Sampler, SequentialTest, checkpoints_for

Sessions = list[tuple[Session, BenchmarkInfo]]


def evaluate(
    base: Build,
    candidate: Build,
    runner: BenchRunner,
    *,
    deficits: Deficits | None = None,
    simplify: bool = False,
    measure: bool = False,
    capture: str | None = None,
) -> Verdict:
    """It builds both trees, unless `build_ahead` has. The runner may be used again afterwards.

    `deficits` says how far the base's states are behind their best. With `simplify` a smaller
    source needs no gain, and with `measure` a candidate is timed even if its code is the base's.
    It must first win on the `capture`, if one is named.
    """
    evaluation = _Evaluation(base, candidate, runner, deficits or {}, simplify, measure)
    verdict = evaluation.verdict
    runner.removed.clear()
    try:
        decision = evaluation.decide(capture)
        verdict.status, verdict.reason = decision.status, decision.reason
    except Failure as failure:
        verdict.fail(failure)
    except Disturbed as why:
        verdict.fail(Failure("runtime_error", str(why)))
        verdict.interrupted = True
    verdict.tree, verdict.environment = candidate.tree, runner.environment()
    verdict.notes += candidate.notes + machine_notes(verdict.environment)
    if runner.removed and not verdict.is_keep:
        verdict.notes.append(
            f"each timed run started without {name_some(sorted(runner.removed))}, as data that "
            "the baseline's runs do not make may not pass from one run to the next"
        )
    return verdict


def build_ahead(
    base: Build, candidates: Sequence[Build], runner: BenchRunner, measure: bool = False
) -> None:
    """Builds them side by side, but for those that break an edit rule."""
    repo, lawful = runner.repo, []
    for candidate in candidates:
        if rule := broken_rule(repo, runner.layout, base.tree, candidate.tree):
            candidate.failure = BrokenEditRule("rejected", rule)
        else:
            lawful.append(candidate)
    paths = [path for each in lawful for path in repo.changed(base.tree, each.tree)]

    def will_measure() -> bool:
        """A guess. An edit to comments and spacing will probably compile to the same code."""
        return measure or any(changes_code(repo, base.tree, each.tree) for each in lawful)

    if names := [benchmark.name for benchmark in runner.layout.edited_by(paths)]:
        runner.build([base, *lawful], names, will_measure)


class BrokenEditRule(Failure):
    """The edit was rejected without being built."""


class _Evaluation:
    def __init__(
        self,
        base: Build,
        candidate: Build,
        runner: BenchRunner,
        deficits: Deficits,
        simplify: bool,
        measure: bool,
    ) -> None:
        self._base, self._candidate, self._runner = base, candidate, runner
        self._deficits, self._simplify, self._must_time = deficits, simplify, measure or simplify
        self.verdict = Verdict(candidate.tree)
        self._step = partial(stopwatch, self.verdict.seconds)
        self._sessions: Sessions = []  # those that were opened last

    def decide(self, named: str | None) -> Decision:
        """Raises Failure and Disturbed."""
        base, candidate, runner = self._base, self._candidate, self._runner
        self._build()
        if not (paths := runner.repo.changed(base.tree, candidate.tree)):
            return Decision("unchanged", "it is identical to the incumbent")
        benchmarks = runner.layout.edited_by(paths)
        if candidate.recipes and runner.settle_recipes:
            with self._step("sass"):
                runner.settle_recipes(base, candidate, runner, self.verdict.notes)
            if not (paths := runner.repo.changed(base.tree, candidate.tree)):
                return Decision("unchanged", "no new recipe takes the stale one's place")
        difference = runner.binary_diff(base, candidate, paths)
        self.verdict.binary = difference.compare()
        if self.verdict.binary["identical"] and not self._must_time:
            return Decision("unchanged", difference.why_identical())

        if captures := captures_to_try(runner.repo.root, runner.layout, named, self._must_time):
            from autocuda.referee.screening import screen  # slow to load

            with self._step("capture"):
                if against := screen(captures, bool(named), base, candidate, runner, self.verdict):
                    return against

        names = [benchmark.name for benchmark in benchmarks]
        decision = self._validate_and_time(names)
        if decision.is_keep and (others := self._also_affected(paths)):
            self.verdict.notes.append(f"the edit also reaches {name_some(others)}")
            runner.close_sessions()
            decision = self._validate_and_time(names := names + others)
        if decision.is_keep:
            self._check_further(names)
        return decision

    def _build(self) -> None:
        base, candidate, runner = self._base, self._candidate, self._runner
        if not candidate.slot and not candidate.failure:
            build_ahead(base, [candidate], runner, self._must_time)
        elif rule := broken_rule(runner.repo, runner.layout, base.tree, candidate.tree):
            candidate.failure = BrokenEditRule("rejected", rule)  # the base may be another by now
        if isinstance(candidate.failure, BrokenEditRule):
            raise candidate.failure
        if base.tree == candidate.tree:
            return
        self.verdict.seconds["build"] = round(candidate.seconds, 3)
        if failure := base.failure:
            raise Failure(failure.status, f"for the incumbent, {failure.reason}", failure.log)
        if candidate.failure:
            raise candidate.failure

    def _also_affected(self, paths: list[str]) -> list[str]:
        from autocuda.referee.shared_files import also_affected  # slow to load

        with self._step("build"):
            return also_affected(self._runner, self._base, self._candidate, paths)

    def _validate_and_time(self, names: list[str]) -> Decision:
        runner = self._runner
        with runner.watching(self._candidate, names):
            runner.hold_gpu()
            with self._step("validate"):
                runner.progress("validating")
                for session, _ in self._open(names, spare=len(names) == 1):
                    session.validate(CANDIDATE)
            with self._step("measure"), runner.shell.machine.timing():
                return self._time(names)

    def _time(self, names: list[str]) -> Decision:
        runner, verdict, validated = self._runner, self.verdict, [self._sessions]
        rules = Rules(runner.limits, self._deficits, self._may_simplify())
        chosen = runner.layout.select(names).benchmarks
        checkpoints = checkpoints_for(all(abilities(each).cheap_samples for each in chosen))

        def fresh() -> Sampler:
            if len(names) > 1 or not runner.has_spare():
                runner.close_sessions()
            # Loaded the other way round, in case it matters whose code lies where.
            return self._warmed(self._open(names, order=(CANDIDATE, INCUMBENT)), "confirming")

        def attempt() -> tuple[SequentialTest, Decision]:
            sessions = validated.pop() if validated else self._open(names)
            test = SequentialTest(rules, checkpoints, runner.scoring)
            return test, test.run(self._warmed(sessions, "measuring"), fresh)

        (test, decision), by_clock = undisturbed(
            runner, attempt, verdict.notes, lambda result: result[1].is_keep
        )
        rounds = [stage.rounds for stage in test.stages]
        (self._candidate.logs / "samples.json").write_text(json.dumps(rounds))
        usable = [stage for stage in test.stages if len(stage.rounds) >= FEWEST_ROUNDS]
        verdict.figures = usable[-1].summary() if usable else None
        if not decision.is_keep:
            return decision
        assert verdict.figures
        if by_clock > 1 and verdict.figures["interval"][0] < by_clock * (1 + rules.limits.min_gain):
            reason = "the candidate ran at a higher clock, which may be all of its gain"
            return Decision("unchanged", reason)
        verdict.deficits = rules.deficits_after(usable[-1].evidence())
        return decision

    def _check_further(self, names: list[str]) -> None:
        """What costs too much for every candidate."""
        runner, candidate = self._runner, self._candidate
        with self._step("validate"):
            for session, _ in self._sessions:
                session.validate_further(CANDIDATE)
            for name, (session, _) in zip(names, self._sessions, strict=True):
                self.verdict.hotspots |= stored_hotspots(
                    runner.repo, runner.layout, name, session, candidate
                )
        runner.require_no_new_side_effect(candidate)
        if any(map(runner.will_sanitize, names)):
            with self._step("sanitize"):
                self.verdict.notes += runner.sanitize(candidate, names)

    def _open(
        self, names: list[str], order: Sequence[str] = (INCUMBENT, CANDIDATE), spare: bool = False
    ) -> Sessions:
        runner, builds = self._runner, {INCUMBENT: self._base, CANDIDATE: self._candidate}
        sides, logs = {side: builds[side].version for side in order}, self._candidate.logs
        self._sessions = [(runner.open(n, sides, logs, spare), runner.benchmarks[n]) for n in names]
        return self._sessions

    def _warmed(self, sessions: Sessions, doing: str) -> Sampler:
        for session, info in sessions:
            session.warm_up([CANDIDATE, INCUMBENT], info)
        return self._runner.sampler(sessions, doing, watched=True)

    def _may_simplify(self) -> bool:
        if not self._simplify:
            return False
        if why := why_no_simpler(self._runner.repo, self._base.tree, self._candidate.tree):
            self.verdict.notes.append(f"--simplify did not apply: {why}")
        return not why
