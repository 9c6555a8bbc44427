"""Where a campaign stands."""

import math

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.caveats import caveats_of
from autocuda.campaign.offer import offer_of
from autocuda.records.figures import States
from autocuda.records.ledger import LedgerSummary
from autocuda.records.recipe_gains import apply_commands, without_recipes
from autocuda.records.results import RecipeGain, StatusResult
from autocuda.referee.estimate import weighted_mean


def status(campaign: Campaign, running: bool, driven: bool = False) -> StatusResult:
    """The speed-up is what `finish` last measured, times those of the trials kept since.

    It is that of the project's own build, and only as much of it as the branch still has.
    """
    summary, repo = campaign.ledger.summary(), campaign.repo
    resume = f"`autocuda resume {campaign.tag}`"
    if driven:
        state, step = "running", "`autocuda run` is at work; `autocuda stop` ends it"
    elif running:
        state, step = "running", "`autocuda status --wait` returns when the running command ends"
    elif summary.finished:
        state, step = "finished", f"{resume} goes on with it; `autocuda start` begins another"
    elif not campaign.is_checked_out():
        state, step = "paused", f"{resume} checks its branch out again; or `autocuda start`"
    elif repo.resolve("HEAD") != summary.head:
        state, step = "moved", f"{resume} sets aside the commits that the referee did not make"
    elif summary.last.get("interrupted"):
        state, step = "open", "the last trial was interrupted; give the same command again"
    else:
        state, step = "open", "make one edit, then `autocuda trial -m TEXT`"
    offer = offer_of(campaign, summary)
    if state in ("finished", "paused") and offer.state == "merged":
        step = "it is merged; `autocuda run` or `autocuda start` begins another campaign"
    elif state != "running" and not offer.branch_is_sound:
        step = str(offer)
    elif state == "finished" and offer.command:
        step = f"{offer}. Or {step}"
    elif state in ("open", "paused") and summary.stop and summary.merge and offer.command:
        by_hand = resume if state == "paused" else "`autocuda trial -m TEXT`"
        more = f"`autocuda run --tag {campaign.tag}`, or {by_hand},"
        step = f"read `autocuda report`. {offer}. Or {more} goes on"
    shown = summary if offer.branch_is_sound else campaign.ledger.summary_at(offer.tip)
    states = without_recipes(shown.states, shown.unapplied, summary.start)
    stop = summary.stop
    patched: RecipeGain = {
        "speedup": _overall(shown.states, summary),
        "commands": apply_commands([*shown.unapplied]),
    }
    return {
        "tag": campaign.tag,
        "branch": campaign.branch,
        "state": state,
        "folder": str(campaign.folder),
        "commit": summary.head,
        "trials": summary.trials - 1,
        "counts": summary.counts,
        "speedup": _overall(states, summary),
        "states": states,
        "with_recipes": patched if shown.unapplied else None,
        "branch_is_sound": offer.branch_is_sound,
        "merge": offer.merge,
        "caveats": caveats_of(campaign.home, summary),
        "benchmarks": list(summary.start["benchmarks"]),
        "axes": summary.start["axes"],
        "limits": summary.start["limits"],
        "gpu": summary.sitting["gpu"],
        "remote": summary.sitting["remote"],
        "notes": summary.notes,
        "finish_failed": summary.unfinished,
        "run": {
            "active": driven,
            "stop_reason": stop["stop_reason"] if stop else None,
            "detail": stop["detail"] if stop else None,
        },
        "last": summary.last,
        "next": step,
    }


def _overall(states: States, summary: LedgerSummary) -> float:
    gains = {name: math.log(each["speedup"]) for name, each in states.items()}
    return math.exp(weighted_mean(gains, summary.start["weights"]))
