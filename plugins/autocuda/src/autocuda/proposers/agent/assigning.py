"""Begins an iteration: deals its brief, and puts the version that it starts from in place."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from autocuda.campaign.agents import AgentCampaign, Assignment
from autocuda.campaign.campaign import Campaign
from autocuda.campaign.carrying import give_merge, is_in_the_head
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.restore import restore
from autocuda.core.errors import Refusal
from autocuda.core.lock import FileLock
from autocuda.languages import dialect
from autocuda.proposers.agent.brief import write_brief
from autocuda.proposers.agent.history import History
from autocuda.proposers.agent.options import RunOptions
from autocuda.proposers.agent.scheduler import Brief
from autocuda.proposers.agent.steps import iterations_under_way, save_step
from autocuda.records.machine import Sitting
from autocuda.records.runs import IterationStep


@dataclass(frozen=True)
class Task:
    config: CampaignConfig  # with the agent's own view of the campaign
    step: IterationStep
    brief: str


def assign(
    whole: Campaign, options: RunOptions, number: int | None = None, sitting: Sitting | None = None
) -> Task:
    """To the agent with that number, whose last step is settled; or else to a lone agent.

    For a lone agent, the caller holds the campaign's lock.
    """
    with FileLock(whole.folder / ".dealing"):
        others = [step for _, step in iterations_under_way(whole)]
        history, config = History.of(whole), CampaignConfig.of(whole)
        converts = options.convert_after if options.convert_after and _has_triton(config) else None
        is_spent = partial(is_in_the_head, whole.repo, history.scheduler.versions.head)
        brief = history.scheduler.deal([*map(Brief.of, others)], options.agents, converts, is_spent)
        iteration = max([history.number, *(step["iteration"] + 1 for step in others)])
        step = _new_step(whole, options, number, replace(brief, iteration=iteration))
        save_step(AgentCampaign(whole, number) if number else whole, step)
    merged = ""
    if number:
        agent, merged = _place(whole, number, history, Brief.of(step), sitting)
        config = CampaignConfig.of(agent)
    nodes = history.scheduler.versions.nodes
    is_in_place = number and brief.version in nodes
    if brief.version and not is_in_place and not _restore(config, brief.version):
        brief = Brief("draft")
    config.campaign.scratch.mkdir(exist_ok=True)
    brief = replace(brief, iteration=iteration)
    return Task(config, step, write_brief(config, history, options, brief, merged))


def _new_step(
    whole: Campaign, options: RunOptions, number: int | None, brief: Brief
) -> IterationStep:
    client, model = options.client_of(number)
    step: IterationStep = {
        "event": "iteration",
        "began": time.time_ns(),
        "iteration": brief.iteration,
        "agent": client,
        "model": model,
        "stage": brief.kind,
        "first_trial": whole.ledger.summary().trials,
        "outcome": "interrupted",
        "detail": "the run itself was cut off",
        "opening": "",
        "summary": "",
        "tokens": 0,
        "cost": None,
        "cost_estimated": False,
        "seconds": 0,
    }
    step |= {"agent_number": number} if number else {}
    step |= {"version": brief.version} if brief.version else {}
    return step | {"focus": brief.focus} if brief.focus else step


def _place(
    whole: Campaign, number: int, history: History, brief: Brief, sitting: Sitting | None
) -> tuple[AgentCampaign, str]:
    """With words on what its files hold, if it is to combine."""
    versions = history.scheduler.versions
    node = versions.nodes.get(brief.version or -1)
    start = node if node and brief.kind == "continue" else versions.head
    agent = AgentCampaign.placed(whole, number, str(start.commit))
    agent.assignment = Assignment(brief.iteration, sitting)
    return agent, str(give_merge(agent, node)) if node and brief.kind == "combine" else ""


def _restore(config: CampaignConfig, number: int) -> bool:
    """For a draft that no commit holds."""
    with suppress(Refusal):
        if all(map(config.layout.is_editable, config.campaign.trial(number)["files"])):
            return bool(restore(config.campaign, number))
    return False


def _has_triton(config: CampaignConfig) -> bool:
    repo, head = config.campaign.repo, config.campaign.ledger.summary().head
    paths = (p for p in repo.entries(head) if p.endswith(".py") and config.layout.is_editable(p))
    return any(dialect(path, repo.read(head, path) or b"") == "triton" for path in paths)
