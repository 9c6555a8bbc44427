"""Races a kernel's variants on the benchmark. It only chooses: the referee measures afresh."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean, median

from autocuda.binary.recipes.recipe import Recipe
from autocuda.campaign.sass.runner import PatchRunner
from autocuda.core.errors import Failure
from autocuda.records.samples import BenchmarkInfo
from autocuda.referee.race import race

_FEWEST, _FINALISTS = 4, 3
_FIRST_SHARE = 0.5  # of the time, for one sample of each
_ROUNDS = 8


@dataclass(eq=False)
class Entrant:
    recipe: Recipe | None  # None for the kernel as it was compiled
    scores: list[float] = field(default_factory=list)  # in each round; higher is faster
    failure: str | None = None
    identical: bool = False  # whether its output has been seen to be

    def gain_over(self, other: Entrant) -> float:
        """A logarithm. Of several rounds, the first is left out, as it chose the lucky."""
        gains = [a - b for a, b in zip(self.scores, other.scores, strict=False)]
        return median(gains[1:] or gains)


def race_patches(
    patch_runner: PatchRunner,
    info: BenchmarkInfo,
    others: Sequence[Recipe],
    reference: Entrant,
    entrants: Sequence[Entrant],
    seconds: float,
    progress: Callable[[str], None],
) -> list[Entrant]:
    """The finalists, all bit-identical, the fastest first.

    Raises Failure if the `reference` fails. `others` are the recipes of other kernels.
    An entrant that the time does not reach has no score.
    """
    began, sign = time.monotonic(), 1 if info.better == "higher" else -1

    def run(entrant: Entrant) -> None:
        try:
            values = patch_runner.sample([*others, *filter(None, [entrant.recipe])], info)
            entrant.scores.append(sign * fmean(map(math.log, values.values())))
        except Failure as failure:
            if entrant is reference:
                raise
            entrant.failure = failure.reason

    def is_identical(entrant: Entrant) -> bool:
        if entrant.recipe and not entrant.identical:
            try:
                if differing := patch_runner.differing([*others, entrant.recipe]):
                    entrant.failure = f"the output of {differing[0]} is not bit-identical"
            except Failure as failure:
                entrant.failure = failure.reason
        entrant.identical = not entrant.failure
        return entrant.identical

    def fastest(among: Sequence[Entrant]) -> list[Entrant]:
        sound = [each for each in among if each.scores and not each.failure]
        return sorted(sound, key=lambda each: -median(each.scores))

    def faster_half(running: Sequence[Entrant], number: int) -> list[Entrant]:
        ranked = fastest(running)
        if number == _ROUNDS:
            return ranked
        is_late = time.monotonic() > began + seconds
        places = _FINALISTS if is_late else max(_FINALISTS, len(ranked) // 2)
        return list(islice(filter(is_identical, ranked), places))

    def run_round(running: list[Entrant], number: int) -> None:
        progress(f"racing {len(running)} patches, round {number}")
        place = random.randint(0, len(running))
        for entrant in [*running[:place], reference, *running[place:]]:
            run(entrant)

    for count, entrant in enumerate([reference, *entrants]):
        if count > _FEWEST and time.monotonic() > began + seconds * _FIRST_SHARE:
            break
        progress(f"timing patch {max(count, 1)} of {len(entrants)}")
        run(entrant)
    rounds = range(2, _ROUNDS + 1)
    running = race(faster_half(entrants, 1), run_round, faster_half, rounds, began + seconds)
    return sorted(running, key=lambda each: -each.gain_over(reference))
