"""Whether a session that runs /autocuda:optimize may end its turn."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from pathlib import Path

from autocuda.campaign.agents import AgentCampaign
from autocuda.campaign.campaign import Campaign
from autocuda.campaign.status import status
from autocuda.core.figures import speedup
from autocuda.proposers.agent.history import History
from autocuda.proposers.agent.options import Budget, usual_stall
from autocuda.proposers.agent.stops import on_target, request_file
from autocuda.records.ledger import Record

MOST_LOSSES = 10  # ideas in a row; the versions of a sweep are one idea
AT_THE_LIMIT = 0.98
MOST_IDLE_REMINDERS = 3


def was_stopped(campaign: Campaign, loop_file: Path) -> bool:
    """Whether `autocuda stop` has run since this session's loop began."""
    with suppress(FileNotFoundError):
        return bool(request_file(campaign).stat().st_mtime >= _read(loop_file)["since"] - 0.02)
    return False


def reason_to_go_on(campaign: Campaign, loop_file: Path) -> str | None:
    """`loop_file` exists while the session loops. It counts the reminders that led to no trial."""
    loop, summary = _read(loop_file), status(campaign, running=campaign.catch_up())
    history = History.of(campaign)
    first = loop.get("first_trial", 0)
    since = max(history.scheduler.last_gain, first)
    lost = (trial for each in history.lost.values() for trial in each if trial["trial"] > since)
    agents = sum(agent.has_worktree for agent in AgentCampaign.all_of(campaign))
    ideas = len({trial["message"].rsplit(" (", 1)[0] for trial in lost})
    idle = loop.get("idle", 0) + 1 if loop.get("trials") == summary["trials"] else 0
    if (
        summary["state"] not in ("open", "running")
        or campaign.is_driven()
        or (
            summary["finish_failed"]
            and history.finish
            and history.finish["commit"] == summary["commit"]
        )
        or was_stopped(campaign, loop_file)
        or on_target(AT_THE_LIMIT, summary["states"])
        or (history.stall >= usual_stall(agents) if agents else ideas >= MOST_LOSSES)
        or idle >= MOST_IDLE_REMINDERS
        or time.time() - loop["since"] > (Budget.max_time or 0)
    ):
        loop_file.unlink()
        return None
    loop_file.write_text(json.dumps(loop | {"trials": summary["trials"], "idle": idle}))
    return (
        f"The campaign {campaign.tag} is open, at {speedup(summary['speedup'])} after "
        f"{summary['trials']} trials, and no stop condition holds. Go on with the next idea. If "
        "a limit that the user set is reached, or nothing is left to try, run `autocuda finish`."
    )


def note_first_trial(campaign: Campaign, loop_file: Path) -> None:
    """Losses from before the loop began do not count towards its stall."""
    if "first_trial" not in (loop := _read(loop_file)):
        first = campaign.ledger.summary().trials - 1
        loop_file.write_text(json.dumps(loop | {"first_trial": first}))


def _read(loop_file: Path) -> Record:
    return dict(json.loads(loop_file.read_bytes()))
