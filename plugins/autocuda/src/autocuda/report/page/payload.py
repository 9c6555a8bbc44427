"""What the page's script gets, and what gives way first when not all of it fits."""

from __future__ import annotations

from collections.abc import Iterator

from autocuda.core.figures import speedup
from autocuda.core.redaction import Secrets
from autocuda.core.words import clip, duration, excerpt, moment, money, subject, tokens
from autocuda.records.events import NoteEvent
from autocuda.records.figures import MaybeTimed, speedup_and_bounds
from autocuda.records.ledger import Record
from autocuda.records.runs import IterationEvent
from autocuda.report.headline import interval
from autocuda.report.page.diffs import read_diff, size_of
from autocuda.report.page.packing import Hold, Item, Pack
from autocuda.report.report_types import ChartStep, ReportData, ShownTrial, as_shown
from autocuda.report.sections import state_rows
from autocuda.report.side_lines import side_versions
from autocuda.report.spending import price_of

LONGEST_TEXT = 12_000  # a message of 10,000 characters, and what a replay adds
LARGE_DIFF = 64_000

_MAKERS = {"Agent": "agent_number", "Iteration": "iteration"}


def load(report_data: ReportData, room: int) -> tuple[list[Pack], list[str]]:
    """The packs, and a sentence for each kind of thing that is left out."""
    hold, left_out, tag = Hold(room), [], report_data["tag"]

    def note(taken: int, total: int, things: str, command: str) -> None:
        if taken < total:
            left_out.append(f"{total - taken:,} of {total:,} {things}: {command}")

    kept = [trial for trial in reversed(report_data["trials"]) if trial["commit"]]
    others = [trial for trial in reversed(report_data["trials"]) if not trial["commit"]]
    steps = list(enumerate(report_data["steps"]))[::-1]
    taken = hold.stow("steps", ((key, _step(step)) for key, step in steps), 0.1)
    note(taken, len(steps), "steps of the chart's line", f"autocuda log --tag {tag}")
    aside = side_versions(report_data["trials"])
    # A shorter line for every trial is worth more than a full line for some.
    for most in (200, 80, 30):
        hold.empty("trials")
        rows = (
            (t["trial"], _row(t, most) | _origin(t, t["trial"] in aside)) for t in kept + others
        )
        listed = hold.stow("trials", rows, 0.5)
        if listed == len(report_data["trials"]):
            break
    note(listed, len(report_data["trials"]), "trials", f"autocuda log --tag {tag}")
    kept, others = kept[:listed], others[: max(0, listed - len(kept))]
    for shelf, items in (
        ("notes", list(map(_note, report_data["notes"]))),
        ("iterations", list(map(_iteration, report_data["iterations"]))),
    ):
        newest = list(enumerate(items))[::-1]
        taken = hold.stow(shelf, iter(newest), 0.15)
        note(taken, len(newest), shelf, f"experiments/{tag}/ledger.jsonl")

    secrets = report_data["secrets"]
    diffs, details = (
        hold.stow("diffs", _diffs(kept, secrets), 0.9),
        hold.stow("details", _details(kept), 0.5),
    )
    diffs += hold.stow("diffs", _diffs(others, secrets), 0.98)
    details += hold.stow("details", _details(others))
    command = f"autocuda show N --tag {tag}"
    note(diffs, sum(bool(trial["patch"]) for trial in report_data["trials"]), "diffs", command)
    note(details, len(report_data["trials"]), "trials' full messages and states", command)
    return hold.packs, left_out


def _diffs(trials: list[ShownTrial], secrets: Secrets) -> Iterator[Item]:
    """Large ones last, so that a few of them cannot crowd out hundreds."""
    patches = {trial["trial"]: trial["patch"] for trial in trials if trial["patch"]}
    for number in sorted(patches, key=lambda number: max(size_of(patches[number]), LARGE_DIFF)):
        yield number, read_diff(patches[number], secrets)


def _row(trial: ShownTrial, most: int) -> Record:
    row = {
        "trial": trial["trial"],
        "at": round(trial["at"]),
        "status": clip(trial["outcome"], 30),
        "idea": subject(trial["message"], most),
        "reason": clip(trial["reason"], most),
        "commit": trial["commit"] or "",
        "patched": bool(trial["patch"]),
    }
    if not trial["reach"]:
        return row
    return row | _compared(trial) | {"gain": _points(trial)[0], "y": _points(trial["reach"])}


def _origin(trial: ShownTrial, is_side_version: bool) -> Record:
    """Its place in the tree. Most trials have only a parent."""
    origin = {
        "parent": trial["against"],
        "behind": not trial["against_head"] or None,
        "aside": is_side_version or None,
        **{key: trial.get(key) for key in ("version", "merges", "carried", "repeats")},
    }
    return {key: value for key, value in origin.items() if value is not None}


def _details(trials: list[ShownTrial]) -> Iterator[Item]:
    for trial in trials:
        states = state_rows(as_shown(trial["states"]), len(trial["states"]))
        steps = [f"{step} {s:.1f} s" for step, s in trial["seconds"].items() if step != "total"]
        facts = {
            "When": moment(trial["time"]),
            **{label: str(trial.get(key, "")) for label, key in _MAKERS.items()},
            "Took": ", ".join(steps),
            "Pairs": trial.get("pairs"),
            "Files": ", ".join(trial["files"][:20]) + (", …" if trial["files"][20:] else ""),
            "Log": trial["log"],
        }
        detail = {
            "message": excerpt(trial["message"], LONGEST_TEXT),
            "reason": excerpt(trial["reason"], LONGEST_TEXT),
            "notes": [clip(note, 600) for note in trial["notes"][:20]],
            "facts": [[label, clip(value, 1000)] for label, value in facts.items() if value],
            "states": [
                [state[key] for key in ("name", "before", "after", "speedup", "interval")]
                for state in states
            ],
            "more_states": trial["more_states"],
        }
        yield trial["trial"], detail


def _step(step: ChartStep) -> Record:
    place = {"trial": step["trial"], "at": round(step["at"]), "measured": step["measured"]}
    return place | _compared(step) | {"y": _points(step)}


def _note(note: NoteEvent) -> Record:
    return {"time": moment(note["time"]), "text": excerpt(note["text"], LONGEST_TEXT)}


def _iteration(each: IterationEvent) -> Record:
    spent = [duration(each["seconds"]), *([tokens(each["tokens"])] if each["tokens"] else [])]
    if (cost := price_of(each)) is not None:
        spent.append(f"about {money(cost)}" if each["cost_estimated"] else money(cost))
    return {
        "number": clip(each["iteration"], 12) if each["counted"] else "",
        "stage": clip(each["stage"], 30),
        "outcome": clip(each["outcome"], 30),
        "detail": clip(each["detail"], 600),
        "summary": excerpt(each["summary"], LONGEST_TEXT),
        "brief": clip(_brief(each), 400),
        "spent": spent,
        "trials": each["trials"][:100],
    }


def _brief(each: IterationEvent) -> str:
    """Who had it and what it named, where there were several agents."""
    parts = []
    if "agent_number" in each:
        parts += [f"Agent {each['agent_number']}", each["agent"], each["model"] or ""]
    if "version" in each:
        parts.append(f"from trial {each['version']}")
    return " · ".join(filter(None, [*parts, each.get("focus")]))


def _compared(figures: MaybeTimed) -> Record:
    return {"speedup": speedup(speedup_and_bounds(figures)[0]), "interval": interval(figures)}


def _points(figures: MaybeTimed) -> list[float]:
    return [float(f"{value:.5g}") for value in speedup_and_bounds(figures)]
