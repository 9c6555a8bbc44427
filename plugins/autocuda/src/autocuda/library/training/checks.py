"""What every replacement must see to."""

from __future__ import annotations

from typing import Any

import torch

from ..graphs.nodes import has_strides


def refuse_second_order() -> None:
    """`once_differentiable` would be silent where the incoming gradient is a constant."""
    if torch.is_grad_enabled():
        raise RuntimeError(
            "The fused training kernels have no second derivative. "
            "Use the original model for a backward pass with create_graph=True."
        )


def laid_out(tensor: Any, strides: tuple[int, ...]) -> Any:
    """The rest of a recording counts on the strides that it saw."""
    if tensor is None or has_strides(tensor, strides):
        return tensor
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)
