"""The binaries that the referee has built of a campaign's head."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from autocuda.build.binary_diff import binaries_in
from autocuda.build.file_access import Reads
from autocuda.build.slots import Slots
from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.jobs import Workspace, executor_of
from autocuda.campaign.profiling.site import scratch_for
from autocuda.core.errors import Refusal
from autocuda.executors.job import Job


def head_dump(campaign: Campaign) -> Path:
    """An operator's kernels are compiled as it runs, so the first call for a head runs it."""
    from autocuda.campaign.dump import dump

    with campaign.locked():
        return Path(dump(campaign, "head", lambda _: None)["folder"])


def head_binaries(campaign: Campaign) -> tuple[list[Path], list[str]]:
    """The files, and a warning for each benchmark that no trial has built at the head."""
    config = CampaignConfig.of(campaign)
    if config.layout.operators:
        return [head_dump(campaign)], []
    # Copies are written to the campaign's folder. Reading its own builds must not wait for a trial.
    with campaign.locked() if config.remote else nullcontext():
        files, notes = executor_of(config, lambda _: None).run(BinariesJob())
    return [Path(file) for file in files], notes


@dataclass(frozen=True)
class BinariesJob(Job[Workspace, tuple[list[str], list[str]]]):
    output_folder = "binaries"

    def run(self, workspace: Workspace) -> tuple[list[str], list[str]]:
        files, notes = _built_files(workspace.config())
        return workspace.deliver(files, "binaries"), notes


def _built_files(config: CampaignConfig) -> tuple[list[Path], list[str]]:
    """For each benchmark, the profile's build if there is one, as only that has source lines."""
    campaign = config.campaign
    repo, reads = campaign.repo, Reads(campaign.common)
    tree = repo.tree_of(campaign.ledger.summary().head)
    homes = scratch_for(campaign.home, campaign).folder, campaign.folder
    slots = [
        slot
        for home in homes
        for slot in Slots(repo, home, config.start, config.layout).holding(tree)
    ]
    found: list[Path] = []
    lacking = []
    for benchmark in config.layout.benchmarks:
        built = [slot for slot in slots if benchmark.name in slot.built]
        own = next(filter(None, (binaries_in(slot, [benchmark], reads) for slot in built)), [])
        found += own
        if not built:
            lacking.append(benchmark.name)
    if not found:
        raise Refusal(
            f"The campaign {campaign.tag} has no build of its head that its benchmarks run. Give a "
            "PATH; for Triton, use `autocuda inspect triton`."
        )
    notes = [
        f"{name} is left out, as it is not built at the head; "
        f"`autocuda profile --benchmark {name}` builds it"
        for name in lacking
    ]
    return list(dict.fromkeys(found)), notes
