"""Puts a past trial's edit back in the working tree."""

import stat

from autocuda.campaign.campaign import Campaign
from autocuda.core.checkout import is_plain_file, place_file
from autocuda.core.errors import Refusal, name_some
from autocuda.core.files import write_atomically
from autocuda.core.filters import hash_of, hides_lines, with_hidden_lines
from autocuda.core.git import GitError
from autocuda.records.ledger import Record


def restore(campaign: Campaign, number: int) -> Record:
    """Merges the edit into the head. If they conflict, its files come back whole.

    The caller holds the campaign's lock.
    """
    repo, trial = campaign.repo, campaign.trial(number)
    if not trial["files"]:
        raise Refusal(f"Trial {number} holds no edit. `autocuda log` lists the others.")
    base, patch, paths = trial["base"], campaign.patch(number), trial["files"]
    if "parent" in trial and (fork := repo.text("merge-base", "HEAD", base)) != base:
        tree = repo.apply(base, patch)  # with the rest of its line
        base, patch, paths = fork, repo.diff(fork, tree), repo.changed(fork, tree)
    in_the_way = repo.changed("HEAD", present := repo.snapshot("HEAD", paths))
    refusal = Refusal(
        f"Restoring would overwrite edits to {name_some(in_the_way)}. Judge them first with "
        "`autocuda trial -m TEXT`, which saves them."
    )
    if in_the_way and not campaign.agent_number:  # who may be joining several versions
        raise refusal
    try:
        tree, merged = repo.apply(present, patch, "--3way"), True
    except GitError:
        if in_the_way:
            raise refusal from None
        tree = repo.apply(base, patch)
        merged = set(paths).isdisjoint(repo.changed("HEAD", tree))  # the head has just that
    campaign.write_files(tree, paths, campaign.backups.folder / "before-restore")
    campaign.note_restored(trial)
    _bring_back_hidden_lines(campaign, number, tree, paths)
    return {"trial": number, "files": paths, "merged": merged}


def _bring_back_hidden_lines(campaign: Campaign, number: int, tree: str, paths: list[str]) -> None:
    """The saved copy has what a filter keeps out of git, and so out of the patch."""
    repo, lacking = campaign.repo, []
    for path in paths:
        saved = campaign.backups.of_trial(number) / path
        if not saved.is_file() or not is_plain_file(repo.root, path):
            continue
        content: bytes | None = (old := saved.read_bytes())
        if repo.resolve(f"{tree}:{path}") != hash_of(repo, path, old):
            if not hides_lines(repo, path, old):
                continue
            content = with_hidden_lines(repo, path, old, (repo.root / path).read_bytes())
        if content is None:
            lacking.append(str(saved))
        else:
            partial = campaign.backups.folder / ".partial"
            write_atomically(partial, content, (repo.root / path).stat().st_mode & stat.S_IRWXU)
            place_file(partial, repo.root, path)
    if lacking:
        raise Refusal(
            f"The edit of trial {number} is back, but the lines that a filter keeps out of git no "
            f"longer fit it. Copy them from {name_some(lacking)}."
        )
