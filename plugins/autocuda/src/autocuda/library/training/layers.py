"""A norm or a gate, together with the linear layers that read it.

Its output is not kept for their backward pass. The kernel that makes its gradients has the inputs
in registers, and writes the output again.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from ..forward.kernels.epilogue import fused_pointwise
from ..forward.kernels.norm import fused_norm
from ..graphs.nodes import (
    RESHAPES,
    has_kernels,
    has_strides,
    insert,
    last_first,
    name_of,
    replace,
    value_of,
)
from ..graphs.patterns import Linear, as_activation, as_gate, as_linear, as_norm, as_sum
from ..graphs.recording import Recording
from .checks import laid_out, refuse_second_order
from .kernels.gate import SLOPES, gate_backward
from .kernels.norm import WIDEST_NORM, norm_backward
from .products import as_rows, input_gradient, project, weights_of


@dataclass(frozen=True)
class _Norm:
    """Its inputs are `x`, a residual to add to that first, the gain and the bias."""

    eps: float
    is_centred: bool
    offset: float
    strides: tuple[int, ...]  # of whole rows in any order, as of transposed heads

    def forward(self, *inputs: Any) -> tuple[Any, Any, list[Any]]:
        """The output, the sum, and the inputs that would give the same output."""
        x, residual = (laid_out(each, self.strides) for each in inputs[:2])
        gain, bias = (each if each is None else each.contiguous() for each in inputs[2:])
        settings = gain, bias, self.eps, self.is_centred, self.offset
        if residual is None:
            return laid_out(fused_norm(x, *settings), self.strides), None, [x, None, gain, bias]
        both = fused_norm(x, *settings, residual, keeps_sum=True)
        y, total = (laid_out(each, self.strides) for each in both)
        return y, total, [total, None, gain, bias]

    def backward(
        self, kept: Sequence[Any], dy: Any, d_sum: Any, learns: Sequence[bool], with_output: bool
    ) -> tuple[Any, list[Any]]:
        if dy is None:
            return None, [d_sum, d_sum, None, None]
        x, _, gain, bias = kept
        y, dx, d_gain, d_bias = norm_backward(
            x, gain, bias, laid_out(dy, self.strides), laid_out(d_sum, self.strides),
            self.eps, self.is_centred, self.offset,
            with_output=with_output, with_weights=any(learns[2:]),
        )  # fmt: skip
        return y, [dx, dx, d_gain, d_bias]


@dataclass(frozen=True)
class _Gate:
    """Its inputs are the gate, and what that multiplies, which a bare activation lacks."""

    kind: str

    def forward(self, *inputs: Any) -> tuple[Any, Any, list[Any]]:
        gate, up = inputs
        steps = {"activation": self.kind} | ({} if up is None else {"up": (up, ())})
        return fused_pointwise(gate, steps), None, [gate, up]

    def backward(
        self, kept: Sequence[Any], dy: Any, d_sum: Any, learns: Sequence[bool], with_output: bool
    ) -> tuple[Any, list[Any]]:
        if dy is None:
            return None, [None, None]
        y, *gradients = gate_backward(
            kept[0], kept[1], dy.contiguous(), self.kind, with_output=with_output
        )
        return y, gradients


@dataclass(frozen=True)
class _Plan:
    first: _Norm | _Gate
    shapes: list[tuple[int, ...]]  # of each linear layer's result
    learning: list[bool]  # which results need a gradient


class _Layers(torch.autograd.Function):  # type: ignore[misc]
    """Takes each linear layer's weight and bias, and then the inputs of the norm or gate.

    Gives the output of that, the sum with the residual, and each layer's result.
    """

    @staticmethod
    def forward(ctx: Any, plan: _Plan, *tensors: Any) -> Any:
        count = 2 * len(plan.shapes)
        weights, biases = tensors[:count:2], tensors[1:count:2]
        with torch.cuda.device_of(tensors[count]):  # autograd sees to that for the backward pass
            y, total, kept = plan.first.forward(*tensors[count:])
        layers = zip(weights, biases, plan.shapes, strict=True)
        results = y, total, *(project(y, *each) for each in layers)
        fixed = (e for e, learns in zip(results, plan.learning, strict=True) if not learns)
        ctx.mark_non_differentiable(*(each for each in fixed if each is not None))
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*weights, *kept)
        ctx.plan, ctx.shape = plan, y.shape
        return results

    @staticmethod
    def backward(ctx: Any, dy: Any, d_sum: Any, *incoming: Any) -> Any:
        refuse_second_order()
        count, saved, needs = len(incoming), ctx.saved_tensors, ctx.needs_input_grad[1:]
        weights, kept, learns = saved[:count], saved[count:], needs[2 * count :]
        reached = {n: as_rows(each) for n, each in enumerate(incoming) if each is not None}
        with_output = any(needs[2 * n] for n in reached)
        if any(learns):
            total = None
            for n, gradient in reached.items():
                total = input_gradient(total, gradient, weights[n])
            if total is not None:
                dy = (total if dy is None else total.add_(as_rows(dy))).view(ctx.shape)
            y, of_inputs = ctx.plan.first.backward(kept, dy, d_sum, learns, with_output)
            del dy, total
        else:
            y, of_inputs = ctx.plan.first.forward(*kept)[0], [None] * len(learns)
        of_layers: list[Any] = [None] * 2 * count
        for n, gradient in reached.items():
            if needs[2 * n]:
                out = torch.empty_like(weights[n])
                of_layers[2 * n] = torch.mm(gradient.t(), as_rows(y), out=out)
            if needs[2 * n + 1]:
                of_layers[2 * n + 1] = gradient.sum(0)
        gradients = zip([*of_layers, *of_inputs], needs, strict=True)
        return None, *(each if is_needed else None for each, is_needed in gradients)


def _planned(plan: _Plan) -> Callable[..., Any]:
    def fused_layers(*tensors: Any) -> Any:
        return _Layers.apply(plan, *tensors)

    return fused_layers


def fuse_layers(recording: Recording) -> dict[str, int]:
    found = Counter[str]()
    # The caller may ask for the gradient of what is returned, so all of that must pass through it.
    returned = {each.meta["storage"] for each in recording.outputs}
    for node in last_first(recording.graph):
        if not has_kernels(node) or name_of(node) in RESHAPES or not _has_rows(y := value_of(node)):
            continue
        is_inner = y.is_contiguous() and node.meta["storage"] not in returned
        readers = dict(_readers(node)) if is_inner else {}
        if (norm := as_norm(node)) and y.shape[-1] <= WIDEST_NORM:
            is_sum = as_sum(norm.x) and has_strides(value_of(norm.x), y.stride())
            total = norm.x if is_sum and norm.x.meta["storage"] not in returned else None
            x, residual = total.args if total else (norm.x, None)
            first = _Norm(norm.eps, norm.is_centred, norm.offset, y.stride())
            _fuse(node, first, [x, residual, norm.gain, norm.bias], readers, total)
            found["norms"] += 1
            found["residuals"] += bool(total)
        elif y.is_contiguous() and (gate := as_gate(node)) and gate.kind in SLOPES:
            _fuse(node, _Gate(gate.kind), [gate.gate, gate.up], readers)
            found["gates"] += 1
        elif readers and (one := as_activation(node)) and one.kind in SLOPES - {"relu"}:
            # PyTorch's relu needs only its output, so there would be nothing to save.
            _fuse(node, _Gate(one.kind), [one.x, None], readers)
            found["activations"] += 1
        else:
            continue
        found["inputs of linear layers that need not be kept"] += bool(readers)
    return +found


def _has_rows(value: Any) -> bool:
    """Whether its memory is whole rows, with no gaps."""
    return value.stride(-1) == 1 and has_strides(value, torch.empty_like(value).stride())


def _readers(node: Node) -> Iterator[tuple[Node, Linear]]:
    for user in node.users:
        if (linear := as_linear(user)) and linear.x is node:
            yield user, linear
        elif name_of(user) in RESHAPES and user.args[0] is node:
            before, after = value_of(node), value_of(user)
            if (before.shape[-1:], before.dtype) == (after.shape[-1:], after.dtype):
                yield from _readers(user)


def _fuse(
    node: Node,
    first: _Norm | _Gate,
    inputs: list[Node | None],
    readers: dict[Node, Linear],
    total: Node | None = None,
) -> None:
    results, place = [node, total, *readers], total or node
    learning = [bool(each and each.meta["learns"]) for each in results]
    plan = _Plan(first, [tuple(value_of(each).shape) for each in readers], learning)
    weights = [each for linear in readers.values() for each in weights_of(linear, place)]
    fused = insert(place, _planned(plan), *weights, *inputs)
    for position, old in [*enumerate(results)][::-1]:
        if old and not old._erased:
            replace(old, operator.getitem, fused, position)
