"""The log as CSV."""

import csv
import io

from autocuda.core.text import printable
from autocuda.records.events import TrialEvent

COLUMNS = (
    *("trial", "time", "status", "speedup", "low", "high", "commit", "message", "reason"),
    *("base", "version", "parent", "merges", "repeats", "agent_number", "iteration"),
)


def log_as_csv(trials: list[TrialEvent]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for trial in trials:
        low, high = trial["interval"] or (None, None)
        words = {"message": inert(trial["message"]), "reason": inert(trial["reason"])}
        writer.writerow({**trial, **words, "low": low, "high": high})
    return text.getvalue().removesuffix("\n")


def inert(words: str) -> str:
    """A spreadsheet would run a cell that opens like a formula."""
    words = printable(words)
    return f"'{words}" if words.lstrip().startswith(("=", "+", "-", "@")) else words
