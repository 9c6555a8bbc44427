"""Watches the card while two sides are timed: who else computes on it, and each side's clock."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from autocuda.core.background import in_background
from autocuda.gpu.device import Gpu
from autocuda.records.samples import CANDIDATE, INCUMBENT

CLOCK_TOLERANCE = 0.02
FEWEST_READINGS = 5
_BUSY_PERCENT = 25  # above what a desktop uses at rest
_BUSY_DESKTOP_PERCENT = 80  # and at work
_SETTLING_SECONDS = 1.5  # NVML averages its utilisation over as much as a second
_LOOK_SECONDS = 0.25
_PATIENCE = 10  # a measurement goes on this many times as long as a look has paused it


class Disturbed(Exception):
    """A measurement is void, through no fault of the versions."""


def busy(gpu: Gpu, ours: int = 0, wait: bool = True) -> bool:
    """Whether another process keeps the card at work. Call it while `ours` are all idle.

    In a container or WSL2, NVML lists no process from outside, so the utilisation decides.
    Where it gives no utilisation, a listed process is taken to be at work.
    """
    deadline = time.monotonic() + _SETTLING_SECONDS if wait else 0
    while True:
        percent, others = gpu.utilisation(), _others(gpu, ours)
        if percent is None:
            working = bool(others)
        elif gpu.drawing_processes() and not others:
            working = percent > _BUSY_DESKTOP_PERCENT
        else:
            working = percent > _BUSY_PERCENT
        if not working or time.monotonic() > deadline:
            return working
        time.sleep(0.02)


def _others(gpu: Gpu, ours: int) -> int:
    """They are counted, since NVML may give the host's ids inside a container."""
    return max(0, (gpu.compute_processes() or 0) - ours)


class GpuWatch:
    def __init__(self, gpu: Gpu | None) -> None:
        self._gpu = gpu
        self._side: str | None = None
        self._clocks: dict[str, list[tuple[int, bool]]] = {}
        self._idle_others = 0
        self._looked = 0.0
        self._pause_due = 0.0
        self.began_free = False

    def begin(self) -> None:
        """Call it before any work of ours, when one reading shows whether the card is free."""
        self.began_free = not (self._gpu and busy(self._gpu, wait=False))

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Reads the clock in the background, for whichever side is being timed."""
        self._clocks, self._idle_others, self._looked = {INCUMBENT: [], CANDIDATE: []}, 0, 0.0
        self._pause_due = time.monotonic() + 1

        def poll(done: threading.Event) -> None:
            while self._gpu and not done.wait(0.01):
                side = self._side
                if side in self._clocks and (clock := self._gpu.working_clock()):
                    self._clocks[side].append(clock)

        with in_background(poll):
            yield

    @contextmanager
    def timing(self, side: str) -> Iterator[None]:
        self._side = side
        try:
            yield
        finally:
            self._side = None

    def look(self, ours: int, thorough: bool = False) -> None:
        """Raises Disturbed if another process is computing. Call it while `ours` are all idle.

        The card must rest before its utilisation shows others' work alone. So that is read if
        `thorough`, if a new process is listed, and otherwise as often as the pauses allow.
        """
        began = time.monotonic()
        if not self._gpu or (began < self._looked + _LOOK_SECONDS and not thorough):
            return
        others = _others(self._gpu, ours)
        if thorough or others > self._idle_others or began >= self._pause_due:
            if busy(self._gpu, ours):
                raise Disturbed("another process was computing on the GPU")
            ended = time.monotonic()
            self._pause_due = ended + _PATIENCE * (ended - began)
        self._idle_others, self._looked = others, time.monotonic()

    def unequal_clocks(self) -> tuple[float, float] | None:
        """The incumbent's and the candidate's, in MHz, if they differ.

        Under a power cap the hungrier kernel lowers its own clock, which is part of its cost.
        """
        sides = [self._clocks.get(side, []) for side in (INCUMBENT, CANDIDATE)]
        if min(map(len, sides)) < FEWEST_READINGS:
            return None
        before, after = (median(mhz for mhz, _ in readings) for readings in sides)
        capped = any(capped for _, capped in sides[after < before])
        equal = max(before, after) <= min(before, after) * (1 + CLOCK_TOLERANCE)
        return None if equal or capped else (before, after)
