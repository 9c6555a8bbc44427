"""Locks that the kernel releases when their holder dies, so that none is ever left stale."""

import fcntl
import os
import platform
import struct
import time
from contextlib import suppress
from pathlib import Path

_POLL_SECONDS = 0.02
_SECONDS_TO_TAKE_A_TURN = 2


class FileLock:
    def __init__(self, path: Path, shared: bool = False) -> None:
        self.path, self._mode = path, fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        self.descriptor: int | None = None

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()

    def acquire(self, timeout: float = float("inf")) -> bool:
        """Takes the lock, or keeps it. False if another still holds it after `timeout` seconds."""
        if self.descriptor is not None:
            return True
        descriptor = _open(self.path)
        deadline = time.monotonic() + timeout
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, self._mode | fcntl.LOCK_NB)
                self.descriptor = descriptor
                return True
            if time.monotonic() >= deadline:
                os.close(descriptor)
                return False
            time.sleep(_POLL_SECONDS)

    def is_taken(self) -> bool:
        """Whether anyone holds it. Two who ask at once do not take each other for the holder."""
        if not self.path.exists():
            return False
        descriptor = _open(self.path)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
        return False

    def release(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None


class FairLock(FileLock):
    """Those who wait get it in the order in which they came.

    Each holds a read lock on one byte of a second file, at the time of its coming. So a place in
    the queue needs no right to write, and ends with its process.
    """

    def acquire(self, timeout: float = float("inf")) -> bool:
        if self.descriptor is not None:
            return True
        queue, ticket = _open(self.path.with_name(f"{self.path.name}.queue")), time.time_ns()
        held_at = time.monotonic()
        deadline = held_at + timeout
        try:
            fcntl.lockf(queue, fcntl.LOCK_SH, 1, ticket)
            while True:
                now, is_first = time.monotonic(), not _is_locked_before(queue, ticket)
                held_at = now if not is_first and self.is_taken() else held_at
                # One who is ahead may have been suspended.
                if (is_first or now > held_at + _SECONDS_TO_TAKE_A_TURN) and super().acquire(0):
                    return True
                if now >= deadline:
                    return False
                time.sleep(_POLL_SECONDS)
        finally:
            os.close(queue)


def _is_locked_before(descriptor: int, byte: int) -> bool:
    """macOS orders the fields of `struct flock` differently."""
    form, fields, kind = "hhqqi", (fcntl.F_WRLCK, 0, 0, byte, 0), 0
    if platform.system() == "Darwin":
        form, fields, kind = "qqihh", (0, byte, 0, fcntl.F_WRLCK, 0), 3
    found = fcntl.fcntl(descriptor, fcntl.F_GETLK, struct.pack(f"{form}0q", *fields))
    return bool(struct.unpack_from(form, found)[kind] != fcntl.F_UNLCK)


def _open(path: Path) -> int:
    # Read-only, and first without O_CREAT, which /tmp refuses on another user's file.
    flags = os.O_RDONLY | os.O_NOFOLLOW
    with suppress(FileNotFoundError):
        return os.open(path, flags)
    descriptor = os.open(path, flags | os.O_CREAT)
    with suppress(PermissionError):
        os.fchmod(descriptor, 0o444)
    return descriptor
