"""Build slots: lasting copies of the project, so that builds stay incremental and apart."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autocuda import __version__
from autocuda.benches.bench import Version
from autocuda.build import untracked_inputs
from autocuda.build.bytecode import forget_bytecode
from autocuda.build.caches import Caches
from autocuda.build.file_access import Reads
from autocuda.build.journal import Journal, State, has_journal, scan
from autocuda.build.own_git import make_own_git
from autocuda.build.run_data import RunData, UsualData
from autocuda.build.seed import Seed
from autocuda.build.seed.copying import make_empty, remove_tree
from autocuda.build.seed.manifest import PROJECT
from autocuda.build.writes import Writes
from autocuda.core.errors import Failure
from autocuda.core.files import write_atomically
from autocuda.core.git import GitError, Repository
from autocuda.core.overlay import Overlay
from autocuda.core.paths import AGENTS, FOLDER, agent_folder_around, campaign_folder_of
from autocuda.gpu.device import Gpu
from autocuda.project.layout import Layout
from autocuda.project.sources import is_source, language
from autocuda.records.events import SlotSources, has_started

_ORIGINALS = ("original", "rounded")
_INDEX = "referee-index"  # a command's git has a copy


class Slot:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.version = Version(home / "project", home / "products")
        self.tree: str | None = None
        self.built: list[str] = []
        self.scanned: State | None = None  # while it is changing, and so no run can write
        self._stamp = home / "stamp.json"
        with suppress(OSError, ValueError):
            self.tree, self.built = json.loads(self._stamp.read_bytes())

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Without its stamp a slot is made afresh, so a killed build leaves nothing behind."""
        self._stamp.unlink(missing_ok=True)
        try:
            yield
        except Failure as failure:
            if not failure.killed:
                self._save()
            raise
        finally:
            self.scanned = None
        self._save()

    @contextmanager
    def recording(self, built: bool) -> Iterator[None]:
        """What is written meanwhile is no run's work, and lasts from one tree to the next."""
        before = scan(self.home) if self.scanned is None else self.scanned
        try:
            yield
        finally:
            journal, self.scanned = Journal.read(self.home), scan(self.home)
            journal.take_in(before, self.scanned, built)
            journal.write()

    def last_written(self) -> int:
        """The date of the newest file. What is lent does not count."""
        walk = os.walk(self.version.folder)
        return max(Path(folder, n).lstat().st_mtime_ns for folder, _, names in walk for n in names)

    def _save(self) -> None:
        write_atomically(self._stamp, json.dumps([self.tree, self.built]).encode())


class Slots:
    def __init__(self, repo: Repository, folder: Path, start: SlotSources, layout: Layout) -> None:
        """In an agent's folder they are its own, and share the campaign's seed and servers."""
        self.repo, self._start, self.folder = repo, start, folder / ".slots"
        self.campaign_folder = campaign_folder = campaign_folder_of(folder)
        self.belong_to_an_agent = bool(agent_folder_around(self.folder))
        self._common = campaign_folder / ".slots"
        self.seed = Seed(repo, start, self._common / "seed")
        self._layout = layout
        self._outputs = campaign_folder / "outputs.json"
        self.usual_data = UsualData(campaign_folder)
        self._usual = set(start["side_effects"] if has_started(start) else ())
        # A ledger of 0.6.0, which has no such key, lists only the tracked files among them.
        self._knows_usual = "unchecked" in start
        self._incumbent: Slot | None = None

    @property
    def outputs(self) -> list[str]:
        """The files that runs write anew, from a slot's home. Each tree starts with them empty."""
        return json.loads(self._outputs.read_bytes()) if self._outputs.exists() else []

    @outputs.setter
    def outputs(self, names: list[str]) -> None:
        write_atomically(self._outputs, json.dumps(names).encode())

    def assign(self, trees: list[str]) -> list[Slot]:
        """A slot of its own for each tree: one that already holds it, where there is one.

        The first tree is the one that the others are compared with.
        """
        self._sow(trees[0])
        count = max(len(trees), len(self._numbered()))
        free = [Slot(self.folder / f"{number:03}") for number in range(count)]
        holding = []
        for tree in trees:
            holding.append(next((slot for slot in free if slot.tree == tree), None))
            free = [slot for slot in free if slot is not holding[-1]]
        slots = [slot or free.pop(0) for slot in holding]
        self._incumbent = slots[0]
        return slots

    def another(self, tree: str, busy: list[Path]) -> Slot:
        """A slot whose home is none of these: the one that holds the tree, or else the first."""
        self._sow(tree)
        count = max(len(busy) + 1, len(self._numbered()))
        homes = (self.folder / f"{number:03}" for number in range(count))
        free = [Slot(home) for home in homes if home not in busy]
        return next((slot for slot in free if slot.tree == tree), free[0])

    def for_original(self, tree: str) -> list[Slot]:
        """Two that no other tree is ever given."""
        self._sow(tree)
        return [Slot(self.folder / name) for name in _ORIGINALS]

    def shared(self, gpu: Gpu | None) -> Path:
        """The folder for what all versions have in common."""
        folder = self._common / f"shared-{gpu.arch if gpu else 'cpu'}-{__version__}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def holding(self, tree: str) -> list[Slot]:
        return [slot for slot in map(Slot, sorted(self._numbered())) if slot.tree == tree]

    def check_out(self, slot: Slot, tree: str) -> None:
        """Rewrites only the files that differ, among them any that a command has changed."""
        folder = slot.version.folder
        if slot.tree is None:
            self._make_afresh(slot)
        forget_bytecode(folder, self._changed(slot, tree) if slot.tree else None, self._layout)
        slot.tree, slot.built = tree, []
        with slot.recording(built=False):
            self._git(slot, "read-tree", "--reset", "-u", tree)
            shutil.copyfile(slot.home / _INDEX, slot.home / "index")
            self.seed.redirect_tracked_links(folder)

    def undo_runs(self, slot: Slot) -> list[Path]:
        """Before a checkout. If that is not enough, the slot is left to be made afresh.

        Returns the products that runs had changed, which the build must make again.
        """
        writes = self._writes(slot)
        with suppress(OSError):  # as when a run has made a folder read-only
            if not self._spoilt(slot, writes):
                slot.scanned = writes.now
                return [slot.home / name for name in writes.undo_runs()]
        slot.tree = None
        return []

    def empty_outputs(self, slot: Slot) -> None:
        """After the build. No link is followed, as one could lead out of the slot."""
        for name in self.outputs:
            path = slot.home.resolve() / name
            if (path.is_file() or self.seed.original(name)) and path.resolve() == path:
                make_empty(path)

    def overlays(self, folder: Path) -> list[Overlay]:
        """For a command that runs there. A server, which runs in no slot, sees them all."""
        if not self.seed.manifest.loans:
            return []
        homes = [folder.parent] if folder.parent in self._homes() else self._homes()
        results = [benchmark.results for benchmark in self._layout.benchmarks if benchmark.results]
        return [each for home in homes for each in self.seed.overlays(home, results)]

    def reads(self) -> Reads:
        return Reads(self.campaign_folder, lambda: self.seed.manifest.hears_reads)

    def run_data(self, version: Version) -> RunData:
        return RunData(version.folder.parent, self.seed, self._layout)

    def spoilt_inputs(self, slot: Slot) -> list[str]:
        """The untracked files that commands have changed there, and the baseline's leave alone.

        They are the user's, or the data that a build made for its runs.
        """
        spoilt, incumbent = self._spoilt(slot, self._writes(slot)), self._incumbent
        if spoilt and incumbent and incumbent.home != slot.home and has_journal(incumbent.home):
            # Some are reached only after many runs, as when a program prunes its old logs.
            shared = set(_from_root(self._writes(incumbent).of_the_users()))
            spoilt = [name for name in spoilt if name not in shared]
        return spoilt

    def changed_untracked(self, slot: Slot) -> list[str]:
        """The user's untracked files that commands have changed there, but for declared effects."""
        return self._layout.undeclared(_from_root(self._writes(slot).of_the_users()))

    def rewritten_by_runs(self, slot: Slot) -> list[str]:
        """From its home, the files that runs have written over. `results` are always removed."""
        results = {f"{PROJECT}/{benchmark.results}" for benchmark in self._layout.benchmarks}
        return sorted(self._writes(slot).rewritten_by_runs() - results)

    def changed_inputs(self, slot: Slot) -> list[str]:
        """The files of declared inputs and of submodules that commands have changed there."""
        return self.seed.changes_to_protected(slot.home, lambda: self._indexed(slot))

    def must_recompile(self, slot: Slot, tree: str) -> bool:
        """Whether moving this slot to the tree changes C-like source under an earlier build."""
        changed = self._changed(slot, tree)
        return changed is None or any(language(path) == "c++" for path in changed)

    def changes_recipe(self, slot: Slot, tree: str) -> bool:
        """Whether the move changes a file that may hold flags.

        make does not rebuild for those, and CMake keeps the first value that it has cached.
        """
        return not all(map(is_source, self._changed(slot, tree) or []))

    def side_effects(self, slot: Slot) -> list[str]:
        """The tracked files that commands have changed or removed in the slot."""
        self._git(slot, "update-index", "-q", "--ignore-submodules", "--refresh")
        changed = os.fsdecode(self._git(slot, "diff-files", "--name-only", "-z")).split("\0")[:-1]
        apart = {*self._start["submodules"], *self.seed.manifest.tracked_links}
        return [path for path in changed if path not in apart]

    def tracked(self, slot: Slot) -> set[Path]:
        return {slot.version.folder / path for path in self.repo.entries(slot.tree or "")}

    def written(self, slot: Slot) -> list[str]:
        """In the baseline's slot, the files that commands wrote over, if only with what they held.

        From now on, any version's commands may write those.
        """
        since, written = (slot.home / _INDEX).stat().st_mtime_ns, []
        for path in self.repo.entries(slot.tree or ""):
            with suppress(OSError):
                if (slot.version.folder / path).lstat().st_mtime_ns > since:
                    written.append(path)
        written = [path for path in written if path not in self.seed.manifest.tracked_links]
        written = sorted({*written, *_from_root(self._writes(slot).over_others())})
        self._usual, self._knows_usual = self._usual.union(written), True
        return written

    def declare(self, inputs: list[str]) -> None:
        """In place of the campaign's own inputs, before any slot is made."""
        self.seed.protected = inputs

    def originals(self) -> list[str]:
        """What slots get copies or loans of in the user's checkout; but for the inputs."""
        names = untracked_inputs.apart_from(
            self._start["untracked"], [FOLDER, *self.seed.protected]
        )
        held = untracked_inputs.with_folders(self.seed.entries())
        return [f"{self.repo.root}/{name}" for name in names if name in held]

    def unneeded(self, files: Iterable[str], needed: Iterable[str]) -> list[str]:
        """Those of these files, and of the untracked folders, that hold nothing needed."""
        kept = [FOLDER, *self.seed.protected, *self._start["submodules"], *needed]
        return untracked_inputs.apart_from(sorted({*files, *self._start["untracked"]}), kept)

    def untracked(self, slot: Slot) -> dict[str, str | None]:
        """What the slot has from the user's checkout, but for the inputs and submodules.

        With each name comes the user's own file, if the slot has a loan or a link and not a copy.
        """
        found, tracked = self.seed.entries(), self._indexed(slot)
        apart = tuple(f"{name}/" for name in [*self.seed.protected, *self._start["submodules"]])
        return {
            n: x for n, x in found.items() if n not in tracked and not f"{n}/".startswith(apart)
        }

    def clear(self, seed_too: bool) -> None:
        for home in self._homes():
            (home / "stamp.json").unlink(missing_ok=True)
        doomed = self.folder.glob("*") if seed_too else [*self._homes(), self.folder / "profile"]
        for path in [*doomed, *self.campaign_folder.glob(f"{AGENTS}/*/.slots")]:
            remove_tree(path)

    def _sow(self, tree: str) -> None:
        for folder in (self.folder, self._common):
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o700)  # so that no copy is more readable than its source
        self.seed.sow(tree)
        for home in self._homes():
            if not (self.seed.is_planted(home) and has_journal(home)):
                (home / "stamp.json").unlink(missing_ok=True)

    def _writes(self, slot: Slot) -> Writes:
        caches = Caches(slot.home, self._layout)
        return Writes(slot.home, self.seed, caches, lambda: self._indexed(slot))

    def _spoilt(self, slot: Slot, writes: Writes) -> list[str]:
        changed = set(self.changed_inputs(slot))
        if self._knows_usual:
            changed.update(_from_root(writes.of_the_users() | writes.of_the_builds()))
        with_folders = untracked_inputs.with_folders
        return self._layout.undeclared(
            sorted(name for name in changed if self._usual.isdisjoint(with_folders([name])))
        )

    def _indexed(self, slot: Slot) -> set[str]:
        return set(os.fsdecode(self._git(slot, "ls-files", "-z")).split("\0"))

    def _changed(self, slot: Slot, tree: str) -> list[str] | None:
        try:
            return self.repo.changed(slot.tree, tree) if slot.tree else []
        except GitError:  # git has pruned the loser that the slot holds
            return None

    def _git(self, slot: Slot, *arguments: str) -> bytes:
        index = {"GIT_INDEX_FILE": str(slot.home / _INDEX)}
        folder = slot.version.folder
        return self.repo.run(
            "-C",
            str(folder),
            f"--git-dir={self.repo.git_dir}",
            f"--work-tree={folder}",
            *arguments,
            env=index,
        )

    def _make_afresh(self, slot: Slot) -> None:
        home, repo = slot.home, self.repo
        remove_tree(home)
        self.seed.plant(home)
        slot.scanned = {}
        slot.version.products.mkdir()
        # So that a script which asks git for the root stays in the slot.
        make_own_git(repo, home, self._start["from_commit"])
        (slot.version.folder / ".git").write_text("gitdir: ..\n")

    def _homes(self) -> list[Path]:
        return self._numbered() + [h for n in _ORIGINALS if (h := self.folder / n).exists()]

    def _numbered(self) -> list[Path]:
        return list(self.folder.glob("[0-9][0-9][0-9]"))


def _from_root(names: Iterable[str]) -> list[str]:
    """Names from a slot's home, as they are from the project's root."""
    return sorted(f"../{name}".removeprefix(f"../{PROJECT}/") for name in names)
