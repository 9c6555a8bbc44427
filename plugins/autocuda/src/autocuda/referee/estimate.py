"""From paired samples to estimates of a gain. A gain is the logarithm of a speed-up."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean, stdev

TRIM = 0.2
"""The share of pairs dropped at each end, so that a burst of load moves nothing."""


@dataclass(frozen=True)
class Estimate:
    gain: float
    error: float  # the standard error
    freedom: int  # its degrees of freedom

    def low(self, alpha: float) -> float:
        """The true gain is below this with probability `alpha`."""
        return self.gain - self._margin(alpha)

    def high(self, alpha: float) -> float:
        return self.gain + self._margin(alpha)

    def plus(self, gain: float, error: float) -> Estimate:
        """The sum with an independent estimate."""
        return Estimate(self.gain + gain, math.hypot(self.error, error), self.freedom)

    def _margin(self, alpha: float) -> float:
        return self.error * _critical(self.freedom, alpha)


@cache
def _critical(freedom: int, alpha: float) -> float:
    """Student's t. Importing SciPy for this would take longer than a small trial."""
    low, high = -math.pi / 2, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        low, high = (angle, high) if _tail(freedom, angle) > alpha else (low, angle)
    return math.sqrt(freedom) * math.tan(angle)


def _tail(freedom: int, angle: float) -> float:
    """The chance that t exceeds sqrt(freedom) * tan(angle). It is a finite sum."""
    odd, cosine, total = freedom % 2, math.cos(angle), 0.0
    term = math.sin(angle) * cosine**odd
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return (1 - ((angle + total) * 2 / math.pi if odd else total)) / 2


@dataclass(frozen=True)
class Evidence:
    overall: Estimate  # the mean over states, and so the geometric mean of their speed-ups
    states: dict[str, Estimate]

    def replacing(self, states: Mapping[str, Estimate], weights: Mapping[str, float]) -> Evidence:
        """With other estimates for some states. Their errors add up, as they may move together."""
        merged = self.states | dict(states)
        shift = weighted_mean({s: e.gain - self.states[s].gain for s, e in merged.items()}, weights)
        error = weighted_mean({s: states[s].error if s in states else 0 for s in merged}, weights)
        return Evidence(self.overall.plus(shift, error), merged)


def weighted_mean(values: Mapping[str, float], weights: Mapping[str, float]) -> float:
    """Over states. One that has no weight counts once."""
    total = sum(weights.get(state, 1) for state in values)
    return sum(value * weights.get(state, 1) for state, value in values.items()) / total


def middle(values: Sequence[float]) -> list[float]:
    """What trimming leaves, in order."""
    cut = int(TRIM * len(values))
    return sorted(values)[cut : len(values) - cut]


def gain_in_means(before: Sequence[float], after: Sequence[float]) -> Estimate:
    """From paired times with none trimmed. The error is the delta method's."""
    old, new = fmean(before), fmean(after)
    spread = stdev(b / old - a / new for b, a in zip(before, after, strict=True))
    return Estimate(math.log(old / new), spread / math.sqrt(len(after)), len(after) - 1)


def weigh(
    gains: Mapping[str, Sequence[float]], weights: Mapping[str, float] | None = None
) -> Evidence:
    """Trimmed means, with Tukey and McLaughlin's standard errors. Each state has one gain a round.

    The overall error comes from each round's mean, since states of one round may move together.
    """
    count = len(next(iter(gains.values())))
    kept = count - 2 * int(TRIM * count)

    def error(clipped: Sequence[float]) -> float:
        centre = fmean(clipped)
        return math.sqrt(sum((x - centre) ** 2 for x in clipped) / (kept * (kept - 1)))

    states, columns = {}, []
    for state, values in gains.items():
        usual = middle(values)
        columns.append([min(max(x, usual[0]), usual[-1]) for x in values])
        states[state] = Estimate(fmean(usual), error(columns[-1]), kept - 1)
    rows = (dict(zip(gains, row, strict=True)) for row in zip(*columns, strict=True))
    rounds = [weighted_mean(row, weights or {}) for row in rows]
    gain = weighted_mean({state: e.gain for state, e in states.items()}, weights or {})
    overall = Estimate(gain, error(rounds), kept - 1)
    return Evidence(overall, states)
