"""Writes what is known of a task only once it has run: `describe TASK OUT`.

It runs on tensors with no data where it can, and otherwise on the CPU, so it leaves a GPU alone.
"""

from __future__ import annotations

import inspect
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from autocuda.operators.facts import Facts, label_of
from autocuda.operators.live.compare import is_tensor
from autocuda.operators.live.problem import Problem
from autocuda.operators.reading import read_task
from autocuda.operators.task import Argument, Task


def describe(task: Task) -> Facts:
    if not task.is_model:
        problem, flops = Problem(task, "meta"), {}
        for workload in task.workloads:
            with suppress(Exception):  # it needs its data, and then only its bytes are known
                flops[label_of(workload.axes)] = _run(problem, problem.draw(workload))[1]
        return Facts({label: count for label, count in flops.items() if count})
    with suppress(Exception), torch.device("meta"):
        return _describe_model(Problem(task, "meta"))
    return _describe_model(Problem(task, "cpu"))


def _run(problem: Problem, inputs: list[Any]) -> tuple[list[Any], int]:
    reference = problem.reference
    with FlopCounterMode(display=False) as counter:
        returned = reference(*inputs)
    return problem.expected(returned), counter.get_total_flops()


def _describe_model(problem: Problem) -> Facts:
    inputs, model = problem.draw(problem.task.workloads[0]), problem.reference
    outputs, flops = _run(problem, inputs)
    names = list(inspect.signature(model.forward).parameters)  # type: ignore[attr-defined]
    if len(names) < len(inputs):
        names = [f"input{number}" for number in range(len(inputs))]
    given = [*zip(names, inputs, strict=False), *problem.weights().items()]
    named = [("out" if len(outputs) == 1 else f"out{n}", each) for n, each in enumerate(outputs)]
    return Facts(
        {"": flops} if flops else {},
        [_argument(*each) for each in given],
        [_argument(*each) for each in named],
        len(inputs),
    )


def _argument(name: str, value: Any) -> Argument:
    if is_tensor(value):
        return Argument(name, tuple(map(str, value.shape)), str(value.dtype).removeprefix("torch."))
    return Argument(name, None, "float64" if isinstance(value, float) else "int64")


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    try:
        describe(read_task(Path(sys.argv[1]))).write(Path(sys.argv[2]))
    except Exception as error:
        own = [
            f for f in traceback.extract_tb(error.__traceback__) if "<the reference" in f.filename
        ]
        line = f"line {own[-1].lineno} of " if own else ""
        sys.exit(f"{line}its reference fails with {type(error).__name__}: {error}")
