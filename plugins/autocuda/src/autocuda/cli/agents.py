"""For one of several agents: brief and plan, and what its commands do after a verdict."""

from __future__ import annotations

import math
import shlex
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
from autocuda.core.words import count
from autocuda.proposers.agent import MOST_AGENTS
from autocuda.records.events import TrialEvent
from autocuda.records.ledger import Record
from autocuda.records.runs import SUBAGENT
from autocuda.report.agents import show_agents
from autocuda.report.runs import show_iteration
from autocuda.report.verdicts import show_trial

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
@click.argument("number", type=click.IntRange(1, MOST_AGENTS), required=False)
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
@click.option(
    "--wait",
    is_flag=True,
    help="In place of NUMBER: wait up to 100 s for any of the --agents to be free, and print a "
    "prompt for each. Without --agents, wait for all to end.",
)
@json_option
def brief(
    number: int | None,
    agents: int | None,
    goal: str | None,
    end: str | None,
    wait: bool,
    as_json: bool,
) -> None:
    """Give agent NUMBER a worktree and its next brief, where no run deals them.

    It ends that agent's last iteration, and saves any edit that was left.
    """
    if wait == bool(number) or (wait and end):
        raise Refusal("Give an agent's NUMBER, or else --wait, which takes no --end.")
    if number and agents and number > agents:
        raise Refusal(f"There is no agent {number} among {agents}. Give a lower NUMBER.")
    whole = find_campaign().whole
    whole.require_undriven()
    if not number:
        _wait(whole, agents, goal, as_json)
    elif end:
        _end(whole, number, end, as_json)
    else:
        _deal(whole, number, agents, goal, as_json)


def _wait(whole: Campaign, agents: int | None, goal: str | None, as_json: bool) -> None:
    from autocuda.proposers.agent.activity import agents_at_work
    from autocuda.proposers.agent.history import History
    from autocuda.proposers.agent.vacancies import wait_for_vacancies

    flags = f"--agents {agents}" + (f" --goal {shlex.quote(goal)}" if goal else "")
    prompts = [
        f"Run `autocuda brief {number} {flags}`, and follow the brief that it prints."
        for number in wait_for_vacancies(whole, agents)
    ]
    working, stall = agents_at_work(whole), History.of(whole).stall
    lines = show_agents(working) or ["No agent is at work."]
    lines.append(f"{count(stall, 'iteration')} since the last gain.")
    lines += ["next: start a subagent with each of these prompts.", *prompts] if prompts else []
    emit(as_json, {"prompts": prompts, "agents": working, "stall": stall}, "\n".join(lines))


def _end(whole: Campaign, number: int, summary: str, as_json: bool) -> None:
    from autocuda.campaign.agents import AgentCampaign
    from autocuda.proposers.agent.steps import end_subagent

    if not (ended := end_subagent(AgentCampaign(whole, number), summary)):
        raise Refusal(f"Agent {number} has no iteration under way.")
    emit(as_json, ended, show_iteration(ended))


def _deal(
    whole: Campaign, number: int, agents: int | None, goal: str | None, as_json: bool
) -> None:
    from autocuda.campaign.agents import AgentCampaign
    from autocuda.campaign.cards import sittings_for_agents
    from autocuda.campaign.config import CampaignConfig
    from autocuda.proposers.agent.assigning import assign
    from autocuda.proposers.agent.options import Budget, RunOptions
    from autocuda.proposers.agent.steps import end_subagent
    from autocuda.proposers.agent.vacancies import filling

    with filling(whole, number):
        end_subagent(AgentCampaign(whole, number), "")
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
    from autocuda.proposers.agent.brief import trial_in_brief

    if not (agent := find_own_campaign()).agent_number:
        raise Refusal("`plan` is for one of several agents, in its own worktree.")
    note_plan(agent, idea)
    others = [a for a in agents_at_work(agent.whole) if a["agent_number"] != agent.agent_number]
    trials = [
        t for t in agent.ledger.trials() if t.get("agent_number") not in (None, agent.agent_number)
    ]
    lines = ["The others:", *show_agents(others)] if others else ["No other agent is at work."]
    lines += ["Their latest trials:", *map(trial_in_brief, trials[-_RECENT:])] if trials else []
    lines.append("next: if one of those is your idea, plan another. Otherwise make your edit.")
    emit(as_json, {"agents": others, "trials": trials[-_RECENT:]}, "\n".join(lines))
