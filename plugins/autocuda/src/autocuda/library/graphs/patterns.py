"""What models are made of. Each `as_` function takes the last node of a pattern, or any other."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import permutations, product
from typing import Any

import torch
from torch.fx import Node
from torch.nn import functional

from .formulas import LIGHT, REDUCTIONS, between, which
from .nodes import arguments, has_strides, is_like, is_pure, is_steady, is_weight, name_of, value_of

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "quick_gelu": lambda x: x * torch.sigmoid(1.702 * x),
    "relu": functional.relu,
    "relu_squared": lambda x: functional.relu(x) ** 2,
}


@dataclass(frozen=True)
class Linear:
    x: Node
    weight: Node
    bias: Node | None
    is_transposed: bool  # the weight is inputs by outputs


@dataclass(frozen=True)
class Norm:
    """As `normed` computes it."""

    x: Node
    gain: Node | None
    bias: Node | None
    eps: float
    is_centred: bool
    offset: float


@dataclass(frozen=True)
class Activation:
    x: Node
    kind: str  # in ACTIVATIONS


@dataclass(frozen=True)
class Gate:
    """`activation(gate) * up`"""

    gate: Node
    up: Node
    kind: str


@dataclass(frozen=True)
class Rotary:
    """It turns as many of the first columns of `x` as `cos` has."""

    x: Node
    cos: Node
    sin: Node
    is_interleaved: bool  # a column's partner is its neighbour, and not half of those away


@dataclass(frozen=True)
class Attention:
    """Each is batch by heads by length by width. `k` and `v` may have fewer heads than `q`."""

    q: Node
    k: Node
    v: Node
    mask: Node | None
    is_causal: bool
    scale: float


def as_linear(node: Any) -> Linear | None:
    if name_of(node) == "linear":
        found = Linear(*arguments(node, "input", "weight", "bias"), False)  # type: ignore[call-arg]
    elif name_of(node) == "addmm" and len(node.args) == 3 and not node.kwargs:
        found = Linear(node.args[1], node.args[2], node.args[0], True)
    elif name_of(node) in ("matmul", "mm") and len(node.args) == 2 and not node.kwargs:
        x, matrix = node.args
        is_flipped = name_of(matrix) == "t" or (
            name_of(matrix) == "getattr" and matrix.args[1] in ("T", "mT")
        )
        found = Linear(x, matrix.args[0] if is_flipped else matrix, None, not is_flipped)
    else:
        return None
    parts = [each for each in (found.x, found.weight, found.bias) if each]
    is_plain = is_weight(found.weight) and value_of(found.weight).dim() == 2
    is_plain &= not found.bias or (is_weight(found.bias) and _is_row(found.bias, node))
    is_one_type = all(value_of(each).dtype == value_of(node).dtype for each in parts)
    return found if is_plain and is_one_type and is_steady(node, *parts) else None


def normed(x: Any, gain: Any, bias: Any, eps: float, is_centred: bool, offset: float) -> Any:
    x = x - x.mean(-1, keepdim=True) if is_centred else x
    x = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)
    x = x if gain is None else x * (offset + gain)
    return x if bias is None else x + bias


def as_norm(node: Any) -> Norm | None:
    for x in _sources(node):
        operators, inputs = between(node, lambda each, x=x: each is x or is_weight(each))  # type: ignore[misc]
        weights = [each for each in inputs if each is not x]
        reduces = any(name_of(each) in REDUCTIONS for each in operators)
        if not reduces or len(weights) > 2 or not all(_is_row(each, node) for each in weights):
            continue
        literals = (value for each in operators for value in (*each.args, *each.kwargs.values()))
        small = sorted({each for each in literals if type(each) is float and 0 < each < 0.01})
        kinds = product(small, (False, True), (0.0, 1.0))
        formulas = {("norm", *kind): partial(_normed_with, kind) for kind in kinds}
        for order in permutations(weights):
            if found := which(node, [x, *order], formulas):
                gain, bias = [*order, None, None][:2]
                return Norm(x, gain, bias, *found[1:])
    return None


def _normed_with(kind: Any, x: Any, gain: Any = None, bias: Any = None) -> Any:
    return normed(x, gain, bias, *kind)


def as_activation(node: Any) -> Activation | None:
    for x in _sources(node):
        if kind := which(node, [x], ACTIVATIONS):
            return Activation(x, kind)
    return None


def as_gate(node: Any) -> Gate | None:
    for one, up in _operands(node, "mul"):
        if (found := as_activation(one)) and is_like(one, node) and is_like(up, node):
            return Gate(found.x, up, found.kind)
    return None


def as_sum(node: Any) -> list[tuple[Node, Node]]:
    """The two like tensors that it adds, in both orders."""
    return [pair for pair in _operands(node, "add") if all(is_like(e, node) for e in pair)]


def rotated(x: Any, cos: Any, sin: Any, is_interleaved: bool) -> Any:
    part, rest = x[..., : cos.shape[-1]], x[..., cos.shape[-1] :]
    if is_interleaved:
        partner = torch.stack((-part[..., 1::2], part[..., ::2]), -1).flatten(-2)
    else:
        low, high = part.chunk(2, -1)
        partner = torch.cat((-high, low), -1)
    return torch.cat((part * cos + partner * sin, rest), -1)


def as_rotary(node: Any) -> Rotary | None:
    formulas = {("rotary", each): partial(rotated, is_interleaved=each) for each in (False, True)}
    sums = [each for each in (node, *_nearby(node, 2)) if name_of(each) == "add"]
    for one, other in (pair for each in sums for pair in _operands(each, "add")):
        for (part, cos), (_, sin) in product(_operands(one, "mul"), _operands(other, "mul")):
            angles = value_of(cos).shape
            is_table = angles == value_of(sin).shape and angles and angles[-1] % 2 == 0
            for x in (part, *_nearby(part, 2)) if is_table and cos is not sin else ():
                if is_like(x, node) and (found := which(node, [x, cos, sin], formulas)):
                    return Rotary(x, cos, sin, found[1])
    return None


def as_attention(node: Any) -> Attention | None:
    if name_of(node) != "scaled_dot_product_attention" or not is_pure(node):
        return None
    names = "query", "key", "value", "attn_mask", "dropout_p", "is_causal", "scale"
    q, k, v, mask, dropout, is_causal, scale = arguments(node, *names)
    parts = [value_of(each) for each in (q, k, v)]
    if dropout or any(e.dim() != 4 or e.dtype != value_of(node).dtype for e in parts):
        return None
    if any(len(each) != len(parts[0]) or parts[0].shape[1] % each.shape[1] for each in parts):
        return None
    if value_of(_unrepeated(k)).shape[1] == value_of(_unrepeated(v)).shape[1]:
        k, v = _unrepeated(k), _unrepeated(v)
    scale = parts[0].shape[-1] ** -0.5 if scale is None else scale
    return Attention(q, k, v, mask, bool(is_causal), scale)


def _unrepeated(node: Node) -> Node:
    """The tensor whose heads this one has several times each, or else itself."""
    if name_of(node) == "repeat_interleave":
        x, repeats, axis = arguments(node, "input", "repeats", "dim")
        return x if axis in (1, -3) and isinstance(repeats, int) else node
    if name_of(node) not in ("reshape", "flatten") or name_of(spread := node.args[0]) != "expand":
        return node
    if name_of(spread.args[0]) not in ("getitem", "unsqueeze"):
        return node
    x = spread.args[0].args[0]
    few, many, shape = value_of(x), value_of(spread), value_of(node).shape
    if few is None or few.dim() != 4 or many.dim() != 5:
        return node
    is_view = x.meta["storage"] is spread.meta["storage"]
    wanted = few.unsqueeze(2).expand(-1, -1, many.shape[2], -1, -1)
    is_same = (wanted.shape, wanted.flatten(1, 2).shape) == (many.shape, shape)
    return x if is_view and is_same and has_strides(many, wanted.stride()) else node


def _operands(node: Any, name: str) -> list[tuple[Node, Node]]:
    if name_of(node) != name or node.kwargs or len(node.args) != 2:
        return []
    one, other = node.args
    are_tensors = isinstance(one, Node) and isinstance(other, Node) and is_steady(node, one, other)
    return [(one, other), (other, one)] if are_tensors else []


def _is_row(weight: Node, node: Node) -> bool:
    return bool(value_of(weight).shape == value_of(node).shape[-1:])


def _nearby(node: Any, depth: int) -> Iterator[Node]:
    """What leads to it through light operators, the nearest first."""
    level, seen = [node], set()
    for _ in range(depth):
        inputs = (e for each in level if name_of(each) in LIGHT for e in each.all_input_nodes)
        level = [each for each in dict.fromkeys(inputs) if each not in seen]
        seen.update(level)
        yield from level


def _sources(node: Any) -> Iterator[Node]:
    if name_of(node) and "val" in node.meta and value_of(node).numel():
        yield from (each for each in _nearby(node, 6) if is_like(each, node))
