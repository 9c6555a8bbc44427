"""Saves a campaign's kept trials as patches that `replay`, or `git am`, can apply."""

import re
from pathlib import Path, PurePosixPath

from autocuda.errors import Refusal
from autocuda.project import recipe_owner
from autocuda.referee.campaign import Campaign
from autocuda.referee.ledger import Record
from autocuda.referee.limits import KEPT

PATCHES = "[0-9][0-9][0-9][0-9]*.patch"

# Whatever the user's settings for mail and diffs may be.
_FORMAT = (
    *("--stdout", "--zero-commit", "--keep-subject", "--no-numbered", "--no-signature"),
    *("--no-stat", "--no-base", "--no-thread", "--no-cover-letter", "--no-attach", "--no-notes"),
    *("--no-signoff", "--no-to", "--no-cc", "--no-renames", "--no-relative", "--unified=3"),
    *("--binary", "--src-prefix=a/", "--dst-prefix=b/"),
)


def export(campaign: Campaign, folder: Path, force: bool) -> Record:
    """Where one source was changed in all, `best.<suffix>` holds it as the patches leave it."""
    repo, standing = campaign.repo, campaign.ledger.standing()
    kept = [t for t in campaign.ledger.trials() if t["status"] in KEPT and t["trial"] > 0]
    if not kept:
        raise Refusal(f"The campaign {campaign.tag} has kept no trial yet, so there is no patch.")
    if folder.exists() and not folder.is_dir():
        raise Refusal(f"{folder} is a file. Name a folder.")
    files = {}
    for position, trial in enumerate(kept, 1):
        idea = re.sub(r"[^a-z0-9]+", "-", trial["message"].split("\n")[0].lower())[:52].strip("-")
        patch = repo.run("format-patch", *_FORMAT, "-1", trial["commit"])
        files[f"{position:04}-{idea or 'trial'}.patch"] = patch
    patches = list(files)
    changed = repo.changed(standing.start["baseline"], standing.head)
    present = repo.entries(standing.head)
    changed = [path for path in changed if path in present and not recipe_owner(path)]
    if len(changed) == 1 and (content := repo.read(standing.head, changed[0])) is not None:
        files[f"best{PurePosixPath(changed[0]).suffix}"] = content

    earlier = {
        *folder.glob(PATCHES),
        *(folder / name for name in files if (folder / name).exists()),
    }
    if earlier and not force:
        raise Refusal(
            f"{folder} already holds {min(earlier).name}. Use another folder, or --force."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for path in earlier:
        path.unlink()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return {"folder": str(folder), "patches": patches, "files": list(files)}
