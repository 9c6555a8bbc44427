"""silu(gate) * up in one pass, with one 16-byte access of each tensor a thread."""

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

BLOCK = 1024  # tune: 512..4096 x2
WARPS = 4  # tune: 2..8 x2
# From Hopper on, a kernel may be launched while the one before it runs, and then wait for it.
EARLY = torch.cuda.get_device_capability()[0] >= 9


@triton.jit
def swiglu(gate, up, y, count, BLOCK: tl.constexpr, EARLY: tl.constexpr):
    if EARLY:
        gdc_wait()
        gdc_launch_dependents()
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    # With the input marked to stay, the L2 evicts the output first, and the stream runs faster.
    a = tl.load(gate + at, inside, eviction_policy="evict_last").to(tl.float32)
    b = tl.load(up + at, inside, eviction_policy="evict_last").to(tl.float32)
    tl.store(y + at, a * tl.sigmoid(a) * b, inside)


def run(gate, up):
    gate, up = gate.contiguous(), up.contiguous()
    y, count = torch.empty_like(gate), gate.numel()
    swiglu[(triton.cdiv(count, BLOCK),)](
        gate, up, y, count, BLOCK, EARLY, num_warps=WARPS, launch_pdl=EARLY
    )
    return y
