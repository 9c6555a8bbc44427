"""Runs compilers side by side in a scratch folder, and leaves none behind."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from autocuda.binary import tools
from autocuda.core.cores import cores
from autocuda.core.errors import Refusal
from autocuda.core.futures import as_completed
from autocuda.core.text import decode, one_line

T = TypeVar("T")
U = TypeVar("U")

_ERROR = re.compile(r"\b(error|fatal)\b[^:\n]{0,20}:")


class Compilers:
    def __init__(self, folder: Path, pool: ThreadPoolExecutor, tell: Callable[[str], None]) -> None:
        self._folder, self._pool, self._tell = folder, pool, tell
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock, self._stopped = threading.Lock(), False

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))

    def each(self, doing: str, job: Callable[[T], U], items: Sequence[T]) -> list[U]:
        futures = [self._pool.submit(job, item) for item in items]
        self._tell(f"{doing}: 0 of {len(items)}")
        for count, future in enumerate(as_completed(futures), 1):
            future.result()
            self._tell(f"{doing}: {count} of {len(items)}")
        return [future.result() for future in futures]

    def run(self, command: Sequence[str | Path]) -> str:
        """What it printed. Raises ToolFailed with its first error."""
        with self._lock:
            if self._stopped:
                raise Refusal("The compilers were stopped.")
            # A group of its own, so that one signal reaches the programs that nvcc starts.
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, "TMPDIR": str(self._folder)},
                start_new_session=True,
            )
            self._running.add(child)
        try:
            said = decode(child.communicate(timeout=tools.TIMEOUT)[0])
        except subprocess.TimeoutExpired:
            _kill(child)
            child.communicate()
            raise tools.ToolFailed(f"it took over {tools.TIMEOUT} s to compile") from None
        finally:
            with self._lock:
                self._running.discard(child)
        if child.returncode:
            raise tools.ToolFailed(_first_error(said) or f"exit code {child.returncode}", said)
        return said

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for child in self._running:
                _kill(child)
        self._pool.shutdown(cancel_futures=True)


@contextmanager
def compilers(jobs: int | None, tell: Callable[[str], None]) -> Iterator[Compilers]:
    """`tell` gets the progress."""
    # nvcc hands the folder's path to a shell, and splits it at commas.
    root = None if re.fullmatch(r"[\w./+-]+", tempfile.gettempdir()) else "/tmp"
    with tempfile.TemporaryDirectory(prefix="autocuda-", dir=root) as folder:
        pool = ThreadPoolExecutor(jobs or cores())
        running = Compilers(Path(folder), pool, tell)
        try:
            yield running
        finally:
            running.stop()


def _kill(child: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)


def _first_error(said: str) -> str:
    lines = [line for line in said.splitlines() if line.strip() and not line.startswith("#")]
    first = next((line for line in lines if _ERROR.search(line)), lines[0] if lines else "")
    return one_line(first)[:400]
