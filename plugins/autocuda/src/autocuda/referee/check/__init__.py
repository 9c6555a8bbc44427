"""Proves a layout sound before a night is spent on it, and leaves the project as it was."""

from __future__ import annotations

import shutil
from pathlib import Path

from autocuda.errors import Failure, Refusal, name_some
from autocuda.measure.gpu import choose_gpu
from autocuda.measure.watch import Disturbed
from autocuda.project import LAYOUT_FILE, SCAFFOLD_FOLDER
from autocuda.project.layout import Layout, parse_layout
from autocuda.referee.arena import Arena, Progress
from autocuda.referee.baseline import measure_baseline
from autocuda.referee.building import Build
from autocuda.referee.campaign import Campaign, exclusive
from autocuda.referee.check import exposure, noise, reach, validation
from autocuda.referee.check.probe import Findings, Probe
from autocuda.referee.edits import read_edit
from autocuda.referee.elsewhere import CHECK_LOGS, Elsewhere
from autocuda.referee.fit import mismatches, read_layout
from autocuda.referee.git import Repository
from autocuda.referee.ledger import Record
from autocuda.referee.setting import bandwidth_notes
from autocuda.referee.start import prepare_folder, remove_folder
from autocuda.remote.target import remote_of


def check(
    repo: Repository, names: list[str], gpu: str | None, shared_gpu: bool, progress: Progress
) -> Record:
    """Judges the working tree as it is, uncommitted edits and all."""
    data, findings = read_layout(repo.root), Findings()
    if repo.resolve("HEAD") is None:
        raise Refusal("This repository has no commit yet. Commit the project first.")
    try:
        whole = parse_layout(data)
    except Refusal as mistake:
        findings.problems.append(str(mistake))
        return findings.record()
    layout = whole.select(names)
    with exclusive(repo):
        tree = _working_tree(repo, layout, findings)
        findings.problems += mismatches(repo, tree, layout)
        if not findings.problems:
            scratch = Campaign(repo, ".check")  # no campaign's tag opens with a dot
            remove_folder(scratch)
            try:
                makings = prepare_folder(scratch, layout, repo.text("rev-parse", "HEAD"))
                task: Record = {"makings": makings, "tree": tree, "shared_gpu": shared_gpu}
                findings = _run(scratch, layout, gpu, task | {"found": vars(findings)}, progress)
            finally:
                remove_folder(scratch)
    for source in (reference.source for reference in layout.references):
        if "://" not in source and not (repo.root / Path(source).expanduser()).exists():
            findings.notes.append(f"the reference {source} is not on this machine")
    return findings.record()


def _working_tree(repo: Repository, layout: Layout, findings: Findings) -> str:
    edit = read_edit(repo, layout, {"edited": []}, [])
    if edited := [path for path in edit.paths if path != LAYOUT_FILE]:
        findings.notes.append(
            f"this took in uncommitted edits to {name_some(edited)}; commit them before `start`"
        )
    new_bench = any(path.startswith(f"{SCAFFOLD_FOLDER}/") for path in edit.left_out)
    findings.uncommitted = edited + [f"{SCAFFOLD_FOLDER}/"] * new_bench
    return edit.tree


def _run(
    scratch: Campaign, layout: Layout, gpu: str | None, task: Record, progress: Progress
) -> Findings:
    before = scratch.repo.status()
    if remote := remote_of(gpu):
        there = Elsewhere(remote, scratch, task["makings"], progress)
        findings = Findings(**there.run(there.before_start("check", layout, task)))
        findings.notes += there.notes
    else:
        findings = examine(scratch, layout, progress, gpu=gpu, **task)
    if changed := {*scratch.repo.status()[0]} - {*before[0]}:
        findings.problems.append(
            f"{name_some(sorted(changed))} changed in your own working tree meanwhile. If a "
            "command wrote there, give it a relative path."
        )
    return findings


def examine(
    scratch: Campaign,
    layout: Layout,
    progress: Progress,
    *,
    makings: Record,
    tree: str,
    gpu: str | None,
    shared_gpu: bool,
    found: Record,
) -> Findings:
    """The part that needs the GPU's machine. It adds to what has been found."""
    with Arena(scratch, makings, layout, choose_gpu(gpu), progress) as arena:
        arena.tolerates_others = shared_gpu
        _probe_each(arena, scratch.repo, layout, tree, findings := Findings(**found))
    return findings


def _probe_each(
    arena: Arena, repo: Repository, layout: Layout, tree: str, findings: Findings
) -> None:
    logs = repo.git_dir / CHECK_LOGS
    shutil.rmtree(logs, ignore_errors=True)
    card = {"gpu": {"limits": arena.gpu.limits()} if arena.gpu else None}
    for benchmark in layout.benchmarks:
        name, base = benchmark.name, Build(tree, logs / benchmark.name / "baseline")
        try:
            baseline = measure_baseline(arena, base, layout.select([name]), {})
            probe = Probe(arena, repo, layout, benchmark, base, baseline, findings)
            notes = bandwidth_notes(probe.figures["states"], baseline.surveys, card)
            findings.notes += baseline.notes + notes
            probe.figures["left_out"] = probe.survey.left_out
            for declaration in benchmark.declare.in_words():
                probe.note(f"the layout declares that {declaration}")
            _look_for_side_effects(probe)
            exposure.examine(probe)
            noise.measure(probe)
            if reach.examine(probe):
                validation.examine(probe)
            noise.estimate_trial(probe)
        except Disturbed as why:
            findings.problems.append(f"{name}: {why}. Stop it, or pass --shared-gpu.")
        except Failure as failure:
            where = f" (log: {failure.log})" if failure.log else ""
            findings.problems.append(
                f"{name}: the starting version fails ({failure.status}): {failure.reason}"
                f"{where}. Mend the project, or correct {LAYOUT_FILE}."
            )
        arena.release_gpu()
    findings.environment = arena.environment()


def _look_for_side_effects(probe: Probe) -> None:
    changed = probe.figures["side_effects"] = probe.baseline.side_effects
    if undeclared := probe.layout.undeclared(changed):
        probe.problem(
            f"its commands rewrite the tracked {name_some(undeclared)}. Yours is untouched. "
            "If that is meant, list it under `side_effects`; it is then never committed."
        )
