"""Reads the working tree: which changes are a candidate, and which are the user's own."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path

from autocuda.errors import Refusal, name_some
from autocuda.measure.ceilings import Ceilings
from autocuda.measure.gpu import Gpu
from autocuda.project.globs import matches
from autocuda.project.layout import Layout
from autocuda.project.sources import code_of, language
from autocuda.referee.campaign import Campaign
from autocuda.referee.git import Repository
from autocuda.referee.ledger import Record
from autocuda.text import decode


@dataclass
class Edit:
    tree: str  # HEAD with the edit
    paths: list[str]
    left_out: list[str] = field(default_factory=list)  # new files that are not editable
    rewritten: list[str] = field(default_factory=list)  # the layout's side effects, also left out


def read_edit(repo: Repository, layout: Layout, sitting: Record, earlier: list[str]) -> Edit:
    """Every change to a tracked file but the user's own, and every new editable text file.

    `earlier` lists what was untracked when the campaign started.
    """
    tracked, new = repo.status()
    rewritten = [path for path in tracked if matches(path, layout.rewritten)]
    tracked = [path for path in tracked if path not in rewritten]
    sources = [path for path in new if layout.is_editable(path) and _is_text(repo.root / path)]
    theirs = [path for path in tracked if path in sitting["edited"]]
    if theirs:
        touched = repo.changed(sitting["tree"], repo.snapshot(sitting["tree"], theirs))
        tracked = [path for path in tracked if path not in theirs or path in touched]
    tree = repo.snapshot("HEAD", tracked + sources)
    known = {*earlier, *sources}
    others = [p for p in new if p not in known and known.isdisjoint(map(str, Path(p).parents))]
    return Edit(tree, repo.changed("HEAD", tree), others, rewritten)


def changes_code(repo: Repository, old: str, new: str) -> bool:
    """False if two trees differ only in the comments and spacing of C-like files."""

    def code(tree: str, path: str) -> str:
        return "".join(code_of(decode(repo.read(tree, path) or b"")).split())

    paths = repo.changed(old, new)
    return any(language(path) != "c++" or code(old, path) != code(new, path) for path in paths)


def require_no_edit(edit: Edit, why: str) -> None:
    if edit.paths:
        raise Refusal(
            f"{why}, and there are edits to {name_some(edit.paths)}. Judge them first with "
            "`autocuda trial -m TEXT`, or undo them."
        )


def card_record(gpu: Gpu | None, ceilings: Ceilings) -> Record | None:
    return asdict(gpu) | {"limits": gpu.limits(), "ceilings": ceilings} if gpu else None


def new_sitting(
    campaign: Campaign, head: str, edited: list[str], card: Record | None, remote: str | None
) -> Record:
    """Notes the GPU, and saves the user's uncommitted edits to protected files as they are."""
    tree = campaign.repo.snapshot(head, edited)
    return {"gpu": card, "remote": remote, "edited": edited, "tree": tree}


def keep_sitting(campaign: Campaign, sitting: Record) -> None:
    """Shields the saved edits from git's garbage collection."""
    if sitting["edited"]:
        campaign.repo.run("update-ref", f"refs/autocuda/{campaign.tag}/edits", sitting["tree"])


def _is_text(path: Path) -> bool:
    """Tells a new source file from the output of a build that nothing ignores."""
    if path.is_symlink() or not path.is_file():
        return path.is_symlink()
    with path.open("rb") as file:
        return b"\0" not in file.read(8000)
