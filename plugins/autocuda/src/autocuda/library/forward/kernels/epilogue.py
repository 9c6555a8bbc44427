"""The light steps after a product or a convolution, in that kernel or in one pass of their own.

`Steps` names those that there are. They run in this order, in float32:

    bias; mean, variance, gain, shift and eps, of a batch norm; activation; scale; up, which
    multiplies; residual; last, another activation

The kernels work on a tensor whose channels are last, and the result is that, permuted by `axes`.
`up` and `residual` are each such a permuted tensor and its own axes. The other tensors have a value
for each channel.
"""

from collections.abc import Sequence
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

Steps = dict[str, Any]

POINTWISE_TILE = 2048  # tune: 1024..8192 x2


@triton.jit
def activated(x, KIND: tl.constexpr, IS_NARROW: tl.constexpr):
    if KIND == "gelu" and IS_NARROW:
        # erf would take longer than the product. GELU is relu(x) - |x| P(Z > |x|), and this is a
        # fit of that tail's logarithm. It is off by under 3e-6, which 16 bits do not show.
        a = tl.abs(x)
        fit = (-0.000413401696 * a + 0.00680964267) * a - 0.0515096128
        fit = ((fit * a - 0.459947047) * a - 1.15096131) * a - 1
        x = tl.maximum(x, 0.0) - a * tl.exp2(fit)
    elif KIND == "gelu":
        x *= 0.5 + 0.5 * tl.erf(x * 0.7071067811865476)
    elif KIND == "gelu_tanh":
        x *= tl.sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x * x))
    elif KIND == "quick_gelu":
        x *= tl.sigmoid(1.702 * x)
    elif KIND == "silu":
        x *= tl.sigmoid(x)
    elif KIND == "hardswish":
        x *= tl.minimum(tl.maximum(x * (1 / 6) + 0.5, 0.0), 1.0)
    elif KIND != "":
        x = tl.where(x < 0, 0.0, x)  # unlike a maximum, it keeps a NaN
        if KIND == "relu_squared":
            x *= x
        elif KIND == "relu6":
            x = tl.where(x > 6, 6.0, x)
        else:
            tl.static_assert(KIND == "relu")
    return x


@triton.jit
def _channels(vector, columns, WIDTH: tl.constexpr):
    return tl.load(vector + columns, columns < WIDTH, 1).to(tl.float32)[None, :]


@triton.jit
def by_channel(
    values, columns, WIDTH: tl.constexpr, bias, mean, variance, gain, shift, scale,
    EPS: tl.constexpr, ACTIVATION: tl.constexpr, IS_NARROW: tl.constexpr,
):  # fmt: skip
    """The steps before `up`."""
    if bias is not None:
        values += _channels(bias, columns, WIDTH)
    if mean is not None:
        factor = tl.rsqrt(_channels(variance, columns, WIDTH) + EPS)
        if gain is not None:
            factor *= _channels(gain, columns, WIDTH)
        values = (values - _channels(mean, columns, WIDTH)) * factor
        if shift is not None:
            values += _channels(shift, columns, WIDTH)
    values = activated(values, ACTIVATION, IS_NARROW)
    if scale is not None:
        values *= _channels(scale, columns, WIDTH)
    return values


@triton.jit
def finish(
    values, y, rows, columns, count, WIDTH: tl.constexpr,
    bias, mean, variance, gain, shift, scale, up, up_gap, residual,
    EPS: tl.constexpr, ACTIVATION: tl.constexpr, LAST: tl.constexpr,
):  # fmt: skip
    """Takes a tile through the steps, and stores it. `rows` has 64 bits."""
    IS_NARROW: tl.constexpr = y.dtype.element_ty.primitive_bitwidth == 16
    at = rows[:, None] * WIDTH + columns[None, :]
    inside = (rows[:, None] < count) & (columns[None, :] < WIDTH)
    values = by_channel(
        values, columns, WIDTH, bias, mean, variance, gain, shift, scale, EPS, ACTIVATION, IS_NARROW
    )
    if up is not None:
        values *= tl.load(up + at + rows[:, None] * up_gap, inside).to(tl.float32)
    if residual is not None:
        values += tl.load(residual + at, inside).to(tl.float32)
    tl.store(y + at, activated(values, LAST, IS_NARROW), inside)


@triton.jit(do_not_specialize=["count"])
def _pointwise(
    x, gap, y, count, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    bias, mean, variance, gain, shift, scale, up, up_gap, residual,
    EPS: tl.constexpr, ACTIVATION: tl.constexpr, LAST: tl.constexpr,
):  # fmt: skip
    ACROSS: tl.constexpr = (WIDTH + COLUMNS - 1) // COLUMNS
    rows = (tl.program_id(0) // ACROSS).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) % ACROSS * COLUMNS + tl.arange(0, COLUMNS)
    inside = (rows[:, None] < count) & (columns[None, :] < WIDTH)
    values = tl.load(x + rows[:, None] * (WIDTH + gap) + columns[None, :], inside).to(tl.float32)
    finish(
        values, y, rows, columns, count, WIDTH,
        bias, mean, variance, gain, shift, scale, up, up_gap, residual, EPS, ACTIVATION, LAST,
    )  # fmt: skip


def with_gaps(x: Tensor) -> tuple[Tensor, int]:
    """Its rows, and the gap after each. Half of a wider tensor is read where it lies."""
    if x.is_contiguous():
        return x, 0
    rows = x.reshape(-1, x.shape[-1])
    rows = rows if rows.stride(1) == 1 else rows.contiguous()
    return rows, rows.stride(0) - rows.shape[1]


def _undone(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.permute([axes.index(n) for n in range(len(axes))]) if axes else x


def step_arguments(steps: Steps) -> list[Any]:
    """The last ones of `finish`."""
    names = "bias", "mean", "variance", "gain", "shift", "scale"
    vectors = [steps[name].contiguous() if name in steps else None for name in names]
    up = with_gaps(_undone(*steps["up"])) if "up" in steps else (None, 0)
    residual = _undone(*steps["residual"]).contiguous() if "residual" in steps else None
    kinds = steps.get("activation", ""), steps.get("last", "")
    return [*vectors, *up, residual, steps.get("eps", 0.0), *kinds]


def fused_pointwise(
    x: Tensor, steps: Steps, axes: Sequence[int] = (), reuses: bool = False
) -> Tensor:
    """The channels of `x` are its last axis. With `reuses`, it may overwrite `x`."""
    y = x if reuses and x.is_contiguous() else x.new_empty(x.shape)
    if steps or y is not x:
        width = x.shape[-1]
        # Few columns to a block leave few idle, and few values for each channel to load.
        columns = min(256, width & -width if width % 32 == 0 else 1 << (width - 1).bit_length())
        count, rows = x.numel() // width, POINTWISE_TILE // columns
        _pointwise[(-(-count // rows) * -(-width // columns),)](
            *with_gaps(x), y, count, width, rows, columns, *step_arguments(steps)
        )
    return y.permute(axes) if axes else y
