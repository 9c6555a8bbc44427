"""Writes a workload out as a project: its files, a solution that changes nothing, and a layout."""

from __future__ import annotations

import ast
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autocuda.core.errors import Refusal
from autocuda.core.paths import LAYOUT_FILE
from autocuda.models import LIBRARY_FOLDER, SOURCES, WORKLOAD_FILE
from autocuda.models.hub import PREFIX, HubOptions, hub_workload, rendered
from autocuda.operators import IMPORTS_FILE, PYTHON_SOLUTION, TASK_FOLDER
from autocuda.operators.python import answer_of, with_torch
from autocuda.operators.workspace import as_benchmark_name

_MOST_BYTES, _MOST_FILES = 16 << 20, 2000
_SOLUTION = '''"""`apply` gets a copy of the model's modules, which shares its weights."""


def apply(model):
    return model
'''


@dataclass(frozen=True)
class ModelSource:
    """A workload file, or else the name of a model on the hub."""

    name: str
    file: Path | None = None
    hub_name: str = ""
    options: HubOptions = field(default_factory=HubOptions)

    def is_in(self, workspace: Path) -> bool:
        own = workspace / TASK_FOLDER / WORKLOAD_FILE
        if self.file:
            return own.is_file() and own.read_bytes() == self.file.read_bytes()
        names = self.hub_name, str(Path(self.hub_name).expanduser().resolve())
        return own.is_file() and any(
            f"NAME = {each!r}\n".encode() in own.read_bytes() for each in names
        )


def model_named(text: str, options: HubOptions) -> ModelSource | None:
    """None if it is an operator's task."""
    if text.startswith(PREFIX):
        if not (name := text.removeprefix(PREFIX)):
            raise Refusal(f"Put a model's name or folder after {PREFIX}.")
        return ModelSource(as_benchmark_name(Path(name).resolve().name), None, name, options)
    if options != HubOptions():
        raise Refusal(f"Those options are for --from {PREFIX}NAME. A workload file sets its own.")
    file = Path(text, WORKLOAD_FILE) if Path(text).is_dir() else Path(text)
    if file.suffix != ".py" or not file.is_file() or file.stat().st_size > _MOST_BYTES:
        return None
    code, file = file.read_bytes(), file.absolute()
    defines = re.search(rb"(?:^|[\r\n\xbf])def (?:build|examples)\b", code)
    if b"get_inputs" in code or not (defines or file.name == WORKLOAD_FILE):
        return None
    name = file.resolve().parent.name if file.name == WORKLOAD_FILE else file.stem
    return ModelSource(as_benchmark_name(name), file)


def write_model_workspace(
    source: ModelSource, folder: Path, tries: bool
) -> tuple[dict[str, Any], list[str]]:
    """Into an empty folder. Returns what was found, and the data files, which stay out of git."""
    (task := folder / TASK_FOLDER).mkdir()
    data = []
    if source.file:
        for name, file in _files_of(source.file).items():
            (task / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, task / name)
            data += [] if name.endswith(".py") else [f"{TASK_FOLDER}/{name}"]
    else:
        (task / WORKLOAD_FILE).write_text(hub_workload(source.hub_name, source.options), "utf-8")
    (task / IMPORTS_FILE).touch()
    found: dict[str, Any] = {
        "workloads": None,
        "notes": ["the workload was not run; `autocuda check` runs it"],
    }
    if tries:
        what = str(source.file or PREFIX + source.hub_name)
        advice = "Correct it, or pass --no-run if it is for another machine"
        found = answer_of(with_torch(), ".models.runtime.describe", task, what=what, advice=advice)
    ignored = ["__pycache__/", *("/" + re.sub(r"([\\*?\[ ])", r"\\\1", name) for name in data)]
    editable = [*SOURCES, *(f"{LIBRARY_FOLDER}/**/{each}" for each in SOURCES)]
    layout = rendered(
        LAYOUT_FILE, name=source.name, data=json.dumps(data), sources=json.dumps(editable)
    )
    for name, text in (
        (PYTHON_SOLUTION, _SOLUTION),
        (".gitignore", "\n".join([*ignored, ""])),
        (LAYOUT_FILE, layout),
    ):
        (folder / name).write_bytes(os.fsencode(text))
    return found, data


def _files_of(workload: Path) -> dict[str, Path]:
    """It, the modules beside it that it imports, and the files there that their strings name."""
    root, found, waiting = workload.parent, {WORKLOAD_FILE: workload}, [workload]
    for file in waiting:
        for each in _named_in(file, root):
            if (
                each not in found.values()
                and (name := each.relative_to(root).as_posix()) not in found
            ):
                found[name] = each
                waiting += [each] if each.suffix == ".py" else []
            if len(found) > _MOST_FILES:
                raise Refusal(
                    f"{workload} names over {_MOST_FILES} files. Name its data by absolute paths."
                )
    return found


def _named_in(file: Path, root: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes(), file.name)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", 1)
        raise Refusal(f"{file}:{line}: {getattr(error, 'msg', error)}. Correct it.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (
                [node.module or ""]
                if isinstance(node, ast.ImportFrom)
                else [e.name for e in node.names]
            )
            for top in filter(None, (name.partition(".")[0] for name in names)):
                yield from (
                    e for e in [root / f"{top}.py", *(root / top).rglob("*.py")] if e.is_file()
                )
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            with suppress(OSError, ValueError):
                path = Path(os.path.normpath(root / node.value))
                if not Path(node.value).is_absolute() and root in path.parents:
                    is_a_checkpoint = (path / "config.json").is_file()
                    yield from filter(
                        Path.is_file, sorted(path.iterdir()) if is_a_checkpoint else [path]
                    )
