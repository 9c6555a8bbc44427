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
    agents: int | None = None  # with a number, each has a worktree of its own
    mix: tuple[str, ...] = ()  # each CLIENT or CLIENT:MODEL, where agents differ
    cards: tuple[str, ...] = ()  # as `--gpu` named them

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> RunOptions:
        given = _known(cls, record)
        given |= {key: tuple(given.get(key, ())) for key in ("mix", "cards")}
        return cls(Budget(**_known(Budget, given.pop("budget"))), **given)

    def client_of(self, number: int | None) -> tuple[str, str | None]:
        """The client and the model of the agent with that number. They take the mix in turn."""
        if not (number and self.mix):
            return self.agent, self.model
        client, _, model = self.mix[(number - 1) % len(self.mix)].partition(":")
        return client, model or None

    @property
    def clients(self) -> set[str]:
        return {self.client_of(number)[0] for number in range(1, (self.agents or 1) + 1)}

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
            "agents": self.agents,
            "mix": list(self.mix),
            "cards": list(self.cards),
        }


def amend(earlier: RunOptions | None, flags: Record) -> RunOptions:
    """`flags` holds only what the user gave this time."""
    before = earlier or RunOptions(Budget())
    record = asdict(before)
    agent, budget = flags.get("agent", record["agent"]), record["budget"]
    if agent == NO_AGENT:  # it spends nothing, so the limits stay for an agent that follows
        return RunOptions.of(record | flags | {"budget": budget | flags, "model": None, "mix": ()})
    if agent != before.agent:
        record["model"] = None
    if {"agent", "model"} & flags.keys() or not flags.get("agents", before.agents):
        record["mix"] = ()
    if "mix" in flags:  # models alone are the present client's
        flags = flags | {"mix": [agent + e if e.startswith(":") else e for e in flags["mix"]]}
    wanted = RunOptions.of(record | flags)
    if len(wanted.mix) > (wanted.agents or 1):
        raise Refusal(
            f"That names {len(wanted.mix)} agents. Give --agents {len(wanted.mix)} or more."
        )
    if len(flags.get("cards", ())) > 1 and not wanted.agents:
        raise Refusal("One agent uses one GPU. Give --agents too, or name one.")
    priced = {REPORTS_COST[client] for client in wanted.clients}
    if not earlier or wanted.clients != before.clients:
        budget["max_cost"] = budget["max_cost"] or DEFAULT_COST if True in priced else None
        if False in priced:
            budget["max_tokens"] = budget["max_tokens"] or DEFAULT_TOKENS
    if budget["max_stall"] == usual_stall(before.agents):
        budget["max_stall"] = usual_stall(wanted.agents)
    options = RunOptions.of(record | flags | {"budget": budget | flags})
    if True not in priced and options.budget.max_cost:
        raise Refusal(
            f"{agent.title()} reports no cost, so --max-cost could not stop it. Use --max-tokens."
        )
    return options


def usual_stall(agents: int | None) -> int:
    """The default for `max_stall`, which leaves each agent four chances at least."""
    return max(Budget.max_stall or 0, 4 * (agents or 1))


def _known(kind: type, record: Mapping[str, Any]) -> Record:
    return {each.name: record[each.name] for each in fields(kind) if each.name in record}
