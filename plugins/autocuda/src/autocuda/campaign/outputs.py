"""Finds the files that runs write anew, whose old content must not pass for a candidate's work."""

from __future__ import annotations

from pathlib import Path

from autocuda.build.builder import Build
from autocuda.core.errors import Failure
from autocuda.records.samples import CANDIDATE
from autocuda.referee.runner import BenchRunner

_MOST_TRIES = 16


def empty_old_outputs(runner: BenchRunner, baseline: Build, names: list[str]) -> None:
    """From now on each tree starts with them empty. The baseline has just run these benchmarks.

    A file that runs update is an input too. Once that is empty they fail, or they write far less.
    """
    assert baseline.slot
    slots, outputs = runner.slots, runner.slots.outputs
    slots.usual_data.record(names, slots.run_data(baseline.version).patterns())
    rewritten = [name for name in slots.rewritten_by_runs(baseline.slot) if name not in outputs]
    if not rewritten:
        return
    runner.progress("finding out which files are outputs")
    sizes, groups = _sizes(baseline.slot.home, rewritten), [rewritten]
    for _ in range(_MOST_TRIES):
        if not groups:
            break
        slots.outputs = [*outputs, *(group := groups.pop(0))]
        try:
            usual = {file: sizes[file] for file in group}
            refilled = [_refilled(runner, baseline, name, usual) for name in names]
            outputs += sorted(set[str]().union(*refilled))
        except Failure:
            half = len(group) // 2
            groups += [group[:half], group[half:]] if half else []
        finally:
            runner.close_sessions()
            slots.outputs = outputs
    if failure := _renewed(runner, baseline, names).failure:
        raise failure


def _refilled(runner: BenchRunner, baseline: Build, name: str, usual: dict[str, int]) -> set[str]:
    """By this benchmark alone, as a trial may run no other. A log only grows. Raises Failure."""
    build, sizes = _renewed(runner, baseline, [name]), []
    session = runner.open(name, {CANDIDATE: build.version}, build.logs)
    for _ in range(2):
        session.validate(CANDIDATE)
        session.info(CANDIDATE)
        sizes.append(_sizes(build.version.folder.parent, list(usual)))
    runner.close_sessions()
    first, second = sizes
    return {n for n in usual if 2 * first[n] >= usual[n] or 0 < 1.5 * first[n] < second[n]}


def _renewed(runner: BenchRunner, baseline: Build, names: list[str]) -> Build:
    build = Build(baseline.tree, baseline.logs / "outputs", undo_runs=True)
    runner.build([build], names)
    return build


def _sizes(home: Path, names: list[str]) -> dict[str, int]:
    return {name: (home / name).stat().st_size if (home / name).is_file() else 0 for name in names}
