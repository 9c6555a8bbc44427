"""Each version's speed-up over the baseline, and the head's interval, as the ledger unfolds."""

from __future__ import annotations

import math
from dataclasses import dataclass

from autocuda.records.events import FinishEvent, StartEvent, TrialEvent, WithRecipes, benchmarks_of
from autocuda.records.figures import MaybeTimed, Speedup, States, speedup_and_bounds


@dataclass(frozen=True)
class Gain:
    """The logarithm of a speed-up, and half the width of its interval."""

    centre: float = 0.0
    margin: float = 0.0

    @classmethod
    def of(cls, figures: MaybeTimed, share: float = 1.0) -> Gain:
        centre, low, high = map(_log, speedup_and_bounds(figures))
        return cls(share * centre, share * (high - low) / 2)

    def plus(self, other: Gain) -> Gain:
        """Trials share no sample, so margins add in quadrature. For t intervals that errs wide."""
        return Gain(self.centre + other.centre, math.hypot(self.margin, other.margin))

    def figures(self) -> Speedup:
        bounds = self.centre - self.margin, self.centre + self.margin
        return {"speedup": _exp(self.centre), "interval": [_exp(bound) for bound in bounds]}


class Best:
    """As in `status`: what `finish` last measured, times the trials kept since.

    Of the other versions it holds one figure each, where a `VersionTree` holds every state.
    """

    def __init__(self, start: StartEvent) -> None:
        names = (name for info in benchmarks_of(start).values() for name in info.states)
        self.weights = {n: start["weights"].get(n, 1) for n in names}
        self.overall = Gain()
        self._gains: dict[str, Gain] = {}
        self._values: States = {}
        self.head = 0  # a version goes by its trial's number
        self._standings = {0: 0.0}  # by version, the logarithm of its speed-up over the baseline
        self._versions: dict[str, int] = {}  # by commit

    def parent_of(self, trial: TrialEvent) -> int:
        named = trial.get("parent", -1)
        return named if named in self._standings else self._versions.get(trial["base"], self.head)

    def reach(self, trial: TrialEvent) -> Speedup:
        """Where a measured candidate stands against the baseline, with its own interval alone."""
        return Gain(self._standings[self.parent_of(trial)]).plus(self.step(trial)).figures()

    def set_aside(self, trial: TrialEvent) -> None:
        """A candidate that was not kept may still be the parent of later ones."""
        if (commit := trial.get("version")) and "repeats" not in trial:
            standing = self._standings[self.parent_of(trial)] + self.step(trial).centre
            self._standings[trial["trial"]], self._versions[commit] = standing, trial["trial"]
        elif commit and trial["repeats"] in self._standings:
            self._versions[commit] = trial["repeats"]

    def keep(self, trial: TrialEvent) -> None:
        self.overall = self.overall.plus(self.step(trial))
        self.head = self._versions[trial["commit"] or ""] = trial["trial"]
        self._standings[self.head] = self.overall.centre
        for name, state in trial["states"].items():
            self._gains[name] = self._gains.get(name, Gain()).plus(Gain.of(state))
            self._values[name] = state | {"before": self._values.get(name, state)["before"]}

    def measure(self, finish: FinishEvent | WithRecipes) -> None:
        self.overall = Gain.of(finish)
        self._standings[self.head] = self.overall.centre
        self._gains = {name: Gain.of(state) for name, state in finish["states"].items()}
        self._values = dict(finish["states"])

    def states(self) -> States:
        return {
            name: {**state, **self._gains[name].figures()} for name, state in self._values.items()
        }

    def step(self, trial: TrialEvent) -> Gain:
        """A trial times only the benchmarks that it edits; the others' states did not move."""
        if not (trial["speedup"] and trial["states"]):
            return Gain()
        timed = sum(self.weights.get(name, 1) for name in trial["states"])
        return Gain.of(trial, timed / sum(self.weights.values()))


def _log(value: float) -> float:
    return math.log(max(value, 1e-300))  # with very few pairs, a bound can be zero


def _exp(gain: float) -> float:
    return math.exp(min(max(gain, -690), 690))
