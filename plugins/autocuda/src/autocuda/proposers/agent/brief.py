"""All that a fresh agent is told: the rules, and the ledger cut down to a fixed size."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.status import status
from autocuda.core.errors import name_some
from autocuda.core.figures import quantities, speedup
from autocuda.core.paths import LAYOUT_FILE
from autocuda.core.text import one_line
from autocuda.core.words import count
from autocuda.proposers.agent.history import History
from autocuda.proposers.agent.iteration import iteration_folder
from autocuda.proposers.agent.options import RunOptions
from autocuda.proposers.agent.stops import utilization
from autocuda.proposers.library.catalogue import most_relevant
from autocuda.records.events import TrialEvent
from autocuda.records.figures import StateFigures, States
from autocuda.records.runs import IterationEvent

MOST_BYTES = 7900
MOST_BYTES_RESTORED = 4000  # after a compaction, which keeps a summary of its own
_MOST_EXAMPLES = 4

_RULES = """\
You propose; autocuda's referee decides. `autocuda trial -m 'The idea'` builds, validates and times
your edit, then commits or reverts it. Never commit, build or time anything yourself. Call
`autocuda` alone on one line, with no redirect, pipe or variable, and wait until it ends.
`{layout}` describes the project. Editable: {editable}. All else is protected."""

_TASK = """\
You are iteration {number} of an unattended run. Nobody will answer a question. The next iteration
knows only what the ledger holds.

1. Read the layout, the editable files and the benchmark.
2. Write `plan.md` in `{scratch}`: what limits the state with the most to gain, your idea, and the
   gain that you predict. In an application or a whole model, `autocuda hotspots` ranks where the
   time goes, and `autocuda capture NAME` makes trials of one part quick. For a model, read
   `autocuda guide models` first.
   `autocuda profile` names a GPU kernel's limit, and `autocuda guide TOPIC`
   its remedies. `autocuda inspect advise --threads X,Y` reads the best version's faults from its
   binary. Put what you find in `profile.md` there.
3. Make one edit, right for every size, and run the trial. No state may be shown slower. Unless
   the verdict says "kept as", the files are back at the best version. `autocuda restore N` brings
   an edit back to mend, and `autocuda show N` prints it. To search constants, mark each with a
   comment such as `// tune: 2, 4, 8`, and run `autocuda tune`. Once a loop of multiply-adds is
   tuned, `autocuda sass` may gain a little more. To compare whole versions of a file,
   write them in that folder, and run `autocuda trial -m TEXT --each FILE...`.
4. After three to six trials, record what you learnt with `autocuda note 'TEXT'`, and end with one
   sentence. Never resubmit a loser in the hope of luck, and never work round a check.

Subagents, which you may use: profiler, researcher, decomposer, converter, baseline, restart."""

_STAGES = {
    "refine": "Refine the best version. Take the largest predicted gain that is untried.",
    "research": """\
Small changes have stopped paying: {stall} gained nothing. Before any edit, have the profiler say
what limits the kernel now, and the researcher how the fastest known versions lift that limit{web}.
Try what they find that the ledger lacks.""",
    "convert": """\
{stall} gained nothing, so the Triton kernel is to become Gluon. Have the converter subagent do it,
or follow its steps. `autocuda trial --simplify --no-revert -m 'Convert to Gluon'` keeps a
conversion that is correct and no slower. Try nothing else until that is kept.""",
    "new draft": """\
{stall} gained nothing, so this design is spent. Have the restart subagent choose a different
approach, and write it as a draft. It has {left} to beat the best version, so aim first at a correct
one. Judge it with `autocuda trial --no-revert -m TEXT`, which leaves a loser in place. Note the
approach and its next step.""",
    "draft": """\
The editable files hold the draft of a new approach, from trial {draft}. Go on with it, even while
it is slower, and judge each step with `autocuda trial --no-revert -m TEXT`. It has {left}, this one
included, to beat the best version, or it is dropped. Note its next step.""",
}

_RESTORED = """\
If you were optimising, go on: one hypothesis, one edit, one trial. `autocuda status`, `log` and
`show N` have the rest. `autocuda note 'TEXT'` keeps a lesson. {ending}"""
_SKILL_ENDING = (
    "Stop at the user's own limit, at the hardware's, or after ten ideas in a row with no gain. "
    "Then run `autocuda finish` and `autocuda report`, and leave the merging to the user."
)


def write_brief(
    config: CampaignConfig, history: History, options: RunOptions, draft: int | None
) -> str:
    """`draft` is the trial whose edit was put back in the working tree."""
    campaign, stage = config.campaign, history.stage
    advice = _STAGES["new draft" if stage == "draft" and draft is None else stage].format(
        stall=count(history.stall, "iteration"),
        web=", on the web too"
        if options.web
        else ", from the layout's references (there is no web)",
        left=count(history.drafts_left, "iteration"),
        draft=draft,
    )
    root = campaign.repo.root
    scratch = campaign.scratch.relative_to(root) if root == campaign.home.root else campaign.scratch
    task = _TASK.format(number=history.number, scratch=_short(scratch))
    if root != campaign.home.root:
        task += f"\nA path that opens with experiments/ is under `{_short(campaign.home.root)}`."
    if last := history.last_iteration:
        papers = iteration_folder(campaign, last["iteration"]).relative_to(campaign.home.root)
        task += f"\nThe last iteration's `plan.md` and `profile.md` are in `{papers}`."
    goal = [f"## The user's goal\n{options.goal}"] if options.goal else []
    return _with_ledger([task, *goal, f"## Stage: {stage}\n{advice}"], config, history, MOST_BYTES)


def restored_brief(config: CampaignConfig, history: History, driven: bool) -> str:
    ending = "End your turn after three to six trials." if driven else _SKILL_ENDING
    parts = [_RESTORED.format(ending=ending)]
    if driven and history.options and history.options.goal:
        parts.append(f"## The user's goal\n{history.options.goal}")
    return _with_ledger(parts, config, history, MOST_BYTES_RESTORED)


def _with_ledger(parts: list[str], config: CampaignConfig, history: History, most: int) -> str:
    summary = status(config.campaign, running=False)
    editable = _clip(name_some(config.layout.editable_in_words(), 8), 300)
    # A worktree lacks a layout that no commit holds.
    home = config.campaign.home.root if config.start.get("private_layout") else Path()
    rules = _RULES.format(layout=_short(home / LAYOUT_FILE), editable=editable)
    best = (
        f"## Best so far\n{speedup(summary['speedup'])} over the baseline, after "
        f"{summary['trials']} trials."
    )
    text = "\n\n".join([f"# autocuda campaign {summary['tag']}\n{rules}", *parts, best])
    last = history.last_iteration
    sections = [
        ("States, with the most to gain first", 3, _states(summary["states"])),
        ("The last iteration", 1, [_ending(last)] if last else []),
        ("Kept, latest first", 2, [*map(_trial, reversed(history.kept))]),
        ("In the library, which `autocuda library show NAME` prints", 1, _examples(config)),
        ("Lessons noted, latest first", 4, [_clip(n, 400) for n in reversed(summary["notes"])]),
        ("Tried and not kept, latest first", 5, [*map(_trial, reversed(history.lost))]),
    ]
    # Each gets its share of the room that is left, so what one does not use goes to the next.
    for index, (title, share, lines) in enumerate(sections):
        shares = sum(later for _, later, content in sections[index:] if content)
        if lines:
            text += _fit(title, lines, (most - 1 - len(text.encode())) * share // shares)
    return f"{text}\n"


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


def _trial(trial: TrialEvent) -> str:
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
