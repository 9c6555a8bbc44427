"""The commit message of a kept trial: the proposer's words, then the evidence."""

from autocuda.referee.ledger import Record
from autocuda.report.changes import binary_lines, recipe_lines
from autocuda.report.figures import speedup_with_interval, state_table
from autocuda.text import printable

EVIDENCE_OPENS = "Verdict: "
STATUS_TRAILER = "Autocuda-Status: "


def commit_message(text: str, number: int, verdict: Record) -> str:
    machine = verdict["environment"]
    parts = {"": machine["gpu"], "driver ": machine["driver"], "CUDA ": machine["toolkit"]}
    where = ", ".join(label + value for label, value in parts.items() if value and machine["gpu"])
    lines = [
        text.strip(),
        "",
        f"{EVIDENCE_OPENS}{speedup_with_interval(verdict)}, {verdict['reason']}.",
        f"From {verdict['pairs']} pairs that confirm an earlier, separate measurement.",
        f"Measured on {where or 'a machine with no GPU'}.",
        "",
        *state_table(verdict["states"]),
        *binary_lines(verdict, most=None),
        *recipe_lines(verdict),
        "",
        f"Autocuda-Trial: {number}",
        f"{STATUS_TRAILER}{verdict['status']}",
    ]
    return printable("\n".join(lines)) + "\n"
