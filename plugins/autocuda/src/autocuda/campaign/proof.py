"""Proves a merge: clean checkouts of both trees, every benchmark, and the project's full tests."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from autocuda.benches.bench import Session
from autocuda.benches.kinds import abilities
from autocuda.benches.work import with_work
from autocuda.build.builder import Build
from autocuda.campaign.baseline import failed_families
from autocuda.campaign.caveats import families_left_out
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.merging import Merge
from autocuda.campaign.untimed_checks import UntimedChecks
from autocuda.core.errors import Failure, Refusal, name_some
from autocuda.project.layout import Benchmark
from autocuda.records.events import PatchedBenchmark, ProofFindings, WithRecipes
from autocuda.records.figures import ComparedStates
from autocuda.records.machine import Environment, machine_notes
from autocuda.records.recipe_gains import apply_commands
from autocuda.records.samples import CANDIDATE, INCUMBENT, YARDSTICK, BenchmarkInfo, merge_rounds
from autocuda.referee.conditions import undisturbed
from autocuda.referee.rules import ALPHA
from autocuda.referee.runner import BenchRunner
from autocuda.referee.sampling import Sampler, Samples, Scoring
from autocuda.referee.slower import slower_states

ROUNDS = 20
UNTRIED_ROUNDS = 45  # for what no trial has timed, and so searched for rare slow runs
# These few suffice if they took so many seconds, and show so large a gain in every state.
FEW_ROUNDS, LONG_SECONDS, CLEAR_GAIN = 6, 8, math.log(1.5)

Result = TypeVar("Result")


class BrokenBefore(Failure):
    """The tree that is merged into fails without the kept edits."""


@dataclass
class _Timing:
    info: BenchmarkInfo
    samples: Samples
    environment: Environment
    slower: dict[str, float] = field(default_factory=dict)


class Proof:
    """One attempt. `config` has the merge's layout, and the benchmarks' facts from the start."""

    def __init__(
        self,
        config: CampaignConfig,
        runner: BenchRunner,
        merge: Merge,
        before: Build,
        after: Build,
        is_quick: bool = False,
    ) -> None:
        """With `is_quick`, a model gets one mode of torch.compile, and a shorter racecheck."""
        self._config, self._runner, self._merge, self._is_quick = config, runner, merge, is_quick
        self.before, self.after = before, after
        self._timings: dict[str, _Timing] = {}
        self._notes: list[str] = []
        self._caveats: list[str] = []
        self._identical: list[str] = []
        self.found: ProofFindings = {
            "notes": self._notes,
            "caveats": self._caveats,
            "identical": self._identical,
        }

    @property
    def proven(self) -> list[str]:
        return list(self._timings)

    @property
    def own(self) -> list[Benchmark]:
        """The campaign's benchmarks, or all if the merge has none of those."""
        benchmarks = self._config.layout.benchmarks
        return [b for b in benchmarks if b.name in self._config.infos] or benchmarks

    def afresh(self) -> Proof:
        old = self.before, self.after
        before, after = (Build(each.tree, each.logs, True, patched=False) for each in old)
        return Proof(self._config, self._runner, self._merge, before, after, self._is_quick)

    def run(self) -> None:
        """Raises Failure and Disturbed, and leaves in `found` what it had found by then."""
        runner, benchmarks = self._runner, self._config.layout.benchmarks
        own = self.own
        others = [benchmark for benchmark in benchmarks if benchmark not in own]
        if concurrent := [benchmark for benchmark in others if abilities(benchmark).concurrent]:
            with suppress(Failure):  # only to save time, by building them all at once
                self._build(own + concurrent)
        self._build(own)
        for benchmark in own:
            with self._unless_broken_before(partial(self._try_before, benchmark)):
                self._prove(benchmark)
        figures, environment = self._figures(self._timings), self._timings[own[-1].name].environment
        self.found = {**self.found, **figures, "environment": environment}
        self._notes += machine_notes(environment)
        for benchmark in others:
            self._prove_if_it_ever_ran(benchmark)
        self.found["other_states"] = {
            name: state
            for timing in self._timings.values()
            for name, state in self._described(timing.samples, [timing.info])["states"].items()
            if name not in figures["states"]
        }
        if not (loss := self._loss(figures)):
            self.found["tests"] = "failed"  # until they return
            with self._unless_broken_before(self._test_before):
                self.found["tests"] = "passed" if runner.run_tests(self.after) else None
        # So far each side was as the project's own build leaves it.
        self.after = replace(self.after, patched=True)
        self._build(own)
        self._notes += self.after.notes
        self.found["with_recipes"] = None  # until they are timed
        self.found["with_recipes"] = self._time_with_recipes(own)
        if loss:
            hint = ", without the recipes" if self.found["with_recipes"] else ""
            raise Failure("runtime_error", loss + hint)

    def _build(self, benchmarks: list[Benchmark]) -> None:
        runner, names = self._runner, [benchmark.name for benchmark in benchmarks]
        runner.release_gpu()
        # The servers come from the first, which no kept edit has reached.
        runner.build([self.before, self.after], names)
        before, after = self.before, self.after
        self.before = replace(before, afresh=False, failure=None)
        self.after = replace(after, afresh=False, failure=None)
        if failure := before.failure:
            raise self._broken_before(failure)
        if after.failure:
            raise after.failure

    def _prove(self, benchmark: Benchmark) -> None:
        """One at a time, so that only one holds the GPU's memory."""
        with _blaming(benchmark.name if len(self._config.layout.benchmarks) > 1 else None):
            self._timings[benchmark.name] = self._prove_one(benchmark)

    @contextmanager
    def _unless_broken_before(self, control: Callable[[], Failure | None]) -> Iterator[None]:
        try:
            yield
        except Failure:
            if self.before.tree != self.after.tree and (failure := control()):
                raise self._broken_before(failure) from None
            raise

    def _broken_before(self, failure: Failure) -> Failure:
        reason = f"{self._merge.name} fails by itself, without the kept edits: {failure.reason}"
        return BrokenBefore(failure.status, reason, failure.log)

    def _try_before(self, benchmark: Benchmark, sanitize: bool = False) -> Failure | None:
        self._runner.close_sessions()
        before = replace(self.before, logs=self.before.logs / benchmark.name, afresh=True)
        return try_out(self._runner, before, [benchmark.name], sanitize)

    def _test_before(self) -> Failure | None:
        self._build(self.own)  # its slot may have been made afresh for another benchmark
        try:
            self._runner.run_tests(self.before)
        except Failure as failure:
            return failure
        return None

    def _prove_one(self, benchmark: Benchmark) -> _Timing:
        runner, name = self._runner, benchmark.name
        if (
            "left_out" not in self._config.start["benchmarks"].get(name, {})
            and abilities(benchmark).has_server
        ):
            session = runner.open(name, {CANDIDATE: self.before.version}, self.before.logs)
            left_out = failed_families(runner, self.before, name, session, self._notes)
            self._caveats += families_left_out(name, left_out)
            runner.close_sessions()
        checks = UntimedChecks(runner, benchmark, self.before, self.after, self._is_quick)
        with runner.watching(self.after, [name], first=True):
            timing, session = self._undisturbed(partial(self._time, benchmark, checks))
        checks.conclude(session)
        self._notes += checks.notes
        self._caveats += checks.caveats
        fresh, limits = partial(self._again, name, timing.info), self._config.limits
        timing.slower = self._undisturbed(partial(slower_states, timing.samples, fresh, limits))
        runner.close_sessions()
        return timing

    def _prove_if_it_ever_ran(self, benchmark: Benchmark) -> None:
        """A benchmark may have been left out of the campaign because it does not work here."""
        try:
            with _blaming(benchmark.name):
                self._build([benchmark])
            if abilities(benchmark).runs_one_module and self._is_the_same(benchmark):
                self._identical.append(benchmark.name)
            else:
                self._prove(benchmark)
        except Failure:
            if not (failure := self._try_before(benchmark, sanitize=True)):
                raise
            self._caveats.append(
                f"{benchmark.name} is not proven, as it fails on {self._merge.name} too: "
                f"{failure.reason}"
            )

    def _is_the_same(self, benchmark: Benchmark) -> bool:
        """One server runs both sides, so identical modules leave nothing to find."""
        return self._runner.binary_diff(self.before, self.after, []).runs_alike(benchmark)

    def _undisturbed(self, measure: Callable[[], Result]) -> Result:
        return undisturbed(self._runner, measure, self._notes)[0]

    def _open(self, name: str, *order: str) -> Session:
        versions = {INCUMBENT: self.before.version, CANDIDATE: self.after.version}
        return self._runner.open(name, {side: versions[side] for side in order}, self.after.logs)

    def _time(
        self, benchmark: Benchmark, checks: UntimedChecks | None = None
    ) -> tuple[_Timing, Session]:
        """Every state, also those that --axis left out."""
        runner, name, sides = self._runner, benchmark.name, [CANDIDATE, INCUMBENT, YARDSTICK]
        runner.progress(f"validating {name}")
        session = self._open(name, INCUMBENT, CANDIDATE)
        session.validate(CANDIDATE)
        info = session.info(INCUMBENT)
        if not info.states:
            raise Failure("validation_error", f"every state of {name} was skipped")
        with suppress(Refusal):  # a formula need not fit the states that were left out
            info = with_work(info, benchmark.work)
        if checks:
            checks.warm_up(session, sides, info)
        else:
            session.warm_up(sides, info)
        samples = Samples(Scoring.of([info], runner.scoring.weights))
        # The budget was sized for the campaign's own states.
        timed = sum(len(each.states) for each in self._config.infos.values())
        seconds = self._config.limits.budget * len(info.states) / timed
        sampler = runner.sampler([(session, info)], f"timing {name}", watched=True)
        own = self._config.infos.get(name)
        was_tried = own and own.states.keys() >= info.states.keys()
        rounds = ROUNDS if was_tried and not self._merge.has_moved else UNTRIED_ROUNDS
        began = time.monotonic()
        samples.take_up_to(FEW_ROUNDS, seconds, sampler, sides)
        spent = time.monotonic() - began
        is_clear = all(each.low(ALPHA) > CLEAR_GAIN for each in samples.evidence().states.values())
        if not (is_clear and rounds == ROUNDS and spent > LONG_SECONDS):
            samples.take_up_to(rounds, seconds - spent, sampler, sides)
        return _Timing(info, samples, runner.environment()), session

    def _again(self, name: str, info: BenchmarkInfo, states: list[str]) -> Sampler:
        """Loaded the other way round, in case it matters whose code lies where."""
        info = replace(info, states={state: info.states[state] for state in states})
        session = self._open(name, CANDIDATE, INCUMBENT)
        session.warm_up([CANDIDATE, INCUMBENT], info)
        return self._runner.sampler([(session, info)], f"timing {name} again", watched=True)

    def _figures(self, timings: dict[str, _Timing]) -> ComparedStates:
        """Over the campaign's own states, or over all if the merge has none of those."""
        infos = [timing.info for timing in timings.values()]
        every = {state for info in infos for state in info.states}
        own = every.intersection(s for e in self._config.infos.values() for s in e.states)
        together = zip(*(timing.samples.rounds for timing in timings.values()), strict=False)
        rounds = [
            {side: _among(values, own or every) for side, values in merge_rounds(each).items()}
            for each in together
        ]
        scoring = Scoring.of(infos, self._runner.scoring.weights)
        return self._described(Samples(scoring, rounds), infos)

    def _described(self, samples: Samples, infos: list[BenchmarkInfo]) -> ComparedStates:
        config = replace(self._config, infos={str(n): s for n, s in enumerate(infos)})
        summary = samples.summary()
        return {**summary, "states": config.described(summary["states"])}

    def _loss(self, figures: ComparedStates) -> str | None:
        slower = {s: x for timing in self._timings.values() for s, x in timing.slower.items()}
        if slower:
            worst = sorted(slower, key=slower.__getitem__)
            states = name_some([f"{state} ({slower[state]:.3g}x)" for state in worst])
            return f"the merge's result is slower than {self._merge.name} in {states}"
        if figures["interval"][1] < 1 / (1 + self._config.limits.state_loss):
            return f"the merge's result is slower than {self._merge.name} overall"
        return None

    def _time_with_recipes(self, own: list[Benchmark]) -> WithRecipes | None:
        unapplied = [each for each in self.after.recipes if each.status == "applied"]
        if not (names := list(dict.fromkeys(each.benchmark for each in unapplied))):
            return None
        timings = {benchmark.name: self._timings[benchmark.name] for benchmark in own}
        for benchmark in self._config.layout.select(names).benchmarks:
            timings[benchmark.name], _ = self._undisturbed(partial(self._time, benchmark))
            self._runner.close_sessions()
        figures, commands = self._figures(timings), apply_commands(names)
        benchmarks: dict[str, PatchedBenchmark] = {
            name: {
                "paths": [each.path for each in unapplied if each.benchmark == name],
                "states": list(_among(figures["states"], timings[name].info.states)),
            }
            for name in names
        }
        self._notes.append(
            f"the kept recipes make it {figures['speedup']:.3f}x, but only in a build that ends "
            f"with {' and '.join(f'`{command}`' for command in commands)}"
        )
        return {**figures, "commands": commands, "benchmarks": benchmarks}


def try_out(
    runner: BenchRunner, build: Build, names: list[str], sanitize: bool = False
) -> Failure | None:
    """Builds, validates and runs one version by itself."""
    try:
        for name in names:
            runner.release_gpu()
            runner.build([build], [name])
            build.afresh = False
            session = runner.open(name, {CANDIDATE: build.version}, build.logs)
            session.validate(CANDIDATE)
            if not (info := session.info(CANDIDATE)).states:
                raise Failure("validation_error", f"every state of {name} was skipped")
            session.sample([CANDIDATE], info)
            if sanitize:
                runner.sanitize(build, [name], thorough=True)
    except Failure as failure:
        return failure
    finally:
        runner.close_sessions()
    return None


def _among(values: dict[str, Result], states: Collection[str]) -> dict[str, Result]:
    return {state: value for state, value in values.items() if state in states}


@contextmanager
def _blaming(benchmark: str | None) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        if benchmark is None:
            raise
        raise Failure(failure.status, f"in {benchmark}, {failure.reason}", failure.log) from None
