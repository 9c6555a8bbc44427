"""Cross entropy, with the projection that makes its logits.

The logits exist once, in the model's own type. Their gradient is made for a part of the vocabulary
at a time, so each row of the weight's gradient still comes whole from one product.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch.fx import Node

from ..graphs.formulas import CASTS
from ..graphs.nodes import (
    RESHAPES,
    arguments,
    has_kernels,
    is_steady,
    last_first,
    name_of,
    replace,
    value_of,
)
from ..graphs.patterns import as_linear
from ..graphs.recording import Recording
from .checks import refuse_second_order
from .kernels.cross_entropy import logits_gradient, losses_of
from .products import as_rows, input_gradient, weights_of

VOCABULARY_PARTS = 2  # tune: 2, 3, 4
FEWEST_CLASSES = 64  # below this, PyTorch's own has fewer launches and nothing to save
_ALIGNMENT = 128  # cuBLAS has only slow kernels for rows of an odd length
_VIEWS = frozenset(("getitem", "transpose", "permute", "movedim", "getattr"))


class _Loss(torch.autograd.Function):  # type: ignore[misc]
    """Gives each row's loss. `x`, `weight` and `bias` are what made the logits, or are None."""

    @staticmethod
    def forward(
        ctx: Any, logits: Any, x: Any, weight: Any, bias: Any, labels: Any, ignored: int
    ) -> Any:
        losses, statistics = losses_of(as_rows(logits), labels, ignored)
        ctx.save_for_backward(logits, x, weight, labels, statistics)
        ctx.ignored = ignored
        return losses

    @staticmethod
    def backward(ctx: Any, d_losses: Any) -> Any:
        refuse_second_order()
        logits, x, weight, labels, statistics = ctx.saved_tensors
        given = as_rows(logits), labels, ctx.ignored, statistics, d_losses.contiguous()
        if weight is None or _may_be_watched(logits):
            whole = logits_gradient(*given, slice(0, logits.shape[-1]))
            return whole.view(logits.shape), None, None, None, None, None
        x_learns, weight_learns, bias_learns = ctx.needs_input_grad[1:4]
        dx, d_weight = None, torch.empty_like(weight) if weight_learns else None
        d_bias = weight.new_empty(len(weight)) if bias_learns else None
        for part in _parts(len(weight)):
            gradient = logits_gradient(*given, part)
            if x_learns:
                dx = input_gradient(dx, gradient, weight[part])
            if d_weight is not None:
                torch.mm(gradient.t(), as_rows(x), out=d_weight[part])
            if d_bias is not None:
                torch.sum(gradient, 0, out=d_bias[part])
            del gradient  # before the next is made
        return None, None if dx is None else dx.view(x.shape), d_weight, d_bias, None, None


def _may_be_watched(logits: Any) -> bool:
    """Then the gradient must pass through them. A backward pass to named inputs may name them."""
    is_to_all = torch.autograd._is_checkpoint_valid()
    return bool(logits._backward_hooks or logits.retains_grad or not is_to_all)


def _parts(classes: int) -> list[slice]:
    tiles = classes // _ALIGNMENT
    ends = {n * tiles // VOCABULARY_PARTS * _ALIGNMENT for n in range(VOCABULARY_PARTS)}
    if classes % 8:  # then only the last few columns are slow
        ends.add(tiles * _ALIGNMENT)
    return [slice(*each) for each in pairwise(sorted({*ends, classes}))]


def _cross_entropy(picked: Any, ignored: int, reduction: str, dtype: Any) -> Callable[..., Any]:
    """`picked` has the row of the logits for each label, or is None if they go one to one."""

    def fused_loss(logits: Any, labels: Any, x: Any, weight: Any, bias: Any) -> Any:
        classes = logits.shape[-1]
        counts, flat = labels != ignored, labels.contiguous().view(-1)
        is_wrong = counts & (labels != labels.clamp(0, classes - 1))
        torch._assert_async(~is_wrong.any(), "A label of cross_entropy is out of range.")
        if picked is not None:
            flat = flat.new_full([logits.shape[:-1].numel()], ignored).scatter_(0, picked, flat)
        losses = _Loss.apply(logits.contiguous(), x, weight, bias, flat, ignored)
        if reduction == "none":
            loss = (losses if picked is None else losses[picked]).view(labels.shape)
        else:
            loss = losses.sum() / counts.sum() if reduction == "mean" else losses.sum()
        return loss.to(dtype)

    return fused_loss


def fuse_losses(recording: Recording) -> dict[str, int]:
    found = Counter[str]()
    for node in last_first(recording.graph):
        if node.target is not torch.nn.functional.cross_entropy or not node.meta["learns"]:
            continue
        names = "input", "target", "ignore_index", "reduction"
        given, labels, ignored, reduction = arguments(node, *names)
        others = {name: value for name, value in node.kwargs.items() if name not in names}
        is_plain = len(node.args) <= 2 and not others.pop("label_smoothing", 0)
        is_plain &= {*others.values()} <= {None} and value_of(labels).dtype == torch.int64
        if not (is_plain and (source := _logits_of(given))):
            continue
        logits, picked = source
        function = _cross_entropy(picked, ignored, reduction, value_of(node).dtype)
        linear = as_linear(logits)
        made_of = [linear.x, *weights_of(linear, node)] if linear else [None] * 3
        replace(node, function, logits, labels, *made_of)
        found["projections with their loss" if linear else "losses"] += 1
    return found


def _logits_of(given: Node) -> tuple[Node, Any] | None:
    """The earliest tensor of which `given` has whole rows, and which rows those are."""
    chain, returned = [given], given.graph.output_node().all_input_nodes
    while name_of(last := chain[-1]) in CASTS | RESHAPES | _VIEWS and last not in returned:
        if not isinstance(source := last.args[0] if last.args else None, Node):
            break
        before, after = value_of(source), value_of(last)
        is_view = source.meta.get("storage") is last.meta["storage"]
        if not has_kernels(source) or source.meta["device"] != last.meta["device"]:
            break
        if after.dtype not in (before.dtype, torch.float32):
            break
        if name_of(last) in _VIEWS and not (is_view and last.all_input_nodes == [source]):
            break
        chain.append(source)
    while chain and has_kernels(given) and is_steady(*chain):
        logits = chain.pop()
        if value_of(logits).is_contiguous() and (rows := _rows(logits, chain[::-1])) is not None:
            is_all = len(rows) == value_of(logits).shape[:-1].numel() and rows.diff().eq(1).all()
            return logits, None if is_all else rows.to(logits.meta["device"])
    return None


def _rows(logits: Node, moves: list[Node]) -> Any:
    """Makes the same moves on the numbers of the rows. A stride of 0 marks the classes' axis."""
    *shape, classes = value_of(logits).shape
    if classes < FEWEST_CLASSES:
        return None
    rows = torch.arange(math.prod(shape), device="cpu").view(*shape, 1).expand(*shape, classes)

    def has_classes(axis: int) -> bool:
        return rows.dim() > 1 and (rows.shape[axis], rows.stride(axis)) == (classes, 0)

    for move in moves:
        wanted = value_of(move).shape
        if name_of(move) in _VIEWS:
            function = (
                getattr(torch.Tensor, move.target) if move.op == "call_method" else move.target
            )
            rows = function(rows, *move.args[1:], **move.kwargs)
        elif wanted != rows.shape:
            if not has_classes(-1) or wanted[-1] != classes:
                return None
            rows = rows[..., 0].reshape(*wanted[:-1], 1).expand(wanted)
    return rows[:, 0].flatten().contiguous() if has_classes(1) else None
