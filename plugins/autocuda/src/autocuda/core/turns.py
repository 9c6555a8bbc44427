"""How the commands of several agents share a card, and the processors beside it."""

from __future__ import annotations

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from autocuda.core.background import in_background
from autocuda.core.lock import FileLock
from autocuda.core.process import Process

IN_A_QUEUE = "waiting for its turn"
WAITING = f"{IN_A_QUEUE} to be timed"
_LOOK_SECONDS = 0.01
_SECONDS_TO_STAND_STILL = 2  # after which a build's referee is taken to be suspended itself
_NICENESS = 10  # for the sake of what is timed on other cards


def card_file(gpu: str | None, kind: str) -> Path:
    """A card is shared by every user and campaign on the machine, whatever their TMPDIR."""
    return Path("/tmp" if gpu else tempfile.gettempdir(), f"autocuda-{gpu or 'cpu'}.{kind}")


class Turns:
    """Builds share one lock. Whoever times takes a second, at which they stop and let go."""

    def __init__(self, gpu: str | None) -> None:
        self._building, self._timing = card_file(gpu, "building"), card_file(gpu, "timing")
        self.waited = 0.0  # seconds, in the queue or with a build standing still
        self._counted_until = 0.0

    @contextmanager
    def waiting(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        now = time.monotonic()
        self.waited += now - max(began, self._counted_until)  # two builds stand still together
        self._counted_until = now

    @contextmanager
    def timing(self) -> Iterator[None]:
        """For the holder of the card."""
        building = FileLock(self._building)
        with FileLock(self._timing):
            try:
                building.acquire(_SECONDS_TO_STAND_STILL)
                yield
            finally:
                building.release()

    @contextmanager
    def giving_way(self, process: Process) -> Iterator[None]:
        timing, building = FileLock(self._timing), FileLock(self._building, shared=True)

        def may_run() -> bool:
            return not timing.is_taken() and building.acquire(0)

        def watch(done: threading.Event) -> None:
            while not done.is_set():
                if not may_run():
                    with process.paused(), self.waiting():
                        building.release()
                        origin = time.monotonic() - process.paused_seconds
                        while not may_run() and not done.wait(_LOOK_SECONDS):
                            process.paused_seconds = time.monotonic() - origin
                done.wait(_LOOK_SECONDS)
            building.release()

        process.lower_priority(_NICENESS)
        with in_background(watch):
            yield
