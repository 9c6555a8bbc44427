"""Attention for one new token. A block reads a part of one KV head, for all its query heads."""

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

TILE_BYTES = 32768  # tune: 8192..32768 x2
STAGES = 3  # tune: 2..4
WARPS = 4  # tune: 2..8 x2
CARD = torch.cuda.get_device_properties()
# From Hopper on, a kernel may be launched while the one before it runs, and then wait for it.
EARLY = CARD.major >= 9


@triton.jit
def launch_dependents_if(condition):
    text: tl.constexpr = (
        "{ .reg .pred p; setp.ne.s32 p, $1, 0; @p griddepcontrol.launch_dependents; }"
    )
    tl.inline_asm_elementwise(text, "=r,r", [condition.to(tl.int32)], tl.int32, False, 1)


@triton.jit(do_not_specialize=["context", "span"])
def attend(
    q, k, v, out, q_batch, kv_batch, kv_head, context, scale, span, sums,
    GROUP: tl.constexpr, DIM: tl.constexpr, TILE: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    if EARLY:
        gdc_wait()
    head, batch = tl.program_id(0), tl.program_id(1).to(tl.int64)
    part, parts, begin, end = 0, 1, 0, context
    if span is not None:
        part, parts = tl.program_id(2), tl.num_programs(2)
        begin, end = part * span, tl.minimum(context, (part + 1) * span)
    # A tensor core takes 16 rows, so the group's heads are padded.
    rows, dims, places = tl.arange(0, 16), tl.arange(0, DIM), tl.arange(0, TILE)[:, None]
    real = rows < GROUP
    q += batch * q_batch + head * GROUP * DIM
    query = tl.load(q + rows[:, None] * DIM + dims, real[:, None], 0)
    cache = batch * kv_batch + head * kv_head + places * DIM + dims
    top, mass = tl.full((16,), -float("inf"), tl.float32), tl.zeros((16,), tl.float32)
    total = tl.zeros((16, DIM), tl.float32)
    for start in range(begin, end, TILE):
        keys = tl.load(k + start * DIM + cache, start + places < context, 0)
        values = tl.load(v + start * DIM + cache, start + places < context, 0)
        if EARLY:  # the next kernel's prefetch then fills the gap between the two
            launch_dependents_if(start + 2 * TILE >= end)
        scores = tl.dot(query, keys.T, input_precision="ieee") * scale
        scores = tl.where(start + tl.arange(0, TILE) < context, scores, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1))
        powers, fade = tl.exp2(scores - higher[:, None]), tl.exp2(top - higher)
        total *= fade[:, None]
        total = tl.dot(powers.to(values.dtype), values, total, input_precision="ieee")
        top, mass = higher, mass * fade + tl.sum(powers, 1)
    slot = ((batch * tl.num_programs(0) + head) * GROUP + rows) * parts + part
    tl.store(out + slot[:, None] * DIM + dims, total / mass[:, None], real[:, None])
    if span is not None:
        tl.store(sums + slot, top + tl.log2(mass), real)


@triton.jit(do_not_specialize=["parts"])
def join(partial, sums, y, parts, MOST: tl.constexpr, DIM: tl.constexpr, EARLY: tl.constexpr):
    """Weighs each part's result by its sum of powers, of which `sums` has the logarithm."""
    if EARLY:
        gdc_launch_dependents()
        gdc_wait()
    head, each, dims = tl.program_id(0), tl.arange(0, MOST), tl.arange(0, DIM)
    slots = head * parts + each
    logs = tl.load(sums + slots, each < parts, -float("inf"))
    results = tl.load(partial + slots[:, None] * DIM + dims, each[:, None] < parts, 0)
    weights = tl.exp2(logs - tl.max(logs))
    tl.store(y + head * DIM + dims, tl.sum(results * weights[:, None], 0) / tl.sum(weights))


def run(q, k, v):
    (batch, heads, dim), (_, kv_heads, context, _) = q.shape, k.shape
    # Slices of a longer cache, or of a projection, are read where they lie.
    if q.stride()[1:] != (dim, 1) or k.stride()[2:] != (dim, 1) or k.stride() != v.stride():
        q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    tile = TILE_BYTES // (dim * q.element_size())
    # A small batch would leave most SMs idle, so its context is split.
    most = max(1, CARD.multi_processor_count // kv_heads)
    span = triton.cdiv(context, tile * max(1, most // batch)) * tile
    parts = triton.cdiv(context, span)
    out = y = q.new_empty(q.shape)
    split = None, None
    if parts > 1:
        out = q.new_empty(batch, heads, parts, dim, dtype=torch.float32)
        sums = q.new_empty(batch, heads, parts, dtype=torch.float32)
        split = span, sums
    scale = 1.4426950408889634 * dim**-0.5  # with log2(e), for the hardware's exp2
    attend[kv_heads, batch, parts](
        q, k, v, out, q.stride(0), *k.stride()[:2], context, scale, *split,
        heads // kv_heads, dim, tile, EARLY,
        num_stages=STAGES, num_warps=WARPS, launch_pdl=EARLY,
    )  # fmt: skip
    if parts > 1:
        join[(batch * heads,)](
            out, sums, y, parts, triton.next_power_of_2(most), dim, EARLY, launch_pdl=EARLY
        )
    return y
