"""Reads the working tree: which changes are a candidate, and which are the user's own."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from autocuda.campaign.ownership import Ownership
from autocuda.core.checkout import is_entry
from autocuda.core.errors import Refusal, name_some
from autocuda.core.git import Repository
from autocuda.core.paths import LAYOUT_FILE
from autocuda.gpu.ceilings import Ceilings
from autocuda.gpu.device import Gpu
from autocuda.project.globs import matches
from autocuda.project.layout import Layout
from autocuda.project.mentions import is_code
from autocuda.records.events import StartEvent
from autocuda.records.machine import CardRecord


@dataclass
class Edit:
    tree: str  # HEAD with the edit
    paths: list[str]
    left_out: list[str] = field(default_factory=list)  # new files that it does not need
    rewritten: list[str] = field(default_factory=list)  # side effects, also left out
    protected: list[str] = field(default_factory=list)  # the user's other changes, also left out
    added: list[str] = field(default_factory=list)  # the new files among its paths


def read_edit(repo: Repository, layout: Layout, start: StartEvent | None = None) -> Edit:
    """The changes to editable files, and the new files that those need."""
    earlier, written = (start["untracked"], start["side_effects"]) if start else ([], [])
    outputs = {path for path in written if layout.is_editable(path) and not is_code(path)}
    changed, untracked = repo.status()
    marked = repo.unwatched()
    # A sparse checkout lacks files, and that is no edit.
    unseen = [path for path in marked["--skip-worktree"] if os.path.lexists(repo.root / path)]
    unseen += marked["--assume-unchanged"]
    ownership, known = Ownership(repo, layout), repo.entries("HEAD")

    tracked = [path for path in changed if path in known]
    rewritten = [path for path in tracked if path in outputs or matches(path, layout.rewritten)]
    # A file that has left the index, and is still there, is one that the user has untracked.
    indexed = set(repo.names("ls-files", "-z")) if tracked else set(known)
    own = [
        path
        for path in tracked + unseen
        if path in known
        and path not in outputs
        and (path in indexed or not is_entry(repo.root, path))
        and ownership.may_propose(path)
    ]
    protected = sorted({*tracked} - {*own, *rewritten})
    tree = repo.snapshot("HEAD", own)
    paths = repo.changed("HEAD", tree)

    staged = [path for path in changed if path not in known]
    new = sorted({*staged, *untracked}.difference(known, earlier, [LAYOUT_FILE]))
    if needed := ownership.needed(new, staged, paths, has_baseline=bool(start)):
        tree = repo.snapshot(tree, needed)
        paths = repo.changed("HEAD", tree)
    taken, before = set(needed), set(earlier)
    others = [p for p in new if p not in taken and before.isdisjoint(map(str, Path(p).parents))]
    protected += [path for path in staged if path in others]
    return Edit(tree, paths, others, rewritten, protected, sorted(needed))


def read_working_tree(repo: Repository, layout: Layout) -> Edit:
    """Outside a campaign, with the changes to protected files too. The layout is read apart."""
    edit = read_edit(repo, layout)
    tree = repo.snapshot(edit.tree, (path for path in edit.protected if path != LAYOUT_FILE))
    return replace(edit, tree=tree, paths=repo.changed("HEAD", tree), protected=[])


def require_no_edit(edit: Edit, why: str) -> None:
    if edit.paths:
        raise Refusal(
            f"{why}, and there are edits to {name_some(edit.paths)}. Judge them first with "
            "`autocuda trial -m TEXT`, or undo them."
        )


def require_room(repo: Repository, base: str, tree: str) -> None:
    """A file that the tree adds may not take the place of one that git does not track."""
    tracked = repo.entries(base)
    added = [path for path in repo.changed(base, tree) if path not in tracked]
    taken = [path for path in added if is_entry(repo.root, path)]
    taken = repo.changed(tree, repo.snapshot(tree, taken)) if taken else []
    for path in added:
        parents = map(str, Path(path).parents[:-1])
        taken += [each for each in parents if each not in tracked and is_entry(repo.root, each)]
        if (repo.root / path).is_dir() and not any(e.startswith(f"{path}/") for e in tracked):
            taken.append(path)
    if taken:
        raise Refusal(
            f"The candidate would replace your untracked or ignored {name_some(sorted({*taken}))}. "
            "Move that away, and try again."
        )


def require_no_conflict(repo: Repository, tree: str) -> None:
    if re.search(rb"^\+(<<<<<<< ours|>>>>>>> theirs)\b", repo.diff("HEAD", tree), re.M):
        raise Refusal(
            "The edit still has the marks of a conflict. Between `<<<<<<< ours` and "
            "`>>>>>>> theirs`, write one text that keeps the gains of both sides."
        )


def card_record(gpu: Gpu | None, ceilings: Ceilings) -> CardRecord | None:
    if not gpu:
        return None
    return {
        "index": gpu.index,
        "uuid": gpu.uuid,
        "name": gpu.name,
        "arch": gpu.arch,
        "driver": gpu.driver,
        "limits": gpu.limits(),
        "ceilings": ceilings,
    }
