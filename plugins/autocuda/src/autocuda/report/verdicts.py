"""Trials and campaigns, to be read at a glance."""

from autocuda.core.errors import name_some
from autocuda.core.figures import speedup, table
from autocuda.core.text import one_line
from autocuda.records.changes import binary_lines, recipe_lines
from autocuda.records.events import TrialEvent
from autocuda.records.figures import StateFigures, speedup_with_interval, state_table
from autocuda.records.results import FinishResult, StatusResult
from autocuda.report.agents import show_agents


def show_trial(trial: TrialEvent, with_idea: bool = False) -> str:
    compared = trial["status"] != "baseline"
    parts = [f"trial {trial['trial']}", trial["status"]]
    if compared and trial["speedup"]:
        parts.append(speedup_with_interval(trial))
    if "parent" in trial:
        merged = f"trial {trial['merges']}'s change " if "merges" in trial else ""
        place = f"trial {trial['merges']} in place of" if "replaces" in trial else f"{merged}on"
        parts.append(f"{place} trial {trial['parent']}")
    if trial["commit"] or compared:
        parts.append(f"kept as {trial['commit'][:7]}" if trial["commit"] else "not kept")
    if steps := [f"{step} {s:.1f} s" for step, s in trial["seconds"].items() if step != "total"]:
        parts.append(f"({', '.join(steps)})")
    lines = ["  ".join(parts)]
    if with_idea and compared:
        lines.append(f"  idea: {_subject(trial)}")
    if compared:
        lines.append(f"  {one_line(trial['reason'])}")
    lines += state_table(trial["states"], compared)
    if any(map(_looks_odd, trial["states"].values())):
        lines.append("  speedup comes from paired samples, so it is not just before over after")
    if unclear := [name for name, state in trial["states"].items() if _is_noise(state)]:
        lines.append(f"  may be noise, as the interval includes 1x: {one_line(name_some(unclear))}")
    return "\n".join(
        lines + binary_lines(trial) + recipe_lines(trial) + _remarks(trial["notes"], trial["log"])
    )


def _is_noise(state: StateFigures) -> bool:
    """Whether it reads as a change, and is not shown to be one."""
    return abs(state["speedup"] - 1) > 0.01 and state["interval"][0] < 1 < state["interval"][1]


def _looks_odd(state: StateFigures) -> bool:
    """In noise, the ratio of two medians strays from the paired estimate."""
    ratios = state["before"] / state["after"], state["after"] / state["before"]
    return min(abs(ratio / state["speedup"] - 1) for ratio in ratios) > 0.02


def show_log(trials: list[TrialEvent]) -> str:
    rows = [["trial", "status", "speedup", "commit", "idea"]]
    for trial in trials:
        figure = speedup(trial["speedup"]) if trial["speedup"] else ""
        commit = (trial["commit"] or "")[:7]
        rows.append([str(trial["trial"]), trial["status"], figure, commit, _subject(trial)])
    return "\n".join(table(rows, right=(0, 2), indent=""))


def show_status(status: StatusResult) -> str:
    counts = ", ".join(f"{count} {name}" for name, count in status["counts"].items())
    gain, head = f"about {speedup(status['speedup'])} over the baseline", status["commit"][:7]
    place = f"head {head} on {status['branch']}"
    if not status["branch_is_sound"]:
        gain = gain if status["speedup"] != 1 else "no proven gain"
        place = f"{status['branch']} is not at {head}, the last commit that was kept"
    lines = [
        f"campaign {status['tag']}  {status['state']}  {gain}  {place}",
        f"  trials: {counts}",
        f"  ledger and logs: {status['folder']}",
        f"  benchmarks: {', '.join(status['benchmarks'])}",
        *([f"  builds and measures on: {status['remote']}"] if status["remote"] else []),
        *(f"  timing only {axis}={','.join(values)}" for axis, values in status["axes"].items()),
        *state_table(status["states"]),
        *_caveats(status),
        *_remarks(status["notes"]),
    ]
    lines += show_agents(status.get("agents", []))
    if queue := status.get("queue"):
        lines.append(f"  queue, by agent: {', '.join(map(str, queue))}")
    if patched := status["with_recipes"]:
        commands = " and ".join(f"`{command}`" for command in patched["commands"])
        gain = f"the kept recipes make it about {speedup(patched['speedup'])}"
        lines.append(f"  {gain}, but only in a build that ends with {commands}")
    if status["finish_failed"]:
        lines.append(f"  the last `finish` failed: {one_line(status['finish_failed'])}")
    if status["run"]["detail"]:
        lines.append(f"  the last `run` stopped: {one_line(status['run']['detail'])}")
    if status["last"]["trial"] > 0:
        lines.append(f"last: {show_trial(status['last'], with_idea=True)}")
    return "\n".join([*lines, f"next: {status['next']}"])


def show_finish(record: FinishResult) -> str:
    passed = "measured afresh" if record["left_open"] else "finished"
    opening = f"campaign {record['tag']}  {passed if record['ok'] else 'not finished'}"
    if record["speedup"]:
        against = one_line(record.get("against", "the baseline"))
        opening += f"  {speedup_with_interval(record)} over {against}"
    lines = [f"{opening}  (trials kept: {record['kept']})", *state_table(record["states"])]
    if others := record.get("other_states"):
        lines += ["  outside the campaign:", *state_table(others)]
    if same := record.get("identical"):
        lines.append(f"  built to the same code as before: {one_line(', '.join(same))}")
    remarks = [*_caveats(record), *_remarks(record["notes"], record["log"])]
    if record["ok"]:
        tests = "and the full tests passed" if record["tests"] else "and the layout names no `test`"
        subject = "the merge's result" if record["merge"] else "the head"
        within = ", within these caveats" if record["caveats"] else ""
        lines += [f"  {subject} validates, {tests}{within}", *remarks]
        closing = f"{record['advice']}: {record['merge']}" if record["merge"] else record["next"]
        return "\n".join([*lines, closing])
    lines += [f"  {one_line(record['reason'] or '')}", *remarks]
    closing = (
        "Do not merge this branch. If the cause has passed, run `autocuda finish` again. If the "
        "layout's `test` is wrong, or its `validate` let a bad edit in: `autocuda export DIR`, "
        "correct the layout on your own branch, `autocuda start`, and `autocuda replay DIR`."
    )
    if record.get("broken_before"):
        closing = "Do not merge yet. Mend your branch or its data, and run `autocuda finish` again."
    return "\n".join([*lines, closing])


def _subject(trial: TrialEvent) -> str:
    return one_line(trial["message"].split("\n")[0])


def _caveats(record: StatusResult | FinishResult) -> list[str]:
    return [f"  caveat: {one_line(caveat)}" for caveat in record["caveats"]]


def _remarks(notes: list[str], log: str | None = None) -> list[str]:
    lines = [f"  note: {one_line(note)}" for note in notes]
    return [*lines, f"  log: {log}"] if log else lines
