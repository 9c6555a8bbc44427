"""Attention under a mask of booleans, which skips the tiles that are hidden at either end of a row.

PyTorch turns such a mask into floats in each layer, and then computes every tile. Here it is
packed into bits once for all layers. A query that sees no key gives zeros.

The same kernel takes a mask of floats, such as a bias for each relative position, where it lies.
"""

import triton
import triton.language as tl
from torch import Tensor, int32, int64

QUERY_TILE = 64  # tune: 64, 128
ATTENTION_STAGES = 3  # tune: 2..4
KEYS = tl.constexpr(64)  # to a tile, and to a word of the mask
LOG2_E = tl.constexpr(1.4426950408889634)
FLOOR = tl.constexpr(-1e30)  # for a float's least value, which would overflow when it is scaled
LEAST_SCALE = 1e-6
WIDEST_HEAD = 128


@triton.jit(do_not_specialize=["heads", "queries", "keys", "by_row", "by_head", "by_query"])
def _pack(
    mask, words, spans, heads, queries, keys, by_row, by_head, by_query, by_key, M: tl.constexpr
):
    block, tiles, steps = tl.program_id(0).to(tl.int64), tl.cdiv(queries, M), tl.cdiv(keys, KEYS)
    rows, bits = (
        block % tiles * M + tl.arange(0, M)[:, None],
        tl.arange(0, KEYS)[None, :].to(tl.int64),
    )
    mask += block // tiles // heads * by_row + block // tiles % heads * by_head + rows * by_query
    first, end = steps, 0
    for step in range(steps):
        columns = step * KEYS + bits
        sees = tl.load(mask + columns * by_key, (rows < queries) & (columns < keys), 0) != 0
        word = tl.sum(sees.to(tl.int64) << bits, 1)
        tl.store(words + (block * steps + step) * M + tl.arange(0, M), word)
        is_seen = tl.max((word != 0).to(tl.int32)) > 0
        first, end = (
            tl.where(is_seen, tl.minimum(first, step), first),
            tl.where(is_seen, step + 1, end),
        )
    tl.store(spans + 2 * block, first)
    tl.store(spans + 2 * block + 1, end)


def packed_mask(mask: Tensor, queries: int, keys: int) -> tuple[Tensor, Tensor]:
    """Its bits, tile by tile, and for each row of tiles the span of those that have any."""
    mask = mask[(None,) * (4 - mask.dim())].expand(-1, -1, queries, keys)
    blocks = *mask.shape[:2], -(-queries // QUERY_TILE)
    words = mask.new_empty(*blocks, -(-keys // KEYS.value), QUERY_TILE, dtype=int64)
    spans = mask.new_empty(*blocks, 2, dtype=int32)
    _pack[(spans.numel() // 2,)](
        mask, words, spans, *mask.shape[1:], *mask.stride(), QUERY_TILE, num_warps=8
    )
    return words, spans


@triton.jit(do_not_specialize=["queries", "keys", "by_row", "by_head", "by_query"])
def _attention(
    q, k, v, y, q_strides, k_strides, v_strides, mask, spans, by_row, by_head, by_query,
    queries, keys,
    SCALE: tl.constexpr, HEADS: tl.constexpr, SHARING: tl.constexpr, WIDTH: tl.constexpr,
    M: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    tiles = tl.cdiv(queries, M)
    tile = tiles - 1 - tl.program_id(0) % tiles  # under a causal mask, the longest starts first
    row, head = (tl.program_id(0) // tiles // HEADS).to(tl.int64), tl.program_id(0) // tiles % HEADS
    head, rows = head.to(tl.int64), tile.to(tl.int64) * M + tl.arange(0, M)[:, None]
    bits, columns = tl.arange(0, KEYS), tl.arange(0, COLUMNS)[None, :]
    is_query = (rows < queries) & (columns < WIDTH)
    q += row * q_strides[0] + head * q_strides[1] + rows * q_strides[2]
    k += row * k_strides[0] + head // SHARING * k_strides[1] + columns
    v += row * v_strides[0] + head // SHARING * v_strides[1] + columns
    block = row * by_row + head * by_head
    if spans is None:
        mask += block + tile.to(tl.int64) * M * by_query
        first, end = 0, tl.cdiv(keys, KEYS)
    else:
        mask += (block + tile) * tl.cdiv(keys, KEYS) * M + tl.arange(0, M)
        first, end = tl.load(spans + 2 * (block + tile)), tl.load(spans + 2 * (block + tile) + 1)
    LATE: tl.constexpr = SCALE * LOG2_E if spans is None else 1.0  # what the scores still lack
    query = tl.load(q + columns, is_query, 0)
    # A thread's keys all agree in these two bits, so it shifts once and then tests constants.
    shift, own_bit = (bits & 6).to(tl.int64)[None, :], 1 << (bits & ~6).to(tl.int64)[None, :]
    highest, weight = tl.full((M,), float("-inf"), tl.float32), tl.zeros((M,), tl.float32)
    total = tl.zeros((M, COLUMNS), tl.float32)
    for step in range(first, end):
        at = step * KEYS + bits[:, None]
        is_key = (at < keys) & (columns < WIDTH)
        key = tl.load(k + at.to(tl.int64) * k_strides[2], is_key, 0).T
        if spans is None:
            own = tl.minimum(tl.arange(0, M), queries - 1 - tile * M)[:, None] * by_query
            places = step * KEYS + bits[None, :]
            added = tl.load(mask + (own + places), places < keys, float("-inf")).to(tl.float32)
            # As a summand it would take the softmax out of the tensor cores' layout.
            added = tl.where((added < FLOOR) & (added > float("-inf")), FLOOR, added)
            scores = tl.dot(query, key, added * (1 / SCALE))
        else:
            sees = (tl.load(mask + step * M)[:, None] >> shift & own_bit) != 0
            scores = tl.where(sees, tl.dot(query, key) * (SCALE * LOG2_E), float("-inf"))
        higher = tl.maximum(highest, tl.max(scores, 1))
        base = tl.where(higher == float("-inf"), 0.0, higher)
        shares, fading = tl.exp2((scores - base[:, None]) * LATE), tl.exp2((highest - base) * LATE)
        values = tl.load(v + at.to(tl.int64) * v_strides[2], is_key, 0)
        total = tl.dot(shares.to(values.dtype), values, total * fading[:, None])
        highest, weight = higher, weight * fading + tl.sum(shares, 1)
    total *= 1 / tl.where(weight == 0, 1.0, weight)[:, None]
    tl.store(y + ((row * queries + rows) * HEADS + head) * WIDTH + columns, total, is_query)


def masked_attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | tuple[Tensor, Tensor], scale: float
) -> Tensor:
    """Each is batch by heads by length by width, in 16 bits. `k` and `v` may have fewer heads.

    The mask is a packed one, or floats that are added to the scores, from `LEAST_SCALE` on.
    """
    q, k, v = (each if each.stride(-1) == 1 else each.contiguous() for each in (q, k, v))
    (batch, heads, queries, width), keys = q.shape, k.shape[2]
    y, tiles = q.new_empty(batch, queries, heads, width), -(-queries // QUERY_TILE)
    if isinstance(mask, Tensor):
        mask = mask.expand(*mask.shape[:-1], keys)
        mask = mask if mask.stride(-1) == 1 else mask.contiguous()
        masking = mask, None, *mask.expand(batch, heads, queries, keys).stride()[:3]
    else:
        rows, masks = mask[1].shape[:2]
        masking = *mask, masks * tiles if rows > 1 else 0, tiles if masks > 1 else 0, 0
    _attention[(batch * heads * tiles,)](
        q, k, v, y, q.stride()[:3], k.stride()[:3], v.stride()[:3], *masking, queries, keys,
        scale, heads, heads // k.shape[1], width,
        QUERY_TILE, max(16, 1 << (width - 1).bit_length()),
        num_warps=QUERY_TILE // 16, num_stages=ATTENTION_STAGES if width <= 64 else 2,
    )  # fmt: skip
    return y.transpose(1, 2)
