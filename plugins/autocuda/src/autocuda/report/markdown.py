"""A campaign as the body of a pull request."""

from __future__ import annotations

import re
from collections.abc import Sequence

from autocuda.core.words import clip, count, moment, subject
from autocuda.records.events import NoteEvent
from autocuda.records.ledger import Record
from autocuda.report import breakdowns, sections, spending
from autocuda.report.headline import headline
from autocuda.report.report_types import ReportData
from autocuda.report.side_lines import side_lines

MOST_BYTES = 60_000  # GitHub takes 65,536 characters, and the author may want to add some

_BAR_WIDTH = 50
_SHADES = dict(zip(breakdowns.PARTS, "·█▒░·", strict=True))

_PROSE = re.compile(r"(?:[^\W_]|[ ,.;'()%=+/°…-]|(?<=[^\W_])_(?=[^\W_])|: )*")
# What is special even so: a list's opening, a link, a tracker's key such as GH-1, a commit.
_SPECIAL = re.compile(r"^(\W|\d+[.)]( |$))|www\.|[a-z]{2}-\d+\b(?![-.]\d)|[0-9a-f]{7}", re.I)


def as_markdown(report_data: ReportData) -> str:
    for most in (100, 50, 25, 12, 6, 2):
        text = "\n\n".join(filter(None, _blocks(report_data, most))) + "\n"
        if len(text.encode()) <= MOST_BYTES:
            break
    return text


def inert(text: str) -> str:
    """One line of users' text. All but plain prose becomes a code span.

    Escapes would not do: GitHub looks for mentions, references and emoji after it has undone them.
    """
    if _PROSE.fullmatch(text) and not _SPECIAL.search(text):
        return text
    # The shortest run that the text lacks, not one past its longest: GitHub gives up at 80.
    runs = _backtick_runs(text)
    ticks, pad = "`" * min(set(range(1, len(runs) + 2)) - runs), " " if runs else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _blocks(report_data: ReportData, most: int) -> list[str]:
    top = headline(report_data)
    result = f"{top.speedup} over the baseline" if top.speedup else top.no_gain.lower()
    figure = f"**{top.speedup}** (95% interval: {top.interval}). " if top.speedup else ""
    setup = [*sections.hardware(report_data), *sections.settings(report_data)]
    return [
        f"## {inert(top.subject)}: {result}",
        figure + top.basis,
        "\n".join(f"- **{f.label}:** {f.value}. {inert(f.detail)}" for f in top.facts),
        "\n".join(f"> - {inert(warning)}" for warning in top.warnings),
        f"{top.advice}:\n\n{_fenced(top.command)}" if top.command else top.advice,
        *_states(report_data, most),
        *_applications(report_data, min(most, 20)),
        *_ladder(report_data, most),
        *_side_lines(report_data, min(most, 12)),
        *_spending(report_data),
        *_others(report_data, min(most, 20)),
        *_notes(report_data["notes"], min(most, 20)),
        "### Hardware and settings",
        "\n".join(f"- **{label}:** {inert(value)}" for label, value in setup),
        "### To reproduce",
        "In a clean checkout that has the branch:",
        _fenced(sections.commands(report_data)),
        f"Campaign {inert(report_data['tag'])}, begun {moment(report_data['start']['time'])}. "
        f"The head is `{report_data['head'][:7]}`. Written by `autocuda report`.",
    ]


def _states(report_data: ReportData, most: int) -> list[str]:
    states, kept = sections.state_rows(report_data["states"], most), bool(report_data["kept"])
    shares = {"of_bandwidth": "Of peak bandwidth", "of_roofline": "Of roofline"}
    rows = [
        [
            inert(state["name"]) + (" (higher is better)" if state["higher"] else ""),
            inert(state["before"]),
            *(
                cell if kept else ""
                for cell in (inert(state["after"]), state["speedup"], state["interval"])
            ),
            inert(state["yardstick"]),
            state["against_yardstick"],
            state["memory"],
            *(f"{state[key]:.0%}" if state[key] else "" for key in shares),
            inert(state["binds"]),
        ]
        for state in states
    ]
    titles = (
        "State",
        "Baseline",
        "Head",
        "Speed-up",
        "Interval",
        "Yardstick",
        "Vs yardstick",
        "Peak memory",
    )
    remarks = []
    if names := sections.yardsticks(report_data):
        remarks.append(f"The yardstick is {inert(names)}; above 1x the head is faster.")
    if len(states) < (total := len(report_data["states"])):
        shown = f"These {len(states)} of {total:,} states gained least and most"
        remarks.append(f"{shown}; `autocuda status` lists all.")
    return [
        "### States",
        pipe_table([*titles, *shares.values(), "Binds"], rows, {0}),
        " ".join(remarks),
    ]


def _applications(report_data: ReportData, most: int) -> list[str]:
    applications = breakdowns.applications(report_data, most)
    blocks = [block for application in applications for block in _application(application)]
    return [*blocks, breakdowns.caption(report_data, most)] if blocks else []


def _application(application: Record) -> list[str]:
    bars, labels = [], [bar["label"] for bar in application["bars"]]
    for bar in application["bars"]:
        shades = (
            _SHADES[kind] * (round(end * _BAR_WIDTH) - round(start * _BAR_WIDTH))
            for kind, start, end in bar["spans"]
        )
        bars.append(f"{bar['label']:<11}{''.join(shades)} {bar['time']}")
    parts = [[f"`{_SHADES[p['kind']]}` {p['name']}", *p["times"]] for p in application["parts"]]
    rows = [
        [
            inert(spot["name"]) + (f" **({spot['change']})**" if spot["change"] else ""),
            spot["kind"],
            inert(spot["source"]),
            *(text for cell in spot["cells"] for text in cell),
        ]
        for spot in application["hotspots"]
    ]
    titles = "Hotspot", "Kind", "Source", *(text for label in labels for text in (label, "Calls"))
    return [
        f"### Where the time goes in {inert(application['name'])}",
        _fenced("\n".join(bars), "text"),
        pipe_table(("Part", *labels), parts, {0}),
        pipe_table(titles, rows, {0, 1, 2}) if rows else "",
        "\n".join(f"> - {inert(note)}" for note in application["notes"]),
    ]


def _ladder(report_data: ReportData, most: int) -> list[str]:
    if not (steps := sections.ladder(report_data, most)):
        return []
    rows = [
        [
            str(step["trial"]),
            step["commit"],
            inert(step["idea"]) + (" (simplified)" if step["simplified"] else ""),
            *(step[key] for key in ("speedup", "interval", "total")),
        ]
        for step in steps
    ]
    titles = "Trial", "Commit", "Idea", "Step", "Interval", "Steps multiplied"
    shown = f"These are the {len(steps)} largest of {len(report_data['kept']):,} steps."
    apart = "The headline is measured afresh, so it may differ from the product of the steps."
    remarks = [
        shown if len(report_data["kept"]) > most else "",
        apart if report_data["steps"][-1]["measured"] else "",
    ]
    return ["### What was kept", pipe_table(titles, rows, {1, 2}), *remarks]


def _side_lines(report_data: ReportData, most: int) -> list[str]:
    if not (lines := side_lines(report_data["trials"])):
        return []
    rows = [
        [str(line.fork), line.trials, inert(line.idea), line.speedup, inert(line.merges)]
        for line in lines[:most]
    ]
    titles = "From trial", "Trials", "Last idea", "Steps multiplied", "Merged in"
    remark = "Each leaves the branch at a kept trial, and its speed-up is over that trial."
    if len(lines) > most:
        remark += f" These {most} of {len(lines):,} lines gained most."
    return ["### Side lines", pipe_table(titles, rows, {1, 2, 4}), remark]


def _spending(report_data: ReportData) -> list[str]:
    tables = [
        pipe_table(table.titles, [[inert(name), *cells] for name, *cells in table.rows], {0})
        for table in spending.tables(report_data)
    ]
    return ["### What each brief gained", *tables, spending.caption(report_data)] if tables else []


def _others(report_data: ReportData, most: int) -> list[str]:
    if not (others := [trial for trial in report_data["trials"] if not trial["commit"]]):
        return []
    counts = report_data["counts"].most_common(20)
    tally = (
        f"{n:,} {inert(clip(s, 30))}" for s, n in counts if s not in ("improved", "simplified")
    )
    rows = [
        [
            str(t["trial"]),
            "" if t["against_head"] else f"trial {t['against']}",
            *map(inert, (clip(t["outcome"]), subject(t["message"]), clip(t["reason"]))),
        ]
        for t in others[-most:]
    ]
    table = pipe_table(("Trial", "Against", "Status", "Idea", "Reason"), rows, {1, 2, 3, 4})
    return [
        "### What was not kept",
        f"{', '.join(tally)}. `autocuda show N` prints a trial's diff.",
        _folded(len(rows), len(others), "trial", table),
    ]


def _notes(notes: list[NoteEvent], most: int) -> list[str]:
    lines = [f"- {inert(clip(note['text'], 400))}" for note in notes[-most:]]
    return ["### Notes", _folded(len(lines), len(notes), "note", "\n".join(lines))] if notes else []


def _folded(shown: int, total: int, thing: str, body: str) -> str:
    title = (f"The latest {shown} of " if shown < total else "") + count(total, thing)
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def pipe_table(titles: Sequence[str], rows: list[list[str]], left: set[int]) -> str:
    """Without its empty columns. A pipe ends a cell even inside a code span."""
    columns = [column for column in range(len(titles)) if any(row[column] for row in rows)]
    rule = ["---" if column in left else "--:" for column in range(len(titles))]
    lines = ([row[c].replace("|", "\\|") for c in columns] for row in (titles, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _fenced(script: str, language: str = "sh") -> str:
    fence = "`" * (max({2, *_backtick_runs(script)}) + 1)
    return f"{fence}{language}\n{script}\n{fence}"


def _backtick_runs(text: str) -> set[int]:
    return {len(run) for run in re.findall("`+", text)}
