import torch
import triton
import triton.language as tl


@triton.jit
def gate_kernel(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    x = tl.load(x_ptr + at, mask=inside)
    y = tl.load(y_ptr + at, mask=inside)
    tl.store(out_ptr + at, tl.sigmoid(x) * y, mask=inside)


def gate(x, y):
    out = torch.empty_like(x)
    grid = (triton.cdiv(x.numel(), 256),)
    gate_kernel[grid](x, y, out, x.numel(), BLOCK=256)
    return out
