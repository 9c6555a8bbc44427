"""Watches the card while two sides are timed: who else computes on it, and each side's clock."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from autocuda.measure.bench import CANDIDATE, INCUMBENT
from autocuda.measure.gpu import Gpu

CLOCK_TOLERANCE = 0.02
FEWEST_READINGS = 5
_BUSY_PERCENT = 25  # above what a desktop uses
_SETTLING_SECONDS = 1.5  # NVML averages its utilisation over as much as a second


class Disturbed(Exception):
    """A measurement is void, through no fault of the versions."""


class Watch:
    def __init__(self, gpu: Gpu | None) -> None:
        self._gpu = gpu
        self._side: str | None = None
        self._clocks: dict[str, list[tuple[int, bool]]] = {}
        self._idle_others = 0
        self._looked = 0.0

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Reads the clock in the background, for whichever side is being timed."""
        self._clocks, self._idle_others, self._looked = {INCUMBENT: [], CANDIDATE: []}, 0, 0.0
        done = threading.Event()

        def poll() -> None:
            while self._gpu and not done.wait(0.01):
                side = self._side
                if side in self._clocks and (clock := self._gpu.working_clock()):
                    self._clocks[side].append(clock)

        thread = threading.Thread(target=poll, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    @contextmanager
    def timing(self, side: str) -> Iterator[None]:
        self._side = side
        try:
            yield
        finally:
            self._side = None

    def look(self, ours: int, thorough: bool = False) -> None:
        """Raises Disturbed if another process is computing. Call it while `ours` are all idle.

        Processes are counted, since NVML gives the host's ids even inside a container. Those that
        were found idle are looked at again only if `thorough`.
        """
        if not self._gpu or (time.monotonic() < self._looked + 0.25 and not thorough):
            return
        others = (self._gpu.compute_processes() or 0) - ours
        if others > (0 if thorough else self._idle_others):
            deadline = time.monotonic() + _SETTLING_SECONDS
            while (self._gpu.utilisation() or 0) > _BUSY_PERCENT:
                if time.monotonic() > deadline:
                    raise Disturbed("another process was computing on the GPU")
                time.sleep(0.05)
        self._idle_others, self._looked = max(others, 0), time.monotonic()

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
