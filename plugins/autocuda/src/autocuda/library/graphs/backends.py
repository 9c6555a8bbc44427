"""PyTorch's switches that choose an operator's kernel, or its precision."""

from __future__ import annotations

from typing import Any

import torch
from torch.backends import cuda, cudnn
from torch.nn.attention import SDPBackend

_ATTENTION = {
    SDPBackend.FLASH_ATTENTION: cuda.flash_sdp_enabled,
    SDPBackend.EFFICIENT_ATTENTION: cuda.mem_efficient_sdp_enabled,
    SDPBackend.MATH: cuda.math_sdp_enabled,
    SDPBackend.CUDNN_ATTENTION: cuda.cudnn_sdp_enabled,
}


def attention_backends() -> list[Any]:
    return [backend for backend, is_on in _ATTENTION.items() if is_on()]


def backend_flags() -> tuple[Any, ...]:
    if hasattr(cudnn, "conv"):  # then the older switches may raise an error when they are read
        tf32 = cuda.matmul.fp32_precision, cudnn.conv.fp32_precision
    else:
        tf32 = cuda.matmul.allow_tf32, cudnn.allow_tf32
    return *tf32, cudnn.enabled, cudnn.deterministic, torch.are_deterministic_algorithms_enabled()
