"""The edit that an agent or a person has made in the working tree."""

import os

from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.edits import Edit
from autocuda.campaign.ownership import Ownership
from autocuda.campaign.trial import Candidate
from autocuda.core.errors import Refusal, name_some
from autocuda.core.paths import LAYOUT_FILE


def propose_edit(config: CampaignConfig, message: str, simplify: bool, revert: bool) -> Candidate:
    edit = config.edit()
    notes, protected = _left_out(config, edit), _changed_judges(config, edit)
    if not edit.paths and not protected:
        editable = [pattern for b in config.layout.benchmarks for pattern in b.patterns]
        problem = "; ".join(["There is no edit to judge", *notes])
        raise Refusal(f"{problem}. Change one of {name_some(editable)} first.")
    if edit.added:
        notes.insert(0, f"the edit adds {name_some(edit.added, 10)}")
    return Candidate(
        message,
        edit.tree,
        simplify,
        in_working_tree=True,
        revert=revert,
        notes=notes,
        protected=protected,
    )


def _left_out(config: CampaignConfig, edit: Edit) -> list[str]:
    notes, known = [], config.sitting["edited"]
    new = [path for path in edit.left_out if path not in known]
    editable = [path for path in new if config.layout.is_editable(path)]
    text = list(filter(Ownership(config.campaign.repo, config.layout).is_text, editable))
    if binary := [path for path in editable if path not in text]:
        notes.append(
            f"new files that are not text were left out: {name_some(binary, 3)}; "
            "if the code needs one, commit it before a campaign starts"
        )
    if staged := [path for path in text if path in edit.protected]:
        notes.append(
            f"new files that are neither code nor data that code names were left out, although "
            f"they are staged: {name_some(staged, 3)}; name one in the code that needs it"
        )
    if unused := [path for path in text if path not in staged]:
        notes.append(
            f"new files that the edit does not name were left out: {name_some(unused, 3)}; "
            "if the code needs one, `git add` includes it"
        )
    if others := [path for path in new if not config.layout.is_editable(path)]:
        notes.append(f"new files that are not editable were left out: {name_some(others, 3)}")
    if theirs := [path for path in edit.protected if path not in known and path not in new]:
        notes.append(f"changes to {name_some(theirs, 3)} stay as they are, and out of the build")
    if edit.rewritten:
        notes.append(f"changes to {name_some(edit.rewritten, 3)} are side effects, and left out")
    return notes


def _changed_judges(config: CampaignConfig, edit: Edit) -> dict[str, int]:
    """The proposer may count on these changes, so the first trial that meets one is rejected.

    An agent under `run` cannot write to a protected file, so there any change is the user's.
    """
    campaign, known = config.campaign, {*config.sitting["edited"], *edit.left_out}
    paths = [path for path in edit.protected if path not in known]
    if config.start.get("private_layout"):
        paths = [path for path in paths if path != LAYOUT_FILE]
    if not paths or campaign.is_driven():
        return {}
    files = {path: campaign.repo.root / path for path in paths}
    dates = {p: f.lstat().st_mtime_ns if os.path.lexists(f) else 0 for p, f in files.items()}
    met = {
        pair for trial in campaign.ledger.trials() for pair in trial.get("protected", {}).items()
    }
    is_judge = Ownership(campaign.repo, config.layout).is_judge
    return {p: date for p, date in dates.items() if (p, date) not in met and is_judge(p)}
