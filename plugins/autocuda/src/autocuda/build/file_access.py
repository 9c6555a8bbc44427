"""Which files of a build slot a benchmark's commands read, as the kernel reports it.

A layout does not say whether a source is compiled by `build`, or read while the benchmark runs.
"""

from __future__ import annotations

import ctypes
import json
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from autocuda.core.files import write_atomically
from autocuda.core.lock import FileLock
from autocuda.core.paths import JOURNAL

MOST_WATCHES = 50_000

# IN_ACCESS, and IN_CLOSE_NOWRITE for a file that is only mapped. With IN_ONESHOT a file's later
# reads cost nothing, so the side that is watched is not slowed.
_READ, _ONCE, _OVERFLOW = 0x1 | 0x10, 0x80000000, 0x4000
_EVENT = struct.Struct("iI8x")  # the watch of a file adds no name


class Opened(NamedTuple):
    files: list[str]  # from the slot's home; links are all there, as their use cannot be seen
    complete: bool  # whether it has been watched since the baseline, with no gap


class Reads:
    """Gathers over a whole campaign, since `make run`, say, reads a source only when it is new."""

    def __init__(self, campaign_folder: Path, can_hear: Callable[[], bool] = lambda: True) -> None:
        self._path, self._can_hear = campaign_folder / "opened.json", can_hear

    def of(self, benchmark: str) -> Opened:
        return self._all().get(benchmark, Opened([], False))

    def sources_of(self, benchmark: str) -> Opened:
        """What its build reads, and what its runs read that its build did not write."""
        known, unknown = self._all(), Opened([], False)
        built, own = (known.get(f"{benchmark} {key}", unknown) for key in ("build", "products"))
        files = {*built.files, *known.get(benchmark, unknown).files} - set(own.files)
        return Opened(sorted(files), built.complete and own.complete)

    def building(self, home: Path, benchmarks: list[str]) -> AbstractContextManager[None]:
        return self.watching(home, [f"{name} build" for name in benchmarks])

    @contextmanager
    def building_first(self, home: Path, benchmark: str) -> Iterator[None]:
        """For a build from scratch, with no other under way there."""
        before = _dates(home)
        with self.watching(home, [f"{benchmark} build"], first=True):
            yield
        written = [name for name, date in _dates(home).items() if before.get(name) != date]
        self._note([f"{benchmark} products"], Opened(written, True), first=True)

    @contextmanager
    def watching(self, home: Path, benchmarks: list[str], first: bool = False) -> Iterator[None]:
        """Notes what is read under `home` meanwhile. `first` is for the baseline."""
        if not benchmarks:
            yield
            return
        watch = FileWatch([home], deaf=not self._can_hear())
        try:
            yield
        finally:
            read = [*map(Path, watch.close()), *watch.links]
            # So that a verdict can still describe the programs.
            read += [Path(path) for path in watch.unseen if os.access(path, os.X_OK)]
            files = [str(_source_of(path).relative_to(home)) for path in read]
            files = [name for name in files if name != JOURNAL]  # which the referee reads
            self._note(benchmarks, Opened(files, watch.complete), first)

    def _note(self, benchmarks: list[str], seen: Opened, first: bool) -> None:
        with FileLock(self._path.with_name(".opened.lock")):  # candidates are built side by side
            known = self._all()
            merged = dict(known)
            for name in benchmarks:
                earlier = Opened([], True) if first else known.get(name, Opened([], False))
                files = sorted({*earlier.files, *seen.files})
                merged[name] = Opened(files, earlier.complete and seen.complete)
            if merged != known:
                write_atomically(self._path, json.dumps(merged).encode())

    def _all(self) -> dict[str, Opened]:
        with suppress(OSError, ValueError, TypeError, AttributeError):
            saved = json.loads(self._path.read_bytes())
            return {name: Opened(list(files), whole) for name, (files, whole) in saved.items()}
        return {}


class FileWatch:
    """Which of these files, or of those in these folders, are read until it is closed.

    A link's use cannot be seen. Each of `wholes` counts as one file, which is read if any part of
    its value is. A `deaf` one is told of no read, as under an overlay before Linux 6.5.
    """

    def __init__(
        self, paths: Iterable[Path], wholes: Mapping[str, str] | None = None, deaf: bool = False
    ) -> None:
        self._libc = ctypes.CDLL(None)
        self._descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        # Hard links share a watch. Each file comes with the path that it is reported as.
        self._watched: dict[int, list[tuple[str, str]]] = {}
        self._unseen: list[str] = []
        self.links: list[Path] = []
        self.complete, self._deaf = True, deaf
        for path in paths:
            self._add(path)
        # These come last, since an environment's thousands of files may use the watches up.
        for name, whole in (wholes or {}).items():
            if self._is_full():
                self._unseen.append(name)
            else:
                self._add(Path(whole), name)

    @property
    def unseen(self) -> list[str]:
        return [*dict.fromkeys(self._unseen)]

    def close(self) -> list[str]:
        read: list[str] = []
        if self._descriptor >= 0:
            read = self._fired()
            if self._deaf or not self._is_heard():
                self._lose_sight()
            os.close(self._descriptor)
        return [*dict.fromkeys(read)]

    def _add(self, entry: Path | os.DirEntry[str], name: str | None = None) -> None:
        path = os.fspath(entry)
        if name and self._unseen[-1:] == [name]:  # there may be millions more behind that link
            return
        if entry.is_symlink():
            self.links += [] if name else [Path(path)]
        elif entry.is_dir():
            try:
                for child in list(os.scandir(path)):
                    self._add(child, name)
            except OSError:
                self.complete = False
        elif entry.is_file():
            watch, events = -1, ctypes.c_uint32(_READ | _ONCE)
            if not self._is_full():
                watch = self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), events)
            if watch >= 0:
                self._watched.setdefault(watch, []).append((path, name or path))
            else:
                self.complete = False
                self._unseen.append(name or path)

    def _is_full(self) -> bool:
        self.complete &= (has_room := len(self._watched) < MOST_WATCHES)
        return not has_room

    def _lose_sight(self) -> None:
        self.complete = False
        self._unseen += [name for files in self._watched.values() for _, name in files]

    def _fired(self) -> list[str]:
        paths = []
        with suppress(BlockingIOError):
            while events := os.read(self._descriptor, 1 << 16):
                for watch, mask in _EVENT.iter_unpack(events):
                    if mask & _OVERFLOW:
                        self._lose_sight()
                    named = self._watched.pop(watch, [])  # a file that is deleted loses its watch
                    paths += [name for _, name in named] if mask & _READ else []
        return paths

    def _is_heard(self) -> bool:
        """Some file systems take a watch and never report."""
        for files in self._watched.values():
            with suppress(OSError):
                Path(files[0][0]).open("rb").close()
                return bool(self._fired())
        return True


def _dates(home: Path) -> dict[str, int]:
    paths = (Path(folder, name) for folder, _, names in os.walk(home) for name in names)
    return {str(path.relative_to(home)): path.lstat().st_mtime_ns for path in paths}


def _source_of(path: Path) -> Path:
    """Python reads its bytecode in place of the source, and the bytecode holds a date."""
    if path.parent.name == "__pycache__" and path.suffix == ".pyc":
        return path.parent.with_name(f"{path.name.partition('.')[0]}.py")
    return path
