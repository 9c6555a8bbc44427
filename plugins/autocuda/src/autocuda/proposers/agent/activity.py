"""What each of several agents is doing, for `status` and for each other."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

from autocuda.campaign.campaign import Campaign, command_lock
from autocuda.core.files import write_atomically
from autocuda.core.progress import Progress
from autocuda.core.text import decode
from autocuda.core.turns import IN_A_QUEUE
from autocuda.proposers.agent.steps import PLAN_FILE, iterations_under_way, read_step
from autocuda.records.results import AgentStatus

_DOING_FILE = "doing.txt"


class ActivityFile:
    """Notes each step of an agent's command. The rounds of one measurement are one step."""

    def __init__(self, folder: Path) -> None:
        self._file, self._last = folder / _DOING_FILE, "?"

    def __call__(self, doing: str) -> None:
        if (doing := doing.partition(", ")[0].rpartition(": ")[2]) != self._last:
            self._last = doing
            self._file.write_text(doing, encoding="utf-8")


def note_plan(agent: Campaign, idea: str) -> None:
    write_atomically(agent.folder / PLAN_FILE, agent.secrets.masked(idea).encode())


def agents_at_work(whole: Campaign) -> list[AgentStatus]:
    found: list[AgentStatus] = []
    for agent, step in iterations_under_way(whole):
        doing, since = _read(agent.folder / _DOING_FILE)
        since = max(since, step["began"] / 1e9)
        is_busy = agent.is_checked_out() and command_lock(agent.repo).is_taken()
        found.append(
            {
                "agent_number": step.get("agent_number", 1),
                "iteration": step["iteration"],
                "agent": step["agent"],
                "model": step["model"],
                "stage": step["stage"],
                "version": step.get("version"),
                "focus": step.get("focus"),
                "plan": _read(agent.folder / PLAN_FILE)[0] or None,
                "doing": (is_busy and doing) or "thinking",
                "seconds": round(max(0, time.time() - since), 1),
            }
        )
    return found


def queue_of(agents: list[AgentStatus]) -> list[int]:
    """The numbers of those who wait, from the first to come."""
    waiting = (agent for agent in agents if agent["doing"].startswith(IN_A_QUEUE))
    return [each["agent_number"] for each in sorted(waiting, key=lambda each: -each["seconds"])]


def sit_out_wait(agent: Campaign, progress: Progress) -> None:
    """While the run waits out a rate limit, an answer would only lead to another request."""
    whole = agent.whole
    while (step := read_step(whole)) and step["event"] == "wait" and whole.is_driven():
        progress("held back by a rate limit")
        time.sleep(0.1)


def _read(path: Path) -> tuple[str, float]:
    """With the time of its writing."""
    with suppress(FileNotFoundError):
        return decode(path.read_bytes()), path.stat().st_mtime
    return "", 0
