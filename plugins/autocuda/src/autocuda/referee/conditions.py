"""A measurement counts only if the card was free and fair to both sides. If not, it is repeated."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

from autocuda.gpu.watch import Disturbed
from autocuda.referee.runner import BenchRunner

ATTEMPTS = 3

Result = TypeVar("Result")


def undisturbed(
    runner: BenchRunner,
    measure: Callable[[], Result],
    notes: list[str],
    is_claim: Callable[[Result], bool] = lambda _: True,
) -> tuple[Result, float]:
    """The result, and the share of the speed-up that clocks which stayed unequal could explain.

    `measure` must start afresh when it is called again. Raises Disturbed if another process keeps
    computing for the limits' `gpu_wait`, or comes back at every attempt. A result that
    claims no gain, on a card that was free just before, is not worth a last pause to make sure.
    """
    watch = runner.shell.watch
    for attempt in range(1, ATTEMPTS + 1):
        try:
            with watch.measuring():
                result = measure()
                if is_claim(result) or attempt > 1 or not watch.began_free:
                    runner.require_free_gpu(thorough=True)
        except Disturbed as why:
            if attempt == ATTEMPTS:
                raise Disturbed(f"{why} in each of {ATTEMPTS} attempts") from None
            runner.close_sessions()
            wait_for_free_gpu(runner)
            notes.append(f"measured again, as {why}")
            continue
        if not (clocks := watch.unequal_clocks()):
            return result, 1.0
        why_not = "the incumbent ran at {:.0f} MHz and the candidate at {:.0f}".format(*clocks)
        notes.append(why_not if attempt == ATTEMPTS else f"measured again, as {why_not}")
        runner.close_sessions()
    assert clocks
    return result, max(1.0, clocks[1] / clocks[0])


def wait_for_free_gpu(runner: BenchRunner) -> None:
    timeout = runner.limits.gpu_wait
    runner.progress("waiting for another process to leave the GPU")
    deadline = time.monotonic() + timeout
    while True:
        try:
            return runner.require_free_gpu(thorough=True)
        except Disturbed as why:
            if time.monotonic() >= deadline:
                raise Disturbed(f"{why}, and went on for {timeout:g} s") from None
