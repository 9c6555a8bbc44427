"""What the comparisons of one task have in common."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import torch

from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.errors import (
    Error,
    ErrorScale,
    typical_size,
)
from autocuda.operators.runtime.nesting import (
    Tensor,
    is_float,
)
from autocuda.operators.runtime.precise import run_precisely
from autocuda.operators.runtime.problem import Problem
from autocuda.operators.runtime.tracing import Trace

DISAGREES = 0.1  # the error at which the reference no longer has its precise run's answer
_MOST_ROUNDINGS = 1e4  # further from the reference, a precise run computes something else


@dataclass
class Standard:
    """What holds for every case of one task."""

    problem: Problem
    outliers: float = 0
    # From the task's own draws, by name: each effect's size, and the error that it was allowed.
    sizes: dict[str, float] = field(default_factory=dict)
    bounds: dict[tuple[int, str], Error] = field(default_factory=dict)

    @cached_property
    def has_precise_run(self) -> bool:
        """Not so for a reference that reads its floats' bits, or needs a 16-bit kernel."""
        problem, workload = self.problem, self.problem.smallest
        case = Case(workload, problem.draw(workload))
        try:
            with Trace() as trace:
                want = problem.as_declared(run_precisely(problem, case, 0, wide=False).outputs)
            exact = run_precisely(problem, case, 0).outputs
            pairs = [(finite(e.double()), finite(exact[n])) for n, e in want.items() if is_float(e)]
        except torch.OutOfMemoryError:
            raise
        except Exception:
            return False
        most = min(2 * DISAGREES, _MOST_ROUNDINGS * trace.epsilon)
        for own, precise in pairs:
            limit = torch.finfo(torch.float32).max
            own, precise = own.clamp(-limit, limit), precise.double().clamp(-limit, limit)
            if own.shape != precise.shape:
                return False
            # Where the precise answer is nothing, the reference's is only its rounding.
            size = typical_size(own)
            if size > most or typical_size(precise) > 1e-3 * size:
                scale = ErrorScale(precise, 0)
                if scale.error(scale.shares(own - precise)).rms > most:
                    return False
        return True


def finite(tensor: Tensor) -> Tensor:
    return tensor.nan_to_num(0, 0, 0)
