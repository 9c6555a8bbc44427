"""The commit message of a kept trial: the proposer's words, then the evidence."""

import re

from autocuda.core.text import printable
from autocuda.records.changes import binary_lines, recipe_lines
from autocuda.records.events import TrialEvent
from autocuda.records.figures import speedup_with_interval, state_table

EVIDENCE_OPENS = "Verdict: "
STATUS_TRAILER = "Autocuda-Status: "
# What `git am` takes for the start of the patch, for the next mail, or for one of its headers.
_ACTS_IN_A_MAIL = re.compile(
    r"^(?:diff -|Index: |---(?:\s|$)|>?From .*\d:\d\d|(?i:from|subject|date):|\[PATCH\])", re.M
)


def commit_message(trial: TrialEvent) -> str:
    machine = trial["environment"]
    parts = {"": machine["gpu"], "driver ": machine["driver"], "CUDA ": machine["toolkit"]}
    where = ", ".join(label + value for label, value in parts.items() if value and machine["gpu"])
    lines = [
        trial["message"].strip(),
        "",
        f"{EVIDENCE_OPENS}{speedup_with_interval(trial)}, {trial['reason']}.",
        f"From {trial['pairs']} pairs that confirm an earlier, separate measurement.",
        f"Measured on {where or 'a machine with no GPU'}.",
        "",
        *state_table(trial["states"]),
        *binary_lines(trial, most=None),
        *recipe_lines(trial),
        "",
        *([f"Autocuda-Merges: {trial['merges']}"] if "merges" in trial else []),
        f"Autocuda-Trial: {trial['trial']}",
        f"{STATUS_TRAILER}{trial['status']}",
    ]
    return fit_for_mail(printable("\n".join(lines))) + "\n"


def fit_for_mail(message: str) -> str:
    """Indents each paragraph that `git am` would act on, such as a quoted diff."""
    first, *paragraphs = message.split("\n\n")
    subject, _, rest = first.partition("\n")
    if _ACTS_IN_A_MAIL.search(rest):
        first, paragraphs = subject, [rest, *paragraphs]
    quoted = (
        re.sub(r"(?m)^(?=.)", "    ", p) if _ACTS_IN_A_MAIL.search(p) else p for p in paragraphs
    )
    return "\n\n".join([first, *quoted])
