"""A trial that has begun, and the record that its verdict makes of it."""

from dataclasses import dataclass, field

from autocuda.core.paths import recipe_owner
from autocuda.records.events import Judgement, Origin, TrialEvent
from autocuda.records.stamp import Stamp

INTERRUPTED: Judgement = {
    "status": "runtime_error",
    "reason": "interrupted before a verdict; the working tree was left as it was",
    "interrupted": True,
}


@dataclass
class Pending:
    """The trial under way. Written before it starts, so that anyone can bring it to an end."""

    trial: int
    message: str
    base: str  # the incumbent's commit
    paths: list[str]
    seen: str  # a tree that holds those paths as the working tree had them
    revert: bool
    tree: str | None = None  # the candidate
    origin: Origin = field(default_factory=Origin)


def trial_record(pending: Pending, verdict: Judgement) -> TrialEvent:
    record: TrialEvent = {
        **Stamp(),
        "event": "trial",
        "trial": pending.trial,
        "kind": "sass" if pending.paths and all(map(recipe_owner, pending.paths)) else "source",
        "message": pending.message,
        "status": verdict["status"],
        "reason": verdict["reason"],
        "speedup": None,
        "interval": None,
        "commit": None,
        "log": None,
        "states": {},
        "seconds": {},
        "notes": [],
        "base": pending.base,
        "files": pending.paths,
        **pending.origin,
        **verdict,
    }
    return record | {"tree": pending.tree} if pending.tree else record
