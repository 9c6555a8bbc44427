"""A norm's backward pass. The row is in registers anyway, so its output is had for one write."""

from __future__ import annotations

from typing import Any

import torch
import triton
import triton.language as tl

from ...cards import card_of

WIDEST_NORM = 8192  # a wider row would not fit in the registers
NORM_GRADIENT_TILE = 2048  # tune: 2048, 4096
NORM_PROGRAMS = 4  # tune: 2, 3, 4, 8; for each multiprocessor


@triton.jit(do_not_specialize=["rows"])
def _norm_backward(
    xs, gain, bias, dys, bypass, dxs, ys, partial, rows, eps,
    IS_CENTRED: tl.constexpr, OFFSET: tl.constexpr,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    columns = tl.arange(0, BLOCK)[None, :]
    in_row = columns < WIDTH
    scale = 1.0
    if gain is not None:
        scale = tl.load(gain + columns, in_row, 0.0).to(tl.float32) + OFFSET
    d_gain, d_bias = tl.zeros([ROWS, BLOCK], tl.float32), tl.zeros([ROWS, BLOCK], tl.float32)
    for tile in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        row = tl.cast(tile, tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
        at, inside = row * WIDTH + columns, (row < rows) & in_row
        x = tl.load(xs + at, inside, 0.0).to(tl.float32)
        dy = tl.load(dys + at, inside, 0.0).to(tl.float32)
        passed = 0.0
        if bypass is not None:
            passed = tl.load(bypass + at, inside, 0.0)
        scaled = dy * scale
        if IS_CENTRED:
            x = tl.where(in_row, x - tl.sum(x, 1, keep_dims=True) / WIDTH, 0.0)
            scaled -= tl.sum(scaled, 1, keep_dims=True) / WIDTH
        inverse = tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) / WIDTH + eps)
        unit = x * inverse
        along = tl.sum(unit * scaled, 1, keep_dims=True) / WIDTH
        tl.store(dxs + at, (scaled - unit * along) * inverse + passed, inside)
        d_gain += dy * unit
        d_bias += dy
        if ys is not None:
            y = unit * scale
            if bias is not None:
                y += tl.load(bias + columns, in_row, 0.0).to(tl.float32)
            tl.store(ys + at, y, inside)
    if partial is not None:
        own = partial + tl.program_id(0) * (1 if bias is None else 2) * WIDTH + columns
        tl.store(own, tl.sum(d_gain, 0, keep_dims=True), in_row)
        if bias is not None:
            tl.store(own + WIDTH, tl.sum(d_bias, 0, keep_dims=True), in_row)


def norm_backward(
    x: Any, gain: Any, bias: Any, dy: Any, bypass: Any,
    eps: float, is_centred: bool, offset: float, *, with_output: bool, with_weights: bool,
) -> tuple[Any, Any, Any, Any]:  # fmt: skip
    """The output, and the gradients of `x`, the gain and the bias. All have the layout of `x`.

    `bypass` is a gradient that reaches `x` another way. The weights' gradients are in float32.
    """
    width, block = x.shape[-1], triton.next_power_of_2(x.shape[-1])
    rows, tile_rows = x.numel() // width, max(1, NORM_GRADIENT_TILE // block)
    programs = min(triton.cdiv(rows, tile_rows), NORM_PROGRAMS * card_of(x.device).multiprocessors)
    dx, y = torch.empty_like(x), torch.empty_like(x) if with_output else None
    # Each program sums its own rows, as atomics would give other bits each time.
    shape = programs, 1 if bias is None else 2, width
    partial = x.new_empty(shape, dtype=torch.float32) if with_weights else None
    _norm_backward[(programs,)](
        x, gain, bias, dy, bypass, dx, y, partial, rows, eps, is_centred, offset,
        width, tile_rows, block, num_warps=8 if block <= 4096 else 16, num_stages=1,
    )  # fmt: skip
    d_gain, d_bias, *_ = *(partial.sum(0) if with_weights else ()), None, None
    return y, dx, d_gain, d_bias
