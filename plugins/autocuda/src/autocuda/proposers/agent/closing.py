"""The end of a run: the last measurement, the report, and what to tell the user."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress

from autocuda.campaign.campaign import RUN_LOCK, Campaign, home_of
from autocuda.campaign.finish import as_it_stands, finish
from autocuda.campaign.offer import offer_of
from autocuda.campaign.status import status
from autocuda.campaign.worktree import leave_worktree
from autocuda.core.errors import Refusal
from autocuda.core.git import Repository
from autocuda.core.progress import Progress
from autocuda.proposers.agent.clients import REPORTS_COST
from autocuda.proposers.agent.history import History
from autocuda.proposers.agent.steps import settle_all
from autocuda.proposers.agent.stops import DONE, Stop, request_file, request_stop
from autocuda.records.results import FinishResult, RunResult
from autocuda.records.runs import StopEvent
from autocuda.report.writing import write_report


def close(
    campaign: Campaign, stop: Stop, say: Callable[[str], None], progress: Progress
) -> Campaign:
    """The campaign stays open, so that a larger budget or a person can go on with it."""
    settle_all(campaign)
    with campaign.locked(timeout=math.inf):
        campaign.ledger.append(StopEvent(event="stop", stop_reason=stop.reason, detail=stop.detail))
        try:
            history, offer = History.of(campaign), offer_of(campaign, campaign.ledger.summary())
            proven = _closing_figures(campaign, history) and offer.state != "outdated"
            is_over = stop.is_limit or stop.reason == DONE
            if is_over and history.kept and offer.branch_is_sound and not proven:
                finish(campaign, progress, leave_open=True, is_quick=stop.reason == DONE)
        except Refusal as refusal:
            say(f"note: the closing measurement was refused: {refusal}")
        finally:
            campaign = leave_worktree(campaign)
    publish(campaign, say, live=False)
    return campaign


def publish(campaign: Campaign, say: Callable[[str], None], live: bool) -> None:
    try:
        write_report(campaign, live=live)
    except (OSError, Refusal) as error:  # no reason to lose the night
        say(f"note: the report was not written: {error}")


def driven_campaigns(repo: Repository) -> list[Campaign]:
    """Among them may be one that is still being checked, and has no ledger yet."""
    home = home_of(repo)
    tags = sorted(path.name.removeprefix(RUN_LOCK) for path in home.git_dir.glob(f"{RUN_LOCK}*"))
    return [campaign for tag in tags if (campaign := Campaign(home, tag)).is_driven()]


def stop_run(campaign: Campaign, at_once: bool, say: Callable[[str], None]) -> Campaign:
    """Returns once no run has the campaign, and what a killed one left is in order."""
    request_stop(request_file(campaign), at_once)
    lock = campaign.run_lock()
    lock.acquire()
    try:
        campaign = Campaign(campaign.home, campaign.tag)
        if not campaign.ledger.path.exists():
            raise Refusal(f"The run ended before it had started the campaign {campaign.tag}.")
        stop = Stop("stopped", "it had been cut off, and `autocuda stop` tidied up")
        return tidy(campaign, stop, say)
    finally:
        lock.release()


def tidy(campaign: Campaign, stop: Stop, say: Callable[[str], None]) -> Campaign:
    """Ends a run that was killed, for that reason. The caller holds the run's lock."""
    settle_all(campaign)
    if History.of(campaign).options and not campaign.ledger.summary().stop:
        return close(campaign, stop, say, say)
    if campaign.repo is not campaign.home:
        with suppress(Refusal), campaign.locked(timeout=0):
            return leave_worktree(campaign)
    return campaign


def summary(campaign: Campaign) -> RunResult:
    """What `run` and `stop` print. The totals are those that the budget is held against."""
    history, summary = History.of(campaign), status(campaign, running=False)
    spent, page = history.spent, campaign.folder / "report.html"
    reason = summary["run"]["stop_reason"]
    priced = history.options and any(map(REPORTS_COST.get, history.options.clients))
    return {
        "tag": summary["tag"],
        "branch": summary["branch"],
        "speedup": summary["speedup"],
        "trials": summary["trials"],
        "running": False,
        "stop_reason": reason,
        "detail": summary["run"]["detail"],
        "iterations": spent.iterations,
        "tokens": spent.tokens,
        "cost": round(spent.cost, 6) if priced else None,
        "seconds": round(spent.seconds, 3),
        "stall": history.stall,
        "kept": sum(summary["counts"].get(name, 0) for name in ("improved", "simplified")),
        "finish": _closing_figures(campaign, history) if summary["branch_is_sound"] else None,
        "report": str(page) if page.exists() else None,
        "next": _next_step(campaign, reason) if summary["branch_is_sound"] else summary["next"],
    }


def _closing_figures(campaign: Campaign, history: History) -> FinishResult | None:
    record = history.finish
    if not record or record["commit"] != campaign.ledger.summary().head:
        return None
    return as_it_stands(campaign, record)


def _next_step(campaign: Campaign, reason: str | None) -> str:
    current = Campaign.current(campaign.home)
    again = "autocuda run" if current else f"autocuda run --tag {campaign.tag}"
    if reason == DONE:
        return f"read the report. `{again} --agent claude` lets an agent go on from here"
    if reason and Stop(reason, "").is_limit:
        flag = f"--{reason.replace('_', '-')}"
        renew = "" if reason == "target_utilization" else ", or --renew to count afresh"
        return f"read the report. To go on, `{again}` with a higher {flag}{renew}"
    resume = "" if current else f"`autocuda resume {campaign.tag}` and "
    return f"`{again}` goes on; {resume}`autocuda finish` would measure and test what is kept"
