"""A linear layer for a few rows. The weight streams once through the tensor cores."""

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait
from triton.tools.tensor_descriptor import TensorDescriptor

TILE_N = 64
CARD = triton.runtime.driver.active.utils.get_device_properties(torch.cuda.current_device())
# From Hopper on, a kernel may be launched while the one before it runs, and then wait for it.
EARLY = torch.cuda.get_device_capability()[0] >= 9
# While they wait, one block in so many has the start of its rows brought to the L2. The others
# then keep the memory busy, while those read what is there already.
PREFETCHERS = tl.constexpr(4)
PREFETCHED_BYTES = 2 << 20  # more would hold up the tiles, as both go through the TMA unit
# Triton takes longer to look up a kernel with descriptors than the kernel takes to run.
COMPILED = {}


@triton.jit
def one_row(x, weight, y, n, k, TILE_N: tl.constexpr, TILE_K: tl.constexpr, EARLY: tl.constexpr):
    if EARLY:
        gdc_wait()
        gdc_launch_dependents()
    columns = tl.program_id(0) * TILE_N + tl.arange(0, TILE_N)
    total = tl.zeros((TILE_N, TILE_K), tl.float32)
    for start in range(0, k, TILE_K):
        at = start + tl.arange(0, TILE_K)[None, :]
        a = tl.load(weight + columns[:, None] * k + at, (columns[:, None] < n) & (at < k), 0)
        total += a.to(tl.float32) * tl.load(x + at, at < k, 0).to(tl.float32)
    tl.store(y + columns, tl.sum(total, 1), columns < n)


@triton.jit
def prefetch(at, size):
    text: tl.constexpr = (
        "{ .reg .pred p; setp.gt.s32 p, $2, 0; @p cp.async.bulk.prefetch.L2.global [$1], $2; }"
    )
    tl.inline_asm_elementwise(text, "=r,l,r", [at, size], tl.int32, False, 1)


@triton.jit(do_not_specialize=["m", "ahead"])
def linear(
    x, weight, x_tiles, tiles, y, m, n, k, ahead,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    first, depth = tl.program_id(0) * TILE_N, tl.arange(0, TILE_K)
    columns = first + tl.arange(0, TILE_N)[:, None]
    rows = tl.program_id(1) * TILE_M + tl.arange(0, TILE_M)
    if EARLY:
        own = first + tl.arange(0, 128)  # a row for each thread
        asks = (own < tl.minimum(n, first + TILE_N)) & (tl.program_id(0) % PREFETCHERS == 0)
        prefetch(weight + own * k, tl.where(asks, ahead, 0))
        gdc_wait()
        gdc_launch_dependents()
    # wgmma takes 64 rows and as few as 8 columns, so it is the transpose that is computed.
    total = tl.zeros((TILE_N, TILE_M), tl.float32)
    for start in range(0, k, TILE_K):
        if tiles is None:
            at = start + depth
            a = tl.load(weight + columns * k + at, (columns < n) & (at < k), 0)
            b = tl.load(x + rows * k + at[:, None], (rows < m) & (at[:, None] < k), 0)
        else:
            a, b = tiles.load([first, start]), x_tiles.load([tl.program_id(1) * TILE_M, start]).T
        total = tl.dot(a, b, total, input_precision="ieee")
    tl.store(y + rows * n + columns, total, (rows < m) & (columns < n))


def run(x, weight):
    x, weight = x.contiguous(), weight.contiguous()
    (m, k), n, size = x.shape, len(weight), x.element_size()
    y = x.new_empty(m, n)
    if m == 1:  # the FMA pipes keep up with the memory, and small tiles fill every SM
        one_row[(triton.cdiv(n, 4),)](x, weight, y, n, k, 4, 1024, EARLY, launch_pdl=EARLY)
        return y
    tile_m, blocks = 16 if m <= 16 else 64, triton.cdiv(n, TILE_N)
    aligned = EARLY and k % 16 == 0 and weight.data_ptr() % 16 == x.data_ptr() % 16 == 0
    tile_k, stages, tiles, ahead = 256 // size, 6, (None, None), 0
    if aligned:
        if blocks > CARD["multiprocessor_count"]:  # two must fit on an SM
            stages = 5 if m <= 16 else 3
        elif m <= 16:  # with half of the SMs at work, each must pull twice its share
            tile_k, stages = 512 // size, 5 if 2 * blocks <= CARD["multiprocessor_count"] else 4
        else:
            stages = 7
        describe = TensorDescriptor.from_tensor
        tiles = describe(x, [tile_m, tile_k]), describe(weight, [TILE_N, tile_k])
        ahead = min(k * size, PREFETCHED_BYTES * PREFETCHERS.value // n) // 16 * 16
    stages = min(stages, (CARD["max_shared_mem"] - 1024) // ((TILE_N + tile_m) * tile_k * size))
    grid, key = (blocks, triton.cdiv(m, tile_m), 1), (x.device, x.dtype, tile_m, n, k, aligned)
    given = x, weight, *tiles, y, m, n, k, ahead, tile_m, TILE_N, tile_k, EARLY
    if aligned and key in COMPILED:
        COMPILED[key][grid](*given)
    else:
        COMPILED[key] = linear[grid](*given, num_stages=stages, num_warps=4, launch_pdl=EARLY)
    return y
