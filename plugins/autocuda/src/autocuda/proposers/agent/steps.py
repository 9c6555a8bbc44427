"""The step that a run is in, kept on disk, so that a kill loses neither its cost nor its edit."""

from __future__ import annotations

import json
import math
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import cast

from autocuda.campaign.agents import AgentCampaign
from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.shelve import shelve
from autocuda.campaign.worktree import leave_worktree
from autocuda.core.errors import Refusal
from autocuda.core.files import write_atomically
from autocuda.core.lock import FileLock
from autocuda.core.paths import AGENT_SETTINGS
from autocuda.proposers.agent.clients import REPORTS_COST
from autocuda.proposers.agent.history import History
from autocuda.records.figures import state_table
from autocuda.records.runs import SUBAGENT, IterationEvent, IterationStep, LibraryEvent, WaitEvent

PendingStep = IterationStep | LibraryEvent | WaitEvent
PLAN_FILE = "plan.txt"  # in an agent's folder
NODE_LOCK = "on-a-node.lock"  # there too, while it runs on another node of a cluster
_SECONDS_BETWEEN_SAVES = 2.0


def iteration_folder(campaign: Campaign, number: int) -> Path:
    return campaign.common / "iterations" / f"{number:04}"


def private_folder(campaign: Campaign) -> Path:
    own = f"{campaign.tag}@{campaign.agent_number}" if campaign.agent_number else campaign.tag
    return campaign.home.git_dir / f"{AGENT_SETTINGS}{own}"


def step_file(campaign: Campaign) -> Path:
    return campaign.folder / "step.json"


def save_step(campaign: Campaign, step: PendingStep) -> None:
    """`step` is the ledger's record, as it should read if the run were killed now."""
    write_atomically(step_file(campaign), json.dumps(step).encode())


class StepFile:
    """Keeps a step on disk, with the time that it has taken."""

    def __init__(self, campaign: Campaign, step: PendingStep) -> None:
        self._campaign, self._step, self._saved = campaign, step, -math.inf
        self.began = step["began"]
        self._clock = time.monotonic() - max(0, time.time() - self.began / 1e9)
        self.renew()

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._clock, 3)

    def renew(self, step: PendingStep | None = None, always: bool = False) -> None:
        now, step = time.monotonic(), step or self._step
        if always or step != self._step or now - self._saved > _SECONDS_BETWEEN_SAVES:
            timed = step.copy()
            timed["seconds"] = self.seconds
            save_step(self._campaign, timed)
            self._step, self._saved = step, now


def every_place(whole: Campaign) -> list[Campaign]:
    """All that may have a step."""
    return [*AgentCampaign.all_of(whole), whole]


def iterations_under_way(whole: Campaign) -> list[tuple[Campaign, IterationStep]]:
    """Those of the agents that have a worktree of their own."""
    steps = ((agent, read_step(agent)) for agent in AgentCampaign.all_of(whole))
    return [(agent, step) for agent, step in steps if step and step["event"] == "iteration"]


def settle_all(whole: Campaign) -> list[IterationEvent]:
    """Records what a run or subagents have left, and puts the agents' worktrees away."""
    records = []
    for place in every_place(whole):
        while FileLock(place.folder / NODE_LOCK).is_taken():  # it outlives a killed run by a moment
            time.sleep(0.1)
        records.append(end_subagent(place, "") or settle_step(place))
        if place.agent_number and place.is_checked_out():
            with place.locked(timeout=math.inf):
                leave_worktree(place)
    return [record for record in records if record and record["event"] == "iteration"]


def end_subagent(agent: Campaign, summary: str) -> IterationEvent | None:
    """No process watches one, so its iteration lasts until somebody asks."""
    step = read_step(agent)
    if not (step and step["event"] == "iteration" and step["agent"] == SUBAGENT):
        return None
    StepFile(agent, step | {"outcome": "done", "detail": None, "summary": summary})
    record = settle_step(agent)
    return record if record and record["event"] == "iteration" else None


def read_step(campaign: Campaign) -> PendingStep | None:
    with suppress(FileNotFoundError):
        step: PendingStep = json.loads(step_file(campaign).read_bytes())
        return step
    return None


def settle_step(campaign: Campaign) -> IterationEvent | LibraryEvent | WaitEvent | None:
    """Records the step on disk, if any. The caller holds the run's lock, and its agent is gone."""
    shutil.rmtree(private_folder(campaign), ignore_errors=True)
    if not (step := read_step(campaign)):
        return None
    with campaign.locked(timeout=math.inf):
        history, record = History.of(campaign), None
        if step["began"] not in history.recorded:
            if step["event"] == "library" and not step["commit"]:
                _shelve(campaign, "An edit that was left while the library was tried")
            ended = _conclude(campaign, step, history) if step["event"] == "iteration" else step
            record = campaign.ledger.append(ended)
        (campaign.folder / PLAN_FILE).unlink(missing_ok=True)
        step_file(campaign).unlink()
    return record


def _shelve(campaign: Campaign, message: str) -> int | None:
    with suppress(Refusal):  # on another branch, any edit is the user's own
        if not campaign.agent_number:
            campaign.require_open()
        return shelve(CampaignConfig.of(campaign), message) if campaign.is_checked_out() else None
    return None


def _conclude(campaign: Campaign, step: IterationStep, history: History) -> IterationEvent:
    saved = _shelve(campaign, f"An edit that iteration {step['iteration']} left")
    later = (trial for trial in campaign.ledger.trials() if trial["trial"] >= step["first_trial"])
    own = [trial for trial in later if trial.get("agent_number") == campaign.agent_number]
    trials, kept = [trial["trial"] for trial in own], sum(bool(trial["commit"]) for trial in own)
    _keep_papers(campaign, iteration_folder(campaign, step["iteration"]), step["opening"])
    is_unpriced = step["cost"] is None and REPORTS_COST.get(step["agent"], False)
    cost = history.estimate(step["tokens"]) if is_unpriced else step["cost"]
    record = {key: value for key, value in step.items() if key not in ("first_trial", "opening")}
    record |= {
        "cost": cost,
        "cost_estimated": is_unpriced and cost is not None,
        "counted": bool(trials) or step["outcome"] not in ("limited", "refused"),
        "trials": trials,
        "kept": kept,
        "saved": saved,
    }
    return cast(IterationEvent, record)


def _keep_papers(campaign: Campaign, folder: Path, opening: str) -> None:
    """What the agent wrote in its scratch folder moves beside its transcript."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("plan.md", "profile.md"):
        if (paper := campaign.scratch / name).is_file() and not paper.is_symlink():
            write_atomically(folder / name, campaign.secrets.masked_bytes(paper.read_bytes()))
            paper.unlink()
    if not (folder / "plan.md").exists():
        opening = campaign.secrets.masked(opening)
        said = f" It began with these words:\n\n{opening}" if opening else ""
        (folder / "plan.md").write_text(f"The agent wrote no plan.{said}\n", encoding="utf-8")
    table = "\n".join(state_table(campaign.whole.ledger.summary().states))
    with (folder / "profile.md").open("a", encoding="utf-8") as profile:
        profile.write(
            f"\n## Measured by the referee, as the iteration ended\n\n```\n{table}\n```\n"
        )
