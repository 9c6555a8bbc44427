"""A campaign on disk: its branch, its ledger, its lock, and recovery after a kill."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from autocuda.campaign.backups import Backups
from autocuda.campaign.env_files import EnvFiles
from autocuda.campaign.message import commit_message
from autocuda.campaign.pending import INTERRUPTED, Pending, trial_record
from autocuda.campaign.private_layout import PrivateLayout
from autocuda.campaign.secret_checks import require_none_added
from autocuda.core.errors import Refusal
from autocuda.core.files import OWNER_ONLY, write_atomically
from autocuda.core.git import GitError, Repository
from autocuda.core.lock import FileLock
from autocuda.core.paths import (
    AGENTS,
    FOLDER,
    LAYOUT_FILE,
    WORKTREE,
    agent_folder_around,
    campaign_folder_of,
)
from autocuda.core.redaction import Secrets
from autocuda.records.events import Judgement, TrialEvent
from autocuda.records.ledger import Ledger
from autocuda.records.limits import KEPT

BRANCH_PREFIX = "experiment/"
RUN_LOCK = "autocuda-run-"


class Campaign:
    """`home` is the user's checkout, which holds the ledger and the data that builds need.

    `repo` is where edits are made: the same, unless the campaign has a worktree of its own.
    One of several agents has a worktree and a `folder` to itself, inside the `common` folder.
    """

    def __init__(self, repo: Repository, tag: str, agent_number: int | None = None) -> None:
        self.home, self.tag, self.agent_number = home_of(repo), tag, agent_number
        self.whole = self  # as against one agent's view of it
        self.branch = BRANCH_PREFIX + tag
        self.ref = f"refs/heads/{self.branch}"
        self.common = self.home.root / FOLDER / tag
        self.folder = self.common / AGENTS / str(agent_number) if agent_number else self.common
        self.worktree = self.folder.resolve() / WORKTREE
        self.repo = self.home
        if (self.worktree / ".git").exists():
            self.repo = repo if repo.root == self.worktree else Repository(self.worktree)
        self.ledger = Ledger(self.common, lambda: self.secrets)
        self.env_files = EnvFiles(self.common, self.home)
        self._secrets: dict[frozenset[bytes], Secrets] = {}  # by the versions of the `.env` files
        self.backups = Backups(self.common)
        self.private_layout = PrivateLayout(self.common, self.home.root)
        self.staging = self.folder / ".staging"
        self.scratch = self.folder / "scratch"  # the one place here where an agent may write
        self._pending = self.folder / "pending.json"

    @classmethod
    def current(cls, repo: Repository) -> Campaign | None:
        """The campaign whose branch is checked out, or whose agent has this worktree."""
        if (own := agent_folder_around(repo.root)) and own / WORKTREE == repo.root:
            from autocuda.campaign.agents import AgentCampaign  # a subclass

            whole = cls(repo, campaign_folder_of(own).name)
            return AgentCampaign(whole, int(own.name)) if whole.ledger.path.exists() else None
        branch = repo.branch() or ""
        campaign = cls(repo, branch.removeprefix(BRANCH_PREFIX))
        return campaign if branch == campaign.branch and campaign.ledger.path.exists() else None

    @classmethod
    def find(cls, repo: Repository, tag: str | None = None) -> Campaign:
        """The named campaign, or the current one, or else the one that was last written to."""
        campaign = cls.current(repo) if tag is None or agent_folder_around(repo.root) else None
        if campaign and tag in (None, campaign.tag):
            return campaign
        ledgers = sorted(
            (home_of(repo).root / FOLDER).glob("*/ledger.jsonl"), key=lambda p: p.stat().st_mtime
        )
        tags = [ledger.parent.name for ledger in ledgers]
        tag = tag and tag.removeprefix(BRANCH_PREFIX)
        branch = BRANCH_PREFIX + tag if tag else repo.branch() or ""
        recorded = branch.removeprefix(BRANCH_PREFIX) in tags
        if branch.startswith(BRANCH_PREFIX) and not recorded and repo.resolve(branch):
            raise Refusal(
                f"{branch} has no ledger in {FOLDER}/, so its campaign cannot go on. Its commits "
                "are safe: merge them, or run `autocuda start` on it to build on them."
            )
        if not tags:
            raise Refusal("This project has no campaign yet. Run `autocuda start`.")
        if tag is not None and tag not in tags:
            raise Refusal(f"There is no campaign {tag}. Choose from: {', '.join(tags)}.")
        return cls(repo, tag or tags[-1])

    def trial_folder(self, number: int) -> Path:
        return self.common / "trials" / f"{number:04}"

    def logs_of(self, number: int) -> Path:
        """While the trial is under way. An agent's is numbered for good only with its verdict."""
        return self.folder / "trials" / f"{number:04}"

    def patch_path(self, number: int) -> Path:
        return self.trial_folder(number) / "change.patch"

    def patch(self, number: int) -> bytes:
        """As it applies, with nothing masked."""
        exact = self.backups.patch_path(number)
        return (exact if exact.exists() else self.patch_path(number)).read_bytes()

    def layout_in(self, tree: str) -> bytes:
        """The tree's layout, unless the campaign's is a private one."""
        if digest := self.ledger.summary().start.get("private_layout"):
            return self.private_layout.read(digest)
        return self.repo.read(tree, LAYOUT_FILE) or b""

    @property
    def secrets(self) -> Secrets:
        """Those of the environment, the layout and every `.env`, which may change during a run."""
        from autocuda.project.variables import variables_in_env_file  # slow to load

        if (versions := self.env_files.versions()) not in self._secrets:
            in_files = [each for data in sorted(versions) for each in variables_in_env_file(data)]
            self._secrets[versions] = Secrets([*self._variables, *in_files])
        return self._secrets[versions]

    @cached_property
    def _variables(self) -> list[tuple[str, str]]:
        """Those of the environment, and of the layout as it was and as it is."""
        from autocuda.project.variables import variables_in  # slow to load

        variables = list(os.environ.items())
        with suppress(OSError, Refusal):  # until it has started
            variables += variables_in(self.layout_in(self.ledger.summary().start["baseline"]))
        if (layout := self.home.root / LAYOUT_FILE).is_file():
            variables += variables_in(layout.read_bytes())
        return variables

    def require_no_secret(self, base: str, tree: str) -> None:
        """Refuses a candidate that would bring one into a commit."""
        require_none_added(self.secrets, self.repo, base, tree)

    def trial(self, number: int) -> TrialEvent:
        for record in self.ledger.trials():
            if record["trial"] == number:
                return record
        last = self.ledger.summary().trials - 1
        raise Refusal(f"There is no trial {number}. This campaign has trials 0 to {last}.")

    @contextmanager
    def locked(self, timeout: float = 2) -> Iterator[None]:
        """The right to write, with whatever a killed command left unfinished put in order."""
        with exclusive(self.repo, timeout):
            self.recover()
            yield
            if self.ledger.summary().finished:
                self.private_layout.remove()
                self.env_files.remove()
            else:
                self.env_files.save()

    def catch_up(self) -> bool:
        """For readers: recovers if no command is running. Returns whether one is."""
        lock = command_lock(self.repo)
        if not lock.acquire(timeout=0.1):
            return True
        try:
            self.recover()
        finally:
            lock.release()
        return False

    def run_lock(self) -> FileLock:
        """Held by `autocuda run` for as long as it drives this campaign."""
        return FileLock(self.home.git_dir / f"{RUN_LOCK}{self.tag}")

    def is_driven(self) -> bool:
        return self.run_lock().is_taken()

    def require_undriven(self) -> None:
        if self.is_driven():
            raise Refusal(f"`autocuda run` is driving {self.tag}. End it with `autocuda stop`.")

    @property
    def given(self) -> str | None:
        """The working tree as the referee itself has edited it, which needs no saving."""
        return None

    def note_restored(self, trial: TrialEvent) -> None:
        """Only an agent's campaign has a use for that."""

    def is_checked_out(self) -> bool:
        return self.repo.branch() == self.branch

    def require_open(self) -> None:
        """Refuses unless this campaign's branch is checked out, just as the referee left it."""
        summary, resume = self.ledger.summary(), f"`autocuda resume {self.tag}`"
        if not self.is_checked_out():
            raise Refusal(f"{self.branch} is not checked out. Run {resume}, or `autocuda start`.")
        if self.repo.resolve("HEAD") != summary.head:
            raise Refusal(
                f"{self.branch} was moved from {summary.head[:7]}, the last commit that the "
                f"referee made. Run {resume}: it saves the other commits, and leaves their changes "
                "in the working tree for a trial."
            )
        if summary.finished:
            raise Refusal(f"The campaign {self.tag} is finished. Run {resume} to go on with it.")

    def begin(self, pending: Pending, patch: bytes) -> None:
        if (masked := self.secrets.masked_bytes(patch)) != patch:
            self.backups.save_patch(pending.trial, patch)
        else:
            self.backups.patch_path(pending.trial).unlink(missing_ok=True)
        write_atomically(self.patch_path(pending.trial), masked, OWNER_ONLY)
        self._save(pending)

    def _save(self, pending: Pending) -> None:
        saved = asdict(pending) | {"message": self.secrets.masked(pending.message)}
        write_atomically(self._pending, json.dumps(saved).encode())

    def is_advancing_from(self, commit: str) -> bool:
        """Whether a trial on that commit is under way. The branch follows the ledger."""
        with suppress(OSError):
            return bool(json.loads(self._pending.read_bytes())["base"] == commit)
        return False

    def withdraw(self) -> None:
        """Takes back a trial that has begun, so that it has no record and its number is free."""
        self._pending.unlink(missing_ok=True)

    def commit(self, tree: str, parent: str, message: str) -> str:
        self.require_no_secret(parent, tree)
        return self.repo.commit(tree, parent, self.secrets.masked(message))

    def conclude(self, pending: Pending, verdict: Judgement) -> TrialEvent:
        """Appending the record is the moment of decision; what follows can be done again."""
        if verdict["status"] in KEPT:
            assert pending.tree
            message = commit_message(trial_record(pending, verdict))
            verdict = verdict | {"commit": self.commit(pending.tree, pending.base, message)}
        self._mask_logs(pending.trial)
        record = self.ledger.append(trial_record(pending, verdict))
        self._settle(pending, record)
        return record

    def _mask_logs(self, number: int) -> None:
        """A verdict names its log, and that is what people attach to a question."""
        for log in self.trial_folder(number).rglob("*.log"):
            if (masked := self.secrets.masked_bytes(text := log.read_bytes())) != text:
                write_atomically(log, masked)

    def recover(self) -> None:
        self.ledger.summary(save=True)
        if not self._pending.exists():
            return
        pending = Pending(**json.loads(self._pending.read_bytes()))
        self._clear_git_locks()
        last = self.ledger.summary().last
        if last["trial"] != pending.trial:
            last = self.ledger.append(trial_record(pending, INTERRUPTED))
        self._settle(pending, last)

    def _settle(self, pending: Pending, record: TrialEvent) -> None:
        kept, repo = self._next_head(pending, record), self.repo
        if kept and repo.resolve(self.ref) == pending.base:
            why = f"autocuda: trial {pending.trial}"
            repo.run("update-ref", "--no-deref", "-m", why, self.ref, kept, pending.base)
        head = kept or pending.base
        revert = pending.revert and not record.get("interrupted")
        if (kept or revert) and self.is_checked_out() and repo.resolve("HEAD") == head:
            self.put_back(pending, head)
            if kept:
                self._merge_into_later_edits(pending, head)
        self._pending.unlink()

    def _next_head(self, pending: Pending, record: TrialEvent) -> str | None:
        return record["commit"]

    def _merge_into_later_edits(self, pending: Pending, head: str) -> None:
        """A file that lacks what was kept would undo it in the next trial. Conflicts are left."""
        repo, seen = self.repo, pending.seen
        if not (paths := repo.changed(seen, head)):
            return
        if behind := repo.changed(head, now := repo.snapshot(head, paths)):
            with suppress(GitError):
                merged = repo.apply(now, repo.diff(seen, head), "--3way")
                self.write_files(merged, behind, self.backups.of_trial(pending.trial))

    def put_back(self, pending: Pending, head: str) -> None:
        """Makes a saved edit's files as the head has them."""
        # A file that was edited again during the trial holds work that is saved nowhere.
        edited = set(
            self.repo.changed(pending.seen, self.repo.snapshot(pending.seen, pending.paths))
        )
        stale = set(self.repo.changed(pending.seen, head)) - edited
        paths = [path for path in pending.paths if path in stale]
        self.write_files(head, paths, self.backups.of_trial(pending.trial))
        self.repo.unstage(pending.paths, [pending.base, pending.seen])

    def write_files(self, tree: str, paths: list[str], backup: Path) -> None:
        """The one way in which a campaign changes the working tree."""
        if paths:
            self.backups.save(self.repo.root, paths, backup)
            self.repo.write_files(tree, paths, self.staging)

    def _clear_git_locks(self) -> None:
        """Removes what a git command left if it was killed along with the trial."""
        began = self._pending.stat().st_mtime
        for name in ("index", "HEAD", self.ref):
            lock = self.repo.root / self.repo.text("rev-parse", "--git-path", f"{name}.lock")
            deadline = time.monotonic() + 3
            while lock.exists() and time.monotonic() < deadline:
                time.sleep(0.05)
            if lock.exists() and lock.stat().st_mtime >= began and not _git_runs_in(self.repo):
                lock.unlink()


def _git_runs_in(repo: Repository) -> bool:
    """The lock may be that of the user's own `git commit`, which waits for an editor."""
    import psutil  # slow to load

    found = (process.info for process in psutil.process_iter(["name", "cwd"]))
    return any(each["name"] == "git" and each["cwd"] == str(repo.root) for each in found)


def home_of(repo: Repository) -> Repository:
    """The user's checkout, from inside a campaign's worktree too."""
    if repo.root.name == WORKTREE:
        # Where FOLDER is a link, the worktree does not lie in the checkout.
        rows = repo.text("worktree", "list", "--porcelain").splitlines()
        listed = [
            Path(row.removeprefix("worktree ")) for row in rows if row.startswith("worktree ")
        ]
        campaigns = campaign_folder_of(repo.root.parent).parent
        for home in [campaigns.parent, *listed]:
            own = home / FOLDER / repo.root.relative_to(campaigns)
            if own.resolve() == repo.root and (home / ".git").exists():
                return Repository(home)
    return repo


def latest_layout(repo: Repository) -> bytes | None:
    """`start` commits a new layout on the experiment branch alone, so the user's own lacks it."""
    places = f"refs/heads/{BRANCH_PREFIX}*", f"refs/remotes/*/{BRANCH_PREFIX}*"
    newest = "--sort=-committerdate", "--count=1", "--format=%(objectname)"
    commit = repo.text("for-each-ref", *newest, *places)
    return repo.read(commit, LAYOUT_FILE) if commit else None


@contextmanager
def exclusive(repo: Repository, timeout: float = 2) -> Iterator[None]:
    """One writing command at a time in a working tree."""
    lock = command_lock(repo)
    if not lock.acquire(timeout):
        raise Refusal(
            "Another autocuda command is running in this project. Run `autocuda status --wait`, "
            "which returns when it ends and shows the last verdict."
        )
    try:
        yield
    finally:
        lock.release()


def command_lock(repo: Repository) -> FileLock:
    return FileLock(repo.git_dir / "autocuda-running")
