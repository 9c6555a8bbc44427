"""Starts commands on this machine, and reserves its card for measuring."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from autocuda.core.lock import FairLock
from autocuda.core.overlay import Overlay
from autocuda.core.process import Conversation, Process
from autocuda.core.turns import Turns, card_file
from autocuda.core.warm import Keeper, KeptProcess, idle_seconds

Started = TypeVar("Started", bound=Conversation)


class Machine:
    def __init__(self, turns: Turns | None = None) -> None:
        """With `turns`, it is one of several agents' commands that share a card."""
        self.turns = turns
        self._running: set[Conversation] = set()
        self._halted = False
        self._lock = threading.Lock()
        self._card: FairLock | None = None

    def start(
        self,
        command: str,
        folder: Path,
        env: Mapping[str, str],
        log: Path,
        *,
        talk: bool = False,
        overlays: Sequence[Overlay] = (),
    ) -> Process:
        """Starts a shell command. Its output goes to `log`; with `talk`, only its stderr does."""
        return self._track(
            lambda shared: Process(
                command, folder, {**os.environ, **env}, log, talk, shared, overlays
            ),
            log,
        )

    def start_warm(self, server: Path, env: Mapping[str, str], log: Path) -> KeptProcess | None:
        """Through the server's keeper. None if the user wants none, or a sandbox allows none."""
        if idle_seconds(whole := {**os.environ, **env}):
            with suppress(OSError):
                return self._track(partial(KeptProcess, Keeper(server, whole), whole, log), log)
        return None

    def stand_by(self, server: Path, env: Mapping[str, str], module: Path) -> None:
        """Once the card is free, a server loads this module and waits for the next command."""
        if self._card and not self.turns and idle_seconds(whole := {**os.environ, **env}):
            request = {"stand_by": str(module), "card": str(self._card.path)}
            with suppress(OSError):
                Keeper(server, whole).send(request, []).close()

    def _track(self, start: Callable[[list[int]], Started], log: Path) -> Started:
        log.parent.mkdir(parents=True, exist_ok=True)
        with self._lock:
            if self._halted:
                raise KeyboardInterrupt
            self._running = {process for process in self._running if not process.closed}
            lock = self._card.descriptor if self._card else None
            self._running.add(process := start([] if lock is None else [lock]))
        return process

    def reserve(self, gpu: str | None, timeout: float) -> bool:
        """Takes the card with this UUID, or else the CPU. False if it stays busy."""
        self._card = self._card or FairLock(card_file(gpu, "lock"))
        with self.turns.waiting() if self.turns else nullcontext():
            return self._card.acquire(timeout)

    def timing(self) -> AbstractContextManager[None]:
        """Other agents' builds stand still meanwhile."""
        return self.turns.timing() if self.turns else nullcontext()

    def giving_way(self, process: Process) -> AbstractContextManager[None]:
        """It stands still while another agent's candidate is timed."""
        has_card = self._card and self._card.descriptor is not None
        return self.turns.giving_way(process) if self.turns and not has_card else nullcontext()

    def release(self) -> None:
        """Frees the card, once the commands that were started under the reservation are gone."""
        if self._card:
            self._card.release()

    def halt(self) -> None:
        """Kills whatever is running, starts nothing more, and frees the card."""
        with self._lock:
            self._halted = True
            for process in self._running:
                process.kill()
            self.release()
