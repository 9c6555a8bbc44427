"""alpha * x in Gluon, whose layout says which thread has which elements."""

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

WARPS = 4  # tune: 2..16 x2


@gluon.jit
def scale(x, alpha, y, count, VECTOR: gl.constexpr, WARPS: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([VECTOR], [32], [WARPS], [0])
    block: gl.constexpr = VECTOR * 32 * WARPS
    at = gl.program_id(0).to(gl.int64) * block + gl.arange(0, block, layout=layout)
    inside = at < count
    # With the input marked to stay, the L2 evicts the output first, and the stream runs faster.
    values = gl.load(x + at, inside, eviction_policy="evict_last")
    gl.store(y + at, (values.to(gl.float32) * alpha).to(values.dtype), inside)


def run(x, alpha):
    x = x.contiguous()
    y, count = torch.empty_like(x), x.numel()
    vector = 16 // x.element_size()  # the widest access
    blocks = triton.cdiv(count, vector * 32 * WARPS)
    scale[(blocks,)](x, alpha, y, count, vector, WARPS, num_warps=WARPS)
    return y
