"""Round numbers, which land exactly where the reference's answer jumps, and tie with each other."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import torch

from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.errors import typical_size
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.families.values import Pattern, redrawn_case
from autocuda.operators.runtime.nesting import Tensor


def cases(source: CaseSource) -> Iterator[Case]:
    trace = source.traced[0]
    if not trace.has_steps or not source.checks("zeros"):
        return
    patterns = [
        *(Pattern(f"rounded to {n} binary digits", partial(_rounded, n)) for n in (2, 5)),
        Pattern("in whole numbers and halves", lambda x: torch.randint_like(x, -12, 13) / 2),
    ]
    if edges := sorted(each for each in trace.edges if abs(each) < 1e4):
        patterns.append(Pattern("on the reference's thresholds in places", partial(_on, edges)))
    for pattern in patterns:
        yield redrawn_case(source, f"with values {pattern.about}", pattern, has_ties=True)


def _rounded(digits: int, x: Tensor) -> Tensor:
    step = 2.0 ** (math.frexp(typical_size(x) or 1)[1] - digits + 1)
    return (x / step).round_().mul_(step)


def _on(edges: list[float], x: Tensor) -> Tensor:
    chosen = x.new_tensor(edges)[torch.randint_like(x, len(edges), dtype=torch.long)]
    return chosen.where(torch.rand_like(x) < 0.4, x)
