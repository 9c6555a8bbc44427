"""Goes on with a campaign: after `finish`, from another branch, or on another GPU."""

from __future__ import annotations

from dataclasses import dataclass

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.edits import card_record
from autocuda.campaign.jobs import Workspace, executor_of
from autocuda.campaign.start import enter_branch
from autocuda.core.errors import Refusal
from autocuda.core.git import GitError
from autocuda.core.machine import Machine
from autocuda.core.paths import LAYOUT_FILE
from autocuda.executors.job import Job
from autocuda.executors.target import names_a_card, remote_of
from autocuda.gpu.device import choose_gpu, list_gpus
from autocuda.gpu.roofline import ceilings_for
from autocuda.records.events import ResumeEvent, StartEvent
from autocuda.records.machine import CardRecord, card_uuid


def resume(campaign: Campaign, wanted_gpu: str | None) -> ResumeEvent:
    """The caller holds the campaign's lock."""
    repo, summary = campaign.repo, campaign.ledger.summary()
    config, head = CampaignConfig.of(campaign), summary.head
    config.require_inputs_unchanged()
    remote = config.remote if wanted_gpu is None else remote_of(wanted_gpu)
    executor = executor_of(config, lambda _: None, wanted_gpu)
    card, notes = executor.run(CardJob(executor.card))
    notes += executor.notes
    was_here = campaign.is_checked_out()
    if not was_here:
        _switch(campaign, config.start, head)
    tip = repo.text("rev-parse", "HEAD")
    stray = repo.changed(head, tip)
    if tip != head:
        saved = f"refs/autocuda/{campaign.tag}/saved/{tip}"
        repo.run("update-ref", saved, tip)
        repo.run("update-ref", "-m", "autocuda: resume", campaign.ref, head, tip)
        repo.unstage(stray, [tip])
        notes.append(
            f"the branch had been moved to {tip[:7]}, now saved as {saved}; "
            "what differs is in the working tree, for a trial to judge"
        )
    # While a campaign is open, a new edit to a protected file is still for a trial to point out.
    edited = config.sitting["edited"]
    if summary.finished or not was_here:
        edited = [path for path in config.edit().protected if path not in stray]
    if config.start.get("private_layout"):
        campaign.private_layout.save(campaign.layout_in(head))
    if remote != config.remote:
        notes.append(f"trials now run on {remote or 'this machine'}")
    any_card = not names_a_card(wanted_gpu) if wanted_gpu else config.sitting.get("any_card", False)
    record: ResumeEvent = {
        "event": "resume",
        "tag": campaign.tag,
        "branch": campaign.branch,
        "commit": head,
        "sitting": {"gpu": card, "remote": remote, "edited": edited, "any_card": any_card},
        "notes": notes,
    }
    return campaign.ledger.append(record)


@dataclass(frozen=True)
class CardJob(Job[Workspace, tuple[CardRecord | None, list[str]]]):
    """Describes the campaign's own card if it is there, unless another is wanted. With notes."""

    wanted: str | None

    def run(self, workspace: Workspace) -> tuple[CardRecord | None, list[str]]:
        config, notes = workspace.config(), list[str]()
        former = card_uuid(config.sitting)
        is_here = any(gpu.uuid == former for gpu in list_gpus())
        gpu = choose_gpu(former if self.wanted is None and is_here else self.wanted)
        if former and not gpu:
            raise Refusal("This campaign ran on a GPU, and none was found. Run `autocuda doctor`.")
        machine = Machine()
        try:
            ceilings = ceilings_for(config.infos, gpu, machine, notes)
        finally:
            machine.halt()
        if gpu and gpu.uuid != former:
            notes.append(
                f"trials now run on {gpu.name}; shares of the limit refer to the baseline's GPU"
            )
        return card_record(gpu, ceilings), notes


def _switch(campaign: Campaign, start: StartEvent, head: str) -> None:
    repo, tip = campaign.repo, campaign.repo.resolve(campaign.ref)
    # `start` may have been killed on its way onto the branch, with the layout not yet tracked.
    if (
        (tip or head) == start["baseline"]
        and repo.resolve("HEAD") == start["from_commit"]
        and (repo.root / LAYOUT_FILE).is_file()
        and repo.holds_file(start["baseline"], LAYOUT_FILE)
    ):
        enter_branch(campaign, start["baseline"])
        return
    layout, same = repo.root / LAYOUT_FILE, repo.read(tip or head, LAYOUT_FILE)
    # Git will not overwrite an untracked file, even with itself.
    untracked = LAYOUT_FILE in repo.status()[1] or repo.ignores(LAYOUT_FILE)
    spare = untracked and layout.is_file() and layout.read_bytes() == same
    if spare:
        layout.unlink()
    try:
        target = [campaign.branch] if tip else ["-c", campaign.branch, head]
        repo.run("switch", "--no-overwrite-ignore", *target)
    except GitError as error:
        if spare and same:
            layout.write_bytes(same)
        raise Refusal(
            f"Git cannot switch to {campaign.branch}. Commit or move what is in the way: {error}"
        ) from None
