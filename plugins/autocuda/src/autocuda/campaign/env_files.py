"""The project's `.env` files, in every version that an open campaign has seen.

A build slot or another machine keeps the version that it was given, so its commands can still
print a key that the user has replaced.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from autocuda.core.files import OWNER_ONLY, write_atomically
from autocuda.core.git import Repository

_NAME = re.compile(r"(?!.*\.(?:example|sample|template|dist)\b)(?:\.env.*|.*\.env)")
_MOST_ENTRIES = 200  # that are looked at in a folder with no tracked file, which may be a data set
_MOST_BYTES = 1 << 20


class EnvFiles:
    def __init__(self, campaign_folder: Path, repo: Repository) -> None:
        root = repo.root
        self._copies = campaign_folder / ".env-files"
        self._folders = root, campaign_folder / ".slots/seed/project", self._copies
        self._repo, self._root, self._campaigns = repo, root, campaign_folder.parent
        self._seen: frozenset[bytes] = frozenset()
        self._listed: list[Path] | None = None

    def versions(self) -> frozenset[bytes]:
        if self._listed is None:
            self._listed = [file for file in self._entries() if _NAME.fullmatch(file.name)]
        at_top = (file for folder in self._folders for file in folder.glob(".env*"))
        for file in {*at_top, *self._listed}:
            with suppress(OSError):
                if file.is_file() and file.stat().st_size <= _MOST_BYTES:
                    self._seen |= {file.read_bytes()}
        return self._seen

    def save(self) -> None:
        """Only the user can read the copies."""
        for data in self.versions():
            if not (copy := self._copies / f".env-{hashlib.sha256(data).hexdigest()}").exists():
                write_atomically(copy, data, OWNER_ONLY)
        self._listed = None  # a long run looks again for new files

    def remove(self) -> None:
        shutil.rmtree(self._copies, ignore_errors=True)

    def _entries(self) -> Iterator[Path]:
        """Git lists a folder that has no tracked file as one entry, and does not walk it."""
        options = "-z", "--cached", "--others", "--directory"
        for name in self._repo.names("ls-files", *options):
            if not name.endswith("/"):
                if ".env" in name:
                    yield self._root / name
            elif not (folder := self._root / name).is_relative_to(self._campaigns):
                yield folder / ".env"
                yield from islice(_breadth_first(folder), _MOST_ENTRIES)


def _breadth_first(top: Path) -> Iterator[Path]:
    for folder in (folders := [top]):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                yield (path := Path(entry))
                if entry.is_dir(follow_symlinks=False):
                    folders.append(path)
