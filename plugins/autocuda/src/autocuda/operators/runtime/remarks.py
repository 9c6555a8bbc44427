"""What `check` tells the user of a task's weaknesses."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.errors import outside_tolerance
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.nesting import identical, is_float, tensors_in
from autocuda.operators.runtime.standard import Standard
from autocuda.operators.task import Workload


def remarks(source: CaseSource, standard: Standard) -> Iterator[str]:
    problem, workloads = source.problem, source.workloads
    if problem.declared.tolerance and (count := sum(_passes_zeros(source, w) for w in workloads)):
        yield (
            f"the task's own tolerance passes zeros in {count} of {len(workloads)} workloads; "
            "the referee also bounds the error by the output's scale"
        )
    if count := sum(_repeats(source, each) for each in workloads):
        yield (
            f"the inputs are the same at every call in {count} of {len(workloads)} workloads, "
            "so a solution could gain by remembering its answer"
        )
    if not standard.has_precise_run:
        yield (
            "the reference fails in float64, or gives another answer there, so the error allowed "
            "is how far its output moves when its inputs are rounded otherwise"
        )


def _passes_zeros(source: CaseSource, workload: Workload) -> bool:
    want = source.expected(Case(workload, source.draw(workload)), 0)
    outputs = [each for each in want.outputs.values() if is_float(each)] if want else []
    return any(each.any() for each in outputs) and not any(
        outside_tolerance(
            torch.zeros_like(each), each, source.problem.tolerance(workload, each.element_size())
        )
        for each in outputs
    )


def _repeats(source: CaseSource, workload: Workload) -> bool:
    """As a task does whose inputs are all integers from a file."""
    return all(map(identical, *(tensors_in(source.draw(workload)) for _ in range(2))))
