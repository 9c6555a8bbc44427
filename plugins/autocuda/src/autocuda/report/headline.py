"""What a reader wants first: the speed-up, how far to trust it, what it cost, and what to do."""

from __future__ import annotations

from dataclasses import dataclass

from autocuda.core.figures import ratio, speedup
from autocuda.core.words import clip, count, duration, tokens
from autocuda.records.figures import MaybeTimed, speedup_and_bounds
from autocuda.report import spending
from autocuda.report.report_types import ReportData
from autocuda.report.runs import FAILURES

MOST_CAVEATS = 40

_STOPS = {
    "done": "Done",
    "max_iterations": "All iterations done",
    "max_time": "Out of time",
    "max_tokens": "Out of tokens",
    "max_cost": "Budget spent",
    "max_stall": "No more gains",
    "target_utilization": "Target reached",
}


@dataclass
class Fact:
    label: str
    value: str
    detail: str = ""
    tone: str = ""  # good or bad


@dataclass
class Headline:
    subject: str
    speedup: str | None  # None while the branch has nothing that was kept
    interval: str | None
    basis: str
    facts: list[Fact]
    advice: str
    command: str | None
    warnings: list[str]
    no_gain: str  # takes the speed-up's place


def headline(report_data: ReportData) -> Headline:
    best, finish = report_data["gain"], report_data["finish"]
    facts = [_checks(report_data), _recipes(report_data), _trials(report_data), _run(report_data)]
    latest = finish or (report_data["kept"] or report_data["trials"])[-1]
    caveats = [f"Caveat: {clip(caveat, 400)}" for caveat in report_data["caveats"][:MOST_CAVEATS]]
    if more := len(report_data["caveats"]) - len(caveats):
        caveats.append(f"`autocuda status` names {count(more, 'more caveat')}.")
    notes = [note for note in latest["notes"] if note not in report_data["caveats"]]
    has_gain = best["commit"] != report_data["steps"][0]["commit"]
    return Headline(
        clip(", ".join(report_data["start"]["benchmarks"]), 80),
        speedup(best["speedup"]) if has_gain else None,
        interval(best) if has_gain else None,
        _basis(report_data),
        [fact for fact in (*facts, _cost(spending.work_of(report_data))) if fact],
        *_next_step(report_data),
        caveats + [clip(note, 400) for note in notes[:8]],
        "No proven gain on the branch" if report_data["kept"] else "No gain kept",
    )


def _basis(report_data: ReportData) -> str:
    kept, finish = len(report_data["kept"]), report_data["finish"]
    if not kept:
        return "The head is still the baseline."
    if not report_data["offer"].branch_is_sound:
        return "The branch is not at the last commit that was kept, which the tables describe."
    if report_data["gain"]["measured"]:
        if not finish or finish.get("against", "the baseline") == "the baseline":
            return "Measured afresh by finish, the head against the baseline."
        return "Measured afresh by finish; the baseline is the starting branch as it then was."
    if any(step["measured"] for step in report_data["steps"]):
        return "An estimate: what finish last measured, times the trials kept since."
    return f"An estimate from {count(kept, 'kept trial')}; finish has not measured the head."


def interval(figures: MaybeTimed) -> str:
    gain, *bounds = speedup_and_bounds(figures)
    return " to ".join(ratio(bound, abs(gain - 1) < 0.05) for bound in bounds)


def _checks(report_data: ReportData) -> Fact:
    if not (finish := report_data["finish"]):
        return Fact("Tests", "Not run", "The head validates; finish runs the full tests.")
    if not finish["ok"]:
        value = "Failed" if finish["tests"] == "failed" else "Not reached"
        return Fact("Tests", value, clip(finish["reason"], 400), "bad")
    value, detail = "Validated", "The layout names no fuller test."
    if finish["tests"]:
        value, detail = "Passed", "The head validates, and passes the full tests."
    if caveats := report_data["caveats"]:
        return Fact("Tests", f"{value}, with {count(len(caveats), 'caveat')}", detail)
    return Fact("Tests", value, detail, "good")


def _recipes(report_data: ReportData) -> Fact | None:
    if not (patched := report_data["with_recipes"]):
        return None
    detail = f"Only in a build that ends with: {'; '.join(patched['commands'])}"
    return Fact("With the SASS recipes", speedup(patched["speedup"]), clip(detail, 600))


def _trials(report_data: ReportData) -> Fact:
    total, kept = len(report_data["trials"]) - 1, len(report_data["kept"])
    if not total:
        return Fact("Trials", "None yet", "Only the baseline has been timed.")
    judging = sum(trial["seconds"].get("total", 0) for trial in report_data["trials"])
    detail = f"Over {duration(report_data['seconds'])}. Judging them took {duration(judging)}."
    return Fact("Trials", f"{kept:,} kept of {total:,}", detail)


def _run(report_data: ReportData) -> Fact | None:
    if not report_data["runs"]:
        return None
    done = sum(each["counted"] for each in report_data["iterations"])
    label = f"Run, {count(done, 'iteration')}"
    if stop := report_data["stop"]:
        reason = stop["stop_reason"]
        why = clip(stop["detail"] or reason, 400)
        value, tone = (
            ("Failed", "bad") if reason in FAILURES else (_STOPS.get(reason, "Stopped"), "")
        )
        return Fact(label, value, why[:1].upper() + why[1:], tone)
    if report_data["running"]:
        return Fact(label, "Running", "Its figures are not final.")
    return Fact(label, "Cut short", "It ended without recording why.", "bad")


def _cost(work: list[spending.Work]) -> Fact | None:
    total = sum(each.iteration["tokens"] for each in work)
    if not (value := spending.cost(work)):
        return Fact("Cost", tokens(total), "The agent reports no price.") if total else None
    remarks = [tokens(total)]
    if any(each.iteration["cost_estimated"] for each in work if each.cost is not None):
        remarks.append("the price is partly an estimate")
    if unpriced := sum(each.is_unpriced for each in work):
        remarks.append(f"no price for {count(unpriced, 'iteration')}")
    detail = f"{'; '.join(remarks)}."
    if rate := spending.gain_for_each_dollar(work):
        detail += f" Gain for each dollar: {rate}."
    return Fact("Cost", value, detail)


def _next_step(report_data: ReportData) -> tuple[str, str | None]:
    offer = report_data["offer"]
    if offer.state == "unproven" and report_data["running"] and not report_data["stop"]:
        return "The run goes on. To end it", "autocuda stop"
    return offer.advice, offer.command and clip(offer.command, 2000)
