"""Builds, validates and times the starting version, and settles which states a campaign times."""

from __future__ import annotations

import random
import time
from dataclasses import dataclass, field, replace

from autocuda.benches.bench import Session
from autocuda.benches.work import with_work
from autocuda.build.builder import Build
from autocuda.build.hotspots import stored_hotspots
from autocuda.campaign.caveats import families_left_out
from autocuda.campaign.config import described
from autocuda.campaign.outputs import empty_old_outputs
from autocuda.core.errors import Failure, Refusal, name_some
from autocuda.core.progress import stopwatch
from autocuda.gpu.ceilings import Ceilings
from autocuda.gpu.roofline import ceilings_for, roofline_notes
from autocuda.project.layout import Layout
from autocuda.project.work import Work
from autocuda.records.events import Judgement
from autocuda.records.figures import States, StateTiming, add_peaks
from autocuda.records.hotspots import Breakdown
from autocuda.records.machine import Environment, machine_notes
from autocuda.records.samples import CANDIDATE, INCUMBENT, PEAK_OF, YARDSTICK, BenchmarkInfo
from autocuda.referee.runner import BenchRunner
from autocuda.referee.sampling import FEWEST_ROUNDS, Samples


@dataclass
class Baseline:
    infos: dict[str, BenchmarkInfo] = field(default_factory=dict)  # with the timed states only
    timings: dict[str, StateTiming] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    seconds_of: dict[str, dict[str, float]] = field(default_factory=dict)  # by benchmark and step
    ceilings: Ceilings = field(default_factory=dict)
    hotspots: dict[str, Breakdown] = field(default_factory=dict)  # by application
    environment: Environment | None = None  # once a benchmark is timed
    notes: list[str] = field(default_factory=list)
    side_effects: list[str] = field(default_factory=list)  # tracked files that commands changed
    written: list[str] = field(default_factory=list)  # those they wrote, if only as they were
    is_quick: bool = False  # whether a model's yardstick waits for `finish`

    @property
    def round_seconds(self) -> float:
        """For one sample of every state."""
        return sum(self.seconds_of[name]["round"] for name in self.infos)

    @property
    def states(self) -> States:
        return described(self.timings, self.infos, self.ceilings)

    def verdict(self, commit: str) -> Judgement:
        assert self.environment
        verdict: Judgement = {
            "status": "baseline",
            "reason": "the starting version builds and validates",
            "speedup": 1.0,
            "interval": [1.0, 1.0],
            "commit": commit,
            "states": self.states,
            "deficits": {},
            "seconds": self.seconds,
            "environment": self.environment,
            "notes": self.notes + machine_notes(self.environment),
        }
        return {**verdict, "hotspots": self.hotspots} if self.hotspots else verdict

    def take(
        self,
        runner: BenchRunner,
        build: Build,
        name: str,
        work: list[Work],
        axes: dict[str, list[str]],
    ) -> BenchmarkInfo:
        """Validates and times one benchmark. Returns all its states, timed or not."""
        own = self.seconds_of[name] = {}
        with stopwatch(self.seconds, "validate"), stopwatch(own, "validate"):
            session = runner.open(name, {CANDIDATE: build.version}, build.logs)
            session.validate(CANDIDATE)
        with stopwatch(self.seconds, "measure"):
            whole = session.info(CANDIDATE)
            if not whole.states:
                why = next(iter(whole.skipped.values()))
                raise Failure("validation_error", f"every state of {name} was skipped: {why}")
            if (info := _narrowed(whole, axes)).states:
                self.time(runner, name, session, with_work(info, work))
            else:
                self.notes.append(f"{name} is left out, as --axis matches none of it")
        if name in self.infos:
            self.hotspots |= stored_hotspots(runner.repo, runner.layout, name, session, build)
            with stopwatch(self.seconds, "validate"), stopwatch(own, "families"):
                left_out = failed_families(runner, build, name, session, self.notes)
            self.infos[name] = replace(self.infos[name], left_out=left_out)
            self.notes += families_left_out(name, left_out)
        return whole

    def try_sanitizers(self, runner: BenchRunner, build: Build) -> None:
        """Settles which of the default tools each keep runs."""
        for name, info in self.infos.items():
            if runner.gpu and (tools := runner.sanitizers(name)).by_default:
                runner.progress(f"trying compute-sanitizer on {name}")
                with stopwatch(self.seconds, "sanitize"):
                    usual = self.seconds_of[name]["validate"]
                    info.sanitizers, notes = tools.try_baseline(build, usual)
                self.notes += notes

    def time(self, runner: BenchRunner, name: str, session: Session, info: BenchmarkInfo) -> None:
        waits = self.is_quick and runner.layout.select([name]).benchmarks[0].model
        samples, sides = Samples(), [CANDIDATE] if waits else [CANDIDATE, YARDSTICK]
        sampler = runner.sampler([(session, info)], f"timing {name}")
        session.warm_up(sides, info)
        began = time.monotonic()
        for _ in range(FEWEST_ROUNDS):
            samples.take(sampler, sides, random.Random())
        self.seconds_of[name]["round"] = (time.monotonic() - began) / FEWEST_ROUNDS
        self.infos[name], self.environment = info, runner.environment()

        yardsticks = samples.typical(YARDSTICK)
        for state, value in samples.typical(CANDIDATE).items():
            self.timings[state] = StateTiming(
                before=value, after=value, speedup=1.0, interval=[1.0, 1.0]
            )
            if yardstick := yardsticks.get(state):
                self.timings[state] |= {"yardstick": yardstick, "of_limit": yardstick / value}
        add_peaks(self.timings, *[samples.typical(PEAK_OF + CANDIDATE)] * 2)
        for state, why in info.skipped.items():
            self.notes.append(f"{state} is left out, as it is skipped: {why}")
        if waits:
            self.notes.append(f"the yardstick of {name} waits for the closing measurement")
        elif info.yardstick and not yardsticks:
            self.notes.append(f"{name} has no yardstick, as {info.yardstick} is not installed")


def failed_families(
    runner: BenchRunner, build: Build, name: str, first: Session, notes: list[str]
) -> dict[str, str]:
    """No candidate is held to a family of inputs that the starting version fails."""
    session: Session | None = first
    left_out = {}
    # As in a trial, a server may measure the candidate's error against the incumbent's.
    sides = {CANDIDATE: build.version, INCUMBENT: build.version}
    if first.families():
        first.load(INCUMBENT, build.version, build.logs)
    for family in first.families():
        runner.progress(f"validating {name} on the family {family}")
        session = session or runner.open(name, sides, build.logs)
        try:
            notes += [f"{name}: {remark}" for remark in session.validate_family(CANDIDATE, family)]
        except Failure as failure:
            left_out[family] = failure.reason
            runner.close_sessions()  # a server may end after an error
            session = None
    runner.leave_out(name, left_out)
    return left_out


def measure_baseline(
    runner: BenchRunner,
    build: Build,
    layout: Layout,
    axes: dict[str, list[str]],
    is_quick: bool = False,
) -> Baseline:
    """Raises Failure if the starting version fails, and Refusal if the axes match nothing."""
    baseline, whole = Baseline(is_quick=is_quick), {}
    names = [benchmark.name for benchmark in layout.benchmarks]
    with stopwatch(baseline.seconds, "build"):
        runner.build([build], names, original_too=True)
    for name, work in ((benchmark.name, benchmark.work) for benchmark in layout.benchmarks):
        runner.hold_gpu()
        runner.progress(f"validating {name}")
        with runner.watching(build, [name], first=True):
            whole[name] = baseline.take(runner, build, name, work, axes)
        runner.close_sessions()
    with stopwatch(baseline.seconds, "validate"):
        runner.sanitize(build, names)
    assert build.slot
    baseline.notes += build.notes + runner.slots.seed.notes()
    baseline.written = runner.slots.written(build.slot)
    baseline.side_effects = runner.slots.side_effects(build.slot) + runner.slots.changed_inputs(
        build.slot
    )
    if undeclared := layout.undeclared(baseline.side_effects):
        baseline.notes.append(f"commands rewrite {name_some(undeclared)}, in their own copy only")
    empty_old_outputs(runner, build, names)
    _require_known(axes, whole)
    if not baseline.infos:
        raise Refusal("No state has all the values that --axis asks for. Ask for fewer.")
    infos, notes = baseline.infos, baseline.notes
    baseline.ceilings = ceilings_for(infos, runner.gpu, runner.shell.machine, notes)
    notes += roofline_notes(baseline.states, infos, baseline.ceilings)
    return baseline


def _narrowed(info: BenchmarkInfo, axes: dict[str, list[str]]) -> BenchmarkInfo:
    """An axis that a state lacks does not narrow it."""
    states = {
        state: point
        for state, point in info.states.items()
        if all(point[axis] in values for axis, values in axes.items() if axis in point)
    }
    return replace(info, states=states)


def _require_known(axes: dict[str, list[str]], infos: dict[str, BenchmarkInfo]) -> None:
    points = [point for info in infos.values() for point in info.states.values()]
    for axis, values in axes.items():
        known = dict.fromkeys(point[axis] for point in points if axis in point)
        if not known:
            names = ", ".join(dict.fromkeys(name for point in points for name in point)) or "none"
            raise Refusal(f"There is no axis {axis}. The known axes are: {names}.")
        if unknown := [value for value in values if value not in known]:
            raise Refusal(f"{axis} has no value {unknown[0]}. Choose from: {', '.join(known)}.")
