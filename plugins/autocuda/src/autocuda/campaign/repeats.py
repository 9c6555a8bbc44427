"""Code that the ledger has a verdict on. Judging it again would only give luck a second chance."""

from __future__ import annotations

from dataclasses import dataclass

from autocuda.campaign.campaign import Campaign
from autocuda.records.limits import GAINS, Status

_LOSSES = ("unchanged", "regressed")
_FAULTS = ("build_error", "validation_error")  # a crash or a timeout may be the machine's doing


@dataclass(frozen=True)
class Earlier:
    trial: int
    base: str
    status: Status
    reason: str
    was_timed: bool

    def answers(self, simplify: bool, measure: bool) -> bool:
        """Either flag may ask something new of a loser."""
        return self.status not in _LOSSES or not (simplify or (measure and not self.was_timed))


def earlier_verdicts(campaign: Campaign) -> dict[str, Earlier]:
    """On the candidates that were judged against the present incumbent, by tree."""
    head, found = campaign.ledger.summary().head, {}
    for trial in campaign.ledger.trials():
        status, reason = trial["status"], trial["reason"]
        is_final = status in (*GAINS, *_LOSSES, *_FAULTS) and "was killed by" not in reason
        if is_final and trial["base"] == head and "tree" in trial and "repeats" not in trial:
            found[trial["tree"]] = Earlier(
                trial["trial"],
                head,
                "unchanged" if status in GAINS else status,
                f"trial {trial['trial']} has judged this very code as {status}: {reason}",
                bool(trial["states"]),
            )
    return found
