"""Keeps a worker's copy of a project up to date, and brings the results back."""

from __future__ import annotations

import hashlib
import os
import re
import uuid
from pathlib import Path

from autocuda.core.files import write_atomically
from autocuda.core.git import Repository
from autocuda.core.lock import FileLock
from autocuda.executors import upload
from autocuda.executors.ssh import Ssh
from autocuda.records.events import SlotSources

UPLOAD_FOLDER = ".slots/upload"  # in a campaign's folder


class Sync:
    def __init__(
        self, ssh: Ssh, repo: Repository, campaign_folder: Path, sources: SlotSources
    ) -> None:
        self._ssh, self._repo, self._upload = ssh, repo, campaign_folder / UPLOAD_FOLDER
        self.mirror = f"projects/{_mirror_name(repo)}"
        with FileLock(repo.git_dir / "autocuda-upload"):  # several agents may find it missing
            self.notes = upload.gather(repo, sources, self._upload)

    @property
    def upload_date(self) -> int:
        return self._upload.stat().st_mtime_ns

    def send_untracked(self) -> None:
        spared = "--exclude=.git", "--filter=P /experiments/***"
        options = "--checksum", "--delete", "--copy-unsafe-links", *spared
        self._ssh.push(self._upload, self.mirror, *options)

    def pack(self, trees: list[str], held: list[str]) -> bytes:
        """The git objects of these trees that the worker lacks."""
        if not (wanted := [tree for tree in trees if tree not in held]):
            return b""
        known = [f"^{tree}" for tree in held if re.fullmatch("[0-9a-f]+", tree)]
        revisions = "".join(f"{each}\n" for each in wanted + known).encode()
        listed = self._repo.run(
            "rev-list", "--objects", "--ignore-missing", "--stdin", stdin=revisions
        )
        return self._repo.run("pack-objects", "-q", "--stdout", stdin=listed)

    def download(self, folder: Path, *options: str) -> None:
        self._ssh.pull(f"{self.mirror}/{folder.relative_to(self._repo.root)}", folder, *options)


def _mirror_name(repo: Repository) -> str:
    """Apart from every other checkout's, also from a copy's and from another user's."""
    if not (token := repo.git_dir / "autocuda-mirror").exists():
        write_atomically(token, uuid.uuid4().hex.encode())
    digest = hashlib.sha256(token.read_bytes() + os.fsencode(repo.root)).hexdigest()[:12]
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', repo.root.name)[:40]}-{digest}"
