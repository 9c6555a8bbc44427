"""For one of several agents: brief and plan, and what its commands do after a verdict."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import click

from autocuda.campaign.campaign import Campaign
from autocuda.cli.output import (
    Screen,
    emit,
    find_campaign,
    find_own_campaign,
    json_option,
    not_blank,
)
from autocuda.core.errors import Refusal
from autocuda.proposers.agent import MOST_AGENTS
from autocuda.records.events import TrialEvent
from autocuda.records.ledger import Record
from autocuda.records.runs import SUBAGENT
from autocuda.report.agents import show_agents
from autocuda.report.runs import show_iteration
from autocuda.report.verdicts import show_log, show_trial

_RECENT = 12  # trials


@dataclass
class Sequel:
    """What followed a command's own trials, in an agent's worktree."""

    trials: list[TrialEvent] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)

    def keys(self) -> Record:
        return {"then": self.trials, "next": " ".join(self.advice)} if self.lines() else {}

    def lines(self) -> list[str]:
        return [*map(show_trial, self.trials), *(f"next: {each}" for each in self.advice)]


@contextmanager
def following_head(campaign: Campaign, screen: Screen) -> Iterator[Sequel]:
    """For a command that judges, and holds the lock. The sequel is filled in afterwards."""
    sequel, first = Sequel(), campaign.whole.ledger.summary().trials
    yield sequel
    if not campaign.agent_number:
        return
    from autocuda.campaign.agents import AgentCampaign
    from autocuda.campaign.carrying import follow_head
    from autocuda.proposers.agent.activity import sit_out_wait

    assert isinstance(campaign, AgentCampaign)
    for each in follow_head(campaign, first, screen.step):
        sequel.advice.append(each) if isinstance(each, str) else sequel.trials.append(each)
    sit_out_wait(campaign, screen.step)


@click.command()
@click.argument("number", type=click.IntRange(1, MOST_AGENTS))
@click.option(
    "--agents",
    type=click.IntRange(1, MOST_AGENTS),
    metavar="N",
    help="How many there are in all.  [default: the highest NUMBER so far]",
)
@click.option(
    "--goal", type=not_blank("the goal", 1000), metavar="TEXT", help="Added to the brief."
)
@click.option(
    "--end",
    type=not_blank("the summary"),
    metavar="TEXT",
    help="Only end its iteration, with this summary.",
)
@json_option
def brief(
    number: int, agents: int | None, goal: str | None, end: str | None, as_json: bool
) -> None:
    """Give agent NUMBER a worktree and its next brief, where no run deals them.

    It ends that agent's last iteration, and saves any edit that was left.
    """
    from autocuda.campaign.agents import AgentCampaign
    from autocuda.campaign.cards import sittings_for_agents
    from autocuda.campaign.config import CampaignConfig
    from autocuda.proposers.agent.assigning import assign
    from autocuda.proposers.agent.options import Budget, RunOptions
    from autocuda.proposers.agent.steps import end_subagent

    whole = find_campaign().whole
    whole.require_undriven()
    ended = end_subagent(AgentCampaign(whole, number), end or "")
    if end:
        if not ended:
            raise Refusal(f"Agent {number} has no iteration under way.")
        emit(as_json, ended, show_iteration(ended))
        return
    with whole.locked(timeout=math.inf):
        whole.require_open()
        sittings = sittings_for_agents(CampaignConfig.of(whole), [], lambda _: None)
    agents = max(agents or 0, number, *(each.number for each in AgentCampaign.all_of(whole)))
    options = replace(RunOptions(Budget()), agent=SUBAGENT, agents=agents, goal=goal)
    task = assign(whole, options, number, sittings[(number - 1) % len(sittings)])
    found = {key: task.step.get(key) for key in ("iteration", "stage", "version", "focus")}
    found |= {"worktree": str(task.config.campaign.worktree), "brief": task.brief}
    emit(as_json, found, task.brief.rstrip())


@click.command()
@click.argument("idea", type=not_blank("the idea", 300))
@json_option
def plan(idea: str, as_json: bool) -> None:
    """Tell the other agents what you will try next, and hear what they are trying."""
    from autocuda.proposers.agent.activity import agents_at_work, note_plan

    if not (agent := find_own_campaign()).agent_number:
        raise Refusal("`plan` is for one of several agents, in its own worktree.")
    note_plan(agent, idea)
    others = [a for a in agents_at_work(agent.whole) if a["agent_number"] != agent.agent_number]
    trials = [
        t for t in agent.ledger.trials() if t.get("agent_number") not in (None, agent.agent_number)
    ]
    lines = ["Noted. If another agent has that idea in hand, or has lost with it, choose another."]
    lines += ["The others:", *show_agents(others)] if others else []
    lines += ["Their latest trials:", show_log(trials[-_RECENT:])] if trials else []
    emit(as_json, {"agents": others, "trials": trials[-_RECENT:]}, "\n".join(lines))
