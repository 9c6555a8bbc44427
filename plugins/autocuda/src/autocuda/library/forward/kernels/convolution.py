"""A convolution with its epilogue. It gives its channels last, as the next one takes them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .depthwise import depthwise
from .epilogue import Steps, fused_pointwise
from .product import fused_linear

SMALLEST_DEPTHWISE = 3  # tune: 3, 5, 9; cuDNN gets the smaller filters
LARGEST_DEPTHWISE = 7  # a larger one would not fit in registers
MULTIPLIES_PATCHES = True  # tune: True, False; or else cuDNN does


def fused_conv2d(
    x: Tensor, weight: Tensor, settings: Sequence[Any], steps: Steps, axes: Sequence[int]
) -> Tensor:
    """`settings` are the stride, padding and dilation, as pairs, and the groups."""
    stride, padding, dilation, groups = settings
    channels, (filters, _, down, across) = x.shape[1], weight.shape
    is_square = down == across and padding[0] == padding[1] and padding[0] in range(down)
    is_depthwise = groups == channels == filters > 1 and stride == dilation == (1, 1)
    fits = SMALLEST_DEPTHWISE <= down <= LARGEST_DEPTHWISE and x.numel() < 2**31
    if is_depthwise and is_square and fits:
        y = depthwise(x.permute(0, 2, 3, 1), weight, steps.get("bias"), padding[0])
        return fused_pointwise(y, {n: e for n, e in steps.items() if n != "bias"}, axes, True)
    # In float32 cuDNN may use TF32 where a product may not.
    is_apart = stride == (down, across) and padding == (0, 0) and dilation == (1, 1)
    if MULTIPLIES_PATCHES and is_apart and groups == 1 and x.element_size() == 2:
        if down == across == 1:
            return fused_linear(x.permute(0, 2, 3, 1), weight.flatten(1), steps, axes)
        if channels < 8:  # cuDNN would pad them to that
            patches = x.unfold(2, down, down).unfold(3, across, across).permute(0, 2, 3, 1, 4, 5)
            return fused_linear(patches.flatten(3), weight.flatten(1), steps, axes)
    x = x.contiguous(memory_format=torch.channels_last)
    y = functional.conv2d(x, weight, None, *settings)  # PyTorch would add a bias in another pass
    return fused_pointwise(y.permute(0, 2, 3, 1), steps, axes, True)
