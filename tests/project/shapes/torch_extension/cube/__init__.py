import torch

from . import _native


def cube(x):
    x = x.float().contiguous()
    out = torch.empty_like(x)
    _native.cube(x.data_ptr(), out.data_ptr(), x.numel(), torch.cuda.current_stream().cuda_stream)
    return out
