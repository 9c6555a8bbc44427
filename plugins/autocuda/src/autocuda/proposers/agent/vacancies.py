"""Which agents need a new subagent, for a session that deals briefs.

The session must wait within its turn: once that ends, Claude Code withdraws the skill's approvals
from it and from its subagents.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autocuda.campaign.campaign import Campaign
from autocuda.core.errors import Refusal
from autocuda.core.files import write_atomically
from autocuda.core.paths import AGENTS
from autocuda.proposers.agent.steps import iterations_under_way
from autocuda.proposers.agent.stops import request_file

LONGEST_WAIT = 100  # seconds, which is within the usual timeout of a client's shell
SECONDS_TO_ARRIVE = 300  # for a new subagent to fetch its brief


def wait_for_vacancies(whole: Campaign, agents: int | None) -> list[int]:
    """Each is returned once. With no `agents` there are none, and it waits for all to end."""
    deadline, last_stop = time.monotonic() + LONGEST_WAIT, _written(request_file(whole))
    while True:
        uncalled = [n for n in range(1, (agents or 0) + 1) if not _is_called(whole, n)]
        busy = {agent.agent_number for agent, _ in iterations_under_way(whole)}
        vacant = [number for number in uncalled if number not in busy]
        if _written(request_file(whole)) != last_stop:
            raise Refusal("The user ran `autocuda stop`. Start no more subagents.")
        if vacant or not (agents or busy) or time.monotonic() > deadline:
            break
        time.sleep(0.25)
    with whole.locked(timeout=math.inf):
        whole.require_open()
    for number in vacant:
        write_atomically(_call_file(whole, number), b"")
    return vacant


@contextmanager
def filling(whole: Campaign, number: int) -> Iterator[None]:
    """Around the dealing of a brief, during which the agent is not vacant."""
    if (file := _call_file(whole, number)).parent.exists():
        file.touch()
    yield
    file.unlink(missing_ok=True)


def _is_called(whole: Campaign, number: int) -> bool:
    return time.time() - _written(_call_file(whole, number)) < SECONDS_TO_ARRIVE


def _call_file(whole: Campaign, number: int) -> Path:
    return whole.common / AGENTS / f".called-{number}"


def _written(file: Path) -> float:
    with suppress(FileNotFoundError):
        return file.stat().st_mtime
    return 0
