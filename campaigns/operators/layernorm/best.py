"""LayerNorm. A block holds one row in registers, so memory is crossed once."""

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

WARPS = 8  # tune: 4..16 x2
# From Hopper on, a kernel may be launched while the one before it runs, and then wait for it.
EARLY = torch.cuda.get_device_capability()[0] >= 9


@triton.jit
def layernorm(x, weight, bias, eps, y, WIDTH: tl.constexpr, EARLY: tl.constexpr):
    if EARLY:
        gdc_launch_dependents()
        gdc_wait()
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, WIDTH)
    # With the input marked to stay, the L2 evicts the output first, and the stream runs faster.
    values = tl.load(x + row * WIDTH + columns, eviction_policy="evict_last").to(tl.float32)
    gain, shift = tl.load(weight + columns), tl.load(bias + columns)
    centred = values - tl.sum(values) / WIDTH
    inverse = tl.rsqrt(tl.sum(centred * centred) / WIDTH + eps)
    tl.store(y + row * WIDTH + columns, centred * inverse * gain + shift)


def run(x, weight, bias, eps):
    x, weight, bias = x.contiguous(), weight.contiguous(), bias.contiguous()
    y = torch.empty_like(x)
    layernorm[(len(x),)](
        x, weight, bias, eps, y, x.shape[1], EARLY, num_warps=WARPS, launch_pdl=EARLY
    )
    return y
