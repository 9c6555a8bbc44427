"""Exports the head of a model's campaign as a package, once it has been validated again."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autocuda import __version__
from autocuda.benches.model import evidence_of
from autocuda.build.builder import Build
from autocuda.campaign.campaign import Campaign
from autocuda.campaign.caveats import caveats_of
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.jobs import Workspace, executor_of
from autocuda.campaign.secret_checks import require_none_exported
from autocuda.core.errors import Refusal, name_some
from autocuda.core.files import write_atomically
from autocuda.core.progress import Progress
from autocuda.executors.job import Job
from autocuda.models.package import EVIDENCE_FILE, package_files, require_a_package_name
from autocuda.records.figures import state_table
from autocuda.records.ledger import Record
from autocuda.records.samples import CANDIDATE


def export_package(
    campaign: Campaign, folder: Path, name: str, force: bool, progress: Progress
) -> Record:
    """The caller holds the campaign's lock. Raises Failure."""
    config, summary, repo = CampaignConfig.of(campaign), campaign.ledger.summary(), campaign.repo
    if not config.layout.benchmarks[0].model:
        raise Refusal("--package is for a whole model's workspace. Leave it out.")
    require_a_package_name(name)
    earlier = _earlier_package(folder, name, force)
    found = executor_of(config, progress).run(EvidenceJob(repo.tree_of(summary.head)))
    states = summary.states
    notes = caveats_of(repo, summary) + found.pop("remarks")
    if not (summary.proof and summary.proof["ok"]):
        notes.append("the figures are from its trials, as `autocuda finish` has not proven it")
    kept = [trial["message"].split("\n")[0] for trial in campaign.ledger.kept()]
    if not kept:
        notes.append("no trial was kept, so the package holds only the starting solution")
    evidence = found | campaign.secrets.masked_json(
        {
            "autocuda": __version__,
            "benchmark": config.layout.benchmarks[0].name,
            "commit": summary.head,
            "kept": kept,
            "states": states,
            "notes": notes,
        },
        frozenset(),
    )
    sources = {path: repo.read(summary.head, path) or b"" for path in repo.entries(summary.head)}
    files = package_files(name, sources, evidence, state_table(states))
    require_none_exported(campaign.secrets, files, "Take it out of the workspace, and export again")
    for path, data in files.items():
        write_atomically(folder / path, data)
    for old in (each for each in earlier if each.relative_to(folder).as_posix() not in files):
        old.unlink()
    return {
        "folder": str(folder),
        "patches": [],
        "files": list(files),
        "package": name,
        "notes": notes,
    }


def _earlier_package(folder: Path, name: str, force: bool) -> list[Path]:
    """The solution's files in an export that may be replaced."""
    if folder.exists() and not folder.is_dir():
        raise Refusal(f"{folder} is a file. Name a folder.")
    if not (
        held := [n for n in ("pyproject.toml", "README.md", name) if os.path.lexists(folder / n)]
    ):
        return []
    if not (folder / name / EVIDENCE_FILE).is_file():
        raise Refusal(
            f"{folder} holds {name_some(held)}, and no export of {name}. Use another folder."
        )
    if not force:
        raise Refusal(f"{folder} already holds {name}. Use another folder, or --force.")
    return [path for path in (folder / name / "solution").rglob("*") if path.is_file()]


@dataclass(frozen=True)
class EvidenceJob(Job[Workspace, dict[str, Any]]):
    output_folder = "package"

    tree: str

    def trees(self) -> list[str]:
        return [self.tree]

    def run(self, workspace: Workspace) -> dict[str, Any]:
        config = workspace.config()
        name, build = (
            config.layout.benchmarks[0].name,
            Build(self.tree, config.campaign.folder / "package"),
        )
        try:
            with config.runner(workspace.progress) as runner:
                runner.build([build], [name])
                runner.progress("finding the calls on which it is right")
                session = runner.open(name, {CANDIDATE: build.version}, build.logs)
                session.validate(CANDIDATE)
                for family in session.families():  # in the one server, which learns from each
                    session.validate_family(CANDIDATE, family)
                found = evidence_of(session, build.logs / EVIDENCE_FILE)
                return found | {"families": session.families(), "remarks": session.remarks()}
        finally:
            if config.campaign.ledger.summary().finished:
                workspace.clear_builds(for_good=True)
