"""The step that a run is in, kept on disk, so that a kill loses neither its cost nor its edit."""

from __future__ import annotations

import json
import math
import shutil
from contextlib import suppress
from pathlib import Path

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.shelve import shelve
from autocuda.core.errors import Refusal
from autocuda.core.files import write_atomically
from autocuda.proposers.agent.clients import REPORTS_COST
from autocuda.proposers.agent.history import History
from autocuda.proposers.agent.iteration import iteration_folder, private_folder
from autocuda.records.figures import state_table
from autocuda.records.runs import IterationEvent, IterationStep, LibraryEvent, WaitEvent

PendingStep = IterationStep | LibraryEvent | WaitEvent


def step_file(campaign: Campaign) -> Path:
    return campaign.folder / "step.json"


def save_step(campaign: Campaign, step: PendingStep) -> None:
    """`step` is the ledger's record, as it should read if the run were killed now."""
    write_atomically(step_file(campaign), json.dumps(step).encode())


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
        if history.last_began != step["began"]:
            if step["event"] == "library" and not step["commit"]:
                _shelve(campaign, "An edit that was left while the library was tried")
            ended = _conclude(campaign, step, history) if step["event"] == "iteration" else step
            record = campaign.ledger.append(ended)
        step_file(campaign).unlink()
    return record


def _shelve(campaign: Campaign, message: str) -> int | None:
    with suppress(Refusal):  # on another branch, any edit is the user's own
        campaign.require_open()
        return shelve(CampaignConfig.of(campaign), message)
    return None


def _conclude(campaign: Campaign, step: IterationStep, history: History) -> IterationEvent:
    saved = _shelve(campaign, f"An edit that iteration {step['iteration']} left")
    first = step["first_trial"]
    trials = list(range(first, campaign.ledger.summary().trials))
    kept = sum(bool(t["commit"]) for t in campaign.ledger.trials() if t["trial"] >= first)
    _keep_papers(campaign, iteration_folder(campaign, step["iteration"]), step["opening"])
    is_unpriced = step["cost"] is None and REPORTS_COST[step["agent"]]
    cost = history.estimate(step["tokens"]) if is_unpriced else step["cost"]
    return {
        "event": step["event"],
        "began": step["began"],
        "iteration": step["iteration"],
        "agent": step["agent"],
        "model": step["model"],
        "stage": step["stage"],
        "outcome": step["outcome"],
        "detail": step["detail"],
        "summary": step["summary"],
        "tokens": step["tokens"],
        "cost": cost,
        "cost_estimated": is_unpriced and cost is not None,
        "seconds": step["seconds"],
        "counted": bool(trials) or step["outcome"] not in ("limited", "refused"),
        "trials": trials,
        "kept": kept,
        "saved": saved,
    }


def _keep_papers(campaign: Campaign, folder: Path, opening: str) -> None:
    """What the agent wrote in its scratch folder moves beside its transcript."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("plan.md", "profile.md"):
        if (paper := campaign.scratch / name).is_file() and not paper.is_symlink():
            paper.replace(folder / name)
    if not (folder / "plan.md").exists():
        said = f" It began with these words:\n\n{opening}" if opening else ""
        (folder / "plan.md").write_text(f"The agent wrote no plan.{said}\n", encoding="utf-8")
    table = "\n".join(state_table(campaign.ledger.summary().states))
    with (folder / "profile.md").open("a", encoding="utf-8") as profile:
        profile.write(
            f"\n## Measured by the referee, as the iteration ended\n\n```\n{table}\n```\n"
        )
