"""A lasting process that has loaded PyTorch, and forks a server for each session.

It never touches the GPU, and never runs a solution. So nothing that one candidate did reaches the
next. Between commands one child may *stand by*, with its context and the incumbent loaded.
"""

from __future__ import annotations

import ctypes
import json
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from autocuda.core.lock import FileLock
from autocuda.core.warm import STANDBY_SUFFIX, idle_seconds

_LIFE = 6  # it outlasts its standby so many times, as it holds no part of the card
_YIELDING_SECONDS = 2  # after which a standby leaves the card to the campaign that has taken it
_LONGEST_WARM_UP = 300
_MOST_BYTES = 1 << 20
_PARENTS_DEATH_SIGNAL = 1


@dataclass
class _Child:
    pid: int
    control: socket.socket
    held: list[int] = field(default_factory=list)  # a referee's lock on the card

    def has_ended(self) -> bool:
        return bool(os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))

    def end(self) -> int:
        for kill in (os.kill, os.killpg):
            with suppress(ProcessLookupError, PermissionError):
                kill(self.pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        self.control.close()
        while self.held:
            os.close(self.held.pop())
        return code


class Keeper:
    """In a child, `prepare` makes a server that has loaded a module. `serve` takes that or None."""

    def __init__(
        self, given: str, prepare: Callable[[Path], Any], serve: Callable[[Any], int]
    ) -> None:
        descriptor, _, path = given.partition(" ")
        self._listener, self._path = socket.socket(fileno=int(descriptor)), Path(path)
        self._prepare, self._serve, self._idle = prepare, serve, idle_seconds(os.environ)
        self._sessions: dict[socket.socket, _Child] = {}
        self._standby: _Child | None = None
        self._wanted: Path | None = None  # the module with which to stand by
        self._card: FileLock | None = None
        self._used = self._card_was_free = time.monotonic()

    def run(self) -> None:
        """Until it has been idle for long, or its socket is removed with the campaign's builds."""
        with suppress(FileNotFoundError):
            own = self._path.stat().st_ino
            while self._path.stat().st_ino == own and self._idle_for() < _LIFE * self._idle:
                self._step()
        for child in filter(None, [self._standby, *self._sessions.values()]):
            child.end()

    def _idle_for(self) -> float:
        return 0 if self._sessions else time.monotonic() - self._used

    def _step(self) -> None:
        standby = [self._standby.control] if self._standby else []
        pause = 0.05 if self._sessions or self._wanted else 0.25
        ready = select.select([self._listener, *self._sessions, *standby], [], [], pause)[0]
        for connection, child in list(self._sessions.items()):
            if connection in ready or child.has_ended():
                code, self._used = self._sessions.pop(connection).end(), time.monotonic()
                with connection, suppress(OSError):
                    connection.send(b"%d" % code)
        if self._standby:
            self._watch_standby(self._standby, has_spoken=standby[0] in ready)
        if self._listener in ready:
            with suppress(OSError, ValueError):
                self._accept()
        elif self._wanted and self._card and not self._sessions and self._card.acquire(0):
            self._standby, self._wanted = self._fork(self._wanted), None

    def _watch_standby(self, child: _Child, has_spoken: bool) -> None:
        """It warms up under the card's lock, which it needs no more once it has spoken."""
        assert self._card
        now, has_failed = time.monotonic(), has_spoken and not child.control.recv(16)
        if has_spoken:
            self._card.release()
            self._used = now
        is_warming = self._card.descriptor is not None
        if is_warming or not self._card.is_taken():
            self._card_was_free = now
        is_late = now - self._used > (_LONGEST_WARM_UP if is_warming else self._idle)
        if has_failed or is_late or now - self._card_was_free > _YIELDING_SECONDS:
            self._drop_standby()

    def _drop_standby(self) -> None:
        if self._standby and self._card:
            self._standby.end()
            self._card.release()
        self._standby = self._wanted = None

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        message, descriptors, _, _ = socket.recv_fds(connection, _MOST_BYTES, 8)
        request, self._used = json.loads(message), time.monotonic()
        if "stand_by" in request:
            connection.close()
            self._drop_standby()
            self._wanted, self._card = Path(request["stand_by"]), FileLock(Path(request["card"]))
            return
        if request["env"].get("AUTOCUDA_CAPTURE") or (self._card and self._card.descriptor):
            self._drop_standby()
        child, self._standby, self._wanted = self._standby or self._fork(None), None, None
        child.held, self._sessions[connection] = descriptors[3:], child
        try:
            socket.send_fds(child.control, [message], descriptors[:3])
        finally:
            for descriptor in descriptors[:3]:
                os.close(descriptor)

    def _fork(self, module: Path | None) -> _Child:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        if not (pid := os.fork()):
            self._be_a_server(theirs, module)
        theirs.close()
        return _Child(pid, ours)

    def _be_a_server(self, control: socket.socket, module: Path | None) -> NoReturn:
        code = 1
        try:
            os.setsid()
            ctypes.CDLL(None).prctl(_PARENTS_DEATH_SIGNAL, signal.SIGKILL)
            _drop_inherited(but=control.fileno())
            server, waiting = None, FileLock(self._path.with_suffix(STANDBY_SUFFIX))
            if module:
                waiting.acquire(1)
                server = self._prepare(module)
                sys.stdout.flush()
                control.send(b"ready")
            message, descriptors, _, _ = socket.recv_fds(control, _MOST_BYTES, 3)
            waiting.release()
            for number, descriptor in enumerate(descriptors):
                os.dup2(descriptor, number)
                os.close(descriptor)
            os.environ.update(json.loads(message)["env"])
            code = self._serve(server)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)


def _drop_inherited(but: int) -> None:
    """Another session's pipes and locks would stay open for as long as this process lives.

    Each number stays taken, since an object of the keeper's may yet close it.
    """
    nothing = os.open(os.devnull, os.O_RDONLY)
    for link in list(Path("/proc/self/fd").iterdir()):
        with suppress(OSError):
            target = os.readlink(link)  # noqa: PTH115
            is_the_keepers = target.startswith(("socket:", "pipe:")) or target.endswith(".lock")
            if is_the_keepers and int(link.name) not in (0, 1, 2, but):
                os.dup2(nothing, int(link.name), inheritable=False)
