"""The backward pass of `activation(gate) * up`, which also gives that product again."""

from __future__ import annotations

from typing import Any

import triton
import triton.language as tl

from ...forward.kernels.epilogue import activated, with_gaps

SLOPES = frozenset(("gelu", "gelu_tanh", "quick_gelu", "silu", "relu_squared", "relu"))
GATE_TILE = 2048  # tune: 1024, 2048, 4096


@triton.jit
def _slope(x, KIND: tl.constexpr):
    """It is spelt as the activation is, so that the compiler finds what the two share."""
    if KIND == "gelu":
        slope = 0.5 + 0.5 * tl.erf(x * 0.7071067811865476)
        slope += x * 0.3989422804014327 * tl.exp(-0.5 * x * x)
    elif KIND == "gelu_tanh":
        share = tl.sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x * x))
        slope = share + x * share * (1 - share) * (1.5957691216057308 + 0.21406444881780075 * x * x)
    elif KIND == "quick_gelu":
        share = tl.sigmoid(1.702 * x)
        slope = share + 1.702 * x * share * (1 - share)
    elif KIND == "silu":
        share = tl.sigmoid(x)
        slope = share + x * share * (1 - share)
    elif KIND == "relu_squared":
        slope = tl.where(x < 0, 0.0, 2 * x)
    else:
        tl.static_assert(KIND == "relu")
        slope = tl.where(x <= 0, 0.0, 1.0)
    return slope


@triton.jit(do_not_specialize=["rows"])
def _gate_backward(
    gates, gate_gap, ups, up_gap, dys, d_gates, d_ups, ys, rows,
    KIND: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    blocks: tl.constexpr = (WIDTH + BLOCK - 1) // BLOCK
    row = (tl.program_id(0) // blocks).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)[None, :]
    at, inside = row * WIDTH + columns, (row < rows) & (columns < WIDTH)
    gate = tl.load(gates + at + row * gate_gap, inside).to(tl.float32)
    dy = tl.load(dys + at, inside).to(tl.float32)
    up = 1.0
    if ups is not None:
        up = tl.load(ups + at + row * up_gap, inside).to(tl.float32)
    value, slope = activated(gate, KIND, False), _slope(gate, KIND)
    tl.store(d_gates + at, dy * up * slope, inside)
    if ups is not None:
        tl.store(d_ups + at, dy * value, inside)
    if ys is not None:
        tl.store(ys + at, value * up, inside)


def gate_backward(
    gate: Any, up: Any, dy: Any, kind: str, *, with_output: bool
) -> tuple[Any, Any, Any]:
    """The output, and the gradients of the gate and of `up`, which may be None."""
    wanted = with_output, True, up is not None
    y, d_gate, d_up = (gate.new_empty(gate.shape) if each else None for each in wanted)
    width, rows = gate.shape[-1], gate.numel() // gate.shape[-1]
    # The largest block that wastes at most an eighth of its lanes.
    blocks = (GATE_TILE >> n for n in range(5))
    block = next((each for each in blocks if -width % each * 8 <= width), GATE_TILE >> 5)
    _gate_backward[(triton.cdiv(rows, GATE_TILE // block) * triton.cdiv(width, block),)](
        *with_gaps(gate), *((None, 0) if up is None else with_gaps(up)), dy, d_gate, d_up, y,
        rows, kind, width, GATE_TILE // block, block, num_warps=8 if GATE_TILE > 1024 else 4,
    )  # fmt: skip
    return y, d_gate, d_up
