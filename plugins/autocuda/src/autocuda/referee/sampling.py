"""Samples two versions in turn until the answer is clear, looking only at planned moments."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

from autocuda.measure.bench import CANDIDATE, INCUMBENT, YARDSTICK, Round
from autocuda.referee.estimate import Estimate, Evidence, weigh
from autocuda.referee.limits import KEPT
from autocuda.referee.verdict import ALPHA, Decision, Rules

Sampler = Callable[[Sequence[str]], Round]
"""Runs one round, with the sides in this order."""

FEWEST_ROUNDS = 3
_FIRST_STAGE_SHARE = 2 / 3  # of the time budget


@dataclass(frozen=True)
class Looks:
    """The numbers of rounds at which each stage looks at its samples."""

    first: tuple[int, ...]
    confirming: tuple[int, ...]

    def up_to(self, pairs: int | None) -> Looks:
        """A plan for that many pairs in all, whose looks double."""
        if pairs is None:
            return self

        def doubling(last: int) -> tuple[int, ...]:
            early = (self.first[0] << step for step in range(last.bit_length()))
            return (*(count for count in early if count < last), last)

        return Looks(doubling(pairs - pairs // 3), doubling(pairs // 3))


WHOLE_RUN_LOOKS = Looks((6, 10, 16, 26, 40), (6, 10, 14, 20))
PAIRED_LOOKS = Looks((4, 8, 16, 32, 64, 128), (4, 8, 16, 32, 64))


@dataclass
class Samples:
    higher_is_better: set[str] = field(default_factory=set)
    rounds: list[Round] = field(default_factory=list)
    alpha: float = ALPHA  # of the look at which sampling ended, for intervals that allow for it
    _order: list[str] = field(default_factory=list)

    def take(self, sampler: Sampler, sides: Sequence[str], rng: random.Random) -> None:
        """One round. A random order is followed by its reverse, so going first favours no side."""
        self._order = self._order[::-1] if len(self.rounds) % 2 else rng.sample(sides, len(sides))
        self.rounds.append(sampler(self._order))

    def evidence(self, over: str = INCUMBENT) -> Evidence:
        """The candidate's gain over another side."""
        gains = {}
        for state in self.rounds[0][over]:
            sign = -1 if state in self.higher_is_better else 1
            gains[state] = [
                sign * (math.log(r[over][state]) - math.log(r[CANDIDATE][state]))
                for r in self.rounds
            ]
        return weigh(gains)

    def typical(self, side: str) -> dict[str, float]:
        return {s: median(r[side][s] for r in self.rounds) for s in self.rounds[0].get(side, {})}

    def summary(self) -> dict[str, Any]:
        """The figures of a ledger record."""
        evidence = self.evidence()
        before, after = self.typical(INCUMBENT), self.typical(CANDIDATE)
        states = {
            state: {"before": before[state], "after": after[state], **self._figures(estimate)}
            for state, estimate in evidence.states.items()
        }
        if yardstick := self.typical(YARDSTICK):
            for state, estimate in self.evidence(YARDSTICK).states.items():
                states[state] |= {
                    "yardstick": yardstick[state],
                    "of_limit": math.exp(estimate.gain),
                }
        return {**self._figures(evidence.overall), "states": states, "pairs": len(self.rounds)}

    def _figures(self, estimate: Estimate) -> dict[str, Any]:
        bounds = estimate.low(self.alpha), estimate.high(self.alpha)
        # With very few pairs a bound can be past what a float, or JSON, holds.
        speedup, *interval = (math.exp(min(gain, 700)) for gain in (estimate.gain, *bounds))
        return {"speedup": speedup, "interval": interval}


@dataclass
class Contest:
    """One candidate against the incumbent."""

    rules: Rules
    looks: Looks
    higher_is_better: set[str] = field(default_factory=set)
    rng: random.Random = field(default_factory=random.Random)
    clock: Callable[[], float] = time.monotonic
    stages: list[Samples] = field(default_factory=list)

    def run(self, first: Sampler, fresh: Callable[[], Sampler]) -> Decision:
        """A keep needs two stages. `fresh` starts the second, which shares no process or sample."""
        budget, began = self.rules.limits.budget, self.clock()
        decision = self._stage(first, budget * _FIRST_STAGE_SHARE, confirming=False)
        if decision.status not in KEPT:
            return decision
        left = max(budget - (self.clock() - began), budget * (1 - _FIRST_STAGE_SHARE))
        second = self._stage(fresh(), left, confirming=True)
        if second.status not in KEPT:
            return replace(second, reason=f"not confirmed in a fresh process: {second.reason}")
        return decision if decision.status == "simplified" else second

    def _stage(self, sampler: Sampler, budget: float, confirming: bool) -> Decision:
        rules = self.rules
        plan = self.looks.up_to(rules.limits.max_pairs)
        looks = plan.confirming if confirming else plan.first
        samples = Samples(self.higher_is_better)
        self.stages.append(samples)
        deadline, unspent = self.clock() + budget, ALPHA
        while True:
            samples.take(sampler, [INCUMBENT, CANDIDATE], self.rng)
            count, late = len(samples.rounds), self.clock() >= deadline
            last = late or count == looks[-1]
            if not last and count not in looks:
                continue
            # The early looks share half of the error rate, and the last has what is left.
            samples.alpha = unspent if last else ALPHA / 2 / (len(looks) - 1)
            unspent -= samples.alpha
            if count >= FEWEST_ROUNDS:
                evidence = samples.evidence()
                if found := rules.decide(evidence, samples.alpha, last=last, confirming=confirming):
                    return found
            if last:
                budget_ended = f"the time budget of {rules.limits.budget:g} s"
                limit = budget_ended if late else "all that the campaign's --max-pairs allows"
                return Decision("unchanged", f"still unclear after {count} pairs, {limit}")
