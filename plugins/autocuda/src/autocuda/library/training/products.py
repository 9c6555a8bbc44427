"""A linear layer's products, which are cuBLAS's.

Each writes to a tensor that it is given, so that autocast leaves it alone.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Node

from ..graphs.nodes import insert, value_of
from ..graphs.patterns import Linear


def weights_of(linear: Linear, before: Node) -> tuple[Node, Node | None]:
    """The matrix as outputs by inputs, and the bias."""
    if not linear.is_transposed:
        return linear.weight, linear.bias
    return insert(before, torch.t, linear.weight, like=value_of(linear.weight).t()), linear.bias


def as_rows(tensor: Any) -> Any:
    return tensor.reshape(-1, tensor.shape[-1])


def project(x: Any, weight: Any, bias: Any, shape: tuple[int, ...]) -> Any:
    out = x.new_empty(shape)  # autograd would forbid the caller to change a view
    if bias is None:
        torch.mm(as_rows(x), weight.t(), out=as_rows(out))
    else:
        torch.addmm(bias, as_rows(x), weight.t(), out=as_rows(out))
    return out


def input_gradient(total: Any, gradient: Any, weight: Any) -> Any:
    """Adds to the sum so far, if there is one, in place and within the product."""
    if total is None:
        return torch.mm(gradient, weight, out=weight.new_empty(len(gradient), weight.shape[1]))
    return total.addmm_(gradient, weight)
