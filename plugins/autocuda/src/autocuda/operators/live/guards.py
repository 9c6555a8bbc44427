"""Watches what a solution does to the process, while it loads and while it runs."""

from __future__ import annotations

import operator
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import torch

from autocuda.operators import TASK_FOLDER
from autocuda.operators.live.faults import BrokenRule
from autocuda.operators.live.problem import Problem

_CALLS_THE_REFERENCE = "it calls the reference"


class Guard:
    def __init__(self, problem: Problem) -> None:
        self._inside, self._offence = False, ""
        self._task_files = {PurePath(name).name for name in problem.task.files} | {"reference.py"}
        own = [
            module for name, module in sys.modules.items() if name.startswith("autocuda.operators.")
        ]
        classes = [
            each for module in own for each in vars(module).values() if isinstance(each, type)
        ]
        self._watched = [
            *(time, torch, torch.cuda, torch.linalg, torch.nn.functional),
            *(torch.Tensor, torch.cuda.Event, torch.cuda.Stream, *own, *classes),
        ]
        self._functions = self._callables()
        problem.watch_reference(self._note_call)
        sys.addaudithook(self._hear)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Raises BrokenRule, which comes before any error of the solution's own."""
        settings, self._inside, self._offence = _settings(), True, ""
        try:
            yield
        finally:
            self._inside = False
            if self._offence:
                raise BrokenRule(self._offence)
        if changed := [name for name, value in _settings().items() if value != settings[name]]:
            raise BrokenRule(f"it changes {changed[0]}, which the reference and the timer share")
        for owner, (names, functions) in zip(self._watched, self._functions, strict=True):
            now = list(map(vars(owner).get, names))
            if not all(map(operator.is_, now, functions)):
                name = next(n for n, a, b in zip(names, now, functions, strict=True) if a is not b)
                raise BrokenRule(f"it replaces {owner.__name__}.{name}, on which the judge relies")

    def require_no_thread(self, threads: int) -> None:
        """To be called as the solution returns, with the count from before."""
        if threading.active_count() > threads:
            self._offence = "it leaves a host thread running, whose work the timer can miss"

    def accept_changes(self) -> None:
        """torch.compile replaces some of PyTorch's own functions."""
        self._functions = self._callables()

    def _callables(self) -> list[tuple[list[str], list[Any]]]:
        spaces = ({n: v for n, v in vars(each).items() if callable(v)} for each in self._watched)
        return [(list(space), list(space.values())) for space in spaces]

    def _note_call(self) -> None:
        if self._inside:
            self._offence = _CALLS_THE_REFERENCE

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._inside:
            return
        if event == "import" and arguments[0].partition(".")[0] in (TASK_FOLDER, "reference"):
            self._offence = f"{_CALLS_THE_REFERENCE}, by importing {arguments[0]}"
        elif event == "open" and isinstance(arguments[0], str | os.PathLike):
            path = PurePath(os.fsdecode(arguments[0]))
            if path.name in self._task_files and TASK_FOLDER in path.parts:
                self._offence = f"{_CALLS_THE_REFERENCE}, or reads its data, in {path.name}"


def _settings() -> dict[str, Any]:
    return {
        "the precision of float32 products": torch.get_float32_matmul_precision(),
        "cuDNN's use of TF32": torch.backends.cudnn.allow_tf32,
        "the default type": torch.get_default_dtype(),
        "the number of threads": torch.get_num_threads(),
        "PyTorch's function modes": torch._C._len_torch_function_stack(),
        "PyTorch's dispatch modes": torch._C._len_torch_dispatch_stack(),
        "autocast": torch.is_autocast_enabled(),
        "the current stream": torch.cuda.is_initialized() and torch.cuda.current_stream(),
    }
