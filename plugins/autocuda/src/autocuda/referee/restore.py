"""Puts a past trial's edit back in the working tree."""

from autocuda.errors import Refusal, name_some
from autocuda.referee.campaign import Campaign
from autocuda.referee.git import GitError
from autocuda.referee.ledger import Record


def restore(campaign: Campaign, number: int) -> Record:
    """Merges the edit into the head. If they conflict, its files come back whole.

    The caller holds the campaign's lock.
    """
    repo, trial = campaign.repo, campaign.trial(number)
    if not trial["files"]:
        raise Refusal(f"Trial {number} holds no edit. `autocuda log` lists the others.")
    patch, paths = campaign.patch_path(number).read_bytes(), trial["files"]
    if in_the_way := repo.changed("HEAD", repo.snapshot("HEAD", paths)):
        raise Refusal(
            f"Restoring would overwrite edits to {name_some(in_the_way)}. Judge them first with "
            "`autocuda trial -m TEXT`, which saves them."
        )
    try:
        tree, merged = repo.apply("HEAD", patch, "--3way"), True
    except GitError:
        tree = repo.apply(trial["base"], patch)
        merged = set(paths).isdisjoint(repo.changed("HEAD", tree))  # the head has just that
    repo.write_files(tree, paths, campaign.staging)
    return {"trial": number, "files": paths, "merged": merged}
