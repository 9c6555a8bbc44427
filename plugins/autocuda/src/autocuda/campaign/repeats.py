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
    is_second: bool  # whether a flag has already had it judged anew

    def answers(self, may_simplify: bool, measure: bool) -> bool:
        """Either flag may ask something new of a loser, once."""
        is_open = (may_simplify and self.status == "unchanged") or (measure and not self.was_timed)
        return self.is_second or not (is_open and self.status in _LOSSES)


def earlier_verdicts(campaign: Campaign) -> dict[str, Earlier]:
    """On the candidates that were judged against the present incumbent, by tree."""
    parent, found = campaign.ledger.summary().head, {}
    # A gain on what is still the head was kept off the branch by something that may have passed.
    gains = GAINS if parent != campaign.whole.ledger.summary().head else ()
    for trial in campaign.ledger.trials():
        status, reason = trial["status"], trial["reason"]
        is_final = status in (*gains, *_LOSSES, *_FAULTS) and "was killed by" not in reason
        if is_final and trial["base"] == parent and "tree" in trial and "repeats" not in trial:
            found[trial["tree"]] = Earlier(
                trial["trial"],
                parent,
                "unchanged" if status in GAINS else status,
                f"trial {trial['trial']} has judged this very code as {status}: {reason}",
                bool(trial["states"]),
                trial["tree"] in found,
            )
    return found
