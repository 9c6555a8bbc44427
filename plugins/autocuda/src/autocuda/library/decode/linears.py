"""Gives each linear layer of a step the light operators around it."""

from __future__ import annotations

import operator
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Node

from ..graphs import nodes, patterns
from ..graphs.nodes import FLOATS, before_reshapes, is_weight, name_of, value_of
from ..graphs.recording import Recording
from .kernels import norm, products


@dataclass(frozen=True)
class Layer:
    x: Node
    weight: Node
    bias: Node | None
    is_transposed: bool = False
    chosen: Node | None = None  # each row's expert
    half: int | None = None  # of its outputs, where one layer is both halves of a gate

    @property
    def matrix(self) -> Any:
        return _part(value_of(self.weight), self.is_transposed, self.half, -2)

    @property
    def rows(self) -> int:
        return int(value_of(self.x).numel() // self.matrix.shape[-1])

    @property
    def kind(self) -> Any:
        """Layers of one kind can share a launch."""
        return before_reshapes(self.x), self.chosen, not self.bias, self.matrix.stride()


def fuse_linears(step: Recording) -> dict[str, int]:
    found = Counter[str]()
    for node in nodes.last_first(step.graph):
        if what := _fuse_epilogue(node):
            found[what] += 1
    plain: dict[Any, list[tuple[Node, Layer]]] = {}
    for node in step.graph.nodes:
        if layer := _as_layer(node):
            plain.setdefault(layer.kind, []).append((node, layer))
    for group in plain.values():
        for start in range(0, len(group), 3):
            ends = [node for node, _ in group[start : start + 3]]
            _launch(ends, [_as_layer(each) for each in ends])
            found["plain product"] += 1
    for node in nodes.last_first(step.graph):
        for branch, residual in (*patterns.as_sum(node), (node, None)):
            found_norm = _as_norm(branch) if nodes.is_only_for(branch, node) else None
            if found_norm and value_of(node).is_contiguous():
                nodes.replace(node, norm.norm, found_norm.x, _how(found_norm), residual)
                found["norm"] += 1
                break
    return found


def _fuse_epilogue(node: Node) -> str:
    def feeding(each: Node) -> Layer | None:
        source = before_reshapes(each)
        is_rowwise = value_of(source).shape[-1:] == value_of(each).shape[-1:]
        if not (is_rowwise and nodes.is_only_for(source, node) and value_of(node).is_contiguous()):
            return None
        return _as_layer(source) or _as_half(source, node)

    for branch, residual in patterns.as_sum(node):
        if layer := feeding(branch):
            _launch([node], [layer], None, residual)
            return "product with its residual"
    if gate := patterns.as_gate(node):
        one, other = feeding(gate.gate), feeding(gate.up)
        if one and other and one.kind == other.kind:
            _launch([node], [one, other], gate.kind)
            return "gate with its products"
    if (activation := patterns.as_activation(node)) and (layer := feeding(activation.x)):
        _launch([node], [layer], activation.kind)
        return "product with its activation"
    return ""


def _launch(ends: list[Node], layers: list[Any], kind: Any = None, residual: Any = None) -> None:
    first = layers[0]
    x, how = first.x, None
    if not first.chosen and products.takes_vectors(first.rows, first.matrix):
        source = before_reshapes(x)
        found = _as_norm(source)
        if found and value_of(source).shape[-1] == first.matrix.shape[-1]:
            x, how = found.x, _how(found)
    given = [(each.weight, each.bias, each.is_transposed, each.half) for each in layers]
    shapes = [tuple(value_of(each).shape) for each in ends]
    call = nodes.insert(ends[0], _products, x, given, shapes, how, kind, residual, first.chosen)
    for place, end in enumerate(ends):
        nodes.replace(end, operator.getitem, call, place)


def _products(x: Any, layers: list[Any], shapes: list[Any], *more: Any) -> list[Any]:
    weights = [_part(weight, flips, half, -2) for weight, _, flips, half in layers]
    biases = [bias if bias is None else _part(bias, False, half, -1) for _, bias, _, half in layers]
    outputs = products.products(x, weights, biases, *more)
    return [each.view(shape) for each, shape in zip(outputs, shapes, strict=True)]


def _part(weight: Any, is_transposed: bool, half: int | None, axis: int) -> Any:
    weight = weight.mT if is_transposed else weight
    return weight if half is None else weight.chunk(2, axis)[half]


def _as_layer(node: Node) -> Layer | None:
    if found := patterns.as_linear(node):
        layer = Layer(found.x, found.weight, found.bias, found.is_transposed)
        is_dense = not found.bias or value_of(found.bias).is_contiguous()
        is_small = 0 < layer.rows <= products.MOST_ROWS and layer.matrix.numel() < 2**31
        return layer if is_dense and is_small and value_of(node).dtype in FLOATS else None
    # Each row's expert, as `bmm(weights[chosen], x[:, :, None])`, which would copy those weights.
    if name_of(node) != "squeeze" or name_of(product := node.args[0]) != "bmm" or product.kwargs:
        return None
    picked, x = product.args
    if name_of(picked) != "getitem" or not isinstance(chosen := picked.args[1], Node):
        return None
    weights, indices = picked.args[0], value_of(chosen)
    if not is_weight(weights) or indices.dim() != 1 or indices.dtype != torch.long:
        return None
    is_plain = value_of(x).shape[-1] == 1 and products.takes_vectors(1, value_of(weights))
    is_plain &= value_of(node).dtype in FLOATS and nodes.is_steady(node, x, chosen, weights)
    return Layer(x, weights, None, chosen=chosen) if is_plain else None


def _as_half(node: Node, user: Node) -> Layer | None:
    if name_of(node) != "getitem" or name_of(halves := node.args[0]) != "chunk":
        return None
    whole, count, axis = nodes.arguments(halves, "input", "chunks", dim=0)
    layer, shape = _as_layer(whole), value_of(whole).shape
    is_halved = count == 2 and axis in (-1, len(shape) - 1) and shape[-1] % 2 == 0
    if layer and is_halved and nodes.is_only_for(whole, user):
        return replace(layer, half=node.args[1])
    return None


def _as_norm(node: Node) -> patterns.Norm | None:
    found = patterns.as_norm(node)
    weights = [each for each in (found.gain, found.bias) if each] if found else []
    is_dense = all(value_of(each).is_contiguous() for each in weights)
    is_usable = found and is_dense and value_of(node).shape[-1] <= products.WIDEST_VECTOR
    return found if is_usable else None


def _how(found: patterns.Norm) -> tuple[Any, ...]:
    return found.gain, found.bias, found.eps, found.is_centred, found.offset if found.gain else 1.0
