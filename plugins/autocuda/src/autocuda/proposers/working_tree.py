"""The edit that an agent or a person has made in the working tree."""

from autocuda.errors import Refusal, name_some
from autocuda.referee.setting import Setting
from autocuda.referee.trial import Candidate


def propose_edit(setting: Setting, message: str, simplify: bool, revert: bool) -> Candidate:
    edit = setting.edit()
    notes = []
    if edit.left_out:
        notes.append(
            f"new files that are not editable were left out: {name_some(edit.left_out, 3)}"
        )
    if edit.rewritten:
        notes.append(f"changes to {name_some(edit.rewritten, 3)} are side effects, and left out")
    if not edit.paths:
        editable = [pattern for b in setting.layout.benchmarks for pattern in b.patterns]
        problem = "; ".join(["There is no edit to judge", *notes])
        raise Refusal(f"{problem}. Change one of {name_some(editable)} first.")
    return Candidate(message, edit.tree, simplify, in_working_tree=True, revert=revert, notes=notes)
