"""What the ledger says of the runs so far. A run keeps no other memory, so it can restart."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.languages import dialect
from autocuda.proposers.agent.clients import REPORTS_COST
from autocuda.proposers.agent.options import RunOptions
from autocuda.records.events import Event, FinishEvent, TrialEvent
from autocuda.records.limits import KEPT
from autocuda.records.runs import IterationEvent, LibraryEvent, WaitEvent

RECENT = 40  # more than a brief can hold
# The stage for each iteration of a stall. It goes round again after the last.
LADDER = ("refine",) * 2 + ("research",) * 2 + ("draft",) * 4
CONVERSIONS = 2  # iterations of one stall, after which the ladder goes on


@dataclass
class Spent:
    iterations: int = 0
    tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0


def _recent() -> deque[TrialEvent]:
    return deque(maxlen=RECENT)


@dataclass
class History:
    options: RunOptions | None = None
    spent: Spent = field(default_factory=Spent)  # since the budget was last renewed
    stall: int = 0
    number: int = 1  # of the next iteration
    kept: deque[TrialEvent] = field(default_factory=_recent)
    lost: deque[TrialEvent] = field(default_factory=_recent)
    last_gain: int = 0  # a trial's number
    last_iteration: IterationEvent | None = None
    last_began: int | None = None  # tells whether a killed run's last step was recorded
    draft: TrialEvent | None = None  # the trial that holds the new approach under way
    finish: FinishEvent | None = None
    library: LibraryEvent | None = None
    converting: int = 0  # iterations of this stall that went to a conversion
    in_triton: bool = False  # whether the head has a Triton kernel, where that matters
    _priced: Spent = field(default_factory=Spent)
    _unpriced_tokens: int = 0

    @classmethod
    def of(cls, campaign: Campaign) -> History:
        history = cls()
        for record in campaign.ledger.records():
            history.add(record)
        history.spent.cost += history.estimate(history._unpriced_tokens) or 0
        if history.options and history.options.convert_after:
            history.in_triton = _has_triton(campaign)
        return history

    @property
    def stage(self) -> str:
        after = self.options and self.options.convert_after
        if self.in_triton and after and self.stall >= after and self.converting < CONVERSIONS:
            return "convert"
        return LADDER[self._rung]

    @property
    def _rung(self) -> int:
        return (self.stall - self.converting) % len(LADDER)

    @property
    def drafts_left(self) -> int:
        """Iterations for the draft, the next one included."""
        return len(LADDER) - self._rung

    def estimate(self, tokens: int) -> float | None:
        """A client that is killed reports no cost. This prices its tokens like the others."""
        return tokens * self._priced.cost / self._priced.tokens if self._priced.tokens else None

    def add(self, record: Event) -> None:
        if record["event"] == "run":
            self.options = RunOptions.of(record)
            if record["renewed"]:
                self.converting = 0
                self.spent, self.stall, self.draft, self._unpriced_tokens = Spent(), 0, None, 0
        elif record["event"] == "finish":
            self.finish = record
        elif record["event"] == "trial" and record["trial"] > 0:
            (self.kept if record["status"] in KEPT else self.lost).append(record)
            if record["status"] == "improved":
                self.last_gain, self.stall, self.draft = record["trial"], 0, None
                self.converting = 0
        elif record["event"] == "iteration":
            self._add_step(record)
            self._add_iteration(record)
        elif record["event"] == "library":
            self._add_step(record)
            self.library = record
        elif record["event"] == "wait":
            self._add_step(record)

    def _add_step(self, record: IterationEvent | LibraryEvent | WaitEvent) -> None:
        self.spent.seconds += record["seconds"]
        self.last_began = record["began"]

    def _add_iteration(self, record: IterationEvent) -> None:
        self.spent.tokens += record["tokens"]
        self.spent.cost += record["cost"] or 0
        if record["cost"] is not None:
            self._priced.tokens += record["tokens"]
            self._priced.cost += record["cost"]
        elif REPORTS_COST.get(record["agent"]):
            self._unpriced_tokens += record["tokens"]
        if not record["counted"]:
            return
        self.spent.iterations += 1
        self.number, self.last_iteration = record["iteration"] + 1, record
        if self.last_gain not in record["trials"]:
            self.stall += 1
            self.converting += record["stage"] == "convert"
        if record["stage"] != "draft" or self.stage != "draft":
            self.draft = None
            return
        own = [t for t in self.lost if t["trial"] in record["trials"] and t["status"] != "rejected"]
        self.draft = own[-1] if own else self.draft


def _has_triton(campaign: Campaign) -> bool:
    repo, head, layout = (
        campaign.repo,
        campaign.ledger.summary().head,
        CampaignConfig.of(campaign).layout,
    )
    paths = (
        path for path in repo.entries(head) if path.endswith(".py") and layout.is_editable(path)
    )
    return any(dialect(path, repo.read(head, path) or b"") == "triton" for path in paths)
