"""Saves an edit that nobody put to a trial, and clears it out of the working tree."""

from dataclasses import replace

from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.pending import Pending
from autocuda.records.events import Judgement


def shelve(config: CampaignConfig, message: str) -> int | None:
    """Returns the trial that holds the edit, if there was one. The caller holds the lock."""
    campaign, edit = config.campaign, config.edit()
    if edit.tree == campaign.given:
        campaign.write_files("HEAD", edit.paths, campaign.backups.folder / "given")
        return None
    # The ledger cannot mask a file's name. Such an edit stays, and the next trial says why.
    if not edit.paths or any(map(campaign.secrets.found_in, edit.paths)):
        return None
    summary = campaign.ledger.summary()
    pending = Pending(summary.trials, message, summary.head, edit.paths, edit.tree, True, edit.tree)
    patch, last = campaign.repo.diff(summary.head, edit.tree), summary.trials - 1
    if campaign.patch_path(last).exists() and campaign.patch(last) == patch:
        campaign.put_back(replace(pending, trial=last), summary.head)
        return last
    campaign.begin(pending, patch)
    reason = f"it was never judged; `autocuda restore {pending.trial}` brings the edit back"
    verdict: Judgement = {"status": "runtime_error", "reason": reason, "unjudged": True}
    return campaign.conclude(pending, verdict)["trial"]
