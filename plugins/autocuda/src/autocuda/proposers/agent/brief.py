"""All that a fresh agent is told: the rules, and the ledger cut down to a fixed size."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterable
from pathlib import Path

from autocuda.benches.kinds import abilities
from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.status import status
from autocuda.campaign.versions import Node
from autocuda.core.errors import name_some
from autocuda.core.figures import quantities, speedup
from autocuda.core.paths import LAYOUT_FILE
from autocuda.core.text import one_line
from autocuda.core.words import count
from autocuda.proposers.agent import instructions as words
from autocuda.proposers.agent.activity import agents_at_work
from autocuda.proposers.agent.history import History
from autocuda.proposers.agent.options import RunOptions
from autocuda.proposers.agent.scheduler import Brief
from autocuda.proposers.agent.steps import iteration_folder
from autocuda.proposers.agent.stops import utilization
from autocuda.proposers.library.catalogue import most_relevant
from autocuda.records.events import TrialEvent
from autocuda.records.figures import StateFigures, States
from autocuda.records.runs import SUBAGENT, IterationEvent
from autocuda.report.agents import brief_in_words

MOST_BYTES = 7900
MOST_BYTES_TOGETHER = 11900  # which has the other agents and their designs too
MOST_BYTES_RESTORED = 4000  # after a compaction, which keeps a summary of its own
_MOST_EXAMPLES = 4
_BUGGY = "Attempts that failed before a measurement, so the idea is still open, latest first"


def write_brief(
    config: CampaignConfig,
    history: History,
    options: RunOptions,
    brief: Brief,
    merged: str = "",
) -> str:
    """`merged` says what the files hold, for a brief to combine."""
    campaign, root, home = config.campaign, config.campaign.repo.root, config.campaign.home.root
    number, is_subagent = campaign.agent_number, options.agent == SUBAGENT
    opening = words.ONE_OF_SEVERAL if number else words.ALONE
    task = opening.format(number=brief.iteration, agent=number, agents=options.agents)
    if is_subagent:
        task += "\n" + words.AS_A_SUBAGENT.format(
            worktree=_short(root), quoted=shlex.quote(_short(root)), agent=number
        )
    scratch = campaign.scratch.relative_to(root) if root == home else campaign.scratch
    task += f"\n\n{words.STEPS.format(scratch=_short(scratch), tools=_tools(config))}"
    task += "" if is_subagent else f"\n\n{words.SUBAGENTS}"
    if root != home:
        task += f"\nA path that opens with experiments/ is under `{_short(home)}`."
    if (last := history.last_iteration) and not number:
        papers = iteration_folder(campaign, last["iteration"]).relative_to(home)
        task += f"\nThe last iteration's `plan.md` and `profile.md` are in `{papers}`."
    goal = [f"## The user's goal\n{options.goal}"] if options.goal else []
    aim = f"## Stage: {brief.kind}\n{_aim(config, history, options, brief, merged)}"
    most = MOST_BYTES_TOGETHER if number else MOST_BYTES
    return _with_ledger([task, *goal, aim], config, history, most)


def _tools(config: CampaignConfig) -> str:
    """Only those that work on this project."""
    able = [abilities(benchmark) for benchmark in config.layout.benchmarks]
    has_model = any(each.runs_a_model for each in able)
    advice = {
        words.FOR_A_WHOLE: has_model or any(each.is_traced for each in able),
        words.FOR_A_MODEL: has_model,
        words.FOR_A_GPU: bool(config.sitting["gpu"]),
    }
    return "".join(text for text, applies in advice.items() if applies)


def _aim(
    config: CampaignConfig,
    history: History,
    options: RunOptions,
    brief: Brief,
    merged: str,
) -> str:
    versions = history.scheduler.versions
    node = versions.nodes.get(brief.version or -1)
    if options.agents:
        text = words.AIMS_TOGETHER[brief.kind + ("+" if node else "")]
    else:
        text = words.AIMS_ALONE[brief.kind + ("+" if brief.version else "")]
    leads = versions.leads(node, node.line[0]) if node else {}
    ranked = sorted(leads, key=lambda name: -abs(leads[name]))
    figures = [f"{_clip(name, 60)} {speedup(math.exp(leads[name]))}" for name in ranked]
    offline = ", from the layout's references" if config.layout.references else ""
    return (text + (words.FOCUS if brief.focus and brief.kind != "hotspot" else "")).format(
        stall=count(history.stall, "iteration"),
        web=", on the web too" if options.web else f"{offline} (there is no web)",
        left=count(history.scheduler.drafts_left, "iteration"),
        version=brief.version,
        focus=_clip(brief.focus or "", 200),
        lead=node and speedup(math.exp(versions.lead(node, versions.head))),
        figures=name_some(figures, 6),
        files=_clip(merged, 1200),
    )


def restored_brief(config: CampaignConfig, history: History, driven: bool) -> str:
    ending = "End your turn after three to six trials." if driven else words.SKILL_ENDING
    parts = [words.RESTORED.format(ending=ending)]
    if driven and history.options and history.options.goal:
        parts.append(f"## The user's goal\n{history.options.goal}")
    return _with_ledger(parts, config, history, MOST_BYTES_RESTORED)


def _with_ledger(parts: list[str], config: CampaignConfig, history: History, most: int) -> str:
    campaign, versions = config.campaign, history.scheduler.versions
    summary = status(campaign.whole, running=False)
    editable = _clip(name_some(config.layout.editable_in_words(), 8), 300)
    # A worktree lacks a layout that no commit holds.
    home = campaign.home.root if config.start.get("private_layout") else Path()
    rules = words.RULES.format(layout=_short(home / LAYOUT_FILE), editable=editable)
    best = (
        f"## Best so far\n{speedup(summary['speedup'])} over the baseline, after "
        f"{summary['trials']} trials. The head is trial {versions.head.trial}."
    )
    text = "\n\n".join([f"# autocuda campaign {summary['tag']}\n{rules}", *parts, best])
    parent = versions.at(campaign.ledger.summary().head) or versions.head
    failed = [*reversed(history.lost[parent.design])]
    lost = [trial for trial in failed if trial["status"] in ("unchanged", "regressed")]
    last = None if campaign.agent_number else history.last_iteration
    sections = [
        ("States, with the most to gain first", 3, _states(summary["states"])),
        ("The last iteration", 1, [_ending(last)] if last else []),
        ("What the others are trying", 3, _others(campaign)),
        (
            "Your line, latest first",
            2,
            [trial_in_brief(each.record) for each in parent.line[:0:-1]],
        ),
        ("Designs that have been tried", 2, _designs(history)),
        ("Kept, latest first", 2, [*map(trial_in_brief, reversed(history.kept))]),
        ("In the library, which `autocuda library show NAME` prints", 1, _examples(config)),
        ("Lessons noted, latest first", 4, [_clip(n, 400) for n in reversed(summary["notes"])]),
        (_BUGGY, 2, [trial_in_brief(trial) for trial in failed if trial not in lost]),
        ("Tried and measured, and not kept, latest first", 5, [*map(trial_in_brief, lost)]),
    ]
    # Each gets its share of the room that is left, so what one does not use goes to the next.
    for index, (title, share, lines) in enumerate(sections):
        shares = sum(later for _, later, content in sections[index:] if content)
        if lines:
            text += _fit(title, lines, (most - 1 - len(text.encode())) * share // shares)
    return f"{text}\n"


def _others(campaign: Campaign) -> list[str]:
    agents = agents_at_work(campaign.whole) if campaign.agent_number else []
    return [
        f"agent {each['agent_number']}, "
        + brief_in_words(each["stage"], each["version"], each["focus"])
        + (f": {_clip(each['plan'], 200)}" if each["plan"] else "")
        for each in agents
        if each["agent_number"] != campaign.agent_number
    ]


def _designs(history: History) -> list[str]:
    versions = history.scheduler.versions

    def describe(first: Node) -> str:
        reached = max(versions.lead(node, versions.head) for node in first.with_descendants())
        idea = _clip(first.record["message"].partition("\n")[0], 100)
        return f"{first.trial}. {idea} (it reached {speedup(math.exp(reached))} of the head)"

    return [*map(describe, reversed(history.scheduler.lines.designs))]


def _fit(title: str, lines: Iterable[str], room: int) -> str:
    text, more = f"\n\n## {title}", "\n- and more"
    room -= len(text) + len(more)
    if room < 40:
        return ""
    for position, line in enumerate(lines):
        if (size := len(line.encode()) + 3) > room:
            return text + ("" if position else f"\n- {_clip(line, room - 3)}") + more
        text, room = f"{text}\n- {line}", room - size
    return text


def _states(states: States) -> list[str]:
    def describe(name: str, state: StateFigures) -> str:
        [now] = quantities([state["after"]], state["unit"])
        line = f"{_clip(name, 100)}: {now}, {speedup(state['speedup'])} so far"
        if share := utilization(state):
            limit = f"the {state['binds']} roofline" if "binds" in state else "its limit"
            line += f", {share:.0%} of {limit}"
            if share < 1:
                line += f" ({speedup(1 / share)} left)"
        return line

    ranked = sorted(states, key=lambda n: (utilization(states[n]), states[n]["speedup"]))
    return [describe(name, states[name]) for name in ranked]


def _examples(config: CampaignConfig) -> list[str]:
    return [
        f"{entry.name}: {_clip(entry.title, 80)}. {_clip(entry.applies_to, 120)}"
        for entry in most_relevant(config, _MOST_EXAMPLES)
    ]


def trial_in_brief(trial: TrialEvent) -> str:
    figure = f" {speedup(trial['speedup'])}" if trial["speedup"] else ""
    idea = trial["message"].partition("\n")[0]
    status = "unjudged" if trial.get("unjudged") else trial["status"]
    why = "" if trial["commit"] else f": {_clip(trial['reason'], 130)}"
    return f"{trial['trial']}. {_clip(idea, 100)} ({status}{figure}{why})"


def _ending(iteration: IterationEvent) -> str:
    words = iteration["summary"] if iteration["outcome"] == "done" else iteration["detail"]
    return f"{iteration['outcome']}: {_clip(words or 'it said nothing', 300)}"


def _short(path: Path) -> str:
    return _clip(str(path), 600)


def _clip(text: str, most_bytes: int) -> str:
    data = one_line(text).encode()
    if len(data) <= most_bytes:
        return data.decode()
    return data[: most_bytes - 3].decode(errors="ignore") + "..."
