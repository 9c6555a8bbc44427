"""x + z, with one 16-byte access of each tensor a thread."""

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

BLOCK = 1024  # tune: 512..4096 x2
WARPS = 4  # tune: 2..8 x2
# From Hopper on, a kernel may be launched while the one before it runs, and then wait for it.
EARLY = torch.cuda.get_device_capability()[0] >= 9


@triton.jit
def vector_add(x, z, y, count, BLOCK: tl.constexpr, EARLY: tl.constexpr):
    if EARLY:
        gdc_launch_dependents()
        gdc_wait()
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    # With the input marked to stay, the L2 evicts the output first, and the stream runs faster.
    a = tl.load(x + at, inside, eviction_policy="evict_last").to(tl.float32)
    b = tl.load(z + at, inside, eviction_policy="evict_last").to(tl.float32)
    tl.store(y + at, a + b, inside)


def run(x, z):
    x, z = x.contiguous(), z.contiguous()
    y, count = torch.empty_like(x), x.numel()
    vector_add[(triton.cdiv(count, BLOCK),)](
        x, z, y, count, BLOCK, EARLY, num_warps=WARPS, launch_pdl=EARLY
    )
    return y
