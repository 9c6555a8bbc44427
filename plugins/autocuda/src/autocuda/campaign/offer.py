"""Whether to offer the merge: only while both branches are as `finish` proved them."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from typing import Literal

from autocuda.build.untracked_inputs import altered, altered_data
from autocuda.campaign.campaign import BRANCH_PREFIX, Campaign
from autocuda.core.errors import name_some
from autocuda.core.git import Repository
from autocuda.records.events import StartEvent
from autocuda.records.ledger import LedgerSummary

State = Literal[
    "nothing", "merged", "gone", "reset", "moved", "failed", "unproven", "outdated", "ready"
]


@dataclass(frozen=True)
class Offer:
    state: State
    advice: str  # leads up to the command, if there is one
    command: str | None = None
    tip: str | None = None  # the campaign's branch, where that is not the head

    @property
    def merge(self) -> str | None:
        return self.command if self.state == "ready" else None

    @property
    def branch_is_sound(self) -> bool:
        return self.state not in ("gone", "reset", "moved")

    def __str__(self) -> str:
        return f"{self.advice} `{self.command}`" if self.command else self.advice


def offer_of(campaign: Campaign, summary: LedgerSummary) -> Offer:
    home, start, head, proof = campaign.home, summary.start, summary.head, summary.proof
    resume, finish = f"autocuda resume {shlex.quote(campaign.tag)}", "autocuda finish"
    if summary.finished or not campaign.is_checked_out():
        finish = f"{resume} && {finish}"
    failed = Offer("failed", "Do not merge: finish failed. If the cause has passed, run", finish)
    if head == start["baseline"]:
        return failed if proof and not proof["ok"] else Offer("nothing", "Nothing to merge.")
    if is_merged(campaign, summary):
        return Offer("merged", "It is merged.")
    if not (tip := home.resolve(campaign.ref)):
        advice = "The campaign's branch is gone. If it was not merged, bring it back with"
        return Offer("gone", advice, resume)
    if tip != head and not campaign.is_advancing_from(tip):
        if home.contains(head, tip):
            advice = f"The branch was reset to {tip[:7]}, and lacks what was kept since."
            return Offer("reset", f"{advice} Bring that back with", resume, tip)
        advice = "The branch has commits that the referee did not judge. Set them aside with"
        return Offer("moved", advice, resume, tip)
    if proof and not proof["ok"]:
        return failed
    if not proof or not summary.merge:
        return Offer("unproven", "Before merging, prove what the merge would give with", finish)
    if starting_point(home, start) != proof["onto"]:
        advice = "The starting branch has changed since finish. Prove the merge again with"
        return Offer("outdated", advice, finish)
    if changed := altered(home, start):
        advice = f"{name_some(changed)} has changed since finish, which proved the merge with it."
        return Offer("outdated", f"{advice} Put it back, and ask again with", "autocuda status")
    if changed := altered_data(home, proof["data"]):
        advice = f"{name_some(changed)} has changed since finish. Prove the merge again with"
        return Offer("outdated", advice, finish)
    if not proof["gains"]:
        return Offer("ready", "It shows no gain in speed. To merge all the same", summary.merge)
    return Offer("ready", "To merge", summary.merge)


def starting_point(repo: Repository, start: StartEvent) -> str | None:
    """The commit that a merge would go into now."""
    branch = start["from_branch"]
    return repo.resolve(f"refs/heads/{branch}") if branch else start["from_commit"]


def is_merged(campaign: Campaign, summary: LedgerSummary) -> bool:
    """Whether the starting branch, or the user's own that is checked out, has all that was kept."""
    home, onto = campaign.home, starting_point(campaign.home, summary.start)
    if summary.head == summary.start["baseline"]:
        return False
    if onto and home.contains(onto, summary.head):
        return True
    if (proof := summary.proof) and proof["merged"] and onto == proof["onto"]:  # squashed, say
        return True
    on_a_campaign = (home.branch() or "").startswith(BRANCH_PREFIX)
    return not on_a_campaign and home.contains("HEAD", summary.head)
