"""One command on this machine: its output is bounded, and it never outlives the referee."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING
from uuid import uuid4

from autocuda.core.overlay import Namespace, Overlay

if TYPE_CHECKING:
    import psutil

MARK = "AUTOCUDA_COMMAND_"
MAX_LINE_BYTES = 1 << 20
MAX_OUTPUT_BYTES = 256 << 20

# Once its stdin closes, as it does if the referee dies, this kills a command's group, and then
# whatever left the group (ninja's jobs, torchrun's workers) but inherited the command's mark. It
# holds the card's lock until the last thread is gone, so the referee need not wait for a teardown.
_WATCHDOG = """read leader; read _
[ -z "$leader" ] || kill -s KILL -- "-$leader"
while marked=$(grep -lszx "$1" /proc/[0-9]*/environ); [ -n "$marked" ]; do
  for file in $marked; do file=${file#/proc/}; kill -s KILL "${file%/*}"; done
  sleep 0.02
done
while grep -qs '^State:.[^ZX]' /proc/"$leader"/task/*/status; do sleep 0.02; done"""


class Conversation(ABC):
    """A process that answers each line with a line."""

    def __init__(self, orders: IO[bytes] | None, replies: IO[bytes] | None) -> None:
        self._input, self._output, self._unread = orders, replies, b""
        self.closed = False

    def ask(self, line: str | None, timeout: float) -> str:
        assert self._input and self._output
        if line is not None:
            # A process that has died may have left its reason in the pipe.
            with suppress(BrokenPipeError):
                self._input.write(os.fsencode(line) + b"\n")
        deadline = time.monotonic() + timeout
        while b"\n" not in self._unread and len(self._unread) < MAX_LINE_BYTES:
            left = max(0.0, deadline - time.monotonic())
            if not select.select([self._output], [], [], left)[0]:
                raise TimeoutError
            chunk = os.read(self._output.fileno(), 65536)
            if not chunk:
                raise EOFError
            self._unread += chunk
        reply, _, self._unread = self._unread.partition(b"\n")
        return reply.decode(errors="replace")

    @abstractmethod
    def wait(self, timeout: float) -> int:
        """Its exit code. Raises TimeoutError."""

    @abstractmethod
    def kill(self) -> None: ...

    @abstractmethod
    def close(self, wait: bool = True) -> None: ...


class Process(Conversation):
    def __init__(
        self,
        command: str,
        folder: Path,
        env: Mapping[str, str],
        log: Path,
        talk: bool,
        shared: list[int],
        overlays: Sequence[Overlay] = (),
    ) -> None:
        self._namespace = namespace = Namespace(overlays) if overlays else None
        self._cut_short = False
        self.seconds = 0.0
        self.paused_seconds = 0.0  # which whoever pauses it keeps up to date
        mark, output = f"{MARK}{uuid4().hex}", log.open("wb", buffering=0)
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "autocuda-watchdog", f"{mark}=1"],
            cwd="/",
            pass_fds=shared,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        self._began = time.perf_counter()
        self._child = subprocess.Popen(
            ["/bin/sh", "-c", command],
            cwd=None if namespace else folder,
            preexec_fn=namespace.entering(folder) if namespace else None,
            env={**env, mark: "1"},
            stdin=subprocess.PIPE if talk else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if talk else subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )
        super().__init__(self._child.stdin, self._child.stdout)
        if namespace:  # a fork of the referee takes milliseconds, which are not the command's
            self._began = time.perf_counter()
        printed = self._child.stderr or self._child.stdout
        assert self._watchdog.stdin and printed
        self._watchdog.stdin.write(b"%d\n" % self._child.pid)
        self._copier = Copier(printed, output)

    def wait(self, timeout: float) -> int:
        # Popen.wait(timeout) polls, which would add up to 50 ms to every command.
        expired, ended = threading.Event(), threading.Event()

        def expire() -> None:
            granted = 0.0
            while (owed := self.paused_seconds - granted) > 0:
                granted += owed
                if ended.wait(owed):
                    return
            expired.set()
            with _killing_descendants(self._child.pid):  # which may have dropped the mark
                self.kill()

        timer = threading.Timer(timeout, expire)
        try:
            timer.start()  # which waits, so Ctrl-C may well land here
            code = self._child.wait()
            self.seconds = time.perf_counter() - self._began
        finally:
            ended.set()
            timer.cancel()
        if expired.is_set():
            timer.join()
            raise TimeoutError
        self._copier.finish()
        if self._copier.error:
            raise self._copier.error
        return code

    def mount(self, overlays: Sequence[Overlay]) -> None:
        if self._namespace:
            self._namespace.mount(overlays)

    def lower_priority(self, steps: int) -> None:
        with suppress(OSError):
            os.setpriority(os.PRIO_PGRP, self._child.pid, os.nice(0) + steps)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """With all that it has started, also in other groups, as ninja's jobs are."""
        self._signal_group(signal.SIGSTOP)
        others = _descendants(self._child.pid)
        _signal_all(others, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal_all(others, signal.SIGCONT)
            self._signal_group(signal.SIGCONT)

    def has_ended(self) -> bool:
        return self._child.poll() is not None

    def interrupt(self, timeout: float) -> None:
        """Asks it to end, as Ctrl-C would, and then kills all that it started."""
        if not self.has_ended():
            with _killing_descendants(self._child.pid), suppress(TimeoutError):
                self._child.send_signal(signal.SIGINT)
                self.wait(timeout)
        self.kill()

    def kill(self) -> None:
        self._cut_short = True
        self._signal_group(signal.SIGKILL)

    def close(self, wait: bool = True) -> None:
        # A command that ended by itself may leave a server behind on purpose, as sccache does.
        sweep = self._cut_short or self._child.returncode is None
        self._signal_group(signal.SIGKILL)
        self.closed = True
        if wait:
            self._child.wait()
        if not sweep:
            self._watchdog.kill()
        self._copier.finish()
        for pipe in (self._child.stdin, self._child.stdout, self._watchdog.stdin):
            if pipe:
                pipe.close()
        if wait:
            self._watchdog.wait()
        if self._namespace:
            self._namespace.close()

    def _signal_group(self, number: int) -> None:
        if not self.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, number)


class Copier:
    """Copies a pipe into a log. One byte past the limit shows that the rest was dropped."""

    def __init__(self, pipe: IO[bytes], log: IO[bytes]) -> None:
        self.error: OSError | None = None
        self._pipe, self._log, self._room = pipe, log, MAX_OUTPUT_BYTES + 1
        self._ending, self._end = os.pipe()
        self._thread = threading.Thread(target=self._copy, daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """Takes what the pipe holds now; a process that was left behind may never close it."""
        if not self._log.closed:
            os.write(self._end, b".")
            self._thread.join()
            self._log.close()
            self._pipe.close()
            os.close(self._ending)
            os.close(self._end)

    def _copy(self) -> None:
        while True:
            ready = select.select([self._pipe.fileno(), self._ending], [], [])[0]
            if self._ending in ready:
                os.set_blocking(self._pipe.fileno(), False)
            chunk = self._pipe.read(1 << 20) or b""  # as much as a pipe can hold
            self._keep(chunk[: self._room])
            if not chunk or self._ending in ready:
                return

    def _keep(self, data: bytes) -> None:
        self._room -= len(data)
        try:
            while data:
                data = data[self._log.write(data) :]
        except OSError as error:
            self.error, self._room = error, 0


@contextmanager
def _killing_descendants(pid: int) -> Iterator[None]:
    """Those that it has now are killed after the block, even if they are orphans by then."""
    found = _descendants(pid)
    yield
    _signal_all(found, signal.SIGKILL)


def _descendants(pid: int) -> list[psutil.Process]:
    import psutil  # few commands need it

    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def _signal_all(processes: list[psutil.Process], number: int) -> None:
    import psutil

    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
