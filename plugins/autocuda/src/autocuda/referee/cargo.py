"""What goes to another machine beside the commit: a folder in which links stand for big files."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from autocuda.errors import name_some
from autocuda.referee.extras import declared_inputs, gather
from autocuda.referee.git import Repository
from autocuda.referee.ledger import Record


def load(repo: Repository, makings: Record, cargo: Path) -> list[str]:
    """Fills it, once for a campaign. Returns notes on what has to stay here."""
    if cargo.exists():
        return []
    root, partial, left = repo.root, cargo.with_suffix(".partial"), []
    inputs = declared_inputs(makings)
    shutil.rmtree(partial, ignore_errors=True)
    gather(root, makings["untracked"], inputs, partial)
    for name in list(_entries(partial, follow=False)):
        copy = partial / name
        if copy.name.startswith(".env") or (copy.is_symlink() and copy.readlink().is_absolute()):
            copy.unlink()
            if not any(name.is_relative_to(i) or Path(i).is_relative_to(name) for i in inputs):
                left.append(str(name))
    for top in inputs:
        for file in (Path(top, each) for each in _entries(root / top, follow=True)):
            if (root / file).is_file():
                _place(partial, file, root / file)
    for name in _in_submodules(repo, makings["submodules"]):
        if not (source := root / name).is_symlink():
            _place(partial, name, source)
        elif Path(os.path.normpath(partial / name.parent / source.readlink())).is_relative_to(
            partial
        ):
            _place(partial, name, source.readlink())
        else:
            left.append(str(name))
    partial.rename(cargo)

    notes = [f"not sent there: {name_some(sorted(left))}; list under `inputs` what builds need"]
    modes = repo.entries(makings["from_commit"])
    links = [name for name in inputs if modes.get(name) == "120000"]
    return notes * bool(left) + [
        f"{name} is a link in git, so it arrives as one; what it names must be there"
        for name in links
    ]


def _entries(top: Path, follow: bool) -> Iterator[Path]:
    """All but the folders under `top`, from there; or itself, if it is no folder."""
    if not top.is_dir():
        yield Path()
    for folder, folders, files in os.walk(top, followlinks=follow):
        links = [name for name in folders if not follow and Path(folder, name).is_symlink()]
        yield from (Path(folder, name).relative_to(top) for name in files + links)


def _in_submodules(repo: Repository, modules: list[str]) -> Iterator[Path]:
    for module in (each for each in modules if (repo.root / each / ".git").exists()):
        for name in repo.names("-C", module, "ls-files", "-z", "--recurse-submodules"):
            if (path := repo.root / module / name).is_file() or path.is_symlink():
                yield Path(module, name)


def _place(cargo: Path, name: Path, aim: Path) -> None:
    """It never writes through a link, which could lead into the user's own files."""
    for parent in reversed(name.parents):
        if (cargo / parent).is_symlink():
            (cargo / parent).unlink()
    (cargo / name).parent.mkdir(parents=True, exist_ok=True)
    (cargo / name).unlink(missing_ok=True)
    (cargo / name).symlink_to(aim)
