"""The tables that the page and the Markdown share. Each is bounded, whatever the campaign."""

from __future__ import annotations

from typing import Literal

from autocuda.core.figures import quantities, speedup
from autocuda.core.words import clip, count, duration, excerpt, subject
from autocuda.records.figures import peak_memory
from autocuda.records.ledger import Record
from autocuda.records.machine import CardRecord
from autocuda.records.runs import NO_AGENT
from autocuda.report.headline import interval
from autocuda.report.report_types import ReportData, ShownState
from autocuda.report.runs import show_budget

LONGEST_COMMAND = 4000


def state_rows(states: dict[str, ShownState], most: int) -> list[Record]:
    """In the benchmarks' order. Of too many, those that gained least and most."""
    ranked = sorted(states, key=lambda name: states[name]["speedup"])
    chosen = {*ranked[: most // 2], *ranked[::-1][: most - most // 2]}
    return [_state_row(name, state) for name, state in states.items() if name in chosen]


def _state_row(name: str, state: ShownState) -> Record:
    values = [each for each in (state["before"], state["after"], state.get("yardstick")) if each]
    before, after, *yardstick = (clip(text, 40) for text in quantities(values, state["unit"]))
    return {
        "name": clip(name, 160),
        "higher": state.get("better") == "higher",
        "before": before,
        "after": after,
        "speedup": speedup(state["speedup"]),
        "interval": interval(state),
        "slower": state["interval"][1] < 1,
        "yardstick": "".join(yardstick),
        "against_yardstick": speedup(state["of_limit"]) if state.get("of_limit") else "",
        "memory": peak_memory(state["peak_bytes"]) if "peak_bytes" in state else "",
        "gain": state["speedup"],
        "of_roofline": state.get("of_roofline"),
        "binds": state.get("binds", ""),
        # The datasheet's peak stands in where there is no roofline.
        "of_bandwidth": None if "of_roofline" in state else state.get("of_bandwidth"),
    }


def yardsticks(report_data: ReportData) -> str:
    used = (state for state in report_data["states"].values() if state.get("yardstick"))
    return clip(", ".join(dict.fromkeys(s.get("yardstick_name") or "unnamed" for s in used)), 120)


def ladder(report_data: ReportData, most: int) -> list[Record]:
    """The kept trials in order. Of too many, the largest steps."""
    totals = {step["trial"]: step for step in report_data["steps"] if not step["measured"]}
    largest = sorted(report_data["kept"], key=lambda trial: -(trial["speedup"] or 1))
    return [
        {
            "trial": trial["trial"],
            "commit": totals[trial["trial"]]["commit"][:7],
            "idea": subject(trial["message"]),
            "simplified": trial["status"] == "simplified",
            "speedup": speedup(trial["speedup"] or 1),
            "interval": interval(trial),
            "total": speedup(totals[trial["trial"]]["speedup"]),
        }
        for trial in sorted(largest[:most], key=lambda trial: trial["trial"])
    ]


def hardware(report_data: ReportData) -> list[tuple[str, str]]:
    environments = report_data["environments"]
    clocks = [each["clocks"] for each in environments if each["clocks"]]

    def seen(key: Literal["driver", "toolkit"]) -> str:
        return ", ".join(dict.fromkeys(filter(None, (each[key] for each in environments))))

    def span(key: Literal["sm_mhz", "memory_mhz", "celsius"], unit: str) -> str:
        values = [value for each in clocks if (value := each[key])]
        ends = dict.fromkeys((min(values), max(values))) if values else {}
        return f"{' to '.join(map(str, ends))} {unit}" if ends else ""

    throttled = [each["throttled_by"] for each in clocks if each["throttled_by"]]
    causes = ", ".join(sorted({cause for each in throttled for cause in each}))
    cards = list(dict.fromkeys(map(_card, report_data["cards"])))[:8]
    rows = [
        *(("GPU", card) for card in cards or ["No NVIDIA GPU was used"]),
        ("Driver", seen("driver")),
        ("CUDA toolkit", seen("toolkit") if cards else ""),
        ("SM clock", span("sm_mhz", "MHz")),
        ("Memory clock", span("memory_mhz", "MHz")),
        ("Temperature", span("celsius", "°C")),
        ("Throttled", causes and f"{causes}, in {len(throttled):,} of {len(clocks):,} readings"),
    ]
    return [(label, clip(value)) for label, value in rows if value]


def _card(card: CardRecord) -> str:
    parts = [card["name"], f"sm_{card['arch']}"]
    if limits := card["limits"]:
        parts += [f"{limits['multiprocessors']} SMs", f"{limits['memory_bytes'] >> 30} GiB"]
    return ", ".join(parts)


def settings(report_data: ReportData) -> list[tuple[str, str]]:
    """The rules for a keep, the parameter searches, and how the latest run was set up."""
    limits = {
        key: f"{100 * (value or 0):g}%" for key, value in report_data["start"]["limits"].items()
    }
    rule = (
        "A gain of {min_gain} overall or {state_gain} in one state, and no state shown to be "
        "over {state_loss} slower"
    )
    rows = [("To be kept", rule.format(**limits))]
    if searches := report_data["searches"]:
        judged = count(sum(each["judged"] for each in searches), "configuration")
        spent = duration(sum(each["seconds"]["total"] for each in searches))
        kept = sum(each["kept"] for each in searches)
        rows.append(("Tuning", f"{judged} judged in {spent}, and {count(kept, 'winner')} kept"))
    for run in report_data["runs"][-1:]:
        used = report_data["runs"] + report_data["iterations"]
        agents = dict.fromkeys(name for each in used for name in (each["agent"], each["model"]))
        rows.append(("Agent", ", ".join(filter(None, agents))))
        if list(filter(None, agents)) != [NO_AGENT]:
            rows += [
                ("At once", count(at_once, "agent") if (at_once := run.get("agents")) else ""),
                ("Mix", ", ".join(run.get("mix", []))),
                ("Goal", run["goal"] or ""),
                ("Budget", show_budget(run["budget"])),
                ("Web access", "On" if run["web"] else "Off"),
            ]
    return [(label, clip(value, 600)) for label, value in rows if value]


def commands(report_data: ReportData) -> str:
    """Half a command would do something else, so one that is too long is left out whole."""
    stand_in = (
        "# `autocuda start`, with the benchmarks, axes and limits in `autocuda status --json`"
    )
    lines = (line if len(line) <= LONGEST_COMMAND else stand_in for line in report_data["commands"])
    return "\n".join(excerpt(line, LONGEST_COMMAND) for line in lines)
