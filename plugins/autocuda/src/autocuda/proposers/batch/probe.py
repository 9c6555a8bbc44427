"""Runs on each node of a cluster before a batch does, and says why a campaign would fail there."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from autocuda.core.errors import Refusal
from autocuda.proposers.agent.client import own_command
from autocuda.proposers.agent.clients import require_client
from autocuda.proposers.batch.batch import Batch


def probe_command(batch: Batch) -> list[str]:
    """For the holder of the batch's lock."""
    tasks = [member.task for member in batch.members if member.task]
    places = [os.path.commonpath(tasks)] if tasks else []
    return [
        *own_command(__name__),
        ",".join(batch.options.clients),
        batch.tag,
        str(batch.root),
        *places,
    ]


def main() -> None:
    clients, tag, root, *tasks = sys.argv[1:]
    try:
        _require_shared(Batch(Path(root), tag), [Path(each) for each in tasks])
        for client in clients.split(","):
            require_client(client)
    except Refusal as refusal:
        print(refusal)
        sys.exit(2)


def _require_shared(batch: Batch, tasks: list[Path]) -> None:
    for path, sign in ((batch.root, batch.folder), *zip(tasks, tasks, strict=True)):
        if not sign.exists():
            raise Refusal(
                f"It does not share {path} with this machine. Put that on a shared filesystem, "
                "at the same path on every node."
            )
    if not os.access(batch.folder, os.W_OK):
        raise Refusal(f"It may not write to {batch.root}. Run Ray as the user who owns that.")
    if not batch.lock().is_taken():
        raise Refusal(
            f"It does not see this machine's file locks in {batch.root}, so two workers could "
            "write one ledger. Use a shared filesystem that is mounted with flock support."
        )
