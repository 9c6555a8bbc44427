"""The cross entropy of each row of logits, and its gradient, with no copy in float32."""

from __future__ import annotations

from typing import Any

import torch
import triton
import triton.language as tl

LOSS_BLOCK = 4096  # tune: 2048, 4096, 8192
LOSS_GRADIENT_BLOCK = 4096  # tune: 2048, 4096, 8192


@triton.jit(do_not_specialize=["ignored"])
def _losses(logits, labels, losses, statistics, ignored, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    logits += row * WIDTH
    label = tl.load(labels + row)
    counts = label != ignored
    # A finite start keeps a block of -inf from giving NaN.
    largest, total = tl.full([], -3.4028234e38, tl.float32), tl.full([], 0.0, tl.float32)
    if counts:
        for start in range(0, WIDTH, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            x = tl.load(logits + columns, columns < WIDTH, float("-inf")).to(tl.float32)
            higher = tl.maximum(largest, tl.max(x))
            total = total * tl.exp(largest - higher) + tl.sum(tl.exp(x - higher))
            largest = higher
    chosen = tl.load(logits + label, (label >= 0) & (label < WIDTH), float("nan")).to(tl.float32)
    log_total = tl.log(tl.where(counts, total, 1.0))
    tl.store(
        losses + row, tl.where(counts, largest, 0.0) - tl.where(counts, chosen, 0.0) + log_total
    )
    # The sum of the two would lose the small one's digits.
    tl.store(statistics + 2 * row, largest)
    tl.store(statistics + 2 * row + 1, log_total)


@triton.jit(do_not_specialize=["ignored"])
def _logits_gradient(
    logits, labels, statistics, incoming, out, ignored, first, count,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    blocks = tl.cdiv(count, BLOCK)
    row = (tl.program_id(0) // blocks).to(tl.int64)
    columns = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    label = tl.load(labels + row)
    counts = label != ignored
    is_read = columns < tl.where(counts, count, 0)
    x = tl.load(logits + row * WIDTH + first + columns, is_read, float("-inf"))
    shifted = x.to(tl.float32) - tl.load(statistics + 2 * row)
    chances = tl.exp(shifted - tl.load(statistics + 2 * row + 1))
    scale = tl.where(counts, tl.load(incoming + row), 0.0)  # a mean of no rows sends infinity
    is_chosen = columns == (label - first).to(tl.int32)
    gradient = tl.where(is_chosen, chances - 1, chances) * scale
    tl.store(out + row * count + columns, gradient, columns < count)


def losses_of(logits: Any, labels: Any, ignored: int) -> tuple[Any, Any]:
    """With the statistics that the gradient needs. A label out of range gives NaN."""
    rows, width = logits.shape
    losses = logits.new_empty(rows, dtype=torch.float32)
    statistics, block = losses.new_empty(rows, 2), min(LOSS_BLOCK, triton.next_power_of_2(width))
    with torch.cuda.device_of(logits):
        _losses[(rows,)](logits, labels, losses, statistics, ignored, width, block, num_warps=4)
    return losses, statistics


def logits_gradient(
    logits: Any, labels: Any, ignored: int, statistics: Any, incoming: Any, columns: slice
) -> Any:
    """For these columns alone. `incoming` is the gradient of each row's loss."""
    (rows, width), count = logits.shape, columns.stop - columns.start
    out = logits.new_empty(rows, count)
    block = min(LOSS_GRADIENT_BLOCK, triton.next_power_of_2(width))
    _logits_gradient[(rows * triton.cdiv(count, block),)](
        logits, labels, statistics, incoming, out, ignored, columns.start, count, width, block,
        num_warps=8,
    )  # fmt: skip
    return out
