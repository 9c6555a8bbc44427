"""Locks that the kernel releases when their holder dies, so that none is ever left stale."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path


class FileLock:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.descriptor: int | None = None

    def acquire(self, timeout: float = float("inf")) -> bool:
        """Takes the lock, or keeps it. False if another still holds it after `timeout` seconds."""
        if self.descriptor is not None:
            return True
        descriptor = self._open()
        deadline = time.monotonic() + timeout
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self.descriptor = descriptor
                return True
            if time.monotonic() >= deadline:
                os.close(descriptor)
                return False
            time.sleep(0.02)

    def is_taken(self) -> bool:
        """Whether anyone holds it. Two who ask at once do not take each other for the holder."""
        if not self.path.exists():
            return False
        descriptor = self._open()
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

    def _open(self) -> int:
        # Read-only, and first without O_CREAT, which /tmp refuses on another user's file.
        flags = os.O_RDONLY | os.O_NOFOLLOW
        with suppress(FileNotFoundError):
            return os.open(self.path, flags)
        descriptor = os.open(self.path, flags | os.O_CREAT)
        with suppress(PermissionError):
            os.fchmod(descriptor, 0o444)
        return descriptor
