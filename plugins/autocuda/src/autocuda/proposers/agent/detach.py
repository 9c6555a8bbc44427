"""Hands a run to a process of its own, which outlives the terminal."""

from __future__ import annotations

import subprocess
import time

from autocuda.campaign.campaign import Campaign
from autocuda.core.errors import Refusal
from autocuda.core.progress import Progress
from autocuda.proposers.agent.client import own_command
from autocuda.proposers.agent.closing import summary
from autocuda.proposers.agent.history import History
from autocuda.proposers.agent.steps import every_place, read_step
from autocuda.records.results import RunResult
from autocuda.records.runs import NO_AGENT

_SECONDS_FOR_AN_ANSWER = 60
_LOG = "run.log"


def submit(campaign: Campaign, flags: list[str]) -> subprocess.Popen[bytes]:
    """All options but these are in the ledger. The caller has let go of the run's lock."""
    with (campaign.folder / _LOG).open("ab") as output:
        return subprocess.Popen(
            [*own_command(), "run", f"--tag={campaign.tag}", *flags],
            cwd=campaign.home.root,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )


def first_answer(
    campaign: Campaign, process: subprocess.Popen[bytes], progress: Progress
) -> RunResult:
    """Waits for the model's first answer, so that nobody goes to sleep on a bad key.

    With no agent, it waits only until the run is at work.
    """
    log, history = campaign.folder / _LOG, History.of(campaign)
    tokens, alone = history.spent.tokens, history.options and history.options.agent == NO_AGENT
    deadline, answered = time.monotonic() + _SECONDS_FOR_AN_ANSWER, False
    while process.poll() is None and not answered and time.monotonic() < deadline:
        time.sleep(0.2)
        step = read_step(campaign)
        if in_library := step is not None and step["event"] == "library":
            if alone:
                break
            deadline = time.monotonic() + _SECONDS_FOR_AN_ANSWER
        first = "the library is tried first; " if in_library else ""
        progress(f"{first}waiting for {'the run' if alone else 'the first answer of the model'}")
        steps = filter(None, map(read_step, every_place(campaign)))
        has_spent = any(each["event"] == "iteration" and each["tokens"] for each in steps)
        answered = has_spent or History.of(campaign).spent.tokens > tokens
    ended = process.poll() is not None
    found = summary(Campaign(campaign.home, campaign.tag))
    if ended and not found["stop_reason"]:
        raise Refusal(f"The run ended as soon as it was detached. {log} says why.")
    if ended:
        return found
    found |= {"running": True, "stop_reason": None, "detail": None}
    report = str(campaign.folder / "report.html")
    found |= {"pid": process.pid, "log": str(log), "report": report}
    return found if alone else found | {"answered": answered}
