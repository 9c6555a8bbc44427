"""Why a run ends: a limit, the user's word, or something that waiting cannot mend."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from autocuda.campaign.campaign import Campaign
from autocuda.core.files import write_atomically
from autocuda.proposers.agent.history import History, Spent
from autocuda.proposers.agent.options import Budget
from autocuda.records.figures import StateFigures, States
from autocuda.report.runs import LIMITS

DONE = "done"  # the reason for which a run with no agent ends by itself


@dataclass(frozen=True)
class Stop:
    reason: str
    detail: str
    at_once: bool = False  # whether a trial under way is cut short too

    @property
    def is_limit(self) -> bool:
        return self.reason in LIMITS


def over_budget(budget: Budget, spent: Spent, stall: int = 0) -> Stop | None:
    used = {
        "max_time": spent.seconds,
        "max_cost": spent.cost,
        "max_tokens": spent.tokens,
        "max_iterations": spent.iterations,
        "max_stall": stall,
    }
    for name, amount in used.items():
        if (limit := getattr(budget, name)) is not None and amount >= limit:
            detail = f"it reached its limit of {LIMITS[name](limit)}"
            return Stop(name, detail, at_once=name == "max_time")
    return None


def part_of(dollars: float, history: History, promised: list[float], agents: int) -> float:
    """For one of so many agents, out of what is neither spent nor promised to those at work.

    Too small a part would only be cut short, so near the end there are fewer and larger ones.
    """
    left, enough = max(0, dollars - history.spent.cost - sum(promised)), 2 * history.usual_cost
    if promised and left < max(enough, dollars / 1000):
        return 0
    return max(left / agents, min(left, enough))


def utilization(state: StateFigures) -> float:
    """Its share of the roofline, or else of the yardstick's speed; 0 if it has neither."""
    return state.get("of_roofline") or state.get("of_limit", 0)


def on_target(target: float | None, states: States) -> Stop | None:
    if target is None or any(utilization(state) < target for state in states.values()):
        return None
    return Stop(
        "target_utilization", f"it reached its target of {LIMITS['target_utilization'](target)}"
    )


def request_file(campaign: Campaign) -> Path:
    """In git's folder, as a run may be stopped before its campaign has one."""
    return campaign.home.git_dir / f"autocuda-stop-{campaign.tag}"


def request_stop(file: Path, at_once: bool) -> None:
    write_atomically(file, b"now" if at_once else b"")


def requested(file: Path) -> Stop | None:
    try:
        word = file.read_bytes()
    except FileNotFoundError:
        return None
    return Stop("stopped", "`autocuda stop` ended it", at_once=word == b"now")


@contextmanager
def noting_signals(note: Callable[[Stop], None]) -> Iterator[None]:
    """A signal ends the run at its next look, so that nothing is left half done."""

    def handle(number: int, _: object) -> None:
        note(Stop("interrupted", f"it received {signal.Signals(number).name}", at_once=True))

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    former = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
