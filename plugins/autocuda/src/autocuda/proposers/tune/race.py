"""Judges one build: a few samples for a clear loser, more for a contender."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median, median_high
from typing import TypeVar

from autocuda.campaign.config import CampaignConfig
from autocuda.core.errors import Failure
from autocuda.gpu.watch import Disturbed
from autocuda.proposers.tune.build_pool import Configuration
from autocuda.proposers.tune.config_timer import ConfigTimer, Figures, Unanchored
from autocuda.proposers.tune.results import MEASURED, SPILLED, ConfigResults, Result
from autocuda.proposers.tune.space import Space
from autocuda.proposers.tune.spills import Spills, excess
from autocuda.referee.conditions import ATTEMPTS, wait_for_free_gpu
from autocuda.referee.race import race
from autocuda.referee.runner import BenchRunner

_CLOSE = 0.01  # a configuration this near the leader is a contender, however quiet the machine
_HOPELESS = 0.2  # and one this far behind needs no second run

Outcome = TypeVar("Outcome")


@dataclass
class Race:
    config: CampaignConfig
    runner: BenchRunner
    timer: ConfigTimer
    results: ConfigResults
    usual_spills: Spills | None  # None lets any configuration spill
    _leads: dict[Space, float] = field(default_factory=dict)

    def run(self, job: Configuration) -> dict[Space, Result] | Result:
        """A result for each of its spaces, or the one failure that they share."""
        if dropped := self.dropped(job):
            return dropped
        self.timer.rest_if_due()
        try:
            results = self.undisturbed(lambda: self._heat(job))
        except Failure as failure:
            return self.failed(failure)
        finally:
            self.timer.unload(job)
        for space, result in results.items():
            if space.allows(job.choice[space]):
                self._leads[space] = max(self._lead(space), self.results.scale.score(result.gains))
        return results

    def dropped(self, job: Configuration) -> Result | None:
        """Why it need not run, if it need not."""
        if job.build.failure:
            return self.failed(job.build.failure)
        if self.usual_spills is not None and (why := excess(job.spills, self.usual_spills)):
            return Result(SPILLED, reason=why)
        return None

    def failed(self, failure: Failure) -> Result:
        details = failure.details(self.config.campaign.home.root)
        return Result(failure.status, reason=details["reason"], log=details["log"])

    def undisturbed(self, measure: Callable[[], Outcome]) -> Outcome:
        """Measures again, in a fresh process, what went wrong through no fault of its own."""
        attempt = 0
        while True:
            attempt += 1
            try:
                outcome = measure()
                self.runner.require_free_gpu()
                return outcome
            except Failure as failure:
                self.timer.reset()
                # Earlier modules may have used the memory up.
                if attempt > 1 or "out of memory" not in failure.reason:
                    raise
            except (Disturbed, Unanchored):
                self.timer.reset()
                if attempt == ATTEMPTS:
                    raise
                wait_for_free_gpu(self.runner)
                self.timer.forget_anchor()

    def _heat(self, job: Configuration) -> dict[Space, Result]:
        timer, score = self.timer, self.results.scale.score
        timer.anchor(job.names)
        timer.load(job)
        rounds: dict[Space, list[Figures]] = {space: [] for space in job.choice}

        def run_round(running: list[Space], _: int) -> None:
            states = [state for space in job.choice if space in running for state in space.states]
            gains = timer.gains(states)
            for space in running:
                rounds[space].append({state: gains[state] for state in space.states})

        def contenders(running: list[Space], _: int) -> list[Space]:
            return [space for space in running if self._contends(space, rounds[space])]

        race(list(job.choice), run_round, contenders, range(1, 7 if timer.cheap_samples else 4))
        results = {s: Result(MEASURED, _typical(r), len(r)) for s, r in rounds.items()}
        # A leader that is fast because it is wrong would end every honest race early.
        if any(score(r.gains) > self._lead(space) + _CLOSE for space, r in results.items()):
            timer.validate()
        return results

    def _contends(self, space: Space, rounds: list[Figures]) -> bool:
        """Disturbances only ever slow a sample, so a configuration is judged by its best."""
        if len(rounds) == 1 and self.timer.cheap_samples:
            return True
        best = {state: max(gains[state] for gains in rounds) for state in space.states}
        margin = _HOPELESS if len(rounds) == 1 else _CLOSE
        margin += 3 * self.timer.noise() / math.sqrt(len(rounds))
        return self.results.scale.score(best) + margin >= self._lead(space)

    def _lead(self, space: Space) -> float:
        """The score to beat, which is the incumbent's until there is a better one."""
        if space not in self._leads:
            scores = (self.results.scale.score(r.gains) for _, r in self.results.ranked(space))
            self._leads[space] = max(0.0, next(scores, 0.0))
        return self._leads[space]


def _typical(rounds: list[Figures]) -> Figures:
    middle = median_high if len(rounds) == 2 else median
    return {state: middle([gains[state] for gains in rounds]) for state in rounds[0]}
