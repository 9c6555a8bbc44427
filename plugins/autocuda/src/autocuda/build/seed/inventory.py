"""What a folder of the user's holds that a slot cannot take as it is."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

_BUILD_MARKERS = {"CMakeCache.txt", "build.ninja"}
_ENVIRONMENT_MARKERS = {"pyvenv.cfg", "conda-meta"}
_CAMPAIGN_MARKER = ".slots"
_HOST = 2000


@dataclass
class Inventory:
    top: Path
    files: int = 0
    size: int = 0
    links: list[Path] = field(default_factory=list)
    git_files: list[Path] = field(default_factory=list)  # which name a repository elsewhere
    environments: list[Path] = field(default_factory=list)
    left_out: list[Path] = field(default_factory=list)  # build folders, and campaigns
    members: list[str] | None = None  # if it stands for just these files of the folder

    @property
    def paths(self) -> list[Path]:
        return [self.top] if self.members is None else [self.top / name for name in self.members]

    def names(self, source: Path) -> list[str]:
        top = str(self.top.relative_to(source))
        if self.members is None:
            return [top]
        return self.members if top == "." else [f"{top}/{name}" for name in self.members]

    @classmethod
    def take_all(cls, source: Path, names: Iterable[str], wanted: list[Path]) -> list[Inventory]:
        """One for each; but a host of files in one folder share one, as that is far quicker."""
        by_folder, found = defaultdict[str, set[str]](set), []
        for name in names:
            folder, _, last = name.rpartition("/")
            by_folder[folder].add(last)
        for folder, own in by_folder.items():
            if len(own) > _HOST:
                host = cls(source / folder, members=(members := []))
                for entry in listing(host.top):
                    if entry.name in own and entry.is_file(follow_symlinks=False):
                        host._count(entry)
                        members.append(entry.name)
                own.difference_update(members)
                found += [host] if members else []
            paths = filter(os.path.lexists, (source / folder / name for name in sorted(own)))
            found += [cls.take(path, wanted) for path in paths]
        return found

    @classmethod
    def take(cls, top: Path, wanted: list[Path]) -> Inventory:
        """A build folder names the user's sources, so it is left out unless it holds one wanted."""
        found = cls(top)
        if top.is_symlink() or not top.is_dir():
            found._count(top)
            return found
        folders = [top]
        while folders:
            folder = folders.pop()
            entries = list(listing(folder))
            names = {entry.name for entry in entries}
            is_build = bool(names & _BUILD_MARKERS) and not touches(folder, wanted)
            if names & _ENVIRONMENT_MARKERS:
                found.environments.append(folder)
            is_cache = folder.name == "__pycache__" and not found.in_environment(folder)
            if is_cache or is_build or _CAMPAIGN_MARKER in names:
                found.left_out.append(folder)
                continue
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(Path(entry))
                else:
                    found._count(entry)
        return found

    def in_environment(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.environments))

    def _count(self, entry: Path | os.DirEntry[str]) -> None:
        self.files += 1
        if entry.is_symlink():
            self.links.append(Path(entry))
        elif entry.is_file():
            with suppress(FileNotFoundError):
                self.size += entry.stat().st_size
            if entry.name == ".git":
                self.git_files.append(Path(entry))


def listing(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    """Nothing, for a folder that is gone or that the user may not read."""
    with (
        suppress(FileNotFoundError, NotADirectoryError, PermissionError),
        os.scandir(folder) as all,
    ):
        yield from all


def mount_points() -> list[Path]:
    def unescaped(field: bytes) -> str:
        return os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), field))

    rows = Path("/proc/self/mountinfo").read_bytes().splitlines()
    return [Path(unescaped(row.split(b" ")[4])) for row in rows]


def touches(folder: Path, wanted: list[Path]) -> bool:
    return any(path.is_relative_to(folder) or folder.is_relative_to(path) for path in wanted)
