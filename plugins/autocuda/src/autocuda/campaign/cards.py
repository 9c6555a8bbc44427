"""The cards over which several agents' verdicts spread. All are of the campaign's own kind."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.edits import card_record
from autocuda.campaign.jobs import Workspace, executor_of
from autocuda.core.errors import Refusal
from autocuda.executors.job import Job
from autocuda.executors.target import HERE, remote_of
from autocuda.gpu.device import choose_gpu, visible_gpus
from autocuda.gpu.watch import busy
from autocuda.records.machine import CardRecord, Sitting


def sittings_for_agents(
    config: CampaignConfig, named: Sequence[str], say: Callable[[str], None]
) -> list[Sitting]:
    """Those `named`, or else all on the campaign's machine, unless it was started on one card.

    The caller holds the campaign's lock.
    """
    own, found = config.sitting, {}
    if not (card := own["gpu"]):
        if len(named) > 1:
            raise Refusal("This campaign measures on no GPU, so it cannot use several. Name one.")
        return [own]
    found[card["uuid"]] = own
    for name in named or ([own["remote"] or HERE] if own.get("any_card") else []):
        executor = executor_of(config, lambda _: None, name)
        for each in executor.run(AlikeJob(None if executor.card == HERE else executor.card)):
            found.setdefault(each["uuid"], own | {"gpu": each, "remote": remote_of(name)})
    if len(found) > 1:
        say(f"  verdicts spread over {len(found)} cards, each a {card['name']}")
    return list(found.values())


@dataclass(frozen=True)
class AlikeJob(Job[Workspace, list[CardRecord]]):
    """The card that is wanted, or else all of the campaign's kind that nobody is computing on."""

    wanted: str | None

    def run(self, workspace: Workspace) -> list[CardRecord]:
        own = workspace.config().sitting["gpu"]
        assert own
        gpus = [*filter(None, [choose_gpu(self.wanted)])] if self.wanted else visible_gpus()
        if not (alike := [gpu for gpu in gpus if gpu.name == own["name"]]):
            raise Refusal(
                f"{f'GPU {self.wanted} is no' if self.wanted else f'{os.uname().nodename} has no'} "
                f"{own['name']}, and a campaign's verdicts must all be of one kind of card. Leave "
                "it out of --gpu."
            )
        free = (
            g for g in alike if self.wanted or not (g.compute_processes() or busy(g, wait=False))
        )
        return [record for gpu in free if (record := card_record(gpu, own["ceilings"]))]
