"""The library's entries, as a terminal shows them."""

import re

from autocuda.core.figures import speedup
from autocuda.records.ledger import Record


def show_entries(listing: Record) -> str:
    """Those that fit come first. Built-in ones that do not take one line for each reason."""
    entries, passed_over = listing["entries"], dict[str, list[str]]()
    fitting = [entry["name"] for entry in entries if entry["fits"]]
    lines = [f"These fit the campaign: {', '.join(fitting)}" if fitting else "No entry fits now."]
    if any(entry["fits"] is None for entry in entries):
        lines = ["It is not known which of these fit. The last note says why."]
    for entry in sorted(entries, key=lambda each: not each["fits"]):
        verdict = "fits" if entry["fits"] else f"is passed over, as {entry['why_not']}"
        if entry["fits"] is False and entry["built_in"]:
            passed_over.setdefault(entry["why_not"], []).append(entry["name"])
        else:
            lines += [*_opening(entry), *([] if entry["fits"] is None else [f"  It {verdict}."])]
    lines += [show_passed_over(names, why) for why, names in passed_over.items()]
    lines += [f"note: {note}" for note in listing["notes"]]
    may_fit = any(entry["fits"] is not False for entry in listing["entries"])
    trying = "`autocuda library try` judges those that fit, and " if may_fit else ""
    return "\n".join([*lines, f"next: {trying}`autocuda library show NAME` prints an entry"])


def show_passed_over(names: list[str], why: str) -> str:
    if len(names) == 1:
        return f"{names[0]} is passed over, as {why}"
    return f"{', '.join(names)} are passed over, as {re.sub(r'^it ', 'each ', why)}"


def show_entry(entry: Record) -> str:
    files = (f"==> {path} <==\n{text.rstrip()}" for path, text in entry["files"].items())
    return "\n\n".join(filter(None, ["\n".join(_opening(entry)), entry["notes"], *files]))


def show_added(entry: Record) -> str:
    return "\n".join([*_opening(entry), f"Stored in {entry['path']}. Delete that to remove it."])


def _opening(entry: Record) -> list[str]:
    gains = [
        f"{speedup(each['speedup'])} over {each['against']}: {each['workload']} ({each['card']})"
        for each in entry["gains"]
    ]
    details = [entry["applies_to"], *(gains or ["not measured yet"])]
    return [f"{entry['name']}: {entry['title']}", *(f"  {each}" for each in details)]
