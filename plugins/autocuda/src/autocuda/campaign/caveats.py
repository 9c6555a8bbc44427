"""What a campaign's candidates were not held to. Whatever says "validated" names each."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autocuda.core.errors import Refusal
from autocuda.core.git import Repository
from autocuda.core.paths import LAYOUT_FILE
from autocuda.records.events import benchmarks_of
from autocuda.records.ledger import LedgerSummary

if TYPE_CHECKING:
    from autocuda.project.layout import Layout


def declarations(layout: Layout) -> list[str]:
    said = []
    for benchmark in layout.benchmarks:
        own = benchmark.declare.in_words()
        if benchmark.operator and (share := benchmark.operator.outliers):
            own.append(f"{100 * share:g}% of an output's elements may be out of tolerance")
        if benchmark.model and (growth := benchmark.model.unusual_growth):
            own.append(f"peak memory may grow by {growth:.0%}")
        if benchmark.sanitize == []:
            own.append("no sanitizer runs")
        said += [f"the layout declares for {benchmark.name} that {words}" for words in own]
    return said


def families_left_out(benchmark: str, left_out: dict[str, str]) -> list[str]:
    said = "{} is not checked on the family {}, which the starting version fails: {}"
    return [said.format(benchmark, family, why) for family, why in left_out.items()]


def caveats_of(repo: Repository, summary: LedgerSummary) -> list[str]:
    """Those since `start`, and those of the head's last `finish`."""
    start, found = summary.start, []
    if start.get("unchecked"):
        found.append("it was started with --unchecked, so validation may pass a wrong result")
    found += start["declared"] if "declared" in start else _from_the_baseline(repo, summary)
    for name, info in benchmarks_of(start).items():
        found += families_left_out(name, info.left_out)
    return list(dict.fromkeys(found + (summary.proof["caveats"] if summary.proof else [])))


def _from_the_baseline(repo: Repository, summary: LedgerSummary) -> list[str]:
    from autocuda.project.layout import parse_layout  # slow to load

    try:
        layout = parse_layout(repo.read(summary.start["baseline"], LAYOUT_FILE) or b"")
    except Refusal:
        return ["what the layout declares is not known, as the baseline's commit is gone"]
    return declarations(layout.select(list(summary.start["benchmarks"])))
