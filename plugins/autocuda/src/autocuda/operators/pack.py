"""The two builds of an operator's benchmark: `server OUT SETTINGS` and `module OUT [ARCH]`.

Both run at a workspace's root. A Python solution's module is its sources; a CUDA one's, a library.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from autocuda.core.errors import Refusal
from autocuda.operators import CUDA_SOLUTION, FACTS_FILE, PYTHON_SOLUTION, TASK_FOLDER
from autocuda.operators.python import command, with_torch
from autocuda.operators.reading import read_task

NVCC_FLAGS = "-std=c++17", "-O3"
_LARGE_BYTES = 1 << 20


def pack_server(out: Path, settings: dict[str, str], answers: str, *files: str) -> None:
    """A script, and beside it a copy of the task, which outlasts the build slot."""
    python, home = with_torch(settings.get("python")), out.with_name(f"{settings['name']}.operator")
    shutil.rmtree(home, ignore_errors=True)
    shutil.copytree(TASK_FOLDER, home / TASK_FOLDER, copy_function=_link_or_copy)
    for name in files:
        shutil.copy(name, home)
    words = command(python, "runtime.server", answers, home, json.dumps(settings))
    out.write_text(f"#!/bin/sh\nexec {shlex.join(words)}\n")
    out.chmod(0o755)


def pack_module(out: Path, arch: str | None) -> None:
    if Path(CUDA_SOLUTION).exists():
        build_library(Path(CUDA_SOLUTION), out, arch)
        return
    pack_sources(out, ["*.py"])


def pack_sources(out: Path, patterns: list[str]) -> None:
    paths = sorted(path for pattern in patterns for path in Path().glob(pattern))
    sources = {path.as_posix(): path.read_bytes() for path in paths}
    if PYTHON_SOLUTION not in sources:
        raise Refusal(f"there is no {PYTHON_SOLUTION} and no {CUDA_SOLUTION}")
    for name in (name for name in sources if name.endswith(".py")):
        try:
            compile(sources[name], name, "exec")
        except (SyntaxError, ValueError) as error:
            raise Refusal(
                f"{name}:{getattr(error, 'lineno', 1)}: {getattr(error, 'msg', error)}"
            ) from None
    out.write_text(json.dumps({name: data.decode("latin-1") for name, data in sources.items()}))


def build_library(source: Path, out: Path, arch: str | None) -> None:
    """Its CUDA runtime is linked in, and so need not be PyTorch's."""
    if not arch or not shutil.which("nvcc"):
        raise Refusal(f"{source.name} needs an NVIDIA GPU, and nvcc on PATH")
    flags = [*NVCC_FLAGS, target_flag(arch), "-shared"]
    flags += ["-Xcompiler", "-fPIC,-fno-gnu-unique", "-Xlinker", "-Bsymbolic"]
    if subprocess.run(["nvcc", *flags, source, "-o", out], check=False).returncode:
        raise Refusal(f"{source.name} does not compile")


def target_flag(arch: str) -> str:
    return f"-gencode=arch=compute_{arch},code=sm_{arch}"


def _link_or_copy(source: str, target: str) -> None:
    if Path(source).stat().st_size > _LARGE_BYTES:
        with suppress(OSError):
            return os.link(os.path.realpath(source), target)
    shutil.copy(source, target)
    return None


if __name__ == "__main__":
    half, target, argument = sys.argv[1:]
    try:
        if half == "server":
            read_task(Path(TASK_FOLDER))
            answers = "autocuda.operators.runtime.requests"
            pack_server(Path(target), json.loads(argument), answers, FACTS_FILE)
        else:
            pack_module(Path(target), argument or None)
    except Refusal as problem:
        sys.exit(f"error: {problem}")
