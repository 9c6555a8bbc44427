"""From paired samples to estimates of a gain. A gain is the logarithm of a speed-up."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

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
        from scipy.special import stdtrit

        return self.error * float(stdtrit(self.freedom, 1 - alpha))


@dataclass(frozen=True)
class Evidence:
    overall: Estimate  # the mean over states, and so the geometric mean of their speed-ups
    states: dict[str, Estimate]


def weigh(gains: Mapping[str, Sequence[float]]) -> Evidence:
    """Trimmed means, with Tukey and McLaughlin's standard errors. Each state has one gain a round.

    The overall error comes from each round's mean, since states of one round may move together.
    """
    count = len(next(iter(gains.values())))
    cut = int(TRIM * count)
    kept = count - 2 * cut

    def error(clipped: Sequence[float]) -> float:
        centre = fmean(clipped)
        return math.sqrt(sum((x - centre) ** 2 for x in clipped) / (kept * (kept - 1)))

    states, columns = {}, []
    for state, values in gains.items():
        middle = sorted(values)[cut : count - cut]
        columns.append([min(max(x, middle[0]), middle[-1]) for x in values])
        states[state] = Estimate(fmean(middle), error(columns[-1]), kept - 1)
    rounds = [fmean(row) for row in zip(*columns, strict=True)]
    overall = Estimate(fmean(e.gain for e in states.values()), error(rounds), kept - 1)
    return Evidence(overall, states)
