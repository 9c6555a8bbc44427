"""The referee's own sampling and rules on seeded noise, beside the one-run 0.5% rule.

Exits 1 if any row keeps an unchanged candidate more than once in 1,000, keeps a true gain less
than 95 times in 100, or takes over 60 runs a side. It needs no GPU.
"""

import argparse
import math
import random
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from multiprocessing import Pool
from statistics import fmean

from autocuda.measure.bench import CANDIDATE, INCUMBENT, Round
from autocuda.referee.limits import Limits
from autocuda.referee.sampling import WHOLE_RUN_LOOKS, Contest
from autocuda.referee.verdict import Rules
from scratch import print_row

KINDS = ("normal", "heavy-tailed", "drifting", "bursty")
LEVELS = (0.001, 0.005, 0.01, 0.05)


def jitter(kind: str, rng: random.Random) -> float:
    """With a standard deviation of 1. The heavy tail is Student's t with 3 degrees of freedom."""
    return rng.gauss(0, 1) / (math.sqrt(rng.gammavariate(1.5, 2)) if kind == "heavy-tailed" else 1)


def weather(kind: str, rng: random.Random) -> Iterator[float]:
    """What the machine adds to each run in turn, on top of the jitter and in its units."""
    level, slope, bursting = 0.0, rng.choice((-0.1, 0.1)), rng.random() < 0.05
    while True:
        if kind == "drifting":
            level += slope + rng.gauss(0, 0.2)
        elif kind == "bursty":  # a twentieth of the runs, two in a row on average
            bursting = rng.random() < (0.5 if bursting else 0.5 / 19)
            level = rng.uniform(3, 20) if bursting else 0
        yield level


@dataclass(frozen=True)
class Machine:
    kind: str
    noise: float
    states: int

    @property
    def gain(self) -> float:
        return max(2 * self.noise, 0.01)

    def trial(self, seed: int, gain: float) -> tuple[bool, bool, int]:
        """Whether the referee keeps it, whether the one-run rule does, and the runs a side."""
        rng = random.Random(f"{self} {gain} {seed}")
        load, shared = weather(self.kind, rng), math.sqrt(0.5)

        def run(speedup: float) -> dict[str, float]:
            # Half of a state's variance is its own, and half is its run's.
            both = self.states > 1
            common = next(load) + jitter(self.kind, rng) * (shared if both else 1)
            own = (jitter(self.kind, rng) * shared if both else 0 for _ in range(self.states))
            return {
                f"s{i}": math.exp(self.noise * (common + x)) / speedup for i, x in enumerate(own)
            }

        def sampler(sides: Sequence[str]) -> Round:
            return {side: run(1 + gain if side == CANDIDATE else 1) for side in sides}

        contest = Contest(Rules(Limits()), WHOLE_RUN_LOOKS, rng=rng, clock=lambda: 0)
        kept = contest.run(sampler, lambda: sampler).status == "improved"
        first = contest.stages[0].rounds[0]
        once = fmean(math.log(first[INCUMBENT][s] / first[CANDIDATE][s]) for s in first[INCUMBENT])
        return kept, once >= math.log(1.005), sum(len(stage.rounds) for stage in contest.stages)


def tally(job: tuple[Machine, float, int]) -> tuple[float, float, float, int]:
    machine, gain, count = job
    kept, once, runs = zip(*(machine.trial(seed, gain) for seed in range(count)), strict=True)
    return sum(kept) / count, sum(once) / count, fmean(runs), max(runs)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unchanged", type=int, default=10_000, help="trials a row")
    parser.add_argument("--gains", type=int, default=2_000, help="trials a row")
    counts = parser.parse_args()
    machines = [Machine(*each) for each in product(KINDS, LEVELS, (1, 10))]
    jobs = [j for m in machines for j in ((m, 0, counts.unchanged), (m, m.gain, counts.gains))]
    headings = "Unchanged kept, in 1,000", "One-run rule", "Gain", "Gain kept", "One-run rule"
    print_row("Noise", "Level", "States", *headings, "Runs a side")
    met = True
    with Pool() as pool:
        results = pool.imap(tally, jobs)
        for machine, same, better in zip(machines, results, results, strict=True):
            print_row(
                machine.kind,
                f"{machine.noise:.1%}",
                machine.states,
                f"{same[0] * 1000:.1f}",
                f"{same[1] * 1000:.0f}",
                f"{machine.gain:.0%}",
                f"{better[0]:.1%}",
                f"{better[1]:.1%}",
                f"{better[2]:.0f}",
            )
            met &= same[0] <= 0.001 and better[0] >= 0.95 and max(same[3], better[3]) <= 60
    return met


if __name__ == "__main__":
    sys.exit(not main())
