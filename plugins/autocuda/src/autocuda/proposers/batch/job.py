"""One campaign's turn on a worker, as a process of its own: `autocuda run`, within its share."""

from __future__ import annotations

import json
import os
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.operators import workspace_for
from autocuda.campaign.resume import resume
from autocuda.campaign.start import StartRequest
from autocuda.core.errors import Refusal
from autocuda.core.git import GitError, Repository
from autocuda.core.lock import FileLock
from autocuda.core.text import printable
from autocuda.executors.ray.lifeline import end_with_the_worker, own_card
from autocuda.executors.target import HERE
from autocuda.gpu.device import Gpu
from autocuda.proposers.agent.client import own_command
from autocuda.proposers.agent.history import History
from autocuda.proposers.agent.launch import Run, claim, launch
from autocuda.proposers.agent.options import Budget
from autocuda.proposers.batch.batch import Batch
from autocuda.proposers.batch.members import Member
from autocuda.records.machine import card_uuid
from autocuda.report.runs import show_run

REFUSED, INTERRUPTED = 2, 130  # exit codes; with 0, the ledger says how it ended


@dataclass(frozen=True)
class CampaignJob:
    member: Member
    share: Budget
    until: float | None  # when its time is up, in seconds since the epoch

    def command(self, batch: Batch, on_gpu: bool) -> list[str]:
        words = str(batch.root), batch.tag, json.dumps(asdict(self)), "gpu" if on_gpu else "cpu"
        return [*own_command(__name__), *words]


def main() -> None:
    root, tag, text, device = sys.argv[1:]
    given = json.loads(text)
    turn = CampaignJob(Member(**given["member"]), Budget(**given["share"]), given["until"])
    try:
        end_with_the_worker()
        batch = Batch.read(Path(root), tag)
        batch.lock(turn.member).acquire()  # until this process ends
        _take(batch, turn, own_card(device == "gpu"))
    except (Refusal, GitError, OSError) as error:
        _say(str(error))
        print(printable(str(error)))
        sys.exit(REFUSED)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _take(batch: Batch, turn: CampaignJob, card: Gpu | None) -> None:
    member = turn.member
    os.chdir(batch.root)
    if member.task:
        os.chdir(workspace_for(member.task, batch.language))
    request = StartRequest(batch.tag_of(member), [] if member.task else [member.name], batch.axes)
    repo, flags = Repository(Path.cwd()), asdict(batch.options) | asdict(turn.share)
    with claim(repo, request, flags) as run:
        # `check` and `start` need the checkout to themselves, and would refuse rather than wait.
        queue = FileLock(repo.git_dir / "autocuda-batch-queue")
        queue.acquire()
        try:
            run = launch(
                run, replace(request, gpu=card.uuid if card else HERE), False, _say, _quietly
            )
        finally:
            queue.release()
        _move(run.campaign, card)
        _say(show_run(_within(run, turn.until).drive(_say, _quietly)))


def _move(campaign: Campaign, card: Gpu | None) -> None:
    """Its earlier card may be another campaign's by now."""
    former = card_uuid(campaign.ledger.summary().sitting)
    now = card.uuid if card else None
    if former and not now:
        raise Refusal("It ran on a GPU, and this cluster has none. Use one that has.")
    if former != now:
        with campaign.locked():
            for note in resume(campaign, now)["notes"]:
                _say(f"note: {note}")


def _within(run: Run, until: float | None) -> Run:
    """The batch's clock also runs while a campaign is queued, checked and started."""
    if until is None:
        return run
    limit = History.of(run.campaign).spent.seconds + max(0.0, until - time.time())
    return replace(
        run, options=replace(run.options, budget=replace(run.options.budget, max_time=limit))
    )


def _say(text: str) -> None:
    with suppress(OSError):  # a full disk is no reason to leave the agent running
        print(printable(text), file=sys.stderr, flush=True)


def _quietly(_: str) -> None:
    """Progress, with no terminal to show it on."""
