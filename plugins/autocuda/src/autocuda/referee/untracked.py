"""Whether a merge's result has come to need a file that no commit holds, and so no clone has.

What the project needed before the campaign stays its own affair.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autocuda.errors import Failure, name_some
from autocuda.referee.arena import Arena
from autocuda.referee.extras import is_rewritten
from autocuda.referee.opened import Watch
from autocuda.referee.proof import Proof, try_out
from autocuda.referee.slots import Slot, Slots


class Use:
    """Notes which untracked files one version reads."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._watches: list[tuple[Path, Watch]] = []

    def watch(self, slot: Slot) -> None:
        if files := self._slots.untracked(slot):
            self._watches.append((slot.version.folder, Watch(files, through_links=True)))

    def read(self) -> set[str]:
        """Ends the watch. What it could not see counts as read, and a build's product does not."""
        read: set[str] = set()
        while self._watches:
            folder, watch = self._watches.pop()
            paths = [*watch.close(), *watch.unseen]
            read.update(str(path.relative_to(folder)) for path in paths if not is_rewritten(path))
        return read


def require_no_new_need(arena: Arena, proof: Proof, read: set[str], loss: float) -> None:
    """`read` is what the merge's result read while it passed the proof. Raises Failure."""
    if not read:
        return
    arena.progress("finding out which untracked files are needed")
    usual = _read_before(arena, proof, read)
    if new := read - usual:
        arena.slots.withhold(new)
        again = proof.afresh()
        try:
            again.run()
        except Failure as failure:
            raise _needs(new, failure.reason, failure.log) from None
        if again.record["interval"][1] * (1 + loss) < proof.record["interval"][0]:
            raise _needs(new, f"its speed-up is {again.record['speedup']:.3g}x")
    # A build that copies the whole folder reads every file, whether or not it needs it.
    if shared := read & usual:
        arena.slots.withhold(shared)
        after, before = (replace(b, afresh=True) for b in (proof.after, proof.before))
        lack = try_out(arena, after, proof.proven)
        if lack and not try_out(arena, before, proof.proven):
            raise _needs(shared, lack.reason, lack.log)


def _read_before(arena: Arena, proof: Proof, wanted: set[str]) -> set[str]:
    """By itself, since both sides reach the same file through a link."""
    use = Use(arena.slots)
    build = replace(proof.before, afresh=True, on_checkout=use.watch)
    try:
        try_out(arena, build, proof.proven)
    finally:
        usual = use.read()
    if build.slot and wanted - usual:
        use.watch(build.slot)
        try:
            with suppress(Failure):
                arena.run_tests(build)
        finally:
            usual |= use.read()
    return usual


def _needs(files: Collection[str], effect: str, log: Path | None = None) -> Failure:
    named = sorted([name for name in files if Path(name).name in effect] or files)
    reason = (
        f"the kept edits need {name_some(named)}, which no commit holds; commit that on the "
        f"starting branch, with `git add --force`. In a clone, {effect}"
    )
    return Failure("build_error", reason, log)
