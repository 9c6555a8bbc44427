"""What the iterations gained for what they cost: in all, by kind of brief, and by client."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from autocuda.core.figures import speedup
from autocuda.core.words import clip, count, money
from autocuda.records.runs import SUBAGENT, IterationEvent
from autocuda.report.gains import Gain
from autocuda.report.report_types import ReportData, ShownTrial

COLUMNS = ("Iterations", "Trials", "Kept", "Steps multiplied", "Cost", "Gain for each dollar")
MOST_ROWS = 12


@dataclass
class Work:
    """An iteration, and the trials that it is credited with."""

    iteration: IterationEvent
    trials: list[ShownTrial]

    @property
    def cost(self) -> float | None:
        return price_of(self.iteration)

    @property
    def is_unpriced(self) -> bool:
        """An attempt that never reached its model has no price either, but it cost nothing."""
        spent = self.iteration["tokens"] or self.trials or self.iteration["agent"] == SUBAGENT
        return self.cost is None and bool(spent)

    @property
    def kept(self) -> list[ShownTrial]:
        return [trial for trial in self.trials if trial["commit"]]


@dataclass
class Table:
    titles: list[str]
    rows: list[list[str]]  # each begins with a name from the ledger


def price_of(iteration: IterationEvent) -> float | None:
    return None if iteration["agent"] == SUBAGENT else iteration["cost"]


def work_of(report_data: ReportData) -> list[Work]:
    left = {trial["trial"]: trial for trial in report_data["trials"] if trial["trial"]}
    return [
        Work(each, [left.pop(number) for number in each["trials"] if number in left])
        for each in report_data["iterations"]
    ]


def cost(work: list[Work]) -> str:
    if not (priced := [each for each in work if each.cost is not None]):
        return ""
    total = money(sum(each.cost or 0 for each in priced))
    if any(each.is_unpriced for each in work):
        return f"At least {total}"
    return f"About {total}" if any(each.iteration["cost_estimated"] for each in priced) else total


def gain_for_each_dollar(work: list[Work]) -> str:
    """It compounds, as speed-ups do. The rate of less than a dollar would be an extrapolation."""
    priced = [each for each in work if each.cost is not None]
    if (dollars := sum(each.cost or 0 for each in priced)) < 1:
        return ""
    rate = _speedup(priced, 1 / dollars)
    percent = 100 * (rate - 1)
    if rate >= 2:
        figure = speedup(rate)
    elif abs(percent) < 1e-4:
        figure = "0%"
    else:
        figure = f"{percent:+.0f}%" if abs(percent) >= 10 else f"{percent:+.2g}%"
    return f"{figure} (where priced)" if any(each.is_unpriced for each in work) else figure


def tables(report_data: ReportData) -> list[Table]:
    if not (work := work_of(report_data)):
        return []
    briefs = _rows(work, lambda each: each["stage"])
    clients = _rows(work, lambda each: " ".join(filter(None, (each["agent"], each["model"]))))
    found = [_table("Brief", [*briefs, _row("All", work)] if len(briefs) > 1 else briefs)]
    return [*found, _table("Client and model", clients)] if len(clients) > 1 else found


def caption(report_data: ReportData) -> str:
    work = work_of(report_data)
    sentences = ["A kept trial is credited to the iteration that lists it."]
    if outside := len(report_data["kept"]) - sum(len(each.kept) for each in work):
        sentences.append(f"No iteration lists {count(outside, 'kept trial')}.")
    if gain_for_each_dollar(work):
        sentences.append("The gain for each dollar compounds: 2x for 10 USD is +7.2%.")
        if any(each.is_unpriced for each in work):
            sentences.append("It leaves out the iterations with no price, and what they gained.")
    return " ".join(sentences)


def _speedup(work: list[Work], power: float = 1) -> float:
    gain = sum(trial["step"] for each in work for trial in each.kept)
    return Gain(power * gain).figures()["speedup"]


def _rows(work: list[Work], name_of: Callable[[IterationEvent], str]) -> list[list[str]]:
    """The largest gain comes first."""
    groups = defaultdict[str, list[Work]](list)
    for each in work:
        groups[name_of(each.iteration)].append(each)
    ranked = sorted(groups.items(), key=lambda group: -_speedup(group[1]))
    if len(ranked) > MOST_ROWS:
        rest = ranked[MOST_ROWS - 1 :]
        others = f"{len(rest):,} others", [each for _, some in rest for each in some]
        ranked[MOST_ROWS - 1 :] = [others]
    return [_row(*group) for group in ranked]


def _row(name: str, work: list[Work]) -> list[str]:
    kept = sum(len(each.kept) for each in work)
    return [
        clip(name, 80),
        f"{sum(each.iteration['counted'] for each in work):,}",
        f"{sum(len(each.trials) for each in work):,}",
        f"{kept:,}",
        speedup(_speedup(work)) if kept else "",
        cost(work),
        gain_for_each_dollar(work),
    ]


def _table(title: str, rows: list[list[str]]) -> Table:
    """Without its empty columns."""
    titles = [title, *COLUMNS]
    used = [column for column in range(len(titles)) if any(row[column] for row in rows)]
    return Table([titles[c] for c in used], [[row[c] for c in used] for row in rows])
