"""A machine runs commands and holds files. Benches reach the outside through nothing else."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from autocuda.measure.lock import FileLock

MAX_LINE_BYTES = 1 << 20

# Once its stdin closes, as it does if the referee dies, this kills a command's group. It holds the
# card's lock until the last thread is gone, so the referee need not wait for a context's teardown.
_WATCHDOG = """read _
kill -s KILL -- "-$1"
while grep -qs '^State:.[^ZX]' /proc/"$1"/task/*/status; do sleep 0.02; done"""


class Process(Protocol):
    def ask(self, line: str | None, timeout: float) -> str:
        """Sends a line, if given, and reads one. Raises TimeoutError or EOFError."""

    def wait(self, timeout: float) -> int:
        """The exit code, negative for a signal. Raises TimeoutError."""

    def kill(self) -> None:
        """Ends the process and all its children, without waiting."""

    def close(self, wait: bool = True) -> None:
        """Kills it. With `wait`, returns only once it has let go of the GPU."""


class Machine(Protocol):
    def start(
        self, command: str, folder: Path, env: Mapping[str, str], log: Path, *, talk: bool = False
    ) -> Process:
        """Starts a shell command. Its output goes to `log`; with `talk`, only its stderr does."""

    def read(self, path: Path, most: int) -> bytes:
        """Up to `most` bytes from the start of a file. Raises FileNotFoundError."""

    def remove(self, path: Path) -> None:
        """Removes a file, if it is there."""

    def move(self, source: Path, target: Path) -> None:
        """Renames a file in one step. Raises FileNotFoundError."""

    def exists(self, path: Path) -> bool: ...

    def reserve(self, gpu: str | None, patience: float) -> bool:
        """Takes the card with this UUID, or the CPU, for measuring. False if it stays busy."""

    def halt(self) -> None:
        """Kills whatever is running, starts nothing more, and frees the card once all is gone."""


class LocalMachine:
    def __init__(self) -> None:
        self._running: set[_LocalProcess] = set()
        self._halted = False
        self._lock = threading.Lock()
        self._card: FileLock | None = None

    def start(
        self, command: str, folder: Path, env: Mapping[str, str], log: Path, *, talk: bool = False
    ) -> Process:
        log.parent.mkdir(parents=True, exist_ok=True)
        with self._lock:
            if self._halted:
                raise KeyboardInterrupt
            self._running = {process for process in self._running if not process.closed}
            lock = self._card.descriptor if self._card else None
            shared = [] if lock is None else [lock]
            process = _LocalProcess(command, folder, {**os.environ, **env}, log, talk, shared)
            self._running.add(process)
        return process

    def read(self, path: Path, most: int) -> bytes:
        with path.open("rb") as file:
            return file.read(min(most, os.fstat(file.fileno()).st_size))

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def move(self, source: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)

    def exists(self, path: Path) -> bool:
        return path.exists()

    def reserve(self, gpu: str | None, patience: float) -> bool:
        # One file for every user and campaign on the machine, and so not under TMPDIR.
        self._card = self._card or FileLock(Path("/tmp") / f"autocuda-{gpu or 'cpu'}.lock")
        return self._card.acquire(patience)

    def halt(self) -> None:
        with self._lock:
            self._halted = True
            for process in self._running:
                process.kill()
            if self._card:
                self._card.release()


class _LocalProcess:
    def __init__(
        self,
        command: str,
        folder: Path,
        env: Mapping[str, str],
        log: Path,
        talk: bool,
        shared: list[int],
    ) -> None:
        self.closed = False
        self._unread = b""
        with log.open("wb") as output:
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", command],
                cwd=folder,
                env=env,
                stdin=subprocess.PIPE if talk else subprocess.DEVNULL,
                stdout=subprocess.PIPE if talk else output,
                stderr=output,
                bufsize=0,
                start_new_session=True,
            )
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "autocuda-watchdog", str(self._child.pid)],
            cwd="/",
            pass_fds=shared,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def ask(self, line: str | None, timeout: float) -> str:
        assert self._child.stdin and self._child.stdout
        if line is not None:
            # A process that has died may have left its reason in the pipe.
            with suppress(BrokenPipeError):
                self._child.stdin.write(os.fsencode(line) + b"\n")
        deadline = time.monotonic() + timeout
        while b"\n" not in self._unread and len(self._unread) < MAX_LINE_BYTES:
            left = max(0.0, deadline - time.monotonic())
            if not select.select([self._child.stdout], [], [], left)[0]:
                raise TimeoutError
            chunk = os.read(self._child.stdout.fileno(), 65536)
            if not chunk:
                raise EOFError
            self._unread += chunk
        reply, _, self._unread = self._unread.partition(b"\n")
        return reply.decode(errors="replace")

    def wait(self, timeout: float) -> int:
        # Popen.wait(timeout) polls, which would add up to 50 ms to every command.
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self.kill()

        timer = threading.Timer(timeout, expire)
        timer.start()
        try:
            code = self._child.wait()
        finally:
            timer.cancel()
        if expired.is_set():
            raise TimeoutError
        return code

    def kill(self) -> None:
        if not self.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)

    def close(self, wait: bool = True) -> None:
        self.kill()
        self.closed = True
        if wait:
            self._child.wait()
            self._watchdog.kill()
            self._watchdog.wait()
        for pipe in (self._child.stdin, self._child.stdout, self._watchdog.stdin):
            if pipe:
                pipe.close()
