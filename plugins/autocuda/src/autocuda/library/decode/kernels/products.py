"""Linear layers for 1 to 64 rows, whose time is that of reading the weights.

One launch serves up to three layers with one input, or the two of a gate.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl

from ...cards import card_of
from ...forward.kernels.epilogue import activated
from .launching import early, wait
from .norm import load_row, normed

MOST_ROWS, WIDEST_VECTOR = 64, 2**15
VECTOR_ROWS = 2  # tune: 1, 2, 4
VECTOR_BYTES = 32768  # tune: 16384, 32768, 65536
VECTOR_BLOCKS_PER_SM = 2  # tune: 1, 2, 4
TILE_BYTES = 256  # tune: 128, 256, 512
TILE_BLOCKS_PER_SM = 1  # tune: 1, 2
PREFETCHED_BYTES = 512  # tune: 128, 512, 1024
_TILE_N, _SHARED_BYTES = 64, 96 * 1024  # two blocks fit on Hopper's SM, so the next can wait there


@triton.jit
def pick(which, First, Second, Third):
    if First is None:
        return 0
    else:  # noqa: RET505
        return First if which == 0 else (Second if which == 1 else Third)


@triton.jit
def locate(block, N0: tl.constexpr, N1: tl.constexpr, N2: tl.constexpr, R: tl.constexpr):
    """Which layer a block of R outputs is in, its first output, and that layer's size."""
    second: tl.constexpr = (N0 + R - 1) // R
    third: tl.constexpr = second + (N1 + R - 1) // R
    if N1 == 0:
        return 0, block * R, N0
    else:  # noqa: RET505
        which = (block >= second).to(tl.int32) + (block >= third).to(tl.int32)
        first = (block - tl.where(which == 0, 0, tl.where(which == 1, second, third))) * R
        return which, first, tl.where(which == 0, N0, tl.where(which == 1, N1, N2))


@triton.jit
def finished(y, up, Residual, at, live, KIND: tl.constexpr, GATED: tl.constexpr):
    if KIND is not None:
        y = activated(y, KIND, False)
    if GATED:
        y *= up
    if Residual is not None:
        y += tl.load(Residual + at, live, 0.0).to(tl.float32)
    return y


@triton.jit
def vector_kernel(
    X, Gain, Shift, eps, offset, Chosen, W0, W1, W2, B0, B1, B2, Y0, Y1, Y2, Residual,
    ROWS: tl.constexpr, N0: tl.constexpr, N1: tl.constexpr, N2: tl.constexpr, K: tl.constexpr,
    KIND: tl.constexpr, GATED: tl.constexpr, WIDTH: tl.constexpr, R: tl.constexpr,
    CENTRED: tl.constexpr, EXPERTS: tl.constexpr, EXPERT_STRIDE: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    """A block holds R whole rows of a weight in registers. Blocks that share them run together."""
    row = tl.program_id(0) % ROWS
    which, first, n = locate(tl.program_id(0) // ROWS, N0, N1, N2, R)
    outputs, at = first + tl.arange(0, R), tl.arange(0, WIDTH)[None, :]
    start, live = first.to(tl.int64) * K, outputs < n
    if Chosen is not None:
        wait(EARLY)
        start += (tl.load(Chosen + row).to(tl.int64) + EXPERTS) % EXPERTS * EXPERT_STRIDE
    where, inside = start + (tl.arange(0, R)[:, None] * K + at), live[:, None] & (at < K)
    policy: tl.constexpr = "evict_first" if ROWS == 1 else ""
    w = tl.load(pick(which, W0, W1, W2) + where, inside, 0.0, eviction_policy=policy)
    if GATED:
        w_up = tl.load(W1 + where, inside, 0.0, eviction_policy=policy)
    y, up = tl.zeros((R,), tl.float32), tl.zeros((R,), tl.float32)
    if B0 is not None:
        y += tl.load(pick(which, B0, B1, B2) + outputs, live, 0.0).to(tl.float32)
        if GATED:
            up += tl.load(B1 + outputs, live, 0.0).to(tl.float32)
    gain, shift = offset + load_row(Gain, at, K), load_row(Shift, at, K)
    if Chosen is None:
        wait(EARLY)
    x = load_row(X + row * K, at, K)
    if CENTRED is not None:
        x = normed(x, at, gain, shift, eps, K, CENTRED)
    y += tl.sum(w.to(tl.float32) * x, 1)
    if GATED:
        up += tl.sum(w_up.to(tl.float32) * x, 1)
    y = finished(y, up, Residual, row * n + outputs, live, KIND, GATED)
    tl.store(pick(which, Y0, Y1, Y2) + row * n + outputs, y, live)


@triton.jit
def prefetch(W, wanted):
    text: tl.constexpr = "{ .reg .pred p; setp.ne.s32 p, $2, 0; @p prefetch.global.L2 [$1]; }"
    tl.inline_asm_elementwise(text, "=r,l,r", [W, wanted.to(tl.int32)], tl.int32, False, 1)


@triton.jit(do_not_specialize=["rows"])
def tile_kernel(
    X, Partial, Arrived, rows, W0, W1, W2, B0, B1, B2, Y0, Y1, Y2, Residual,
    N0: tl.constexpr, N1: tl.constexpr, N2: tl.constexpr, K: tl.constexpr,
    KIND: tl.constexpr, GATED: tl.constexpr, STRIDE_N: tl.constexpr, STRIDE_K: tl.constexpr,
    M: tl.constexpr, R: tl.constexpr, DEPTH: tl.constexpr, SPLITS: tl.constexpr,
    LINES: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    """wgmma takes 64 rows and few columns, so it is the transpose that is computed."""
    block, split = tl.program_id(0), tl.program_id(1)
    which, first, n = locate(block, N0, N1, N2, R)
    outputs, row = first + tl.arange(0, R)[:, None], tl.arange(0, M)[None, :]
    span: tl.constexpr = (K + DEPTH * SPLITS - 1) // (DEPTH * SPLITS) * DEPTH
    where = outputs.to(tl.int64) * STRIDE_N
    W = pick(which, W0, W1, W2)
    if EARLY and STRIDE_K == 1:
        lines = split * span + tl.arange(0, LINES)[None, :] * (
            1024 // W0.dtype.element_ty.primitive_bitwidth
        )
        prefetch(W + where + lines, (outputs < n) & (lines < K))
        if GATED:
            prefetch(W1 + where + lines, (outputs < n) & (lines < K))
    wait(EARLY)
    y, up = tl.zeros((R, M), tl.float32), tl.zeros((R, M), tl.float32)
    for start in range(0, span, DEPTH):
        at = split * span + start + tl.arange(0, DEPTH)
        x = tl.load(X + row * K + at[:, None], (row < rows) & (at[:, None] < K), 0.0)
        tile, inside = where + at[None, :] * STRIDE_K, (outputs < n) & (at[None, :] < K)
        y = tl.dot(tl.load(W + tile, inside, 0.0), x, y, input_precision="ieee")
        if GATED:
            up = tl.dot(tl.load(W1 + tile, inside, 0.0), x, up, input_precision="ieee")
    if SPLITS > 1:  # the last block to arrive adds the parts, always in one order
        parts = Partial + block * (SPLITS * 2 * R * M) + tl.arange(0, R)[:, None] * M + row
        tl.store(parts + split * (2 * R * M), y)
        if GATED:
            tl.store(parts + split * (2 * R * M) + R * M, up)
        tl.debug_barrier()
        if tl.atomic_add(Arrived + block, 1, sem="acq_rel") < SPLITS - 1:
            return
        tl.store(Arrived + block, 0)
        y, up = tl.zeros((R, M), tl.float32), tl.zeros((R, M), tl.float32)
        for each in tl.static_range(SPLITS):
            y += tl.load(parts + each * (2 * R * M), cache_modifier=".cg")
            if GATED:
                up += tl.load(parts + each * (2 * R * M) + R * M, cache_modifier=".cg")
    live = (outputs < n) & (row < rows)
    if B0 is not None:
        y += tl.load(pick(which, B0, B1, B2) + outputs, outputs < n, 0.0).to(tl.float32)
        if GATED:
            up += tl.load(B1 + outputs, outputs < n, 0.0).to(tl.float32)
    y = finished(y, up, Residual, row * n + outputs, live, KIND, GATED)
    tl.store(pick(which, Y0, Y1, Y2) + row * n + outputs, y, live)


def takes_vectors(rows: int, weight: Any) -> bool:
    """Only those have a norm in front. More rows would read the weight again, from the L2."""
    k = weight.shape[-1]
    return rows <= VECTOR_ROWS and k <= WIDEST_VECTOR and weight.stride()[-2:] == (k, 1)


def products(
    x: Any,
    weights: list[Any],
    biases: list[Any],
    norm: tuple[Any, ...] | None = None,
    kind: str | None = None,
    residual: Any = None,
    chosen: Any = None,
) -> list[Any]:
    """With an activation's `kind`, a second weight is a gate's other half.

    With `chosen`, each row has the weights of that expert.
    """
    n, k = weights[0].shape[-2:]
    x, is_gated = x.reshape(-1, k).contiguous(), bool(kind) and len(weights) == 2
    sizes = [n] if is_gated else [each.shape[-2] for each in weights]
    outputs, card = [x.new_empty(len(x), each) for each in sizes], card_of(x.device)
    residual, chosen = (each if each is None else each.contiguous() for each in (residual, chosen))
    tensors = [*_three(weights), *_three(biases), *_three(outputs), residual]
    form = [*[*sizes, 0, 0][:3], k, kind, is_gated]

    def blocks(outputs_each: int) -> int:
        return sum(triton.cdiv(each, outputs_each) for each in sizes)

    if chosen is not None or takes_vectors(len(x), weights[0]):
        gain, shift, eps, is_centred, offset = norm or (None, None, 0.0, None, 0.0)
        width = triton.next_power_of_2(k)
        row_bytes = width * x.element_size() * (1 + is_gated)
        r = min(max(VECTOR_BYTES // row_bytes, 1), 32)
        while r > 1 and blocks(r) * len(x) < VECTOR_BLOCKS_PER_SM * card.multiprocessors:
            r //= 2
        experts = (1, 0) if chosen is None else (len(weights[0]), weights[0].stride(0))
        vector_kernel[(blocks(r) * len(x),)](
            x, gain, shift, eps, offset, chosen, *tensors,
            len(x), *form, width, r, is_centred, *experts,
            num_warps=4 if width <= 2048 else 8 if width <= 16384 else 16, **early(x),
        )  # fmt: skip
        return outputs

    m, tiles = max(triton.next_power_of_2(len(x)), 16), blocks(_TILE_N)
    stage_rows = _TILE_N * (1 + is_gated) + m
    tile_bytes = min(TILE_BYTES, triton.next_power_of_2(_SHARED_BYTES // (4 * stage_rows) + 1) // 2)
    depth = tile_bytes // x.element_size()
    splits = max(min(TILE_BLOCKS_PER_SM * card.multiprocessors // tiles, k // (2 * depth), 8), 1)
    partial = x.new_empty(
        tiles * splits * 2 * _TILE_N * m if splits > 1 else 1, dtype=torch.float32
    )
    tile_kernel[tiles, splits](
        x, partial, _arrivals(x.device), len(x), *tensors, *form, *weights[0].stride(),
        m, _TILE_N, depth, splits, PREFETCHED_BYTES // 128,
        num_warps=4, num_stages=min(_SHARED_BYTES // (stage_rows * tile_bytes), 6), **early(x),
    )  # fmt: skip
    return outputs


def _three(tensors: list[Any]) -> list[Any]:
    return [*tensors, tensors[0], tensors[0]][:3]


@cache
def _arrivals(device: Any) -> Any:
    """A count for each tile that is split, which each kernel leaves at zero."""
    count = TILE_BLOCKS_PER_SM * card_of(device).multiprocessors
    return torch.zeros(count, dtype=torch.int32, device=device)
