"""Whether a session that runs /autocuda:optimize may go on, and whether it may end its turn.

Its `loop_file` exists while it loops. That has `agents` if the session deals briefs to subagents.
"""

from __future__ import annotations

import json
import re
import time
from contextlib import suppress
from pathlib import Path

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.status import status
from autocuda.core.figures import speedup
from autocuda.core.files import write_atomically
from autocuda.proposers.agent.history import History
from autocuda.proposers.agent.options import Budget, usual_stall
from autocuda.proposers.agent.stops import on_target, request_file
from autocuda.records.figures import States
from autocuda.records.ledger import Record

MOST_LOSSES = 10  # ideas in a row; the versions of a sweep are one idea
AT_THE_LIMIT = 0.98
MOST_IDLE_REMINDERS = 3

_WORD = r"""(?:'[^']*'|"[^"]*"|\\.|[^\s'"\\])+"""
_CALL = re.compile(rf"(?:^|[;&|\n])\s*\S*autocuda\s+(?:-C\s*{_WORD}\s+)?(\w+)")
_DEAL = (
    "You deal briefs to {agents} subagents, and edit nothing yourself. Run `autocuda brief --wait "
    "--agents {agents}`, start a background subagent for each prompt that it gives you, and run it "
    "again. Do not end your turn to wait, or the subagents lose their approvals."
)
_WIND_UP = (
    "Start no more subagents. Run `autocuda brief --wait`, with no other flag, until no agent is "
    "at work. Then run `autocuda finish` and `autocuda report`, and leave the merging to the user."
)
_LOST_SUBAGENT = (
    "If agent K is listed as at work, but its subagent is gone, run `autocuda brief K --end 'Why "
    "it ended'`. `autocuda status` and `log` have the rest."
)
_SUBAGENTS_ROLE = (
    "If you fetched a brief as agent K, go on with it. Edit only in your own worktree, and write "
    "every command as `autocuda -C WORKTREE ...`. Never commit, build or time anything yourself. "
    "After three to six trials, run `autocuda brief K --end 'One sentence'`, and end your turn."
)


def agents_of(loop_file: Path | None) -> int | None:
    return _read(loop_file).get("agents") if loop_file else None


def restored_role(campaign: Campaign, agents: int, of_subagent: bool) -> str:
    """After a compaction, in place of the brief that tells a lone agent to edit."""
    role = _SUBAGENTS_ROLE if of_subagent else f"{_dealers_reminder(agents)} {_LOST_SUBAGENT}"
    return f"# autocuda campaign {campaign.tag}\n{role}"


def _dealers_reminder(agents: int) -> str:
    return (
        f"{_DEAL.format(agents=agents)} Once a limit is reached, the user's own among them, wind "
        f"up as follows. {_WIND_UP}"
    )


def call_objection(campaign: Campaign, loop_file: Path, line: str, by_subagent: bool) -> str | None:
    """To a line for the shell. It also notes that the session deals briefs, once it does."""
    commands, loop = set(_CALL.findall(line)), _read(loop_file)
    if commands & {"trial", "tune", "sass", "brief"} and _was_stopped(campaign, loop):
        return "The user ran `autocuda stop`. Say where things stand, and end your turn."
    if by_subagent:
        if "agents" in loop and commands & {"start", "finish", "resume", "run", "stop"}:
            return "Other agents are at work, so leave that to the session. Follow your brief."
        return None
    if "brief" in commands and (found := re.search(r"--agents[= ]+(\d+)", line)):
        loop["agents"] = int(found[1])
        states = status(campaign, running=False)["states"]
        if limit := _limit(loop, History.of(campaign), states):
            _write(loop_file, loop)
            return f"{limit} {_WIND_UP}"
        _write(loop_file, loop | {"trials": None})  # waiting for subagents is not idling
    return None


def reason_to_go_on(campaign: Campaign, loop_file: Path) -> str | None:
    """It counts the reminders that led to no trial, and gives up after a few."""
    loop = _read(loop_file)
    if not loop or _was_stopped(campaign, loop):  # the file stays, to stop any subagent too
        return None
    summary, history = status(campaign, running=campaign.catch_up()), History.of(campaign)
    limit, agents = _limit(loop, history, summary["states"]), loop.get("agents")
    idle = loop.get("idle", 0) + 1 if loop.get("trials") == summary["trials"] else 0
    if (
        summary["state"] not in ("open", "running")
        or campaign.is_driven()
        or (
            summary["finish_failed"]
            and history.finish
            and history.finish["commit"] == summary["commit"]
        )
        or (limit and not agents)
        or idle >= MOST_IDLE_REMINDERS
    ):
        loop_file.unlink(missing_ok=True)
        return None
    _write(loop_file, loop | {"trials": summary["trials"], "idle": idle})
    if limit:
        return f"{limit} {_WIND_UP}"
    alone = (
        "Go on with the next idea. If a limit that the user set is reached, or nothing is left to "
        "try, run `autocuda finish`."
    )
    return (
        f"The campaign {campaign.tag} is open, at {speedup(summary['speedup'])} after "
        f"{summary['trials']} trials, and no stop condition holds. "
        + (_dealers_reminder(agents) if agents else alone)
    )


def note_beginning(campaign: Campaign, loop_file: Path) -> None:
    """Losses from before the loop began do not count towards its stall."""
    if (loop := _read(loop_file)) and "first_trial" not in loop:
        first = campaign.ledger.summary().trials - 1
        _write(loop_file, loop | {"first_trial": first, "stall": History.of(campaign).stall})


def _was_stopped(campaign: Campaign, loop: Record) -> bool:
    """Whether `autocuda stop` has run since the loop began."""
    with suppress(FileNotFoundError):
        return bool(loop and request_file(campaign).stat().st_mtime >= loop["since"] - 0.02)
    return False


def _limit(loop: Record, history: History, states: States) -> str | None:
    """The one that the loop has reached, as a sentence."""
    first, last_gain = loop.get("first_trial", 0), history.scheduler.last_gain
    if agents := loop.get("agents"):
        stall = history.stall - (loop.get("stall", 0) if last_gain <= first else 0)
        if stall >= usual_stall(agents):
            return f"{stall} iterations in a row have gained nothing."
    else:
        lost = (t for each in history.lost.values() for t in each)
        ideas = {
            t["message"].rsplit(" (", 1)[0] for t in lost if t["trial"] > max(first, last_gain)
        }
        if len(ideas) >= MOST_LOSSES:
            return f"{len(ideas)} ideas in a row have gained nothing."
    if on_target(AT_THE_LIMIT, states):
        return "Every state is at its limit."
    if time.time() - loop.get("since", time.time()) > (Budget.max_time or 0):
        return "The loop's time is up."
    return None


def _read(loop_file: Path) -> Record:
    """Empty if the loop has just ended, since subagents' hooks run beside the session's."""
    with suppress(FileNotFoundError):
        return dict(json.loads(loop_file.read_bytes()))
    return {}


def _write(loop_file: Path, loop: Record) -> None:
    if loop_file.exists():
        write_atomically(loop_file, json.dumps(loop).encode())
