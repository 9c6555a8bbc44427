"""The sum of each row. A block asks for its whole row at once."""

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

WARPS = 8  # tune: 4..16 x2
# From Hopper on, a kernel may be launched while the one before it runs, and then wait for it.
EARLY = torch.cuda.get_device_capability()[0] >= 9


@triton.jit
def reduction_sum(x, y, WIDTH: tl.constexpr, EARLY: tl.constexpr):
    if EARLY:
        gdc_launch_dependents()
        gdc_wait()
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, WIDTH)
    values = tl.load(x + row * WIDTH + columns, eviction_policy="evict_first").to(tl.float32)
    tl.store(y + row, tl.sum(values))


def run(x):
    x = x.contiguous()
    y = x.new_empty(len(x))
    reduction_sum[(len(x),)](x, y, x.shape[1], EARLY, num_warps=WARPS, launch_pdl=EARLY)
    return y
