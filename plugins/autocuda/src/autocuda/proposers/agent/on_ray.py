"""Starts each agent on a node of a Ray cluster, where its trials use the card that Ray gives it.

The run itself stays here, and follows the agent through the shared filesystem.
"""

from __future__ import annotations

import json
import math
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from autocuda.campaign.agents import AgentCampaign
from autocuda.campaign.campaign import Campaign
from autocuda.campaign.cards import AlikeJob
from autocuda.campaign.jobs import Workspace
from autocuda.core.errors import Refusal
from autocuda.core.git import Repository
from autocuda.core.lock import FileLock
from autocuda.core.words import clip
from autocuda.executors.ray.cluster import connect
from autocuda.executors.ray.lifeline import end_with_the_worker, own_card
from autocuda.executors.ray.workers import WorkerJob
from autocuda.proposers.agent.client import own_command
from autocuda.proposers.agent.iteration import (
    POLL_SECONDS,
    SECONDS_TO_SAY_ITS_COST,
    Launcher,
    launch_here,
)
from autocuda.proposers.agent.steps import NODE_LOCK


@contextmanager
def launcher_on(address: str, campaign: Campaign, agents: int) -> Iterator[Launcher]:
    if campaign.ledger.summary().sitting["remote"]:
        raise Refusal("This campaign's GPU is reached over ssh. Leave out --ray-address.")
    with connect(address, 0, campaign.folder / "ray.log") as cluster:
        if not (workers := cluster.count()):
            raise Refusal("The Ray cluster has no GPU and no CPU. Add a worker node.")
        share = math.floor(1e4 / math.ceil(agents / workers)) / 1e4  # Ray's finest

        def launch(
            agent: Campaign, command: str, variables: Mapping[str, str], log: Path
        ) -> _OnANode:
            order = [str(agent.worktree), cluster.have_gpus, command, dict(variables), str(log)]
            job = cluster.submit([*own_command(__name__), json.dumps(order)], None, share)
            return _OnANode(job, FileLock(agent.folder / NODE_LOCK))

        yield launch


class _OnANode:
    def __init__(self, job: WorkerJob, lock: FileLock) -> None:
        self._job, self._lock = job, lock

    def has_ended(self) -> bool:
        """A node that is lost counts as a crash of its agent."""
        if (ended := self._job.poll()) and ended[0] > 0:
            raise Refusal(f"A Ray node cannot run an agent: {clip(ended[1].splitlines()[-1], 400)}")
        return bool(ended)

    def interrupt(self, timeout: float) -> None:
        self._job.cancel()

    def close(self) -> None:
        with self._lock:
            pass


def main() -> None:
    worktree, on_gpu, command, variables, log = json.loads(sys.argv[1])
    with suppress(KeyboardInterrupt):
        try:
            end_with_the_worker()
            agent = _agent_at(Path(worktree))
            with (lock := FileLock(agent.folder / NODE_LOCK)):
                _take_card(agent, on_gpu)
                assert lock.descriptor is not None
                process = launch_here([lock.descriptor], agent, command, variables, Path(log))
                with closing(process):
                    try:
                        while not process.has_ended():
                            time.sleep(POLL_SECONDS)
                    finally:
                        process.interrupt(SECONDS_TO_SAY_ITS_COST)
        except Refusal as refusal:
            sys.exit(f"{os.uname().nodename}: {refusal}")


def _agent_at(worktree: Path) -> AgentCampaign:
    agent = Campaign.current(Repository(worktree)) if worktree.exists() else None
    if not isinstance(agent, AgentCampaign) or not agent.is_driven():
        raise Refusal(
            f"it does not share {worktree} and its file locks with this machine. Put the project "
            "on a shared filesystem with flock support, at the same path on every node."
        )
    return agent


def _take_card(agent: AgentCampaign, on_gpu: bool) -> None:
    sitting, card = agent.ledger.summary().sitting, own_card(on_gpu)
    if sitting["gpu"] and not card:
        raise Refusal("the campaign runs on a GPU, and this cluster has none. Use one that has.")
    if sitting["gpu"] and card:
        [record] = AlikeJob(card.uuid).run(Workspace(agent, lambda _: None))
        agent.assignment = replace(agent.assignment, sitting=sitting | {"gpu": record})
