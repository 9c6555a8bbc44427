"""The worker's stand-in for a project: the trees that it was sent, its build slots and its logs.

It holds no history and no ledger. Whatever would be written to either is put to the caller.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from autocuda.build.seed.copying import remove_tree
from autocuda.campaign.campaign import Campaign, command_lock
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.edits import Edit
from autocuda.campaign.jobs import Workspace
from autocuda.campaign.pending import Pending
from autocuda.core.files import write_atomically
from autocuda.core.git import Repository
from autocuda.core.lock import FileLock
from autocuda.core.paths import CHECK_LOGS, FOLDER
from autocuda.executors.wire import Message
from autocuda.records.events import AnyEvent, Judgement, TrialEvent
from autocuda.records.ledger import Ledger, LedgerSummary, Record

if TYPE_CHECKING:
    from autocuda.executors.worker import Caller

MOST_REMEMBERED_TREES = 30
_NOTEBOOK = "autocuda-held.json"


def mirrors_git_dir(agent_number: int | None) -> str:
    return f".git/agent-{agent_number}" if agent_number else ".git"


class Mirror(Campaign):
    def __init__(self, request: Message, caller: Caller) -> None:
        root = Path(request["mirror"]).resolve()
        if not (root / ".git/objects").exists():
            form = f"--object-format={'sha1' if len(request['trees'][0]) == 40 else 'sha256'}"
            subprocess.run(["git", "init", "--quiet", "--template=", form, root], check=True)
        super().__init__(Repository(root), request["tag"], request["agent_number"])
        self._caller, self._layout = caller, request["private_layout"]
        git_dir = root / mirrors_git_dir(self.agent_number)
        caller.paths = {str(git_dir): request["git_dir"], str(root): request["root"]}
        self._lock = command_lock(self.home)  # held until the worker ends
        if not self._lock.acquire(0):
            caller.progress("waiting for another command on this project there")
            self._lock.acquire()
        if summary := request["summary"]:  # once the campaign has started
            self.ledger = _CallersLedger(self.common, summary, caller)
        self._sync(request)
        if self.agent_number:
            self._enter_worktree(git_dir, request["head"])
        self._stand_on(request["head"])

    def _enter_worktree(self, git_dir: Path, head: str) -> None:
        """It has a head and a lock of its own, so other agents' jobs run beside this one."""
        for folder in (git_dir, self.worktree):
            folder.mkdir(parents=True, exist_ok=True)
        self.home.make_unlisted_worktree(git_dir, head)
        (self.worktree / ".git").write_bytes(b"gitdir: " + os.fsencode(git_dir))
        self._lock.release()
        self.repo = Repository(self.worktree)
        self._lock = command_lock(self.repo)
        self._lock.acquire()

    def layout_in(self, tree: str) -> bytes:
        """A private one is never written to this machine's disk."""
        return os.fsencode(self._layout) if self._layout else super().layout_in(tree)

    def begin(self, pending: Pending, patch: bytes) -> None:
        self._caller.ask("begin", patch, pending=asdict(pending))

    def conclude(self, pending: Pending, verdict: Judgement) -> TrialEvent:
        answer, head = self._caller.ask("conclude", verdict=verdict)
        self.ledger = _CallersLedger(self.common, answer["summary"], self._caller)
        if answer["summary"]["head"] != pending.base:
            self._stand_on(*self._store([head]))
        if self.agent_number:  # the caller has them, under another number
            remove_tree(self.logs_of(pending.trial))
        record: TrialEvent = answer["record"]
        return record

    def altered_inputs(self) -> list[str]:
        """Those that hold a file which is not as it was sent."""
        return [name for name, files in self._held["inputs"].items() if files != self._dates(files)]

    def forget_files(self) -> None:
        """Removes the copies of the user's untracked files. Any campaign that goes on asks anew."""
        (self.home.git_dir / _NOTEBOOK).unlink(missing_ok=True)
        for path in self.repo.root.iterdir():
            if path.name not in (".git", FOLDER):
                remove_tree(path)

    def _sync(self, request: Message) -> None:
        """Asks for what is missing or spoilt. It notes that only once all of it has come."""
        notebook, extras = self.home.git_dir / _NOTEBOOK, request["extras"]
        self._held: Record = {"trees": [], "extras": None, "inputs": {}}
        with suppress(OSError, ValueError):
            self._held |= json.loads(notebook.read_bytes())
        if lacks := self._held["extras"] != extras or bool(self.altered_inputs()):
            notebook.unlink(missing_ok=True)
        # Another campaign may have had this tag.
        if not (mark := self.common / ".slots" / f"for-{extras}").exists():
            remove_tree(self.common)
            write_atomically(mark, b"")
        if pack := self._caller.ask("sync", trees=self._held["trees"], extras=lacks)[1]:
            self.home.run("unpack-objects", "-q", stdin=pack)
        self._store([os.fsencode(commit) for commit in request["commits"]])
        trees = [*dict.fromkeys([*request["trees"], *self._held["trees"]])][:MOST_REMEMBERED_TREES]
        self._held |= {"trees": trees, "extras": extras}
        if lacks:
            root = self.home.root
            files = {name: [root / name, *(root / name).rglob("*")] for name in request["inputs"]}
            self._held["inputs"] = {name: self._dates(each) for name, each in files.items()}
        write_atomically(notebook, json.dumps(self._held).encode())

    @staticmethod
    def _dates(paths: Iterable[Path | str]) -> dict[str, int]:
        return {str(p): p.stat().st_ctime_ns for p in map(Path, paths) if p.is_file()}

    def _store(self, commits: list[bytes]) -> list[str]:
        """Each is marked as having no parents, so that `git log` in a build works."""
        names = [
            self.home.text("hash-object", "-t", "commit", "-w", "--stdin", stdin=commit)
            for commit in commits
        ]
        shallow = self.home.git_dir / "shallow"
        with FileLock(self.home.git_dir / "autocuda-shallow"):
            known = shallow.read_text().split() if shallow.exists() else []
            if new := set(names) - set(known):
                write_atomically(shallow, "".join(f"{name}\n" for name in [*known, *new]).encode())
        return names

    def _stand_on(self, commit: str) -> None:
        write_atomically(self.repo.git_dir / "HEAD", f"{commit}\n".encode())


class _CallersLedger(Ledger):
    def __init__(self, folder: Path, summary: Record, caller: Caller) -> None:
        super().__init__(folder)
        self._summary, self._caller = LedgerSummary(**summary), caller
        self._summary.sitting["remote"] = None  # from here, it is not

    def summary(self, save: bool = False) -> LedgerSummary:
        return self._summary

    def append(self, record: AnyEvent) -> AnyEvent:
        written: AnyEvent = self._caller.ask("append", record=record)[0]
        return written


class _MirroredConfig(CampaignConfig):
    """The inputs are copies."""

    def altered_inputs(self) -> list[str]:
        assert isinstance(self.campaign, Mirror)
        return self.campaign.altered_inputs()

    def require_inputs_unchanged(self) -> None:
        """The caller has seen to its own, and has sent again any that were spoilt here."""


class MirrorWorkspace(Workspace):
    campaign: Mirror

    def config(self, edit: Edit | None = None) -> CampaignConfig:
        config, repo = _MirroredConfig.of(self.campaign), self.campaign.repo
        if edit:  # as in the caller's working tree
            editable = list(filter(config.layout.is_editable, repo.entries(edit.tree)))
            repo.write_files(edit.tree, editable, self.campaign.staging)
        return replace(config, known_edit=edit)

    def deliver(self, files: list[Path], folder: str) -> list[str]:
        remove_tree(home := self.campaign.folder / folder)
        for number in range(len(files)):
            (home / str(number)).mkdir(parents=True)
        return [str(shutil.copy2(file, home / str(number))) for number, file in enumerate(files)]

    def clear_builds(self, for_good: bool) -> None:
        super().clear_builds(for_good)
        if for_good:
            self.campaign.forget_files()


@contextmanager
def open_mirror(project: Message, caller: Caller) -> Iterator[MirrorWorkspace]:
    mirror = Mirror(project, caller)
    remove_tree(check_logs := mirror.repo.git_dir / CHECK_LOGS)
    try:
        yield MirrorWorkspace(mirror, caller.progress)
    finally:
        caller.ask("collect", check_logs=check_logs.exists())
