"""Other weights for a while. A large model has no room for a copy, so each change is undone."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from autocuda.models.runtime.side import Side
from autocuda.operators.runtime.nesting import Tensor, is_float

OTHER, LARGER, HUGE = "other weights", "other and larger weights", "far larger weights"
SMALLER = "other and smaller weights"  # on which the epsilon of a norm counts
SCALED = "scaled weights"
_TINY_ROWS = 2**-9  # a deviation whose square is about an epsilon


@contextmanager
def other_weights(how: str, sides: Sequence[Side], scales: dict[str, float]) -> Iterator[None]:
    """The first side is the reference.

    They are written through `.data`, which leaves no sign, as a fused optimiser or an average does.
    """
    reference = sides[0]
    stored = reference.model.state_dict() if how else {}
    parameters = dict(reference.model.named_parameters())
    tables = {id(e.weight) for e in reference.model.modules() if isinstance(e, torch.nn.Embedding)}
    with ExitStack() as undoing:
        for name, own in reference.tensors.items():
            if name not in stored or not is_float(own) or own.element_size() < 2 or not own.numel():
                continue
            held = (
                [reference.start[name]]
                if name in reference.start
                else [s.tensors[name] for s in sides]
            )
            targets = list({each.data_ptr(): each.data for each in held}.values())
            if how == SCALED:
                if name in scales:  # which may overflow or underflow, so the host keeps a copy
                    old, new = targets[0].to("cpu", copy=True), targets[0] * scales[name]
                    for each in targets:
                        undoing.callback(each.copy_(new).copy_, old)
            elif own.dim() > 1 and name in parameters and not targets[0].any():  # as LoRA starts
                new = torch.randn_like(targets[0]) / (2 * math.sqrt(own[0].numel()))
                for each in targets:
                    undoing.callback(each.copy_(new).zero_)
            elif own.dim() > 1 and name in parameters:
                factors = _factors(targets[0], how, id(own) in tables)
                for each in targets:
                    undoing.callback(each.mul_(factors).div_, factors)
            elif own.dim() <= 1:
                old = targets[0].clone()
                new = old * torch.empty_like(old).uniform_(0.75, 1.25)
                new = new + torch.randn_like(old) / 8 if name in parameters else new
                if how == SMALLER and name.endswith(("bias", "_mean", "_var")):
                    new /= 64 if name.endswith("_var") else 8
                for each in targets:
                    undoing.callback(each.copy_(new).copy_, old)
        yield


def _factors(matrix: Tensor, how: str, is_table: bool) -> Any:
    """Signs and powers of two, which round nothing. Small initial weights would hide a mask."""
    rows = torch.rand(len(matrix), *[1] * (matrix.dim() - 1), device=matrix.device)
    gain = float(matrix[:64].float().std()) * math.sqrt(matrix[0].numel()) if how != OTHER else 1
    power = round(-math.log2(gain)) if gain > 0 else 0
    power = min(0, power) - 3 if how == SMALLER else min(3, max(0, power)) + 3 * (how == HUGE)
    if how == SMALLER and is_table and gain > 0:  # whose rows may go straight to a norm
        power = min(power, round(math.log2(_TINY_ROWS * math.sqrt(matrix[0].numel()) / gain)))
    return torch.where(rows < 1 / 8, -(2.0**power), 2.0**power).to(matrix.dtype)
