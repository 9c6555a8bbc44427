"""Gives each attention of a step all that lies between it and the projections."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from torch.fx import Node

from ..graphs import nodes, patterns
from ..graphs.nodes import FLOATS, before_reshapes, name_of, value_of
from ..graphs.recording import Recording
from .kernels.attention import LARGEST_GROUP, WIDEST_HEAD, attention


def fuse_attentions(step: Recording) -> dict[str, int]:
    return {"attention": sum(map(_fuse, nodes.last_first(step.graph)))}


def _fuse(node: Node) -> bool:
    found = patterns.as_attention(node) or _as_packed(node)
    if not found or found.is_causal or not found.mask or not _is_early(found.mask):
        return False
    writes = found.k, found.v
    if any(name_of(each) != "appended" or not nodes.is_only_for(each, node) for each in writes):
        return False
    (keys, k, slot), (values, v, _) = (each.args for each in writes)
    q, cache, mask = value_of(found.q), value_of(keys), value_of(found.mask)
    if (
        len(keys.users) + len(values.users) > 2
        or cache.shape != value_of(values).shape
        or q.shape[2] != 1
        or q.dtype not in FLOATS
        or q.shape[3] > WIDEST_HEAD
        or q.shape[1] > LARGEST_GROUP * cache.shape[1]
        or mask.shape[1:] != (1, 1, cache.shape[2])
        or not nodes.is_steady(found.q, k, v)
    ):
        return False
    pair, rotary = _before_rotation([found.q, k])
    pair, norms = _before_norms(pair)
    new = nodes.replace(
        node, attention, [*pair, v], [keys, values], slot, found.mask, found.scale, rotary, norms
    )
    new.meta["writes"] = [keys.meta["storage"], values.meta["storage"]]
    for each in writes:
        each.meta["writes"] = []
        nodes.drop_if_unused(each)
    return True


def _as_packed(node: Node) -> patterns.Attention | None:
    """The heads that share keys may go through attention as the queries of one head."""
    found = patterns.as_attention(node.args[0]) if name_of(node) == "reshape" else None
    if not found or name_of(found.q) != "reshape":
        return None
    batch, heads, queries, width = value_of(found.q).shape
    q = found.q.args[0]
    is_undone = value_of(q).shape == value_of(node).shape == (batch, heads * queries, 1, width)
    return replace(found, q=q) if is_undone else None


def _before_rotation(pair: list[Node]) -> tuple[list[Node], Any]:
    one, other = (patterns.as_rotary(_by_head(each)) for each in pair)
    if not (one and other) or _turn(one) != _turn(other):
        return pair, None
    angles, batch = value_of(one.cos), len(value_of(pair[0]))
    is_by_row = angles.numel() == angles.shape[-1] or (
        angles.shape == (batch, 1, 1, angles.shape[-1]) and value_of(one.x).dim() == 4
    )
    if not (is_by_row and _is_early(one.cos) and _is_early(one.sin)):
        return pair, None
    return [one.x, other.x], (one.cos, one.sin, one.is_interleaved)


def _turn(found: patterns.Rotary) -> Any:
    return before_reshapes(found.cos), before_reshapes(found.sin), found.is_interleaved


def _before_norms(pair: list[Node]) -> tuple[list[Node], Any]:
    one, other = found = [patterns.as_norm(_by_head(each)) for each in pair]
    is_usual = all(
        each
        and each.gain
        and value_of(each.gain).is_contiguous()
        and not (each.bias or each.is_centred)
        for each in found
    )
    if not (one and other and is_usual) or (one.eps, one.offset) != (other.eps, other.offset):
        return pair, None
    return [one.x, other.x], (one.gain, other.gain, one.eps, one.offset)


def _by_head(node: Node) -> Node:
    """Its source, if that has a head's width as its last axis."""
    source = before_reshapes(node)
    return source if value_of(source).shape[-1] == value_of(node).shape[-1] else node


def _is_early(node: Node) -> bool:
    return bool(node.meta.get("is_hoisted"))
