"""Samples two versions in turn until the answer is clear, looking only at planned moments."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean, median

from autocuda.records.figures import Speedup, StateTiming, TimingSummary, add_peaks
from autocuda.records.limits import Limits
from autocuda.records.samples import CANDIDATE, INCUMBENT, PEAK_OF, YARDSTICK, BenchmarkInfo, Round
from autocuda.referee.estimate import Estimate, Evidence, gain_in_means, weigh
from autocuda.referee.rules import ALPHA, FIRST_STAGE_CAUTION, Decision, Rules
from autocuda.referee.slow_runs import SlowRuns, Times, is_suspect, own_slow_runs

Sampler = Callable[[Sequence[str]], Round]
"""Runs one round, with the sides in this order."""

FEWEST_ROUNDS = 3
_FIRST_STAGE_SHARE = 2 / 3  # of the time budget
_RUNS_TO_KEEP = 30  # miss what happens in a tenth of the runs 1 time in 20
# A gain under this is one that rare slow runs could undo. It gets these, however long they take.
_SMALL_GAIN, _RUNS_FOR_A_SMALL_GAIN = 0.5, 45


@dataclass(frozen=True)
class Checkpoints:
    """The numbers of rounds at which each stage looks at its samples."""

    first: tuple[int, ...]
    confirming: tuple[int, ...]
    search_seconds: float = math.inf  # what a keep may spend on looking for rare slow runs

    def up_to(self, pairs: int | None) -> Checkpoints:
        """A plan for that many pairs in all, whose looks double."""
        if pairs is None:
            return self

        def doubling(last: int) -> tuple[int, ...]:
            early = (self.first[0] << step for step in range(last.bit_length()))
            return (*(count for count in early if count < last), last)

        return replace(self, first=doubling(pairs - pairs // 3), confirming=doubling(pairs // 3))


WHOLE_RUN_CHECKPOINTS = Checkpoints((6, 10, 16, 24, 34), (6, 10, 16, 26))
PAIRED_CHECKPOINTS = Checkpoints((4, 8, 16, 32, 64, 128), (4, 8, 16, 32, 64), search_seconds=1)


def checkpoints_for(cheap_samples: bool) -> Checkpoints:
    return PAIRED_CHECKPOINTS if cheap_samples else WHOLE_RUN_CHECKPOINTS


def smallest_gain(spread: float, checkpoints: Checkpoints, limits: Limits) -> float:
    """The least overall gain that is kept about 95 times in 100, given one round's spread.

    All the samples must show its size, and the confirming stage alone its sign. Each margin is the
    look's critical value, plus what it takes for both to hold that often.
    """
    second, margin = checkpoints.confirming[-1], 4.6 * spread
    size = math.log1p(limits.min_gain) + margin / math.sqrt(checkpoints.first[-1] + second)
    return math.expm1(max(size, margin / math.sqrt(second)))


@dataclass(frozen=True)
class Scoring:
    """How the states' figures add up to one speed-up."""

    higher_is_better: frozenset[str] = frozenset()
    weights: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, benchmarks: Iterable[BenchmarkInfo], weights: dict[str, float]) -> Scoring:
        rates = (each for each in benchmarks if each.better == "higher")
        return cls(frozenset(state for each in rates for state in each.states), weights)


@dataclass
class Samples:
    scoring: Scoring = field(default_factory=Scoring)
    rounds: list[Round] = field(default_factory=list)
    alpha: float = ALPHA  # of the look at which sampling ended, for intervals that allow for it
    earlier: list[Round] = field(default_factory=list)  # the stage before, for its slow runs
    _order: list[str] = field(default_factory=list)

    def take(self, sampler: Sampler, sides: Sequence[str], rng: random.Random) -> None:
        """One round. A random order is followed by its reverse, so going first favours no side."""
        self._order = self._order[::-1] if len(self.rounds) % 2 else rng.sample(sides, len(sides))
        self.rounds.append(sampler(self._order))

    def take_up_to(
        self, rounds: int, seconds: float, sampler: Sampler, sides: Sequence[str]
    ) -> None:
        """Stops early when the time is up, but never with too few rounds for an interval."""
        deadline = time.monotonic() + seconds
        while len(self.rounds) < (rounds if time.monotonic() < deadline else FEWEST_ROUNDS):
            self.take(sampler, sides, random.Random())

    def usual(self, over: str = INCUMBENT) -> Evidence:
        """The candidate's gain over another side, with both sides' outliers trimmed."""
        gains = {}
        for state in self.rounds[0][over]:
            sign = -1 if state in self.scoring.higher_is_better else 1
            gains[state] = [
                sign * (math.log(r[over][state]) - math.log(r[CANDIDATE][state]))
                for r in self.rounds
            ]
        return weigh(gains, self.scoring.weights)

    def evidence(self, over: str = INCUMBENT) -> Evidence:
        """The same, but by mean times in the states where a side has slow runs of its own."""
        return self.usual(over).replacing(self._counted(over), self.scoring.weights)

    def slow_runs(self, side: str, other: str) -> dict[str, SlowRuns]:
        return own_slow_runs(self._times(side, other), self._times(other, side))

    def is_suspect(self) -> bool:
        return is_suspect(self._times(CANDIDATE, INCUMBENT), self._times(INCUMBENT, CANDIDATE))

    def in_means(self, state: str, over: str = INCUMBENT) -> Estimate:
        return gain_in_means(self._time(over, state), self._time(CANDIDATE, state))

    def _counted(self, over: str) -> dict[str, Estimate]:
        def recurring(side: str, other: str) -> dict[str, Estimate]:
            found = self.slow_runs(side, other)
            return {s: self.in_means(s, over) for s in found if found[s].recurring}

        # Being rid of slow runs is a gain, so it must not make the gain look less sure.
        usual, rid = self.usual(over).states, recurring(over, CANDIDATE)
        shown = {s: e for s, e in rid.items() if e.low(self.alpha) > usual[s].low(self.alpha)}
        return shown | recurring(CANDIDATE, over)

    def _times(self, side: str, other: str) -> Times:
        """In the states that both sides have: a yardstick may lack some."""
        first = self.rounds[0]
        return {state: self._time(side, state) for state in first[side] if state in first[other]}

    def _time(self, side: str, state: str) -> list[float]:
        """The very first round is left out, as it may fill a cache."""
        values = [r[side][state] for r in self.earlier + self.rounds][1:]
        return [1 / x for x in values] if state in self.scoring.higher_is_better else values

    def typical(self, side: str) -> dict[str, float]:
        return {s: median(r[side][s] for r in self.rounds) for s in self.rounds[0].get(side, {})}

    def summary(self) -> TimingSummary:
        """The figures of a ledger record."""
        evidence = self.evidence()
        before, after = self.typical(INCUMBENT), self.typical(CANDIDATE)
        for state in self._counted(INCUMBENT):
            power = -1 if state in self.scoring.higher_is_better else 1
            before[state] = fmean(self._time(INCUMBENT, state)) ** power
            after[state] = fmean(self._time(CANDIDATE, state)) ** power
        states: dict[str, StateTiming] = {}
        for state, estimate in evidence.states.items():
            gain = self._figures(estimate)
            states[state] = {
                "before": before[state],
                "after": after[state],
                "speedup": gain["speedup"],
                "interval": gain["interval"],
            }
        add_peaks(states, *(self.typical(PEAK_OF + side) for side in (INCUMBENT, CANDIDATE)))
        if yardstick := self.typical(YARDSTICK):
            usual = self.typical(CANDIDATE)
            for state, estimate in self.usual(YARDSTICK).states.items():
                # Slow runs count here just where they count in `after`, so that the figures agree.
                power = -1 if state in self.scoring.higher_is_better else 1
                ratio = math.exp(estimate.gain) * (usual[state] / after[state]) ** power
                states[state] |= {"yardstick": yardstick[state], "of_limit": ratio}
        return {**self._figures(evidence.overall), "states": states, "pairs": len(self.rounds)}

    def _figures(self, estimate: Estimate) -> Speedup:
        bounds = estimate.low(self.alpha), estimate.high(self.alpha)
        # With very few pairs a bound can be past what a float, or JSON, holds.
        speedup, *interval = (math.exp(min(gain, 700)) for gain in (estimate.gain, *bounds))
        return {"speedup": speedup, "interval": interval}


@dataclass
class SequentialTest:
    """One candidate against the incumbent."""

    rules: Rules
    checkpoints: Checkpoints
    scoring: Scoring = field(default_factory=Scoring)
    rng: random.Random = field(default_factory=random.Random)
    clock: Callable[[], float] = time.monotonic
    stages: list[Samples] = field(default_factory=list)
    _size_unproven: bool = False

    def run(self, first: Sampler, fresh: Callable[[], Sampler]) -> Decision:
        """A keep needs two stages. `fresh` starts the second, which shares no process or sample.

        A first stage that needs its last look proves only the sign there. That look's test of the
        size waits for the second stage's samples, and takes both stages' together.
        """
        budget, began = self.rules.limits.budget, self.clock()
        plan = self.checkpoints.up_to(self.rules.limits.max_pairs)
        decision = self._stage(first, plan.first, budget * _FIRST_STAGE_SHARE)
        if not decision.is_keep:
            return decision
        left = max(budget - (self.clock() - began), budget * (1 - _FIRST_STAGE_SHARE))
        checkpoints = plan.confirming[-1:] if self._size_unproven else plan.confirming
        sampler = fresh()
        deadline = self.clock() + left
        second = self._stage(sampler, checkpoints, left)
        if not second.is_keep:
            return replace(second, reason=f"not confirmed in a fresh process: {second.reason}")
        second = self._search(sampler, plan, deadline)
        if not second.is_keep:
            return second
        if self._size_unproven:
            both = Samples(self.scoring, self.stages[0].rounds + self.stages[1].rounds)
            found = self.rules.decide(both.usual(), self.stages[0].alpha, last=True)
            decision = found or self._unclear(len(both.rounds), self.clock() - began >= budget)
        return second if decision.status == "improved" else decision

    def _stage(self, sampler: Sampler, checkpoints: tuple[int, ...], budget: float) -> Decision:
        second = bool(self.stages)
        samples = Samples(self.scoring, earlier=self.stages[0].rounds if second else [])
        self.stages.append(samples)
        deadline, unspent = self.clock() + budget, ALPHA
        while True:
            samples.take(sampler, [INCUMBENT, CANDIDATE], self.rng)
            count, late = len(samples.rounds), self.clock() >= deadline
            last = late or count == checkpoints[-1]
            if not last and count not in checkpoints:
                continue
            # The early looks share half of the error rate, and the last has what is left.
            samples.alpha = unspent if last else ALPHA / 2 / (len(checkpoints) - 1)
            unspent -= samples.alpha
            if count >= FEWEST_ROUNDS:
                found = self.rules.decide(
                    samples.usual(),
                    samples.alpha,
                    last=last,
                    sign_only=second or last,
                    caution=1 if second else FIRST_STAGE_CAUTION,
                )
                if found:
                    self._size_unproven |= last and not second and found.status == "improved"
                    return found
            if last:
                return self._unclear(count, late)

    def _search(self, sampler: Sampler, plan: Checkpoints, deadline: float) -> Decision:
        """Goes on with a confirming stage that has passed, so that rare slow runs can show.

        The smaller the gain, the rarer the slow runs that would undo it, and the longer this looks.
        """
        samples, most = self.stages[-1], plan.first[-1] + plan.confirming[-1]
        margin = math.expm1(min(samples.usual().overall.gain, math.log(2)))
        until = self.clock() + plan.search_seconds
        while (count := len(samples.earlier + samples.rounds)) < most and self.clock() < deadline:
            has_enough = margin >= _SMALL_GAIN or count >= _RUNS_FOR_A_SMALL_GAIN
            if has_enough and self.clock() >= until:  # only a keep in doubt is worth more time
                is_suspect = margin < _SMALL_GAIN and samples.is_suspect()
                if not is_suspect and self._final().status != "unchanged":
                    break
            elif round(count * margin) >= _RUNS_TO_KEEP and not samples.slow_runs(
                CANDIDATE, INCUMBENT
            ):
                break
            samples.take(sampler, [INCUMBENT, CANDIDATE], self.rng)
        return self._final()

    def _final(self) -> Decision:
        """The confirming stage's test once more, with the candidate's own slow runs counted."""
        samples = self.stages[-1]
        evidence, slow = samples.evidence(), samples.slow_runs(CANDIDATE, INCUMBENT)
        decide = partial(self.rules.decide, alpha=samples.alpha, last=True, sign_only=True)
        found = decide(evidence) or Decision("unchanged", "further runs did not confirm its gain")
        if not slow:
            return found
        # Too few for an interval, these count for just the time that they took.
        few = {s: replace(samples.in_means(s), error=0) for s in slow if not slow[s].recurring}
        evidence = evidence.replacing(few, self.scoring.weights)
        unsafe = [state for state in slow if not self.rules.clears(evidence, state)]
        worst = min(unsafe or slow, key=lambda state: evidence.states[state].gain)
        seen, in_spite = f"in {worst}, {slow[worst]}", decide(evidence)
        if found.status == "regressed":
            return replace(found, reason=f"{found.reason}; {seen}")
        if found.is_keep and in_spite and in_spite.is_keep and not unsafe:
            if not slow[worst].recurring:  # those are not in the figures
                return found
            return replace(found, reason=f"{found.reason}, although {seen}")
        return Decision("unchanged", f"{seen}, so its mean time may be worse")

    def _unclear(self, count: int, late: bool) -> Decision:
        budget = f"the time budget of {self.rules.limits.budget:g} s"
        limit = budget if late else "the most allowed; `start --max-pairs` sets that"
        return Decision("unchanged", f"still unclear after {count} pairs, {limit}")
