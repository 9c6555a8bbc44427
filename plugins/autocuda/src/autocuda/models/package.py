"""The files of a package for pip, which holds a model's solution and needs no autocuda."""

from __future__ import annotations

import json
import keyword
import re
import sys
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from autocuda.core.errors import Refusal
from autocuda.models import solution_patterns
from autocuda.models.hub import rendered
from autocuda.operators import IMPORTS_FILE, TASK_FOLDER
from autocuda.project.globs import matches

EVIDENCE_FILE = "evidence.json"
_TAKEN = {"torch", "triton", "transformers", "numpy", "autocuda", *sys.stdlib_module_names}


def require_a_package_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z](?:\w*[A-Za-z\d])?", name, re.ASCII) or keyword.iskeyword(name):
        raise Refusal(
            f"Python cannot import {name[:80]}. Use letters, digits and _, as in fast_llama."
        )
    if name in _TAKEN:
        raise Refusal(f"{name} would hide the module of that name. Choose another.")


def package_files(
    name: str, sources: Mapping[str, bytes], evidence: dict[str, Any], table: list[str]
) -> dict[str, bytes]:
    """`sources` are the workspace's committed files."""
    values = {
        **evidence,
        "name": name,
        "card": evidence["domain"]["card"],
        "kept": len(evidence["kept"]),
        "table": "\n".join(table),
        "calls": {entry: _in_words(parts) for entry, parts in evidence["domain"]["calls"].items()},
    }
    made = {each: rendered(each, **values).encode() for each in ("pyproject.toml", "README.md")}
    made |= {
        f"{name}/{each}": rendered(each, **values).encode()
        for each in ("__init__.py", "__main__.py")
    }
    made[f"{name}/{EVIDENCE_FILE}"] = json.dumps(evidence, indent=1).encode()
    shared = [*files("autocuda.models").joinpath("portable").iterdir()]
    shared.append(files("autocuda.operators").joinpath("runtime", "importing.py"))
    made |= {f"{name}/_portable/{e.name}": e.read_bytes() for e in shared if e.name.endswith(".py")}
    patterns = solution_patterns(list(sources))
    for path, data in sources.items():
        if matches(path, patterns):
            made[f"{name}/solution/{path}"] = data
        elif matches(path, [TASK_FOLDER]) and path != f"{TASK_FOLDER}/{IMPORTS_FILE}":
            made[f"{name}/{path}"] = data
    return made


def _in_words(parts: dict[str, dict[str, list[list[int]]]]) -> list[str]:
    def said(kind: str, ends: list[list[int]]) -> str:
        sizes = " by ".join(str(low) if low == high else f"{low} to {high}" for low, high in ends)
        return f"{kind} ({sizes})" if sizes else kind

    return [
        f"{path}: {'; or '.join(said(*each) for each in kinds.items())}"
        for path, kinds in parts.items()
    ]
