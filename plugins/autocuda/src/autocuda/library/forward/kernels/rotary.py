"""A rotary embedding in one pass, where PyTorch takes five."""

import torch
import triton
import triton.language as tl
from torch import Tensor

ROTARY_PAIRS = 1024  # tune: 512..2048 x2; to a block


@triton.jit
def _start(tensor, strides, rows, second, third):
    outer, inner = (rows // third).to(tl.int64), (rows % third).to(tl.int64)
    return tensor + outer // second * strides[0] + outer % second * strides[1] + inner * strides[2]


@triton.jit(do_not_specialize=["count", "second", "third"])
def _rotary(
    x, cos, sin, y, x_strides, table_strides, y_strides, count, second, third,
    WIDTH: tl.constexpr, HALF: tl.constexpr, IS_INTERLEAVED: tl.constexpr,
    IS_BACKWARD: tl.constexpr, ROWS: tl.constexpr, PAIRS: tl.constexpr,
):  # fmt: skip
    rows, pairs = (
        tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None],
        tl.arange(0, PAIRS)[None, :],
    )
    x, y = _start(x, x_strides, rows, second, third), _start(y, y_strides, rows, second, third)
    cos = _start(cos, table_strides, rows, second, third)
    sin = _start(sin, table_strides, rows, second, third)
    low = 2 * pairs if IS_INTERLEAVED else pairs
    high, inside = low + (1 if IS_INTERLEAVED else HALF), (rows < count) & (pairs < HALF)
    a, b = tl.load(x + low, inside).to(tl.float32), tl.load(x + high, inside).to(tl.float32)
    from_b, from_a = -tl.load(sin + low, inside).to(tl.float32), tl.load(sin + high, inside)
    if IS_BACKWARD:
        from_a, from_b = from_b, from_a
    tl.store(y + low, a * tl.load(cos + low, inside) + b * from_b, inside)
    tl.store(y + high, b * tl.load(cos + high, inside) + a * from_a, inside)
    for first in range(2 * HALF, WIDTH, PAIRS):  # the columns that do not turn
        is_left = (rows < count) & (first + pairs < WIDTH)
        tl.store(y + first + pairs, tl.load(x + first + pairs, is_left), is_left)


def fused_rotary(
    x: Tensor, cos: Tensor, sin: Tensor, is_interleaved: bool, is_backward: bool = False
) -> Tensor:
    """`patterns.rotated`, for an `x` with four axes, or else the gradient of its input."""
    x = x if x.stride(-1) == 1 else x.contiguous()
    cos, sin = (each.contiguous().expand(*x.shape[:-1], -1) for each in (cos, sin))
    y, half, count = torch.empty_like(x), cos.shape[-1] // 2, x.numel() // x.shape[-1]
    pairs = 1 << (half - 1).bit_length()
    rows = max(1, ROTARY_PAIRS // pairs)
    _rotary[(-(-count // rows),)](
        x, cos, sin, y, x.stride()[:3], cos.stride()[:3], y.stride()[:3], count, *x.shape[1:3],
        x.shape[3], half, is_interleaved, is_backward, rows, pairs,
    )  # fmt: skip
    return y
