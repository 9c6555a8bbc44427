"""Brings what an agent has gained on another version onto the head, where it is judged again."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from autocuda.campaign.agents import AgentCampaign
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.trial import Candidate, judge
from autocuda.campaign.versions import Carry, Node
from autocuda.core.errors import name_some
from autocuda.core.figures import speedup
from autocuda.core.git import GitError, Repository
from autocuda.core.progress import Progress
from autocuda.core.turns import IN_A_QUEUE
from autocuda.records.events import TrialEvent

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
    head, tree = versions.head, _merged(repo, versions.head, node)
    way = versions.way_to_carry(node, tree is not None, config.limits.min_gain)
    if way is Carry.NOT_YET:
        return
    if way is Carry.BY_AN_AGENT:
        files = name_some(give_merge(agent, node))
        yield (
            f"the head has moved to trial {head.trial}, and your change conflicts with it in "
            f"{files}. Those now hold both: the head as `ours`, and trial {node.trial} as "
            "`theirs`. Read them, keep the gains of both, and run `autocuda trial` again."
        )
        return
    assert node.commit
    tree = tree if tree and way is Carry.MERGED else repo.tree_of(node.commit)
    candidate = Candidate(_message(node), tree, node.record.get("simplifies", False), waited=waited)
    agent.move_to(head)
    agent.carrying = node.trial
    try:
        [record] = judge(config, [candidate], progress)
    finally:
        agent.carrying = None
    if not record["commit"] and node.is_rival:
        agent.move_to(node)
    yield record


def give_merge(agent: AgentCampaign, node: Node) -> list[str]:
    """Puts the head in the worktree, with that version's change. Returns the files in conflict."""
    repo, head, fork = agent.repo, agent.ledger.versions().head, node.line[0]
    assert head.commit and node.commit and fork.commit
    agent.move_to(head)
    paths, conflicts = repo.changed(fork.commit, node.commit), []
    try:
        repo.run(
            "apply", "--3way", "--whitespace=nowarn", stdin=repo.diff(fork.commit, node.commit)
        )
    except GitError:
        conflicts = repo.names("diff", "-z", "--name-only", "--diff-filter=U")
        if not conflicts:  # as when one side has removed a file, which leaves no marks
            agent.write_files(
                node.commit, conflicts := paths, agent.backups.folder / "before-merge"
            )
    given = repo.snapshot("HEAD", paths)
    repo.run("reset", "--quiet")
    agent.assignment = replace(agent.assignment, merges=node.trial, given=given)
    return conflicts


def is_in_the_head(repo: Repository, head: Node, node: Node) -> bool:
    """Whether an agent has brought that version's change there in an edit of its own."""
    return _merged(repo, head, node) == repo.tree_of(str(head.commit))


def _merged(repo: Repository, head: Node, node: Node) -> str | None:
    """The head with all of that version's line, unless they conflict."""
    fork = node.line[0]
    assert head.commit and node.commit and fork.commit
    with suppress(GitError):
        return repo.apply(head.commit, repo.diff(fork.commit, node.commit), "--3way")
    return None


def _message(node: Node) -> str:
    """A line's first idea names it, and the later ones follow."""
    first, *later = (each.record["message"] for each in node.line[1:])
    includes = "\n".join(f"Includes: {message.splitlines()[0]}" for message in later)
    return f"{first}\n\n{includes}".rstrip()
