"""A worktree of the campaign's own, which leaves the user's checkout free.

It holds nothing that lasts: the ledger stays in the checkout, and the commits are on the branch.
"""

from __future__ import annotations

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from autocuda.build.seed.copying import remove_tree
from autocuda.campaign.campaign import Campaign
from autocuda.core.checkout import is_entry
from autocuda.core.errors import Refusal
from autocuda.core.git import GitError, Repository
from autocuda.core.lock import FileLock
from autocuda.records.events import StartEvent


def switch_back(start: StartEvent) -> list[str]:
    """Git's arguments for going to where the campaign started from."""
    if start["from_branch"]:
        return ["switch", start["from_branch"]]
    return ["switch", "--detach", start["from_commit"]]


def enter_worktree(campaign: Campaign) -> Campaign:
    """A branch is checked out in one place only, so the user's checkout leaves it first."""
    home = campaign.home
    if campaign.repo is not home:
        return campaign
    _remove(campaign)  # git may still list one whose folder was deleted
    try:
        if home.branch() == campaign.branch:
            home.run(*switch_back(campaign.ledger.summary().start))
        _git_worktree(home, "add", "--quiet", str(campaign.worktree), campaign.branch)
    except GitError as error:
        raise Refusal(
            f"Git cannot move {campaign.branch} into a worktree: {error}. Mend that, or pass "
            "--no-worktree."
        ) from None
    return Campaign(home, campaign.tag)


def add_agents_worktree(campaign: Campaign, commit: str) -> None:
    _remove(campaign)
    remove_tree(campaign.worktree)  # one that a kill left half made
    try:
        _git_worktree(campaign.home, "add", "--quiet", "--detach", str(campaign.worktree), commit)
    except GitError as error:
        raise Refusal(f"Git cannot make an agent's worktree: {error}. Mend that.") from None


def leave_worktree(campaign: Campaign) -> Campaign:
    if campaign.repo is campaign.home:
        return campaign
    set_unsaved_aside(campaign)
    _remove(campaign)
    return Campaign(campaign.home, campaign.tag)


def set_unsaved_aside(campaign: Campaign) -> None:
    """Any file that no commit holds moves to a `left-*` folder beside the worktree."""
    # Ignored files too, as the user may have made them.
    new = campaign.repo.names("ls-files", "-z", "--others", "--exclude=__pycache__/")
    paths = dict.fromkeys([*campaign.repo.status()[0], *new])
    if unsaved := [
        path for path in paths if is_entry(campaign.worktree, path) or path.endswith("/")
    ]:
        left = Path(tempfile.mkdtemp(prefix="left-", dir=campaign.folder))
        for path in unsaved:
            (left / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(campaign.worktree / path, left / path)


def _remove(campaign: Campaign) -> None:
    with suppress(GitError):
        _git_worktree(campaign.home, "remove", "--force", "--force", str(campaign.worktree))


def _git_worktree(home: Repository, *arguments: str) -> None:
    """One at a time: each reads git's list of worktrees, and fails on one that is half made."""
    with FileLock(home.git_dir / "autocuda-worktrees"):
        home.run("worktree", *arguments)
