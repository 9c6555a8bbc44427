"""All that one step did, in samples that are small enough to keep on the host."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import torch

from autocuda.models.runtime.choices import Choice, Lead
from autocuda.operators.runtime.faults import BrokenRule
from autocuda.operators.runtime.nesting import Kind, Tensor, is_float, is_tensor, leaves

RETURNED = "what the step returns"
GRADIENT, CHANGE = "the gradient of ", "the change to "
EARLIER = " in the step before"  # as that result is after the next step
INNER = "the inner call "  # which a solution need not make
MOST_ELEMENTS, MOST_OF_MANY = 1 << 19, 1 << 15


@dataclass
class Effects:
    seed: int  # which decides the elements that are sampled
    values: dict[str, Any] = field(default_factory=dict)
    forms: dict[str, str] = field(default_factory=dict)  # of the tensors among them
    steps: dict[str, float] = field(default_factory=dict)  # to which each changed tensor is rounded
    choices: list[Choice] = field(default_factory=list)
    lead: Lead = field(default_factory=Lead)

    def add(self, path: str, value: Any, padding: Tensor | None = None, most: int = 0) -> None:
        """With `most`, only so many of its tensors."""
        found = {n: e for n, e in leaves(value, path).items() if "._" not in n.removeprefix(path)}
        tensors = [name for name, each in found.items() if is_tensor(each)]
        for name in tensors[:most] if most else found:
            if not is_tensor(each := found[name]):
                self.values[name] = f"a {each.name}" if isinstance(each, Kind) else each
                continue
            size = MOST_ELEMENTS if name in tensors[:4] else MOST_OF_MANY
            self.add_tensor(name, _without_padding(each, padding), size)
            self.forms[name] = _form(each) + (", with a gradient" if each.requires_grad else "")

    def add_tensor(self, name: str, tensor: Tensor, most: int = MOST_OF_MANY) -> None:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            raise BrokenRule(f"{name} is a {type(tensor).__name__}, which could be lazy")
        self.forms[name], self.values[name] = _form(tensor), self.sample(tensor, most)

    def sample(self, tensor: Tensor, most: int = MOST_OF_MANY) -> Tensor:
        """Evenly spread, and with any NaN or infinity of the whole."""
        dense = tensor.detach().to_dense().resolve_conj()
        flat = (torch.view_as_real(dense) if dense.is_complex() else dense).reshape(-1)
        if len(flat) > most:
            stride = len(flat) // most + 1
            while math.gcd(stride, len(flat)) > 1:
                stride += 1
            some = flat[self.seed % stride :: stride]
            ends = [torch.stack(flat.aminmax()) * 0] if is_float(flat) else []
            flat = torch.cat([some, flat[-1:], *ends])
        if is_float(flat):  # the least number of a type marks what is masked
            flat = flat.where(~(flat < 0.99 * torch.finfo(flat.dtype).min), -math.inf)
            return flat.cpu().double()
        return flat.to("cpu", copy=True)


def _form(tensor: Tensor) -> str:
    kind = "" if tensor.layout == torch.strided else "sparse "
    name = str(tensor.dtype).removeprefix("torch.")
    return f"{kind}{name} of {list(tensor.shape)} on {tensor.device.type}"


def masks_in(arguments: dict[str, Any]) -> dict[str, bool]:
    """The names of the masks over a batch of sequences, and the value that marks a real place."""
    return {
        name: "pad" not in name
        for name, each in arguments.items()
        if "mask" in name
        and is_tensor(each)
        and each.dim() == 2
        and ((each == 0) | (each == 1)).all()
    }


def leading_padding(arguments: dict[str, Any]) -> Tensor | None:
    """A causal model's place there has nothing to attend to, and each kernel answers otherwise."""
    for name, real in masks_in(arguments).items():
        if (found := (arguments[name] == real).cumsum(1) == 0).any():
            return found
    return None


def _without_padding(tensor: Tensor, padding: Tensor | None) -> Tensor:
    """A cache has a place for each of the mask's, or one less before the call, or room for more."""
    if padding is None or not is_float(tensor) or tensor.dim() < 2 or len(tensor) != len(padding):
        return tensor
    batch, length = padding.shape
    fitting = [
        d for d in ((2, 1) if tensor.dim() == 4 else (1,)) if tensor.shape[d] >= max(2, length - 1)
    ]
    if not fitting or (tensor.dim() == 2 and tensor.shape[1] != length):
        return tensor
    along = min(fitting, key=lambda each: tensor.shape[each] > length)
    hidden = torch.nn.functional.pad(padding, (0, tensor.shape[along] - length)).to(tensor.device)
    shape = [batch, *[1] * (along - 1), -1, *[1] * (tensor.dim() - along - 1)]
    return tensor.detach().masked_fill(hidden.view(shape), 0)
