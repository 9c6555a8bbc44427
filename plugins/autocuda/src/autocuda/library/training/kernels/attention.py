"""Causal attention over narrow heads, forward and backward.

One kernel makes the queries' gradient, and another those of the keys and values, summed over the
heads that share them. That takes seven products for five, and no atomics or passes in between.
A tile reads zeros past the last row, which add nothing to any gradient.
"""

from __future__ import annotations

from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

WIDTH = tl.constexpr(64)  # of a head, at most. A wider one would not fit in the registers
FORWARD_QUERIES = 128  # tune: 64, 128
FORWARD_KEYS = 64  # tune: 64, 128
_QUERIES, _TILE = 128, tl.constexpr(64)
_LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _tile(tensor, row, head, start):
    tile = tensor.load([row, head, start, 0])
    return tile.reshape(tile.shape[2], WIDTH)


@triton.jit
def _store(tensor, row, head, start, values):
    tensor.store([row, head, start, 0], values.to(tensor.dtype)[None, None, :, :])


@triton.jit
def _attend(
    top, weight, total, q, k, v, row, head, rows, first, end,
    SCALE: tl.constexpr, N: tl.constexpr, IS_DIAGONAL: tl.constexpr,
):  # fmt: skip
    for start in range(first, end, N):
        scores = tl.dot(q, _tile(k, row, head, start).T)
        if IS_DIAGONAL:
            is_seen = rows[:, None] >= start + tl.arange(0, N)[None, :]
            scores = tl.where(is_seen, scores, float("-inf"))
        higher = tl.maximum(top, tl.max(scores, 1) * (SCALE * _LOG2_E))
        shares, fading = (
            tl.exp2(scores * (SCALE * _LOG2_E) - higher[:, None]),
            tl.exp2(top - higher),
        )
        total = tl.dot(shares.to(q.dtype), _tile(v, row, head, start), total * fading[:, None])
        top, weight = higher, weight * fading + tl.sum(shares, 1)
    return top, weight, total


@triton.jit
def _forward(
    q, k, v, y, levels, HEADS: tl.constexpr, SHARING: tl.constexpr, SCALE: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr,
):  # fmt: skip
    row, head, tiles = tl.program_id(0) // HEADS, tl.program_id(0) % HEADS, tl.num_programs(1)
    start = (tiles - 1 - tl.program_id(1)) * M  # the longest starts first
    rows, near = start + tl.arange(0, M), start // N * N
    given = _tile(q, row, head, start), k, v, row, head // SHARING, rows
    sums = tl.full((M,), float("-inf"), tl.float32), tl.zeros((M,), tl.float32)
    sums = _attend(*sums, tl.zeros((M, WIDTH), tl.float32), *given, 0, near, SCALE, N, False)
    top, weight, total = _attend(*sums, *given, near, start + M, SCALE, N, True)
    _store(y, row, head, start, total / weight[:, None])
    tl.store(levels + tl.program_id(0).to(tl.int64) * tiles * M + rows, top + tl.log2(weight))


@triton.jit
def _over_keys(
    dq, q, dy, level, pull, k, v, row, head, rows, first, end,
    SCALE: tl.constexpr, IS_DIAGONAL: tl.constexpr,
):  # fmt: skip
    for start in range(first, end, _TILE):
        keys, values = _tile(k, row, head, start), _tile(v, row, head, start)
        shares = tl.exp2(tl.dot(q, keys.T) * (SCALE * _LOG2_E) - level[:, None])
        if IS_DIAGONAL:
            shares = tl.where(rows[:, None] >= start + tl.arange(0, _TILE)[None, :], shares, 0.0)
        dq = tl.dot((shares * (tl.dot(dy, values.T) - pull[:, None])).to(q.dtype), keys, dq)
    return dq


@triton.jit
def _queries_gradient(
    q, k, v, y, dy, dq, levels, pulls,
    HEADS: tl.constexpr, SHARING: tl.constexpr, SCALE: tl.constexpr, M: tl.constexpr,
):  # fmt: skip
    row, head, tiles = tl.program_id(0) // HEADS, tl.program_id(0) % HEADS, tl.num_programs(1)
    start = (tiles - 1 - tl.program_id(1)) * M
    rows, incoming = start + tl.arange(0, M), _tile(dy, row, head, start)
    at = tl.program_id(0).to(tl.int64) * tiles * M + rows
    pull = tl.sum(incoming.to(tl.float32) * _tile(y, row, head, start), 1)
    tl.store(pulls + at, pull)
    query, level = _tile(q, row, head, start), tl.load(levels + at)
    given = query, incoming, level, pull, k, v, row, head // SHARING, rows
    total = _over_keys(tl.zeros((M, WIDTH), tl.float32), *given, 0, start, SCALE, False)
    total = _over_keys(total, *given, start, start + M, SCALE, True)
    _store(dq, row, head, start, total * SCALE)


@triton.jit
def _over_queries(
    dk, dv, keys, values, q, dy, levels, pulls, row, shared, first, count,
    SHARING: tl.constexpr, SCALE: tl.constexpr, IS_DIAGONAL: tl.constexpr,
):  # fmt: skip
    own = tl.arange(0, _TILE)
    for step in range(count * SHARING):
        head, start = step % SHARING, (first + step // SHARING) * _TILE
        queries = _tile(q, row, shared * SHARING + head, start)
        incoming = _tile(dy, row, shared * SHARING + head, start)
        at = head * tl.num_programs(1) * _TILE + start + own
        level, pull = tl.load(levels + at), tl.load(pulls + at)
        scores, d_shares = tl.dot(keys, queries.T), tl.dot(values, incoming.T)
        shares = tl.exp2(scores * (SCALE * _LOG2_E) - level[None, :])
        if IS_DIAGONAL:
            shares = tl.where(own[None, :] >= own[:, None], shares, 0.0)
        dv = tl.dot(shares.to(keys.dtype), incoming, dv)
        dk = tl.dot((shares * (d_shares - pull[None, :])).to(keys.dtype), queries, dk)
    return dk, dv


@triton.jit
def _keys_gradient(
    q, k, v, dy, dk, dv, levels, pulls,
    HEADS: tl.constexpr, SHARING: tl.constexpr, SCALE: tl.constexpr,
):  # fmt: skip
    row, shared = tl.program_id(0) // (HEADS // SHARING), tl.program_id(0) % (HEADS // SHARING)
    tile, tiles = tl.program_id(1), tl.num_programs(1)
    start, at = tile * _TILE, tl.program_id(0).to(tl.int64) * SHARING * tiles * _TILE
    keys, values = _tile(k, row, shared, start), _tile(v, row, shared, start)
    given = keys, values, q, dy, levels + at, pulls + at, row, shared
    sums = tl.zeros((_TILE, WIDTH), tl.float32), tl.zeros((_TILE, WIDTH), tl.float32)
    sums = _over_queries(*sums, *given, tile, 1, SHARING, SCALE, True)
    d_keys, d_values = _over_queries(
        *sums, *given, tile + 1, tiles - tile - 1, SHARING, SCALE, False
    )
    _store(dk, row, shared, start, d_keys * SCALE)
    _store(dv, row, shared, start, d_values)


def aligned(tensor: Any) -> Any:
    """As the TMA unit needs it."""
    *strides, last = tensor.stride()
    if last == 1 and not tensor.data_ptr() % 16 and all(e and not e % 8 for e in strides):
        return tensor
    return tensor.new_empty(tensor.shape).copy_(tensor)


def _tiled(rows: int, *tensors: Any) -> list[Any]:
    return [TensorDescriptor.from_tensor(each, [1, 1, rows, WIDTH.value]) for each in tensors]


def causal_attention(q: Any, k: Any, v: Any, scale: float) -> tuple[Any, Any]:
    """Each is batch by heads by length by width, and aligned. `scale` is above zero.

    Gives the result, and the log2 of each row's sum of shares.
    """
    (batch, heads, length, _), y = q.shape, torch.empty_like(q)
    padded = triton.cdiv(length, _QUERIES) * _QUERIES
    levels, m, n = (
        q.new_empty(batch, heads, padded, dtype=torch.float32),
        FORWARD_QUERIES,
        FORWARD_KEYS,
    )
    _forward[batch * heads, padded // m](
        *_tiled(m, q), *_tiled(n, k, v), *_tiled(m, y), levels,
        heads, heads // k.shape[1], scale, m, n, num_warps=m // 16, num_stages=3 if n == 64 else 2,
    )  # fmt: skip
    return y, levels


def causal_attention_backward(
    q: Any, k: Any, v: Any, y: Any, levels: Any, dy: Any, scale: float
) -> list[Any]:
    (batch, heads, padded), tile = levels.shape, _TILE.value
    dq, dk, dv, pulls = map(torch.empty_like, (q, k, v, levels))
    form = heads, heads // k.shape[1], scale
    _queries_gradient[batch * heads, padded // _QUERIES](
        *_tiled(_QUERIES, q), *_tiled(tile, k, v), *_tiled(_QUERIES, y, dy, dq), levels, pulls,
        *form, _QUERIES, num_warps=8, num_stages=3,
    )  # fmt: skip
    _keys_gradient[batch * k.shape[1], padded // tile](
        *_tiled(tile, q, k, v, dy, dk, dv), levels, pulls, *form, num_warps=4, num_stages=3
    )
    return [dq, dk, dv]
