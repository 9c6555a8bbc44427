"""What a run was told to do. The ledger remembers it, so a restart needs no flags."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from autocuda.core.errors import Refusal
from autocuda.proposers.agent.clients import REPORTS_COST
from autocuda.records.ledger import Record
from autocuda.records.runs import NO_AGENT, RunEvent


@dataclass(frozen=True)
class Budget:
    """Totals for the campaign, across restarts. None is no limit."""

    max_iterations: int | None = 100
    max_tokens: int | None = None
    max_cost: float | None = None  # US dollars
    max_time: float | None = 8 * 3600.0
    max_stall: int | None = 16  # iterations in a row with no gain
    target_utilization: float | None = None  # a share of the limit, for every state


DEFAULT_COST, DEFAULT_TOKENS = 50.0, 100_000_000


@dataclass(frozen=True)
class RunOptions:
    budget: Budget
    agent: str = "claude"
    model: str | None = None
    goal: str | None = None
    web: bool = False
    worktree: bool = False
    convert_after: int | None = None  # iterations with no gain
    iteration_timeout: float = 3600.0
    idle_timeout: float = 900.0
    retry_wait: float = 30.0
    batch: str | None = None  # the tag of the batch that the campaign is part of

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> RunOptions:
        given = _known(cls, record)
        return cls(Budget(**_known(Budget, given.pop("budget"))), **given)

    @property
    def limits(self) -> Budget:
        """Those of the budget that can stop this run."""
        if self.agent != NO_AGENT:
            return self.budget
        return Budget(None, None, None, self.budget.max_time, None, self.budget.target_utilization)

    def event(self, renewed: bool = False) -> RunEvent:
        return {
            "event": "run",
            "budget": asdict(self.budget),
            "agent": self.agent,
            "model": self.model,
            "goal": self.goal,
            "web": self.web,
            "worktree": self.worktree,
            "convert_after": self.convert_after,
            "iteration_timeout": self.iteration_timeout,
            "idle_timeout": self.idle_timeout,
            "retry_wait": self.retry_wait,
            "batch": self.batch,
            "renewed": renewed,
        }


def amend(earlier: RunOptions | None, flags: Record) -> RunOptions:
    """`flags` holds only what the user gave this time."""
    record = asdict(earlier or RunOptions(Budget()))
    agent, budget = flags.get("agent", record["agent"]), record["budget"]
    if agent == NO_AGENT:  # it spends nothing, so the limits stay for an agent that follows
        return RunOptions.of(record | flags | {"budget": budget | flags, "model": None})
    if not earlier or agent != earlier.agent:
        limit, default = (
            ("max_cost", DEFAULT_COST) if REPORTS_COST[agent] else ("max_tokens", DEFAULT_TOKENS)
        )
        record["model"] = None
        budget["max_cost"] = budget["max_cost"] if REPORTS_COST[agent] else None
        budget[limit] = budget[limit] or default
    options = RunOptions.of(record | flags | {"budget": budget | flags})
    if not REPORTS_COST[agent] and options.budget.max_cost:
        raise Refusal(
            f"{agent.title()} reports no cost, so --max-cost could not stop it. Use --max-tokens."
        )
    return options


def _known(kind: type, record: Mapping[str, Any]) -> Record:
    return {each.name: record[each.name] for each in fields(kind) if each.name in record}
