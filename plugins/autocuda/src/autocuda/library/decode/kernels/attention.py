"""One new token is normed, rotated and written to the cache, and attends to it."""

from __future__ import annotations

from typing import Any

import torch
import triton
import triton.language as tl

from ...cards import card_of
from .launching import early, wait
from .norm import load_row

TILE_BYTES = 32768  # tune: 8192, 16384, 32768
WARPS = 8  # tune: 4, 8
WIDEST_HEAD, LARGEST_GROUP = 256, 32
_LOWEST = tl.constexpr(-1e30)  # finite, so that a tile with no key in sight gives no NaN


@triton.jit
def turned(X, live, d, partner, gain, partners_gain, cos, sin, eps, D: tl.constexpr):
    """`sin` has the sign that the partner gets."""
    x = tl.load(X + d, live, 0.0).to(tl.float32)
    other = tl.load(X + partner, live, 0.0).to(tl.float32)
    y = x * gain * cos + other * partners_gain * sin
    if eps is not None:
        y *= tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) / D + eps)
    return y.to(X.dtype.element_ty)


@triton.jit
def load_bias(Mask, t, live):
    if Mask.dtype.element_ty == tl.int1:
        return tl.where(tl.load(Mask + t, live, 0) != 0, 0.0, float("-inf"))
    else:  # noqa: RET505
        return tl.where(live, tl.load(Mask + t, live, 0.0).to(tl.float32), float("-inf"))


@triton.jit
def load_tile(Keys, Values, Mask, start, slot, d, D: tl.constexpr, T: tl.constexpr):
    t = start + tl.arange(0, T)
    where, live = t[:, None] * D + d, (t[:, None] < slot) & (d < D)
    keys, values = tl.load(Keys + where, live, 0.0), tl.load(Values + where, live, 0.0)
    return keys, values, load_bias(Mask, t, t < slot)


@triton.jit
def attend(q, keys, values, bias, scale, top, total, out):
    score = tl.dot(q, keys.T, input_precision="ieee") * scale + bias[None, :]
    new_top = tl.maximum(top, tl.max(score, 1, keep_dims=True))
    weight, fade = tl.exp(score - new_top), tl.exp(top - new_top)
    out = tl.dot(weight.to(values.dtype), values, out * fade, input_precision="ieee")
    return new_top, total * fade + tl.sum(weight, 1, keep_dims=True), out


# Each step of a graph has its own part of these, and a capture must find its kernel compiled.
@triton.jit(do_not_specialize_on_alignment=["Slot", "Mask", "Cos", "Sin"])
def attention_kernel(
    Q, K, V, Keys, Values, Slot, Mask, Cos, Sin, QGain, KGain, Out, Partial,
    q_stride, k_stride, v_stride, mask_stride, angle_stride, capacity, scale, eps, offset,
    KV: tl.constexpr, GROUP: tl.constexpr, D: tl.constexpr, TURNED: tl.constexpr,
    INTERLEAVED: tl.constexpr, G: tl.constexpr, WIDTH: tl.constexpr, T: tl.constexpr,
    SPLIT: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    """A block has the heads that share a head of the cache, as the rows of a product."""
    row, head, split = tl.program_id(0) // KV, tl.program_id(0) % KV, tl.program_id(1)
    g, d = tl.arange(0, G)[:, None], tl.arange(0, WIDTH)[None, :]
    Keys += tl.program_id(0).to(tl.int64) * capacity * D
    Values += tl.program_id(0).to(tl.int64) * capacity * D
    Mask += row * mask_stride
    slot = tl.load(Slot).to(tl.int32)
    keys, values, bias = load_tile(Keys, Values, Mask, split * T, slot, d, D, T)
    own_bias = load_bias(Mask, slot, split == 0)
    partner, cos, sin = d, 1.0, 0.0
    if Cos is not None:
        is_first = d % 2 == 0 if INTERLEAVED else d < TURNED // 2
        apart: tl.constexpr = 1 if INTERLEAVED else TURNED // 2
        partner = tl.where(d < TURNED, tl.where(is_first, d + apart, d - apart), d)
        cos = tl.load(Cos + row * angle_stride + d, d < TURNED, 1.0).to(tl.float32)
        sin = load_row(Sin + row * angle_stride, d, TURNED) * tl.where(is_first, -1.0, 1.0)
    q_gain, q_other = offset + load_row(QGain, d, D), offset + load_row(QGain, partner, D)
    k_gain, k_other = offset + load_row(KGain, d, D), offset + load_row(KGain, partner, D)
    wait(EARLY)

    live = (g < GROUP) & (d < D)
    Q += row * q_stride + head * GROUP * D
    q = turned(Q + g * D, live, d, partner, q_gain, q_other, cos, sin, eps, D)
    k = turned(K + row * k_stride + head * D, d < D, d, partner, k_gain, k_other, cos, sin, eps, D)
    v = tl.load(V + row * v_stride + head * D + d, d < D, 0.0)
    if split == 0:
        tl.store(Keys + slot * D + d, k, d < D)
        tl.store(Values + slot * D + d, v, d < D)
    own = tl.sum(q.to(tl.float32) * k.to(tl.float32), 1, keep_dims=True) * scale + own_bias
    top = tl.maximum(own, _LOWEST)
    total = tl.exp(own - top)
    top, total, out = attend(q, keys, values, bias, scale, top, total, total * v.to(tl.float32))
    start = (split + tl.num_programs(1)) * T
    while start < slot:
        keys, values, bias = load_tile(Keys, Values, Mask, start, slot, d, D, T)
        top, total, out = attend(q, keys, values, bias, scale, top, total, out)
        start += tl.num_programs(1) * T
    heads = tl.program_id(0) * GROUP + g
    if SPLIT:
        Partial += (heads * tl.num_programs(1) + split) * (WIDTH + 2)
        tl.store(Partial + d, out, g < GROUP)
        tl.store(Partial + WIDTH, top, g < GROUP)
        tl.store(Partial + WIDTH + 1, total, g < GROUP)
    else:
        tl.store(Out + heads * D + d, out / total, live)


@triton.jit
def join_kernel(
    Partial, Out, D: tl.constexpr, WIDTH: tl.constexpr, SPLITS: tl.constexpr, EARLY: tl.constexpr
):
    head, d = tl.program_id(0), tl.arange(0, WIDTH)
    Partial += (head * SPLITS + tl.arange(0, SPLITS)) * (WIDTH + 2)
    wait(EARLY)
    top = tl.load(Partial + WIDTH)
    fade = tl.exp(top - tl.max(top, 0))
    out = tl.sum(tl.load(Partial[:, None] + d[None, :]) * fade[:, None], 0)
    tl.store(Out + head * D + d, out / tl.sum(tl.load(Partial + WIDTH + 1) * fade, 0), d < D)


def attention(
    new: list[Any],
    cache: list[Any],
    slot: Any,
    mask: Any,
    scale: float,
    rotary: tuple[Any, Any, bool] | None,
    norms: tuple[Any, Any, float, float] | None,
) -> Any:
    """`new` is the token's queries, keys and values. All else must be there before the step."""
    batch, kv, capacity, d = cache[0].shape
    q, k, v = (_rows(each, batch) for each in new)
    cos, sin, is_interleaved = rotary or (None, None, False)
    given, turned = (mask, cos, sin), cos.shape[-1] if rotary else 0
    mask = _rows(mask.expand(batch, 1, 1, capacity), batch)
    if rotary:
        cos, sin = (each.reshape(-1, turned).contiguous() for each in (cos, sin))
    pairs = zip(given, (mask, cos, sin), strict=True)
    is_there = all(old is None or old.data_ptr() == new.data_ptr() for old, new in pairs)
    q_gain, k_gain, eps, offset = norms or (None, None, None, 1.0)
    heads, width = q.shape[1] // d, max(triton.next_power_of_2(d), 16)
    tile = min(max(TILE_BYTES // (width * q.element_size()), 16), 256)
    # A second kernel costs about as much as a second tile.
    wanted = min(capacity // (2 * tile), 2 * card_of(q.device).multiprocessors // (batch * kv), 32)
    splits = triton.next_power_of_2(max(wanted, 1) + 1) // 2
    out = q.new_empty(batch, heads, 1, d)
    partial = q.new_empty(batch * heads, splits, width + 2, dtype=torch.float32)
    attention_kernel[batch * kv, splits](
        q, k, v, *cache, slot, mask, cos, sin, q_gain, k_gain, out, partial,
        q.stride(0), k.stride(0), v.stride(0), mask.stride(0),
        turned if rotary and len(cos) > 1 else 0, capacity, scale, eps, offset,
        kv, heads // kv, d, turned, is_interleaved,
        max(triton.next_power_of_2(heads // kv), 16), width, tile, splits > 1,
        num_warps=WARPS, **early(q) if is_there else {"EARLY": False},
    )  # fmt: skip
    if splits > 1:
        join_kernel[(batch * heads,)](partial, out, d, width, splits, **early(q))
    return out


def _rows(tensor: Any, batch: int) -> Any:
    rows = tensor.reshape(batch, -1)
    return rows if rows.stride(1) == 1 else rows.contiguous()
