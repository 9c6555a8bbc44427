"""Ways to change an example. Each returns a new one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from autocuda.models.runtime.effects import masks_in
from autocuda.models.runtime.workload import Example
from autocuda.operators.runtime.nesting import (
    Tensor,
    holds_counts,
    is_float,
    is_tensor,
    relocated,
    replaced,
    tensors_in,
    without_repeats,
)

IGNORED_LABEL = -100


def is_data(tensor: Tensor) -> bool:
    is_wide = is_float(tensor) and tensor.element_size() > 1
    return is_wide and tensor.numel() > 1 and not holds_counts(tensor)


def _is_whole_matrix(tensor: Tensor) -> bool:
    return tensor.dtype in (torch.int32, torch.int64) and tensor.dim() == 2 and tensor.shape[1] > 2


def is_text(tensor: Tensor) -> bool:
    return _is_whole_matrix(tensor) and bool(tensor.max() > 1 and not (tensor.diff() >= 0).all())


def is_positions(tensor: Tensor) -> bool:
    return _is_whole_matrix(tensor) and bool((tensor.diff() == 1).all())


def changed(
    which: Callable[[Tensor], bool], change: Callable[[Tensor], Tensor], example: Example
) -> Example:
    def one(tensor: Tensor) -> Tensor:
        own = tensor.detach()
        return (change(own) if which(own) else own).requires_grad_(tensor.requires_grad)

    return dict(replaced(example, one))


def with_value(name: str, value: Any, example: Example) -> Example:
    return example | {name: value}


def varied(example: Example) -> Example:
    """With the same strides, and values of the same kind."""
    copy: Example = relocated(example)
    for own in map(without_repeats, tensors_in(copy)):
        if is_data(own):
            own *= torch.empty_like(own).uniform_(0.8, 1)
        elif is_text(own):
            others = own.flatten()[torch.randint(own.numel(), own.shape, device=own.device)]
            stays = (torch.rand(own.shape, device=own.device) < 0.7) | (others < 0) | (own < 0)
            own.copy_(own.where(stays, others))
    return copy


def spliced(example: Example, other: Example) -> Example:
    """With the other's values in the middle of each row."""
    theirs = iter(tensors_in(other))

    def splice(tensor: Tensor) -> Tensor:
        own, new = tensor.clone(), next(theirs, tensor).detach()
        if own.dim() > 1 and own.shape == new.shape:
            middle = slice(own.shape[1] // 3, own.shape[1] // 2 + 1)
            own[:, middle] = new[:, middle]
        return own

    return changed(is_tensor, splice, example)


def padded(side: str, example: Example) -> Example:
    """Each row loses up to two thirds of its places, and one of several loses none."""
    example = dict(example)
    for name, real in masks_in(example).items():
        mask, labels = example[name], example.get("labels", torch.empty(0))
        batch, length = mask.shape
        lost = torch.randint(1, max(2, 2 * length // 3), (batch, 1)).clamp(max=length - 1)
        lost[: batch > 1] = 0
        places = torch.arange(length)
        is_real = ((places if side == "left" else places.flip(0)) >= lost * bool(side)).to(
            mask.device
        )
        example[name] = (is_real == real).to(mask.dtype)
        if is_tensor(labels) and labels.shape == mask.shape:
            follows_one = torch.cat([is_real[:, :1], is_real[:, :-1]], 1)
            example["labels"] = labels.masked_fill(~(is_real & follows_one), IGNORED_LABEL)
    return example


def with_an_empty_row(example: Example) -> Example:
    example = resized([0], 3, example)
    for name, real in masks_in(example).items():
        example[name][1] = not real
    return example


def resized(along: list[int], length: int, example: Example) -> Example:
    """Every tensor that has the first one's length there."""
    first = next(each for each in tensors_in(example) if each.dim())

    def resize(tensor: Tensor) -> Tensor:
        own = tensor
        for axis in (a for a in along if a < own.dim() and own.shape[a] == first.shape[a]):
            old, places = own.shape[axis], torch.arange(length, device=own.device)
            own = own.index_select(axis, places % old)
            if axis == 1 and is_positions(tensor):
                own = own[:, :1] + places.to(own)
            elif length > old and is_text(own) and axis:  # or its values would repeat
                own = own[:, torch.randperm(length)]
            elif length > old and is_text(own):
                own = torch.stack([row.roll(number // old) for number, row in enumerate(own)])
            elif length > old and is_data(own):
                own = own * torch.empty_like(own).uniform_(0.5, 1)
        is_last = tensor.dim() == 4 and not tensor.is_contiguous()
        return own.contiguous(memory_format=torch.channels_last) if is_last else own

    lengths = lengths_in(example) if along == [1] else {}
    example = changed(is_tensor, resize, example)
    for name, real in masks_in(example).items():  # a row that was cut down to its padding
        example[name][(example[name] != real).all(1)] = real
    return example | {name: each.clamp(max=length) for name, each in lengths.items()}


def lengths_in(example: Example) -> dict[str, Tensor]:
    return {n: e for n, e in example.items() if "len" in n and is_tensor(e) and e.dim() == 1}
