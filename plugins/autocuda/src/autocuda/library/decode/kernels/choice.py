"""The greedy choice of a token, with the rules for stopping."""

from __future__ import annotations

from typing import Any

import torch
import triton
import triton.language as tl

from .launching import early, wait

_BLOCK = 2048


@triton.jit(do_not_specialize_on_alignment=["Slot"])
def best_kernel(
    Logits, IsStop, Slot, MinLength, Best, Where,
    N: tl.constexpr, BLOCK: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    at = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    wait(EARLY)
    too_few = tl.load(MinLength) - tl.load(Slot) - 1
    is_barred = tl.where(tl.load(IsStop + at, at < N, 0) != 0, too_few, 0) > 0
    scores = tl.load(Logits + tl.program_id(0) * N + at, at < N, float("-inf")).to(tl.float32)
    scores = tl.where(scores != scores, float("inf"), scores)  # argmax takes the first NaN
    best, where = tl.max(tl.where(is_barred, float("-inf"), scores), 0, return_indices=True)
    own = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
    tl.store(Best + own, best)
    tl.store(Where + own, tl.program_id(1) * BLOCK + where)


@triton.jit(do_not_specialize_on_alignment=["Slot"])
def choice_kernel(
    Best, Where, IsStop, Slot, Pad, IsDone, Newest, Tokens, capacity,
    BLOCKS: tl.constexpr, WIDTH: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    row, at = tl.program_id(0), tl.arange(0, WIDTH)
    wait(EARLY)
    is_done = tl.load(IsDone + row) != 0
    block = tl.argmax(tl.load(Best + row * BLOCKS + at, at < BLOCKS, float("-inf")), 0)
    token = tl.where(is_done, tl.load(Pad), tl.load(Where + row * BLOCKS + block).to(tl.int64))
    tl.store(Newest + row, token)
    tl.store(Tokens + row * capacity + tl.load(Slot) + 1, token)
    tl.store(IsDone + row, is_done | (tl.load(IsStop + token) != 0))


def choose_greedily(logits: Any, slot: Any, now: Any) -> None:
    """`now` is the `Sequences`. The first of equals wins."""
    (batch, n), blocks = logits.shape, triton.cdiv(logits.shape[1], _BLOCK)
    best, where = (logits.new_empty(batch, blocks, dtype=e) for e in (torch.float32, torch.int32))
    best_kernel[batch, blocks](
        logits.contiguous(), now.is_stop, slot, now.min_length, best, where, n, _BLOCK,
        **early(slot),
    )  # fmt: skip
    choice_kernel[(batch,)](
        best, where, now.is_stop, slot, now.pad, now.is_done, now.newest, now.tokens,
        now.tokens.shape[1], blocks, triton.next_power_of_2(blocks), num_warps=1, **early(slot),
    )  # fmt: skip
