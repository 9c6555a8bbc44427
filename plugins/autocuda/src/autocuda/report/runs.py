"""An unattended run, as its terminal shows it."""

from collections.abc import Callable
from typing import Any

from autocuda.core.figures import speedup
from autocuda.core.text import one_line
from autocuda.core.words import clip, count, duration, money, tokens
from autocuda.records.results import RunResult, RunTotals, Spending
from autocuda.records.runs import (
    NO_AGENT,
    SUBAGENT,
    BudgetRecord,
    IterationEvent,
    IterationStep,
    RunEvent,
)
from autocuda.report.agents import brief_in_words
from autocuda.report.verdicts import show_finish

FAILURES = ("auth", "no_credit", "agent_error", "campaign_error")  # among the reasons to stop
LIMITS: dict[str, Callable[[Any], str]] = {
    "max_time": duration,
    "max_cost": money,
    "max_tokens": tokens,
    "max_iterations": lambda most: count(most, "iteration"),
    "max_stall": lambda most: f"{count(most, 'iteration')} in a row with no gain",
    "target_utilization": lambda share: f"every state at {share * 100:.4g}% of its limit",
}


def show_budget(budget: BudgetRecord) -> str:
    return ", ".join(show(budget[name]) for name, show in LIMITS.items() if budget.get(name))


def show_options(tag: str, options: RunEvent) -> str:
    limits = show_budget(options["budget"])
    who = " ".join(filter(None, [options["agent"], options["model"]]))
    where = "a worktree, so your checkout is free" if options["worktree"] else "this checkout"
    if options["agent"] == NO_AGENT:
        return f"campaign {tag}: the library, tune and sass work in {where}, with no agent"
    until = f"the first of: {limits}" if limits else "`autocuda stop`"
    if agents := options.get("agents"):
        who = f"{count(agents, 'agent')} ({', '.join(options.get('mix') or [who])})"
        return f"campaign {tag}: {one_line(who)}, each in a worktree\n  it stops at {until}"
    return f"campaign {tag}: {one_line(who)} works in {where}\n  it stops at {until}"


def _opening(step: IterationStep | IterationEvent) -> str:
    agent = f"  agent {step['agent_number']}" if "agent_number" in step else ""
    return f"iteration {step['iteration']}{agent}"


def show_assignment(step: IterationStep) -> str:
    return (
        f"{_opening(step)}  {brief_in_words(step['stage'], step.get('version'), step.get('focus'))}"
    )


def show_iteration(record: IterationEvent) -> str:
    opening = f"{_opening(record)}  {record['outcome']}"
    trials = f"{record['kept']} of {len(record['trials'])} kept"
    spent = duration(record["seconds"]) if record["agent"] == SUBAGENT else _spending(record)
    lines = [f"{opening}  {trials}  ({spent})"]
    lines += [f"  {clip(words, 300)}" for words in (record["detail"], record["summary"]) if words]
    if record["saved"] is not None:
        lines.append(f"  the edit that it left is saved as trial {record['saved']}")
    return "\n".join(lines)


def show_run(run: RunResult) -> str:
    if run["running"]:
        lines = [f"campaign {run['tag']} goes on in the background, as process {run['pid']}"]
        if not run.get("answered", True):
            lines.append("  note: the model has not answered yet, so look at the log")
        closing = "next: `autocuda status` shows where it stands, and `autocuda stop` ends it"
        return "\n".join([*lines, f"  log: {run['log']}", f"  report: {run['report']}", closing])
    if not run["stop_reason"]:
        return f"No run is driving {run['tag']}. A /autocuda:optimize loop on it will now end."
    lines = [show_finish(run["finish"])] if run["finish"] else []
    lines += [
        f"run stopped ({run['stop_reason']}): {one_line(run['detail'] or '')}",
        f"  {speedup(run['speedup'])} over the baseline on {run['branch']}, {run['kept']} of "
        f"{run['trials']} trials kept  ({show_effort(run)})",
        *([f"  report: {run['report']}"] if run["report"] else []),
    ]
    return "\n".join([*lines, f"next: {run['next']}"])


def show_effort(run: RunTotals) -> str:
    return f"{count(run['iterations'], 'iteration')}, {_spending(run)}"


def _spending(record: Spending) -> str:
    cost = [] if record["cost"] is None else [money(record["cost"])]
    return ", ".join([duration(record["seconds"]), tokens(record["tokens"]), *cost])
