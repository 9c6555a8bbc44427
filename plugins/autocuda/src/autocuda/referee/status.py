"""Where a campaign stands."""

import math
from contextlib import suppress

from autocuda.referee.campaign import Campaign
from autocuda.referee.estimate import weighted_mean
from autocuda.referee.git import GitError
from autocuda.referee.ledger import Record, Standing


def status(campaign: Campaign, running: bool, driven: bool = False) -> Record:
    """The speed-up is what `finish` last measured, times those of the trials kept since."""
    standing, repo = campaign.ledger.standing(), campaign.repo
    resume = f"`autocuda resume {campaign.tag}`"
    if driven:
        state, step = "running", "`autocuda run` is at work; `autocuda stop` ends it"
    elif running:
        state, step = "running", "`autocuda status --wait` returns when the running command ends"
    elif standing.finished:
        state, step = "finished", f"merge the branch, {resume}, or `autocuda start`"
    elif repo.branch() != campaign.branch:
        state, step = "paused", f"{resume} checks its branch out again; or `autocuda start`"
    elif repo.resolve("HEAD") != standing.head:
        state, step = "moved", f"{resume} sets aside the commits that the referee did not make"
    elif standing.last.get("interrupted"):
        state, step = "open", "the last trial was interrupted; give the same command again"
    else:
        state, step = "open", "make one edit, then `autocuda trial -m TEXT`"
    if state in ("finished", "paused") and is_merged(campaign, standing):
        step = "it is merged; `autocuda run` or `autocuda start` begins another campaign"
    elif state in ("open", "paused") and standing.stop and standing.merge:
        by_hand = resume if state == "paused" else "`autocuda trial -m TEXT`"
        more = f"`autocuda run --tag {campaign.tag}`, or {by_hand},"
        step = f"read `autocuda report`, then merge: {standing.merge}. Or {more} goes on"
    gains = {name: math.log(each["speedup"]) for name, each in standing.states.items()}
    return {
        "tag": campaign.tag,
        "branch": campaign.branch,
        "state": state,
        "folder": str(campaign.folder),
        "commit": standing.head,
        "trials": standing.trials - 1,
        "counts": standing.counts,
        "speedup": math.exp(weighted_mean(gains, standing.start.get("weights", {}))),
        "states": standing.states,
        "benchmarks": list(standing.start["benchmarks"]),
        "axes": standing.start["axes"],
        "limits": standing.start["limits"],
        "gpu": standing.sitting["gpu"],
        "remote": standing.sitting.get("remote"),
        "notes": standing.notes,
        "finish_failed": standing.unfinished,
        "run": {"active": driven, **{k: standing.stop.get(k) for k in ("stop_reason", "detail")}},
        "last": standing.last,
        "next": step,
    }


def is_merged(campaign: Campaign, standing: Standing) -> bool:
    """Whether the user's checkout is on another branch, which holds all that was kept."""
    home = campaign.home
    if standing.head == standing.start["baseline"] or home.branch() == campaign.branch:
        return False
    with suppress(GitError):  # the commit may have gone with its branch
        return not home.text("rev-list", "-1", standing.head, "^HEAD")
    return False
