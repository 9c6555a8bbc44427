"""What every slot starts from: the submodules, and the user's untracked and ignored files.

A command can write to all of it, and none of that reaches the user's own.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from autocuda.build.caches import Tags
from autocuda.build.seed.copying import copy_into, copy_tree, remove_tree
from autocuda.build.seed.gathering import Gathering
from autocuda.build.seed.inventory import listing
from autocuda.build.seed.manifest import OUTSIDE, PLANTED, PROJECT, Loan, Manifest
from autocuda.build.seed.probe import try_overlay
from autocuda.build.seed.tampering import Comparison
from autocuda.core.errors import name_some
from autocuda.core.git import Repository
from autocuda.core.lock import FileLock
from autocuda.core.overlay import Overlay
from autocuda.records.events import SlotSources

_MANIFEST = "manifest.json"
_INTACT = "intact"  # an empty folder, which `git stash --all` would lose along with the others


class Seed:
    """Its folder is laid out as a slot's home is."""

    def __init__(self, repo: Repository, start: SlotSources, folder: Path) -> None:
        self._repo, self._start, self._folder = repo, start, folder
        self.protected = list(start["fingerprints"])  # the declared inputs and the submodules
        self.manifest, self._sown = Manifest(), False
        self._masks: dict[str, tuple[list[int], list[str]]] = {}
        self._holders: dict[str, dict[str, set[str]]] = {}
        self._lent: dict[str, set[str]] = {}
        self._tags = Tags(repo.root)

    def sow(self, tree: str) -> None:
        """Once for a campaign, and again if its overlays can no longer be mounted."""
        with FileLock(self._folder.with_suffix(".lock")):  # against threads, and other agents
            if not self._sown and not self._load():
                partial = self._folder.with_suffix(".partial")
                for folder in (partial, self._folder):
                    remove_tree(folder)
                names = [*self._start["untracked"], *self._start["submodules"]]
                try:
                    self.manifest = Gathering(self._repo, tree, self.protected, partial).gather(
                        names
                    )
                    self.manifest.write(partial / _MANIFEST)
                    (partial / _INTACT).mkdir()
                    partial.rename(self._folder)
                finally:
                    remove_tree(partial)
            self._sown = True

    def notes(self) -> list[str]:
        manifest, notes = self.manifest, []
        if manifest.copied_bytes > 1e8:
            notes.append(f"each build slot has a copy of {manifest.copied_bytes / 1e9:.1f} GB")
        if manifest.left_out:
            notes.append(
                f"commands do not see {name_some(manifest.left_out)}, which is large and which no "
                "tracked file names; list under `inputs` what they need"
            )
        return [f"{manifest.why_copied}, so {note}" for note in notes]

    def plant(self, home: Path) -> None:
        home.mkdir(parents=True)
        copy_into(home, [p for p in (self._folder / PROJECT, self._folder / OUTSIDE) if p.exists()])
        for name in self.manifest.scripts:
            self._localise(home, name)
        (home / PLANTED).write_text(self.manifest.mark)

    def replant(self, home: Path, name: str) -> None:
        """Brings back a file that is gone from there, if the seed has a copy."""
        if os.path.lexists(self._folder / name):
            copy_tree(self._folder / name, home / name)
            if name in self.manifest.scripts:
                self._localise(home, name)

    def original(self, name: str) -> Path | None:
        """What a new slot shows under that name from its home, if anything."""
        found = self._folder / name, self.lent(name)
        return next((path for path in found if path and os.path.lexists(path)), None)

    def lent(self, name: str) -> Path | None:
        """The user's path for a name that lies in a loan, whether or not a file is there."""
        for place, loan in self.manifest.loans.items():
            if name.startswith(f"{place}/"):
                if place not in self._lent:
                    self._lent[place] = set(loan.names)
                path = Path(name).relative_to(place)
                above = {str(path), *map(str, path.parents)}
                if not above.isdisjoint(self._lent[place]) and above.isdisjoint(loan.hidden):
                    return self._repo.root / loan.source / path
        return None

    def is_cache(self, name: str) -> bool:
        """By the user's own tag, since a command could write one."""
        return self._tags.cover(name.removeprefix(f"{PROJECT}/"))

    def is_planted(self, home: Path) -> bool:
        with suppress(OSError):
            return (home / PLANTED).read_text() == self.manifest.mark
        return False

    def redirect_tracked_links(self, folder: Path) -> None:
        for name, aim in self.manifest.tracked_links.items():
            if (link := folder / name).is_symlink():
                link.unlink()
                link.symlink_to(aim)

    def overlays(self, home: Path, stale: Iterable[str] = ()) -> list[Overlay]:
        """`stale` are files of the project that must not show, should they be lent."""
        overlays = []
        for place, loan in self.manifest.loans.items() if self.is_planted(home) else ():
            hidden = [*self._mask(place, loan), *loan.hidden]
            if place == PROJECT:
                there = [n for n in stale if _is_plain_file(self._repo.root / n)]
                hidden += [n for n in there if not any(map(Path(n).is_relative_to, hidden))]
            overlays.append(
                Overlay(self._repo.root / loan.source, home / place, hidden, self._folder)
            )
        return overlays

    def changes_to_protected(self, home: Path, tracked: Callable[[], set[str]]) -> list[str]:
        """From the project's root. The tracked files are git's to compare."""
        if not self.protected:
            return []
        planted, modules = (home / PLANTED).stat().st_ctime_ns, self._start["submodules"]
        comparison = Comparison(home, self._folder, planted, self.manifest, tracked() - {*modules})
        found = (
            comparison.changes(Path(PROJECT, name), self._repo.root / name, name not in modules)
            for name in self.protected
        )
        return sorted({str(path.relative_to(PROJECT)) for each in found for path in each})

    def entries(self) -> dict[str, str | None]:
        """Its files, links and loans, each with the user's own file if a slot has no copy."""
        root, project = self._repo.root, self._folder / PROJECT
        loan = self.manifest.loans.get(PROJECT, Loan(".", []))
        found: dict[str, str | None] = {name: f"{root}/{name}" for name in loan.names}
        folders = [Path()]
        while folders:
            for entry in listing(project / (folder := folders.pop())):
                name = str(folder / entry.name)
                if name in found:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(folder / entry.name)
                else:
                    found[name] = os.path.realpath(root / name) if entry.is_symlink() else None
        return found

    def rewritten(self, folder: Path, names: set[str]) -> set[str]:
        """Those of the entries that a command has replaced or removed in that copy."""

        def is_rewritten(name: str) -> bool:
            if (path := folder / name).is_symlink() or path.is_dir():
                return False
            if not (sown := self._folder / PROJECT / name).is_file():
                return path.exists()
            return not path.exists() or path.stat().st_mtime_ns != sown.stat().st_mtime_ns

        places = folder, self._folder / PROJECT
        there = (name for name in names if any(os.path.lexists(f"{p}/{name}") for p in places))
        return set(filter(is_rewritten, there))

    def withhold(self, names: Iterable[str]) -> None:
        """No slot that is made from now on has these."""
        names = set(names)
        for name in names:
            if os.path.lexists(sown := f"{self._folder}/{PROJECT}/{name}"):
                remove_tree(Path(sown))
        if loan := self.manifest.loans.get(PROJECT):
            loan.names = [name for name in loan.names if name not in names]
            loan.hidden = [n for n in loan.hidden if names.isdisjoint(map(str, Path(n).parents))]
        self._forget_loans()

    def sow_again(self, tree: str) -> None:
        """With nothing withheld. Every slot is then made afresh."""
        remove_tree(self._folder)
        self._sown = False
        self._forget_loans()
        self.sow(tree)

    def _forget_loans(self) -> None:
        for known in (self._holders, self._masks, self._lent):
            known.clear()

    def _localise(self, home: Path, name: str) -> None:
        with suppress(FileNotFoundError):  # if it is withheld
            script, environment = home / name, self.manifest.scripts[name]
            own, mode = os.fsencode(script.parent.parent), script.stat().st_mode
            text = script.read_bytes().replace(os.fsencode(environment), own)
            script.unlink()
            script.write_bytes(text)
            script.chmod(mode)

    def _load(self) -> bool:
        with suppress(OSError, ValueError):
            (self._folder / _INTACT).stat()
            self.manifest = Manifest.read(self._folder / _MANIFEST)
            for loan in list(self.manifest.loans.values())[:1]:
                self.manifest.hears_reads = try_overlay(self._repo.root / loan.source, self._folder)
            return True
        return False

    def _mask(self, place: str, loan: Loan) -> list[str]:
        """All else in the user's folders above the loans, as they now are."""
        if loan.names == ["."]:
            return []
        if place not in self._holders:
            self._holders[place] = _holders(loan.names)
        holders, source = self._holders[place], self._repo.root / loan.source
        dates = [_date(source / folder) for folder in holders]
        if self._masks.get(place, [None])[0] != dates:
            others = (
                str(Path(folder, entry.name))
                for folder, shown in holders.items()
                for entry in listing(source / folder)
                if entry.name not in shown
            )
            self._masks[place] = dates, list(others)
        return self._masks[place][1]


def _holders(names: list[str]) -> dict[str, set[str]]:
    """For each folder above one of these, its entries that lead to them."""
    holders: dict[str, set[str]] = {"": set()}
    for name in names:
        while name:
            name, _, child = name.rpartition("/")
            holders.setdefault(name, set()).add(child)
    return holders


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and path.resolve() == path


def _date(folder: Path) -> int:
    with suppress(OSError):
        return folder.stat().st_ctime_ns
    return 0
