"""Writes what is known of a task only once it has run: `describe TASK OUT`.

It runs on tensors with no data where it can, and otherwise on the CPU, so it leaves a GPU alone.
"""

from __future__ import annotations

import inspect
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from autocuda.core.text import one_line
from autocuda.operators.facts import TaskFacts, label_of
from autocuda.operators.reading import read_task
from autocuda.operators.runtime.nesting import is_tensor
from autocuda.operators.runtime.problem import Problem
from autocuda.operators.task import Argument, Task

# A reference that loops over tokens in Python would take many minutes.
_COUNTING_SECONDS = 15.0


class _Deadline(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._end = time.monotonic() + seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if time.monotonic() > self._end:
            raise TimeoutError
        return func(*args, **(kwargs or {}))


def describe(task: Task) -> TaskFacts:
    if not task.is_model:
        return TaskFacts(_count_flops(Problem(task, "meta")))
    with suppress(Exception), torch.device("meta"):
        return _describe_model(Problem(task, "meta"))
    return _describe_model(Problem(task, "cpu"))


def _count_flops(problem: Problem) -> dict[str, int]:
    """A workload that needs its data, or too long, is left out. Only its bytes are then known."""
    flops, deadline = {}, _Deadline(_COUNTING_SECONDS)
    for workload in problem.task.workloads:
        try:
            with deadline:
                flops[label_of(workload.axes)] = _run(problem, problem.draw(workload))[1]
        except Exception as error:
            if _fails_anywhere(error):
                raise
    return {label: count for label, count in flops.items() if count}


def _fails_anywhere(error: Exception) -> bool:
    """A name that is not there, whatever the device and the data."""
    in_a_module = isinstance(error, AttributeError) and isinstance(error.obj, ModuleType)
    return in_a_module or type(error) in (NameError, ModuleNotFoundError)


def _run(problem: Problem, inputs: list[Any]) -> tuple[list[Any], int]:
    reference = problem.reference
    with torch.set_grad_enabled(problem.trains), FlopCounterMode(display=False) as counter:
        returned = reference(*inputs)
    outputs = problem.as_declared(problem.outputs(returned)).values()
    return [each for each in outputs if is_tensor(each)], counter.get_total_flops()


def _describe_model(problem: Problem) -> TaskFacts:
    inputs, model = problem.draw(problem.task.workloads[0]), problem.reference
    outputs, flops = _run(problem, inputs)
    names = list(inspect.signature(model.forward).parameters)  # type: ignore[attr-defined]
    if len(names) < len(inputs):
        names = [f"input{number}" for number in range(len(inputs))]
    given = [*zip(names, inputs, strict=False), *problem.weights().items()]
    named = [("out" if len(outputs) == 1 else f"out{n}", each) for n, each in enumerate(outputs)]
    return TaskFacts(
        {"": flops} if flops else {},
        [_argument(*each) for each in given],
        [_argument(*each) for each in named],
    )


def _argument(name: str, value: Any) -> Argument:
    if is_tensor(value):
        return Argument(name, tuple(map(str, value.shape)), str(value.dtype).removeprefix("torch."))
    return Argument(name, None, "float64" if isinstance(value, float) else "int64")


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    try:
        describe(read_task(Path(sys.argv[1]))).write(Path(sys.argv[2]))
    except (Exception, SystemExit) as error:
        own = [
            f for f in traceback.extract_tb(error.__traceback__) if "<the reference" in f.filename
        ]
        line = f"line {own[-1].lineno} of " if own else ""
        sys.exit(f"{line}its reference fails with {type(error).__name__}: {one_line(str(error))}")
