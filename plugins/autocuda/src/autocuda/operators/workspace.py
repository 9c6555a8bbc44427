"""Writes a task out as a project: its files, a first solution and a layout."""

from __future__ import annotations

import ast
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from autocuda.core.errors import Refusal
from autocuda.core.paths import LAYOUT_FILE
from autocuda.core.text import one_line, printable
from autocuda.languages import Language
from autocuda.operators import CUDA_SOLUTION, FACTS_FILE, HEADER_FILE, PYTHON_SOLUTION, TASK_FOLDER
from autocuda.operators.builtin import OPERATORS, write_task
from autocuda.operators.facts import TaskFacts
from autocuda.operators.python import answer_of, with_torch
from autocuda.operators.reading import read_task
from autocuda.operators.task import DTYPES, Task

_DESCRIBING_SECONDS = 300
_INPUT_MAKERS = ("get_inputs", "get_init_inputs")
# A solution is a kernel, and not a call of a compiler that writes one.
_FORBIDDEN = ["torch.compile", "torch.jit", "_dynamo", "_inductor", "CUDAGraph", "cuda.graph"]

_PROSE = """\
# {name}

{about}Make this operator fast. `{reference}` defines what it computes, and is protected.
{write}

- Every workload is a state, and none may get slower.
- It must do all that the reference does, to its outputs, its inputs and any state.
- Before a keep it also meets other signs, scales, zeros, infinities, masks, sizes and strides.
{model}- It may be a few times as far from a float64 run as the reference is. Float32 stays float32.
- A call costs the larger of its time on the host and on the GPU, with a cold L2, on all streams.
- `autocuda dump` writes the compiled kernels: Triton's IR, PTX and SASS.
"""
_OF_A_MODEL = """\
- Keep the names of `Model`'s weights. Others are loaded after `__init__`, and `eval()` is tried.
- Gradients must be right. With no backward kernel, use PyTorch's own operators where
  `torch.is_grad_enabled()`; the timed calls record none unless the task does.
"""


@contextmanager
def task_named(text: str) -> Iterator[Task]:
    """A path, or else a built-in operator."""
    if Path(text).exists():
        yield read_task(Path(text))
    elif text in OPERATORS:
        with tempfile.TemporaryDirectory(prefix="autocuda-") as folder:
            yield read_task(write_task(text, Path(folder)))
    else:
        raise Refusal(
            f"{text} is no file, folder or built-in operator. Those are: {', '.join(OPERATORS)}."
        )


def write_workspace(task: Task, folder: Path, language: Language, built_in: bool) -> list[str]:
    """Into an empty folder. Returns the data files, which stay out of git."""
    python = with_torch()
    for name, source in task.files.items():
        (folder / TASK_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / TASK_FOLDER / name)
    what, paths = str(next(iter(task.files.values()))), (folder / TASK_FOLDER, folder / FACTS_FILE)
    answer_of(python, "runtime.describe", *paths, what=what, timeout=_DESCRIBING_SECONDS)
    first = _first_model(task.reference) if task.is_model else task.reference
    files = {PYTHON_SOLUTION: first, ".gitignore": "__pycache__/\n*.safetensors\n"}
    if not language.is_python:
        signature = TaskFacts.read(folder / FACTS_FILE).signature(task)
        for each in (*signature.inputs, *signature.outputs):
            if each.dtype not in DTYPES:
                raise Refusal(f"{each.name} is {each.dtype}, which CUDA C++ lacks. Use Triton.")
        files[HEADER_FILE] = signature.header()
    data = [f"{TASK_FOLDER}/{name}" for name in task.files if name.endswith(".safetensors")]
    files[LAYOUT_FILE] = _layout(task, language, data, built_in)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return data


def _first_model(reference: str) -> str:
    return re.sub(r"\bModel\b", "ModelNew", without_input_makers(reference))


def without_input_makers(reference: str) -> str:
    """Those functions are the task's, and are never called in a solution."""
    lines = re.split(r"(?<=\n)", reference)
    for node in reversed(ast.parse(reference).body):
        if not isinstance(node, ast.FunctionDef) or node.name not in _INPUT_MAKERS:
            continue
        if len(re.findall(rf"\b{node.name}\b", reference)) == 1:
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            del lines[first - 1 : node.end_lineno]
    return "".join(lines).rstrip() + "\n"


def benchmark_name(task: Task) -> str:
    return as_benchmark_name(task.name)


def as_benchmark_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text, flags=re.ASCII).lstrip(".+-")[:64] or "operator"


def _layout(task: Task, language: Language, data: list[str], built_in: bool) -> str:
    editable = [PYTHON_SOLUTION] if language.is_python else [PYTHON_SOLUTION, CUDA_SOLUTION]
    lines = [
        "---",
        "schema: 1",
        *([f"inputs: {json.dumps(data)}"] if data else []),
        "benchmarks:",
        f"  - name: {json.dumps(benchmark_name(task))}",
        "    operator: {compile: true}",
        f"    editable: [{', '.join(editable)}]",
        f"    forbid: [{', '.join(_FORBIDDEN)}]",
    ]
    if built_in and (operator := OPERATORS[task.name]).flops:
        lines.append(f"    work: {{flops: {operator.flops}, pipe: {operator.pipe}}}")
    entry = "ModelNew" if task.is_model else "run"
    prose = _PROSE.format(
        name=one_line(task.name),
        about=f"{printable(task.description.strip())}\n\n" if task.description.strip() else "",
        reference=f"{TASK_FOLDER}/{next(iter(task.files))}",
        write=language.instructions.format(title=language.title, entry=entry),
        model=_OF_A_MODEL if task.is_model and language.is_python else "",
    )
    return "\n".join([*lines, "---", prose.replace(" \n", "\n")])
