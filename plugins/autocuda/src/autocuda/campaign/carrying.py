"""Brings what an agent has gained on another version onto the head, where it is judged again."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from autocuda.campaign.agents import AgentCampaign
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.trial import Candidate, judge
from autocuda.campaign.versions import Carry, Node
from autocuda.core.errors import name_some
from autocuda.core.figures import speedup
from autocuda.core.git import GitError, Repository
from autocuda.core.progress import Progress
from autocuda.core.turns import IN_A_QUEUE
from autocuda.records.events import NoteEvent, Origin, TrialEvent

_REPLACED = "The design of trial {trial} takes the place of the head's, and lacks trials {kept}"
_MIXED = (
    "trial {trial} is faster overall, but no state may lose. One that you did not touch can lose "
    "by where its code now lies. `autocuda restore {trial}` brings the edit back, to confine it or "
    "to add a gain in that state."
)


def follow_head(agent: AgentCampaign, first: int, progress: Progress) -> Iterator[TrialEvent | str]:
    """After a command whose trials begin at `first`. Yields any verdict, and words for the agent.

    The caller holds the agent's lock.
    """
    config, was = CampaignConfig.of(agent), agent.version()
    if config.edit().paths:
        yield f"your edit is still in your files, and its parent is trial {was.trial}."
        return
    if was.record["status"] == "advanced" and was.trial >= first:
        progress(f"{IN_A_QUEUE} at the head")
        began = time.monotonic()
        with agent.merge_queue:
            yield from _carry_over(agent, config, was, progress, time.monotonic() - began)
    if not agent.given:
        yield _settled(agent, was)
    own = [t for t in agent.ledger.versions().nodes.values() if t.trial >= first]
    own = [node for node in own if node.record.get("agent_number") == agent.number]
    if own and (last := own[-1].record)["status"] == "regressed" and (last["speedup"] or 0) > 1:
        yield _MIXED.format(trial=last["trial"])


def _settled(agent: AgentCampaign, was: Node) -> str:
    """Moves it to the head, unless it is on a line of its own."""
    versions, now = agent.ledger.versions(), agent.version()
    head = versions.head
    if not now.is_kept:
        gap = speedup(math.exp(versions.lead(now, head)))
        return (
            f"your files hold trial {now.trial}, which is off the branch, at {gap} of the head. Go "
            "on from there: each gain that puts your line ahead is tried on the head."
        )
    if was is head:
        return f"your files hold the head, which is trial {head.trial}."
    agent.move_to(head)
    return f"your files have changed to the head, which is trial {head.trial}. Read them again."


def _carry_over(
    agent: AgentCampaign, config: CampaignConfig, node: Node, progress: Progress, waited: float
) -> Iterator[TrialEvent | str]:
    agent.require_open()  # which also waits for a keep that is being recorded
    versions, repo = agent.ledger.versions(), agent.repo
    head, merge = versions.head, give_merge(agent, node)
    way = versions.way_to_carry(node, not merge.conflicts, config.limits.min_gain)
    if way is Carry.BY_AN_AGENT:
        yield (
            f"the head has moved to trial {head.trial}, and your change conflicts with it. {merge} "
            "Keep the gains of both, and run `autocuda trial` again."
        )
        return
    agent.assignment = replace(agent.assignment, merges=None, given=None)
    repo.run("read-tree", merge.tree)  # so that the files which it added go too
    agent.move_to(node if way is Carry.NOT_YET else head)
    if way is Carry.NOT_YET:
        return
    candidate = Candidate(_message(node), merge.tree, "simplifies" in node.record, waited=waited)
    agent.carrying, lost = Origin(merges=node.trial, carried=True), None
    if way is Carry.WHOLE:
        later = (n for n in versions.nodes.values() if n.is_kept and n.trial > node.line[0].trial)
        lost = _REPLACED.format(trial=node.trial, kept=name_some([str(n.trial) for n in later], 20))
        candidate.tree, candidate.notes = repo.tree_of(str(node.commit)), [lost]
        agent.carrying["replaces"] = True
    try:
        [record] = judge(config, [candidate], progress)
    finally:
        agent.carrying = Origin()
    if not record["commit"] and node.is_rival:
        agent.move_to(node)
    elif lost:  # for later briefs
        agent.ledger.append(NoteEvent(event="note", text=f"{lost}. Bring over what still applies."))
    yield record


@dataclass(frozen=True)
class Merge:
    trial: int
    tree: str  # with any marks
    conflicts: list[str]
    unmarked: list[str]  # those of them that are binary, or that one side has removed

    def __str__(self) -> str:
        text = f"Your files hold the head, with the change of trial {self.trial} merged in."
        if marked := [path for path in self.conflicts if path not in self.unmarked]:
            text += (
                f" Resolve the conflicts in {name_some(marked)}, where `ours` is the head and "
                "`theirs` is that trial."
            )
        if self.unmarked:
            text += (
                f" No marks can show the conflict in {name_some(self.unmarked)}, which only one "
                f"side has or which is binary. `autocuda show {self.trial}` prints that change."
            )
        return text


def give_merge(agent: AgentCampaign, node: Node) -> Merge:
    """Puts the head in the worktree, and has git merge all of that version's line into it."""
    repo, head = agent.repo, agent.ledger.versions().head
    fork, ours, theirs = (str(each.commit) for each in (node.line[0], head, node))
    agent.move_to(head)
    names, conflicts = {f"GITHEAD_{ours}": "ours", f"GITHEAD_{theirs}": "theirs"}, []
    try:
        repo.run("merge-recursive", fork, "--", ours, theirs, env=names)
    except GitError:
        conflicts = sorted({row.split("\t", 1)[1] for row in repo.names("ls-files", "-z", "-u")})
        if not conflicts:
            raise
    tree = repo.snapshot(ours, repo.staged(ours)) if conflicts else repo.text("write-tree")
    agent.assignment = replace(agent.assignment, merges=node.trial, given=tree)
    repo.run("reset", "--quiet")
    unmarked = [path for path in conflicts if b"<<<<<<< ours" not in (repo.read(tree, path) or b"")]
    return Merge(node.trial, tree, conflicts, unmarked)


def is_in_the_head(repo: Repository, head: Node, node: Node) -> bool:
    """Whether an agent has brought that version's change there in an edit of its own."""
    tree, patch = (
        repo.tree_of(str(head.commit)),
        repo.diff(str(node.line[0].commit), str(node.commit)),
    )
    with suppress(GitError):
        return repo.apply(tree, patch, "--3way") == tree
    return False


def _message(node: Node) -> str:
    """A rival design is named by its first idea, and any other line by its last."""
    messages = [each.record["message"] for each in node.line[1:]]
    first = messages.pop(0 if node.is_rival else -1)
    word = "Includes" if node.is_rival else "Follows"
    return "\n".join(
        [first, "", *(f"{word}: {each.splitlines()[0]}" for each in messages)]
    ).rstrip()
