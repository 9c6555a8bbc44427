"""The rotary embedding. Its backward pass is the same kernel, turning the other way."""

from __future__ import annotations

from typing import Any

import torch

from ..forward.kernels.rotary import fused_rotary
from ..graphs.nodes import has_kernels, last_first, replace, value_of
from ..graphs.patterns import as_rotary
from ..graphs.recording import Recording
from .checks import laid_out, refuse_second_order


class _Rotary(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, x: Any, cos: Any, sin: Any, is_interleaved: bool, strides: Any) -> Any:
        ctx.save_for_backward(cos, sin)
        ctx.is_interleaved = is_interleaved
        with torch.cuda.device_of(x):
            return laid_out(fused_rotary(x, cos, sin, is_interleaved), strides)

    @staticmethod
    def backward(ctx: Any, dy: Any) -> Any:
        refuse_second_order()
        cos, sin = ctx.saved_tensors
        dx = fused_rotary(dy, cos, sin, ctx.is_interleaved, is_backward=True)
        return dx, None, None, None, None


def rotary_with_gradient(*args: Any) -> Any:
    return _Rotary.apply(*args)


def fuse_rotaries(recording: Recording) -> dict[str, int]:
    count = 0
    for node in last_first(recording.graph):
        if not (has_kernels(node) and value_of(node).dim() == 4 and (one := as_rotary(node))):
            continue
        if not (one.cos.meta["learns"] or one.sin.meta["learns"]):
            strides = value_of(node).stride()
            replace(
                node, rotary_with_gradient, one.x, one.cos, one.sin, one.is_interleaved, strides
            )
            count += 1
    return {"rotary embeddings": count} if count else {}
