"""LayerNorm or RMSNorm, with the sum before it. A block holds whole rows in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

NORM_TILE = 2048  # tune: 1024..8192 x2; the elements of a block, unless one row has more
WIDEST = 16384


@triton.jit(do_not_specialize=["count"])
def _norm(
    x, residual, gain, bias, total, y, count,
    EPS: tl.constexpr, IS_CENTRED: tl.constexpr, OFFSET: tl.constexpr,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, COLUMNS)[None, :]
    at, inside = rows * WIDTH + columns, (rows < count) & (columns < WIDTH)
    values = tl.load(x + at, inside, 0).to(tl.float32)
    if residual is not None:
        added = (values + tl.load(residual + at, inside, 0)).to(y.dtype.element_ty)
        if total is not None:
            tl.store(total + at, added, inside)
        values = added.to(tl.float32)
    if IS_CENTRED:
        values = tl.where(columns < WIDTH, values - tl.sum(values, 1)[:, None] / WIDTH, 0)
    values *= tl.rsqrt(tl.sum(values * values, 1)[:, None] / WIDTH + EPS)
    if gain is not None:
        values *= tl.load(gain + columns, columns < WIDTH).to(tl.float32) + OFFSET
    if bias is not None:
        values += tl.load(bias + columns, columns < WIDTH).to(tl.float32)
    tl.store(y + at, values, inside)


def fused_norm(
    x: Tensor, gain: Tensor | None, bias: Tensor | None, eps: float, is_centred: bool,
    offset: float = 0.0, residual: Tensor | None = None, keeps_sum: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:  # fmt: skip
    """`patterns.normed` of `x + residual`. With `keeps_sum` it returns that, and then the sum."""
    y = torch.empty_like(x)  # the rows may lie in any order, as those of transposed heads do
    is_alike = y.stride() == x.stride() == (x if residual is None else residual).stride()
    if not is_alike or x.stride(-1) != 1:
        x, y = x.contiguous(), x.new_empty(x.shape)
        residual = None if residual is None else residual.contiguous()
    total = torch.empty_like(y) if keeps_sum else None
    gain, bias = (None if each is None else each.contiguous() for each in (gain, bias))
    width = x.shape[-1]
    count, columns = x.numel() // width, 1 << (width - 1).bit_length()
    rows = max(1, NORM_TILE // columns)
    _norm[(-(-count // rows),)](
        x, residual, gain, bias, total, y, count, eps, is_centred, offset, width, rows, columns,
        num_warps=max(4, columns // 1024),
    )  # fmt: skip
    return (y, total) if keeps_sum else y
