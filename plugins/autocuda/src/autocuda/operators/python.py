"""Finds a Python that has PyTorch, and runs `runtime` in it."""

from __future__ import annotations

import importlib.util
import json
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from autocuda.core.errors import Refusal
from autocuda.core.text import decode, one_line

LAUNCHER = Path(__file__).with_name("launch.py")

_HAS_TORCH = "import importlib.util as u, sys; sys.exit(not u.find_spec('torch'))"


def with_torch(wanted: str | None = None) -> str:
    """The named one; or else autocuda's own, or `python3` on PATH."""
    if not wanted and importlib.util.find_spec("torch"):
        return sys.executable
    found = shutil.which(wanted or "python3")
    if found and not subprocess.run([found, "-c", _HAS_TORCH], check=False).returncode:
        return found
    which = wanted or "neither autocuda's Python nor python3"
    raise Refusal(
        f"Operators need PyTorch, and {which} has {'none' if wanted else 'it'}. Activate an "
        "environment that has it, or install autocuda with its `torch` extra."
    )


def command(python: str, module: str, *arguments: str | Path) -> list[str]:
    return [python, str(LAUNCHER), module, *map(str, arguments)]


def answer_of(
    python: str,
    module: str,
    *arguments: str | Path,
    what: str,
    advice: str = "Correct it",
    timeout: float | None = None,
) -> Any:
    """The JSON on the last line that it prints, if any. Its last error is a refusal of `what`."""
    try:
        words = command(python, module, *arguments)
        done = subprocess.run(words, capture_output=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired:
        raise Refusal(f"{what} took over {timeout:g} s to load. {advice}.") from None
    if done.returncode:
        why = next(reversed(decode(done.stderr).strip().splitlines()), f"exit {done.returncode}")
        raise Refusal(f"{what}: {one_line(why)[:400].rstrip('.')}. {advice}.")
    with suppress(ValueError):
        return json.loads(done.stdout.rstrip().rpartition(b"\n")[2])
    return None
