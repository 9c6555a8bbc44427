"""A PyTorch workspace: making one, and taking an operator's solution out."""

from __future__ import annotations

import filecmp
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.secret_checks import require_none_exported
from autocuda.core.errors import Refusal
from autocuda.core.files import write_atomically
from autocuda.core.git import Repository
from autocuda.core.text import decode, one_line
from autocuda.languages import language_named
from autocuda.models.hub import HubOptions
from autocuda.models.workspace import model_named, write_model_workspace
from autocuda.operators import FACTS_FILE, TASK_FOLDER
from autocuda.operators.facts import TaskFacts
from autocuda.operators.reading import read_task
from autocuda.operators.solution_files import solution_file
from autocuda.operators.task import Task
from autocuda.operators.workspace import benchmark_name, task_named, write_workspace
from autocuda.project.globs import matches
from autocuda.records.ledger import Record

WORKSPACE_SUFFIX = "-workspace"


def new_workspace(
    folder: Path, source: str, language: str, options: HubOptions | None = None, tries: bool = True
) -> Record:
    """`options` and `tries` are for a whole model."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refusal(f"{folder} is not an empty folder. Name a new one.")
    if model := model_named(source, options or HubOptions()):
        with _made_beside(folder) as made:
            found, data = write_model_workspace(model, made, tries)
            Repository.create(made, f"Add the model {model.name}", leave_out=data)
        return {
            "folder": str(folder),
            "benchmark": model.name,
            "format": "model",
            "language": language,
            **found,
        }
    with task_named(source) as task, _made_beside(folder) as made:
        data = write_workspace(
            task, made, language_named(language), built_in=not Path(source).exists()
        )
        Repository.create(made, f"Add the task {one_line(task.name)[:200]}", leave_out=data)
    return {
        "folder": str(folder),
        "benchmark": benchmark_name(task),
        "format": "kernelbench" if task.is_model else "sol-execbench",
        "language": language,
        "workloads": len(task.workloads),
        "notes": task.notes,
    }


@contextmanager
def _made_beside(folder: Path) -> Iterator[Path]:
    """It is then moved to its place, so a failure leaves nothing."""
    parent = next(each for each in folder.absolute().parents if each.exists())
    with tempfile.TemporaryDirectory(prefix=".autocuda-", dir=parent) as scratch:
        (made := Path(scratch, "workspace")).mkdir()
        yield made
        folder.mkdir(parents=True, exist_ok=True)
        for entry in made.iterdir():
            shutil.move(entry, folder)


def workspace_for(source: str, language: str, is_remote: bool = False) -> Path:
    """For `run`: the task's workspace in the current folder, which is made if it is not there."""

    def ready(name: str, holds_it: Callable[[Path], bool]) -> Path:
        if not (folder := Path(name + WORKSPACE_SUFFIX)).exists():
            new_workspace(folder, source, language, tries=not is_remote)
        if not holds_it(folder):
            raise Refusal(f"{folder} holds another task. Move it, or run from another folder.")
        return folder.absolute()

    if model := model_named(source, HubOptions()):
        return ready(model.name, model.is_in)
    with task_named(source) as task:
        return ready(benchmark_name(task), partial(_holds, task))


def _holds(task: Task, folder: Path) -> bool:
    copies = ((folder / TASK_FOLDER / name, file) for name, file in task.files.items())
    return all(copy.is_file() and filecmp.cmp(copy, f, shallow=False) for copy, f in copies)


def export_solution(campaign: Campaign, folder: Path, force: bool) -> Record:
    """The head, as solution.json or as a file with ModelNew, whichever the task's format takes."""
    repo, head = campaign.repo, campaign.ledger.summary().head
    config = CampaignConfig.of(campaign)
    if config.layout.benchmarks[0].model:
        raise Refusal("A whole model is exported with --package NAME, in place of --solution.")
    if not config.layout.operators:
        raise Refusal("--solution is for a workspace that `autocuda new` made. Leave it out.")
    names = [name for name in repo.entries(head) if name.endswith((".py", ".cu", ".h"))]
    sources = {name: decode(repo.read(head, name) or b"") for name in names if os.sep not in name}
    arch = card["arch"] if (card := config.sitting["gpu"]) else None
    with tempfile.TemporaryDirectory(prefix="autocuda-") as scratch:
        copy = _committed_task(campaign, head, Path(scratch))
        task, facts = read_task(copy / TASK_FOLDER), TaskFacts.read(copy / FACTS_FILE)
        name, text = solution_file(task, facts, sources, arch)
    advice = "Take it out in a trial, or copy the solution's files yourself"
    require_none_exported(campaign.secrets, {name: text.encode()}, advice)
    if folder.exists() and not folder.is_dir():
        raise Refusal(f"{folder} is a file. Name a folder.")
    if (folder / name).exists() and not force:
        raise Refusal(f"{folder} already holds {name}. Use another folder, or --force.")
    write_atomically(folder / name, text.encode())
    return {"folder": str(folder), "patches": [], "files": [name]}


def _committed_task(campaign: Campaign, head: str, copy: Path) -> Path:
    """Without any edit of the user's. Its data, which no commit holds, is linked."""
    repo, root = campaign.repo, campaign.home.root
    for name in (n for n in repo.entries(head) if matches(n, [TASK_FOLDER, FACTS_FILE])):
        write_atomically(copy / name, repo.read(head, name) or b"")
    for data in (root / TASK_FOLDER).rglob("*.safetensors"):
        if not (link := copy / data.relative_to(root)).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(data)
    return copy
