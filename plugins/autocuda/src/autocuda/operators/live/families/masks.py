"""Other masks, lengths, positions and indices, all among the values that the task allows."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

import torch

from autocuda.operators.live.case import Case
from autocuda.operators.live.families.source import Source
from autocuda.operators.live.nesting import Tensor, identical, is_float, without_repeats

_NAMED_AS_A_MASK = re.compile("mask|valid|keep|pad", re.IGNORECASE)
_NAMED_AS_OFFSETS = re.compile("ptr|offset|cu_|cum", re.IGNORECASE)

Change = tuple[str, Callable[[Tensor], Tensor]]


def is_mask(name: str, tensor: Tensor) -> bool:
    """Whether it holds choices, which other numbers would not be."""
    return len(_choices(name, tensor)) == 2 and bool(
        _NAMED_AS_A_MASK.search(name) or tensor.min() != tensor.max()
    )


def cases(source: Source) -> Iterator[Case]:
    for workload in source.workloads:
        for name, tensor in source.tensors(source.draw(workload)).items():
            if "path" in workload.inputs.get(name, {}) and not is_mask(name, tensor):
                continue
            choices = _choices(name, tensor)
            changes = _masks(choices) if choices else _integers(source, name, tensor)
            for about, change in changes:
                inputs = source.draw(workload)
                own = without_repeats(source.tensors(inputs)[name])
                own.copy_(change(torch.atleast_1d(own).clone()).reshape(own.shape))
                # For a row with nothing in it, equally fair references give zeros or a mean.
                yield Case(workload, inputs, f"with {name} {about}", finite_only="whole" in about)


def _choices(name: str, tensor: Tensor) -> tuple[float, ...]:
    """The two values of a mask, if it could be one."""
    if tensor.dtype == torch.bool:
        return 0, 1
    if tensor.is_complex() or (tensor.dtype.is_floating_point and tensor.element_size() == 1):
        return ()
    few = tensor[(0,) * (tensor.dim() - 1)][:8] if tensor.dim() else tensor
    if not all(each in (0, 1) or each <= -9e3 for each in few.flatten().tolist()):
        return ()
    least, most = tensor.min().item(), tensor.max().item()
    if not ((tensor == least) | (tensor == most)).all():
        return ()
    is_named = bool(_NAMED_AS_A_MASK.search(name))
    if is_float(tensor) and most == 0:  # it is added to scores
        return (
            (least, 0)
            if least <= -9e3
            else (torch.finfo(tensor.dtype).min, 0)
            if is_named and least == 0
            else ()
        )
    return (0, 1) if least in (0, 1) and (most == 1 or (most == 0 and is_named)) else ()


def _masks(choices: tuple[float, ...]) -> list[Change]:
    """A row's first place stays as the task has it, since that one is seldom masked."""

    def flipped(
        where: Callable[[Tensor], Tensor], first_too: bool = False
    ) -> Callable[[Tensor], Tensor]:
        def change(mask: Tensor) -> Tensor:
            first, pair = mask[..., :1], mask.new_tensor(choices)
            flips = where(mask).expand(mask.shape).clone()
            flips[..., 0] &= first_too
            return torch.where(flips, torch.where(first == pair[0], pair[1], pair[0]), first)

        return change

    def chance(*shape: int, like: Tensor) -> Tensor:
        return torch.rand(shape, device=like.device)

    def places(mask: Tensor) -> Tensor:
        return torch.linspace(0, 1, mask.shape[-1], device=mask.device)

    def rows(mask: Tensor) -> Tensor:
        return chance(*mask.shape[:-1], 1, like=mask)

    return [
        ("set at random", flipped(lambda m: chance(*m.shape, like=m) < 0.5)),
        ("padded to unlike lengths", flipped(lambda m: places(m) > rows(m))),
        ("flipped in all but each row's first place", flipped(lambda m: places(m) > 0)),
        ("alike along each row", flipped(lambda m: places(m) < 0)),
        ("flipped in whole rows", flipped(lambda m: rows(m) < 0.5, first_too=True)),
        ("flipped in the whole", flipped(lambda m: places(m) >= 0, first_too=True)),
    ]


def _integers(source: Source, name: str, tensor: Tensor) -> list[Change]:
    """Offsets, and whatever else comes sorted or unique, may have to stay so."""
    if tensor.dtype.is_floating_point or tensor.is_complex() or _NAMED_AS_OFFSETS.search(name):
        return []
    least, most = int(tensor.min()), int(tensor.max())
    rows = torch.atleast_1d(tensor)
    if least == most:
        if most < 2:
            return []
        return [("in smaller values", lambda x: torch.randint_like(x, 1, most))]
    if bool((rows.diff() == 1).all()) and rows.shape[-1] > 1:
        return [
            (
                "in another order",
                lambda x: x.gather(-1, torch.rand(x.shape, device=x.device).argsort()),
            )
        ]
    if rows.numel() > 8 and identical(rows.flatten(), rows.flatten().sort().values):
        return []
    changes: list[Change] = []
    singled_out = {n for n in source.traced[1].get(name, ()) if n < 0 or n <= most + 1}
    if len(tensor.unique()) < tensor.numel() or singled_out:
        changes.append(("all alike", lambda x: torch.full_like(x, most)))
        for value in sorted({least, *singled_out})[:6]:
            changes.append((f"{value} in places", _sprinkling(value)))
    return changes


def _sprinkling(value: int) -> Callable[[Tensor], Tensor]:
    def change(tensor: Tensor) -> Tensor:
        where = torch.rand(tensor.shape, device=tensor.device) < 0.3
        where.view(-1)[-1] = True
        return tensor.masked_fill(where, value)

    return change
