"""RMSNorm and LayerNorm of a few rows."""

from __future__ import annotations

from typing import Any

import torch
import triton
import triton.language as tl

from .launching import early, wait


@triton.jit
def load_row(X, at, K: tl.constexpr):
    return 0.0 if X is None else tl.load(X + at, at < K, 0.0).to(tl.float32)


@triton.jit
def normed(x, at, gain, shift, eps, K: tl.constexpr, CENTRED: tl.constexpr):
    """Along the last axis, where `x` is zero from K on."""
    if CENTRED:
        x = tl.where(at < K, x - tl.sum(x, -1, keep_dims=True) / K, 0.0)
    return x * tl.rsqrt(tl.sum(x * x, -1, keep_dims=True) / K + eps) * gain + shift


@triton.jit
def norm_kernel(
    X, Gain, Shift, Residual, Y, eps, offset,
    K: tl.constexpr, WIDTH: tl.constexpr, CENTRED: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    row, at = tl.program_id(0) * K, tl.arange(0, WIDTH)
    gain, shift = offset + load_row(Gain, at, K), load_row(Shift, at, K)
    wait(EARLY)
    y = normed(load_row(X + row, at, K), at, gain, shift, eps, K, CENTRED)
    if Residual is not None:
        y += load_row(Residual + row, at, K)
    tl.store(Y + row + at, y, at < K)


def norm(x: Any, how: tuple[Any, ...], residual: Any) -> Any:
    gain, shift, eps, is_centred, offset = how
    x, k = x.contiguous(), x.shape[-1]
    residual = residual if residual is None else residual.contiguous()
    y, width = torch.empty_like(x), triton.next_power_of_2(k)
    norm_kernel[(x.numel() // k,)](
        x, gain, shift, residual, y, eps, offset, k, width, is_centred,
        num_warps=min(max(width // 256, 1), 16), **early(x),
    )  # fmt: skip
    return y
