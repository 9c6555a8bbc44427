"""Spares the original's untimed runs the plans of cuDNN's attention."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch.backends import cuda


@contextmanager
def without_plans() -> Iterator[None]:
    """cuDNN makes one for each length, which takes as long as four steps of decoding.

    PyTorch's other kernels for attention differ from it only in their rounding.
    """
    was_on = cuda.cudnn_sdp_enabled()
    has_others = cuda.mem_efficient_sdp_enabled() and cuda.math_sdp_enabled()
    cuda.enable_cudnn_sdp(was_on and not has_others)
    try:
        yield
    finally:
        cuda.enable_cudnn_sdp(was_on)
