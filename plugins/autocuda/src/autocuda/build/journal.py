"""What commands have written in a slot. Lent files cost nothing here until one is written."""

from __future__ import annotations

import json
import os
import stat
from contextlib import suppress
from pathlib import Path

from autocuda.build.seed.inventory import listing
from autocuda.build.seed.manifest import OUTSIDE, PLANTED, PROJECT
from autocuda.core.files import write_atomically
from autocuda.core.overlay import is_opaque
from autocuda.core.paths import JOURNAL

State = dict[str, str]
"""By name from the slot's home: a mark that no write leaves as it was, or PLAIN_FOLDER."""

PLAIN_FOLDER = ""
UNSEEN = (".git", "__pycache__", ".torch-extensions")  # their own tools keep these current


class Journal:
    """`state` is the slot as checkouts and builds have left it. Any other write is a run's."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self.state: State = {}
        self.built: set[str] = set()  # what a build or `setup` has written or removed

    @classmethod
    def read(cls, home: Path) -> Journal:
        journal = cls(home)
        with suppress(FileNotFoundError):
            journal.state, built = json.loads((home / JOURNAL).read_bytes().partition(b"\n")[2])
            journal.built = set(built)
        return journal

    def write(self) -> None:
        entries = json.dumps([self.state, list(self.built)]).encode()
        write_atomically(self._home / JOURNAL, _heading(self._home) + entries)

    def take_in(self, before: State, after: State, built: bool) -> None:
        names = differences(before, after)
        for name in names:
            if name in after:
                self.state[name] = after[name]
            else:
                self.state.pop(name, None)
        self.built = self.built | names if built else self.built - names


def has_journal(home: Path) -> bool:
    """One that still holds: a copy of the slot, or a `chown -R`, changes every mark."""
    with suppress(OSError), (home / JOURNAL).open("rb") as file:
        return file.readline() == _heading(home)
    return False


def scan(home: Path) -> State:
    state: State = {}
    folders = [PROJECT, OUTSIDE]
    while folders:
        for entry in listing(f"{home}/{(folder := folders.pop())}"):
            if entry.name in UNSEEN:
                continue
            name = f"{folder}/{entry.name}"
            if entry.is_dir(follow_symlinks=False):
                folders.append(name)
                state[name] = "opaque" if is_opaque(entry.path) else PLAIN_FOLDER
            else:
                try:  # noqa: SIM105  (`suppress` is slower, and this runs for every file)
                    state[name] = _mark(entry.stat(follow_symlinks=False))
                except OSError:
                    pass
    return state


def differences(before: State, after: State) -> set[str]:
    return {name for name, _ in before.items() ^ after.items()}


def _mark(status: os.stat_result) -> str:
    """An overlay's whiteouts are links to one device, so each new one redates them all."""
    is_whiteout = stat.S_ISCHR(status.st_mode)
    return "whiteout" if is_whiteout else f"{status.st_ctime_ns} {status.st_size}"


def _heading(home: Path) -> bytes:
    return b"%d\n" % (home / PLANTED).stat().st_ctime_ns
