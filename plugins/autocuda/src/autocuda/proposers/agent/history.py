"""What the ledger says of the runs so far. A run keeps no other memory, so it can restart."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass, field, replace

from autocuda.campaign.campaign import Campaign
from autocuda.proposers.agent.clients import REPORTS_COST
from autocuda.proposers.agent.options import RunOptions
from autocuda.proposers.agent.scheduler import Scheduler
from autocuda.records.events import Event, FinishEvent, TrialEvent
from autocuda.records.limits import KEPT
from autocuda.records.machine import card_uuid
from autocuda.records.runs import SUBAGENT, IterationEvent, LibraryEvent, WaitEvent

RECENT = 40  # more than a brief can hold


@dataclass
class Spent:
    iterations: int = 0
    tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0


class Spans:
    """Stretches of time, in which what overlaps counts once."""

    def __init__(self) -> None:
        self._spans: list[tuple[int, int]] = []  # apart and in order, in nanoseconds

    def add(self, began: int, seconds: float) -> None:
        first, last = began, began + round(seconds * 1e9)
        met = [span for span in self._spans if span[0] <= last and span[1] >= first]
        whole = min([first, *(a for a, _ in met)]), max([last, *(b for _, b in met)])
        self._spans = sorted([whole, *(span for span in self._spans if span not in met)])

    def seconds_before(self, moment: float = float("inf")) -> float:
        return sum(max(0, min(last, moment) - first) for first, last in self._spans) / 1e9


def _recent() -> deque[TrialEvent]:
    return deque(maxlen=RECENT)


@dataclass
class History:
    options: RunOptions | None = None
    spent: Spent = field(default_factory=Spent)  # since the budget was last renewed
    scheduler: Scheduler = field(default_factory=Scheduler)
    number: int = 1  # of the next iteration
    kept: deque[TrialEvent] = field(default_factory=_recent)
    # By the first trial of the design that they were made on, which is None for the branch's.
    lost: dict[int | None, deque[TrialEvent]] = field(default_factory=lambda: defaultdict(_recent))
    last_iteration: IterationEvent | None = None
    recorded: set[int] = field(default_factory=set)  # the steps, by when they began
    finish: FinishEvent | None = None
    library: LibraryEvent | None = None
    _shared_time: Spans = field(default_factory=Spans)  # of several agents at once
    _card: str | None = None
    _priced: Spent = field(default_factory=Spent)
    _unpriced_tokens: int = 0

    @classmethod
    def of(cls, campaign: Campaign) -> History:
        history = cls()
        for record in campaign.ledger.records():
            history.add(record)
        history.spent.cost += history.estimate(history._unpriced_tokens) or 0
        history.spent.seconds += history._shared_time.seconds_before()
        return history

    @property
    def stall(self) -> int:
        return self.scheduler.stall

    def seconds_before(self, moment: int) -> float:
        """What was spent of the time until a step began, which is still under way."""
        shared = self._shared_time
        return self.spent.seconds - shared.seconds_before() + shared.seconds_before(moment)

    @property
    def usual_cost(self) -> float:
        """Of an iteration, or 0 while none is known."""
        return self._priced.cost / max(1, self._priced.iterations)

    def estimate(self, tokens: int) -> float | None:
        """A client that is killed reports no cost. This prices its tokens like the others."""
        return tokens * self._priced.cost / self._priced.tokens if self._priced.tokens else None

    def add(self, record: Event) -> None:
        self.scheduler.add(record)
        if record["event"] == "run":
            self.options = RunOptions.of(record)
            if record["renewed"]:
                self.spent, self._shared_time, self._unpriced_tokens = Spent(), Spans(), 0
        elif record["event"] == "start" or record["event"] == "resume":
            former, self._card = self._card, card_uuid(record["sitting"])
            if self.options and self._card != former:  # the cards that were named are left behind
                self.options = replace(self.options, cards=())
        elif record["event"] == "finish":
            self.finish = record
        elif record["event"] == "trial" and record["trial"] > 0:
            self._add_trial(record)
        elif record["event"] == "iteration":
            self._add_iteration(record)
        elif record["event"] == "library":
            self._add_step(record)
            self.library = record
        elif record["event"] == "wait":
            self._add_step(record)

    def _add_trial(self, record: TrialEvent) -> None:
        if record["status"] in KEPT:
            self.kept.append(record)
        elif record["status"] != "advanced" and (
            parent := self.scheduler.versions.parent_of(record)
        ):
            self.lost[parent.design].append(record)

    def _add_step(self, record: IterationEvent | LibraryEvent | WaitEvent) -> None:
        self.recorded.add(record["began"])
        if self.options and self.options.agents:
            self._shared_time.add(record["began"], record["seconds"])
        else:
            self.spent.seconds += record["seconds"]

    def _add_iteration(self, record: IterationEvent) -> None:
        if record["counted"]:
            self.number, self.last_iteration = max(self.number, record["iteration"] + 1), record
        if record["agent"] == SUBAGENT:  # no run's budget has paid for it
            self.recorded.add(record["began"])
            return
        self._add_step(record)
        self.spent.iterations += record["counted"]
        self.spent.tokens += record["tokens"]
        self.spent.cost += record["cost"] or 0
        if record["cost"] is not None:
            self._priced.iterations += bool(record["cost"])
            self._priced.tokens += record["tokens"]
            self._priced.cost += record["cost"]
        elif REPORTS_COST.get(record["agent"]):
            self._unpriced_tokens += record["tokens"]
