"""Drafts a layout: whole for benches built on harness/, and a skeleton for any other project."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import jinja2

from autocuda.errors import Refusal
from autocuda.project import LAYOUT_FILE
from autocuda.project.layout import parse_layout

_KERNEL_SUFFIXES = (".cu", ".cuh", ".hip")


@dataclass
class Draft:
    path: str
    written: bool
    benchmarks: list[str]
    todo: str | None  # what a person or an agent must still settle


@dataclass
class _HarnessBench:
    name: str
    folder: str
    task: str


def discover(root: Path, files: list[str], earlier: bytes | None = None) -> Draft:
    """Writes the `earlier` layout, or a new one for these files. One that is there is left be."""
    path = root / LAYOUT_FILE
    written = not path.exists()
    if written:
        path.write_bytes(earlier or _render(root, files).encode(errors="replace"))
    try:
        layout = parse_layout(path.read_bytes())
    except Refusal as problem:
        return Draft(LAYOUT_FILE, written, [], str(problem))
    return Draft(LAYOUT_FILE, written, [benchmark.name for benchmark in layout.benchmarks], None)


def _render(root: Path, files: list[str]) -> str:
    sources = {
        name: (root / name).read_text(encoding="utf-8", errors="replace")
        for name in files
        if name.endswith(_KERNEL_SUFFIXES) and (root / name).is_file()
    }
    benches = []
    for name, text in sources.items():
        folder = PurePosixPath(name).parent
        on_harness = "harness/build.sh" in files and '#include "harness/bench.cuh"' in text
        if on_harness and name == f"{folder}/bench.cu" and f"{folder}/kernel.cuh" in sources:
            opening = re.match(r"(?://.*\n)*", text)
            task = " ".join((opening[0] if opening else "").replace("//", " ").split())
            benches.append(_HarnessBench(_as_name(folder.name), str(folder), task))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("autocuda.project", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(yaml=lambda v: json.dumps(v, ensure_ascii=False), shell=shlex.quote)
    return environment.get_template("harness.md.j2" if benches else "skeleton.md.j2").render(
        benches=benches,
        name=_as_name(root.name),
        kernels=[name for name, text in sources.items() if "__global__" in text],
    )


def _as_name(text: str) -> str:
    return re.sub(r"\W+", "_", text)[:64]
