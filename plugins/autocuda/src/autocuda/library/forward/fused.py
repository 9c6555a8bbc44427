"""Triton kernels for norms, epilogues, convolutions, rotary embeddings and masked attention."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from ..fitting import Call, Fit, Unfit
from ..graphs.nodes import insert, is_only_for, is_pure, is_steady, value_of
from ..graphs.patterns import as_attention, as_norm, as_rotary, as_sum
from ..graphs.program import Rule, program_of
from ..graphs.recording import Recording
from . import replayed
from .epilogues import fuse_epilogues
from .kernels.attention import LEAST_SCALE, WIDEST_HEAD, masked_attention, packed_mask
from .kernels.norm import WIDEST, fused_norm
from .kernels.rotary import fused_rotary
from .layouts import can_replace, candidates, keep_strides, replace_freely
from .serving import served

# With fewer queries, or no mask, PyTorch picks the kernel. On Hopper that is cuDNN's.
FEWEST_QUERIES = 16  # tune: 16, 1000000
# PyTorch's tiles are too large for a small window. On long rows its kernels may be faster.
MOST_KEYS_UNDER_FLOATS = 256  # tune: 0, 256, 1000000


def fuse_attention(recording: Recording) -> dict[str, int]:
    count, packed = 0, dict[Any, Node]()
    for node in reversed([*candidates(recording.graph)]):  # the first layer packs the mask
        if not (found := as_attention(node)) or not found.mask or found.is_causal:
            continue
        parts = found.q, found.k, found.v
        q, k, v = map(value_of, parts)
        is_usual = k.shape == v.shape and k.numel() and q.element_size() == 2
        is_worthwhile = q.shape[2] >= FEWEST_QUERIES and q.shape[3] <= WIDEST_HEAD
        if not (is_usual and is_worthwhile and _may_skip_copies(node, {*parts, found.mask})):
            continue
        if value_of(found.mask).dtype == torch.bool:
            mask = found.mask, q.shape[2], k.shape[2]
            if mask not in packed or not is_steady(found.mask):
                packed[mask] = _insert_pair(node, packed_mask, *mask)
            replace_freely(node, masked_attention, *parts, packed[mask], found.scale)
            count += 1
        elif k.shape[2] <= MOST_KEYS_UNDER_FLOATS and found.scale >= LEAST_SCALE:
            replace_freely(node, masked_attention, *parts, found.mask, found.scale)
            count += 1
    keep_strides(recording.graph)
    return {"attentions under a mask": count}


def _may_skip_copies(node: Node, sources: set[Node]) -> bool:
    """Keys that the model repeats for each head are read at their source, which may be a cache."""
    copies = {*node.all_input_nodes} - sources
    between = min(copies, default=node)
    while between is not node and is_pure(between):
        between = between.next
    return between is node


def fuse_rotary(recording: Recording) -> dict[str, int]:
    count = 0
    for node in candidates(recording.graph):
        if value_of(node).dim() == 4 and (found := as_rotary(node)):
            replace_freely(node, fused_rotary, found.x, found.cos, found.sin, found.is_interleaved)
            count += 1
    keep_strides(recording.graph)
    return {"rotary embeddings": count}


def fuse_norms(recording: Recording) -> dict[str, int]:
    count = 0
    for node in candidates(recording.graph):
        if value_of(node).shape[-1] > WIDEST or not (found := as_norm(node)):
            continue
        x, rest = found.x, (found.gain, found.bias, found.eps, found.is_centred, found.offset)
        terms = as_sum(x)[0] if as_sum(x) and can_replace(x) else None
        if not terms:
            replace_freely(node, fused_norm, x, *rest)
        elif is_only_for(x, node):
            replace_freely(node, fused_norm, terms[0], *rest, terms[1])
        else:
            both = _insert_pair(x, fused_norm, terms[0], *rest, terms[1], True)
            replace_freely(node, operator.getitem, both, 0)
            replace_freely(x, operator.getitem, both, 1)
        count += 1
    keep_strides(recording.graph)
    return {"norms": count}


def _insert_pair(before: Node, function: Any, *args: Any) -> Node:
    node = insert(before, function, *args)
    node.meta["is_moved"] = True  # it takes any strides
    return node


# Each leaves alone what needs a gradient, or is on a device that cannot run its kernel.
RULES: list[Rule] = [fuse_attention, fuse_rotary, fuse_epilogues, fuse_norms]


def fit(calls: Sequence[Call]) -> Fit:
    recordings, found = served(calls), Counter[str]()
    for _, recording in recordings:
        found |= Counter({what: n for rule in RULES for what, n in rule(recording).items()})
    if not found:
        raise Unfit("the model has no norm, epilogue or convolution that its kernels can run here")
    return Fit(dict(found), replayed.options_for(calls, recordings))


def apply(model: Any, methods: Sequence[str] = ("forward",), **options: Any) -> Any:
    replayed.apply(model, methods, **options)
    for name in methods:
        rules = program_of(model, name).rules
        rules += [each for each in RULES if each not in rules]
    return model
