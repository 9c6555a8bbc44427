"""Other lengths, positions, offsets and indices. The reference says which are valid."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.nn.functional import pad

from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.errors import resembles
from autocuda.operators.runtime.families.masks import Change, changed, choices_of
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.nesting import (
    Leaves,
    Tensor,
    identical,
    is_float,
    is_tensor,
    replaced,
    without_repeats,
)
from autocuda.operators.task import Workload

_NAMED_AS_ENDS = re.compile("ptr|cu_|cum", re.IGNORECASE)
_NAMED_AS_OFFSETS = re.compile(f"offset|{_NAMED_AS_ENDS.pattern}", re.IGNORECASE)
_NAMED_AS_SIZES = re.compile("len|size|count|num", re.IGNORECASE)
_MOST_LABELS = 6


def cases(source: CaseSource, workloads: list[Workload] | None = None) -> Iterator[Case]:
    for workload in workloads or source.workloads:
        widened = {}
        change: Change
        for name, tensor in source.tensors(inputs := source.draw(workload)).items():
            if not _is_free(workload, name, tensor):
                continue
            if _are_runs(name, source.tensors(inputs)):
                for change in (
                    ("unlike, with the same sum and ends", _traded),
                    ("in another order", shuffled),
                ):
                    yield changed(source, workload, name, change)
                continue
            numbers = {each for each in inputs if type(each) is int}
            for change in _within_its_range(source, name, torch.atleast_1d(tensor), numbers):
                yield changed(source, workload, name, change)
            for change in _with_labels(source, name, tensor):
                yield changed(source, workload, name, change, may_refuse=True)
            yield from _unsorted(source, usual := Case(workload, inputs), name)
            for change in _other_runs(source, name, tensor) + _other_bounds(source, usual, name):
                yield changed(source, workload, name, change, may_refuse=True)
            for value in (1, 3) if not tensor.any() and not _NAMED_AS_ENDS.search(name) else ():
                change = f"holding {value} in places", partial(_sprinkled, value)
                yield changed(source, workload, name, change, may_refuse=True)
            for change in _beyond_its_range(source, name, tensor):
                yield changed(source, workload, name, change, may_refuse=True)
                widened[name] = change[1]
            if name in source.indices and tensor.dtype != torch.uint8:
                change = "counting from the end in places", partial(_sprinkled, -1)
                yield changed(source, workload, name, change, may_refuse=True)
        if len(widened) > 1:  # a product overflows only when both of its factors are large
            tensors = source.tensors(inputs)
            for name, widen in widened.items():
                (own := without_repeats(tensors[name])).copy_(widen(own))
            yield Case(workload, inputs, "with every integer input large", may_refuse=True)


def reaching(source: CaseSource, number: int) -> Iterator[Case]:
    workload = source.problem.smallest
    for name, tensor in source.tensors(source.draw(workload)).items():
        if not _is_free(workload, name, tensor) or number >= torch.iinfo(tensor.dtype).max:
            continue
        values = (number - 1, number, number + 1)
        is_sorted = identical(tensor.flatten(), tensor.flatten().sort().values)
        may_repeat = len(tensor.unique()) < tensor.numel() and not is_sorted
        is_within = number < tensor.max() and not _NAMED_AS_OFFSETS.search(name)
        if may_repeat and (is_within or _beyond_its_range(source, name, tensor)):
            change = f"near {number} in places", partial(_sprinkled_with, values)
            yield changed(source, workload, name, change, may_refuse=True)


def holds_labels(source: CaseSource, name: str, tensor: Tensor) -> bool:
    """Whether its values may come in any order, and repeat."""
    if not _is_free(source.problem.smallest, name, tensor) or name in source.written:
        return False
    return not _is_a_size(name) and not identical(tensor.flatten(), tensor.flatten().sort().values)


def bound_lengths(source: CaseSource, inputs: list[Any]) -> set[int]:
    """Those that some input divides into runs, which would not fit another length."""
    tensors, found = source.tensors(inputs), set()
    for name, tensor in tensors.items():
        if _are_runs(name, tensors):
            found |= {int(tensor.sum()), len(tensor)}
        elif _is_a_list(tensor) and _NAMED_AS_OFFSETS.search(name):
            found.add(int(tensor[-1]))
    for each in inputs:
        if type(each) is list and len(each) > 1 and all(type(n) is int for n in each):
            found.add(sum(each) if each[0] else each[-1])
    return found - {1}


def _are_runs(name: str, tensors: Leaves) -> bool:
    """Whether it holds the lengths of sequences that another input packs end to end."""
    own, sizes = tensors[name], {n for each in tensors.values() for n in each.shape[:-1]}
    is_named = _is_a_list(own) and bool(_NAMED_AS_SIZES.search(name))
    return is_named and not _NAMED_AS_OFFSETS.search(name) and int(own.sum()) in sizes - {len(own)}


def _is_a_size(name: str) -> bool:
    return bool(_NAMED_AS_SIZES.search(name) or _NAMED_AS_OFFSETS.search(name))


def labels_for(source: CaseSource, name: str, tensor: Tensor) -> list[int]:
    """The values that the reference looks for in it, as far as its type holds them."""
    limits = torch.iinfo(tensor.dtype)
    return [each for each in source.labels.get(name, ()) if limits.min <= each <= limits.max]


def _is_a_list(tensor: Tensor) -> bool:
    return tensor.dim() == 1 and len(tensor) > 1 and tensor.dtype in (torch.int32, torch.int64)


def _is_free(workload: Workload, name: str, tensor: Tensor) -> bool:
    """Those from a file may have to fit each other, and stay."""
    is_whole = not tensor.dtype.is_floating_point and not tensor.is_complex()
    return is_whole and not choices_of(name, tensor) and "path" not in workload.inputs.get(name, {})


def _within_its_range(
    source: CaseSource, name: str, tensor: Tensor, numbers: set[int]
) -> list[Change]:
    """What comes sorted or unique may have to stay so."""
    least, most, steps = int(tensor.min()), int(tensor.max()), tensor.diff()
    sentinels = source.traced[1].get(name, ())
    if _NAMED_AS_OFFSETS.search(name):
        is_even = tensor.dim() == 1 and len(steps) > 1 and bool((steps == steps[0]).all())
        # An argument that equals the step is probably the greatest length.
        if is_even and steps[0] > 1 and int(steps[0]) not in numbers:
            return [
                ("marking unlike lengths", partial(_uneven, kept))
                for kept in (0, 1)
                if len(steps) > 1 + 2 * kept
            ]
        return []
    # The reference adds values up at these places, which it would not if none could repeat.
    repeats: list[Change] = [("with repeats", _repeated)] if name in source.summed else []
    if least == most:
        smaller = "in smaller values", partial(torch.randint_like, low=1, high=most)
        return [smaller, ("unlike, with the same sum and ends", _traded)] if most > 1 else []
    if steps.numel() and bool((steps == 1).all()):
        return [("in another order", shuffled), *repeats]
    if tensor.numel() > 8 and identical(tensor.flatten(), tensor.flatten().sort().values):
        return []
    singled_out = {n for n in sentinels if n < 0 or n <= most + 1}
    if len(tensor.unique()) == tensor.numel() and not singled_out:
        return repeats
    values = [*sorted(singled_out - {least})[:5], least]
    return [
        ("all alike", partial(torch.full_like, fill_value=most)),
        ("of two values only", partial(_either, least, most)),  # so that whole runs repeat
        ("holding one value only once", partial(_alone, least, most)),
        *((f"holding {value} in places", partial(_sprinkled, value)) for value in values),
    ]


def _with_labels(source: CaseSource, name: str, tensor: Tensor) -> list[Change]:
    """Such as the index of padding, or an ignored class, which a draw seldom or never holds."""
    if _is_a_size(name):
        return []
    least, most = int(tensor.min()), int(tensor.max())
    held = sorted(labels_for(source, name, tensor), key=abs)
    beyond = [n for n in held if not least <= n <= most][-_MOST_LABELS:]
    changes: list[Change] = [(f"holding {n} in places", partial(_sprinkled, n)) for n in beyond]
    for label in dict.fromkeys(held[:1] + held[-1:]):
        changes.append((f"holding only {label}", partial(torch.full_like, fill_value=label)))
    return changes


def _beyond_its_range(source: CaseSource, name: str, tensor: Tensor) -> list[Change]:
    """Not where it could be a size, or a label that the reference compares with each in turn."""
    trace, sentinels = source.traced
    if (
        _is_a_size(name)
        or trace.reads_integers
        or sentinels.get(name)
        or tensor.min() == tensor.max()
    ):
        return []
    limits, largest = torch.iinfo(tensor.dtype), int(tensor.long().abs().max())
    if limits.bits == 8:
        whole = partial(torch.randint_like, low=limits.min, high=limits.max + 1)
        return [("over its type's whole range", whole)]
    changes: list[Change] = [("greater by 8191", partial(torch.add, other=8191))]
    if limits.bits > 16:  # as with times and hashes, whose neighbours float32 cannot tell apart
        changes.append((f"greater by {2**30}", partial(torch.add, other=2**30)))
    for factor in (21, min(limits.max, 2**31 - 1) // largest // 2):
        changes.append((f"times {factor}", partial(torch.mul, other=factor)))
    return changes if largest * 21 + 8191 <= min(limits.max, 2**31 - 1) else []


def _other_runs(source: CaseSource, name: str, tensor: Tensor) -> list[Change]:
    """Consecutive rows still ascend, so that a fast path's guard may hold. None gains a repeat."""
    steps = torch.atleast_1d(tensor).diff()
    is_consecutive = steps.numel() and tensor.element_size() > 1 and (steps == 1).all()
    if not is_consecutive or not _beyond_its_range(source, name, tensor):
        return []
    changes: list[Change] = [
        ("greater by 1", partial(torch.add, other=1)),
        ("ascending with a gap", partial(_with_a_gap, 0)),
    ]
    if tensor.min() > 0:  # there may be no room above it
        changes.append(("ascending from lower down with a gap", partial(_with_a_gap, -1)))
    if tensor.numel() > tensor.shape[-1]:
        changes.append(("counting from another start in each row", _staggered))
    return changes


def _other_bounds(source: CaseSource, usual: Case, name: str) -> list[Change]:
    """Sorted rows stay sorted, and their runs of equal values get other lengths."""
    tensors = source.tensors(usual.inputs)
    own, whole = tensors[name], [each for each in tensors.values() if not is_float(each)]
    # Another may pair up with it, as an edge's other end does. An argument may be the longest run.
    is_paired = sum(each.shape == own.shape and each.dtype != torch.bool for each in whole) > 1
    if is_paired or not _is_sorted_alone(source, usual, name) or own.diff().all():
        return []
    rows = own.reshape(-1, own.shape[-1])
    longest = max(int(row.unique_consecutive(return_counts=True)[1].max()) for row in rows)
    if any(type(each) is int and each == longest for each in usual.inputs):
        return []
    return [("sorted, with other boundaries in each row", _with_other_bounds)]


def _is_sorted_alone(source: CaseSource, usual: Case, name: str) -> bool:
    """Whether its rows are sorted, and the reference learns of their runs only from it."""
    tensors = source.tensors(inputs := usual.inputs)
    own, others = tensors[name], [n for n, e in tensors.items() if n != name and not is_float(e)]
    steps = torch.atleast_1d(own).long().diff()
    is_sorted = bool(steps.any()) and bool((steps >= 0).all() or (steps <= 0).all())
    # Offsets or counts beside it may describe the same runs.
    described = any(map(_is_a_size, others))
    if not is_sorted or described or _NAMED_AS_OFFSETS.search(name):
        return False
    alike = replaced(inputs, lambda e: torch.full_like(e, int(e.max())) if e is own else e)
    want, other = (source.expected(each, 0) for each in (usual, replace(usual, inputs=alike)))
    return bool(want and not (other and other.resembles(want)))  # or it is for a kernel alone


def _unsorted(source: CaseSource, usual: Case, name: str) -> Iterator[Case]:
    """Only if the reference gives the same answer when all inputs get one new order."""
    may_move = "sort" not in name and _is_sorted_alone(source, usual, name)
    if not may_move or not (want := source.expected(usual, 0)):
        return
    own = source.tensors(inputs := usual.inputs)[name]
    order = torch.randperm(own.shape[-1], device=own.device)
    for choice in (0, -1):
        moved = partial(_reordered, order, choice)
        case = Case(
            usual.workload, replaced(inputs, moved), f"with {name} not sorted", may_refuse=True
        )
        got = source.expected(case, 0)
        if got and all(
            resembles(each, got.outputs.get(n)) or resembles(moved(each), got.outputs.get(n))
            for n, each in want.outputs.items()
        ):
            yield case
            return


def _reordered(order: Tensor, choice: int, value: Any) -> Any:
    """Along the first or the last dimension of that length."""
    fitting = [d for d, n in enumerate(value.shape) if n == len(order)] if is_tensor(value) else []
    if not fitting:
        return value
    moved = value.detach().index_select(fitting[choice], order.to(value.device))
    return moved.requires_grad_(value.requires_grad)


def _repeated(tensor: Tensor) -> Tensor:
    """What was sorted stays sorted."""
    return tensor[..., torch.arange(tensor.shape[-1], device=tensor.device) // 2 * 2]


def _with_a_gap(shift: int, tensor: Tensor) -> Tensor:
    """One value within the first row is left out."""
    gap = tensor.flatten()[random.randrange(1, tensor.shape[-1])]
    return tensor + (tensor >= gap) + shift


def _staggered(tensor: Tensor) -> Tensor:
    """A row that starts higher moves further, so rows that lay apart still do."""
    ranks = tensor[..., :1].flatten().argsort(stable=True).argsort()
    return tensor + ranks.view(*tensor.shape[:-1], 1).to(tensor.dtype)


def _with_other_bounds(tensor: Tensor) -> Tensor:
    """Each row keeps all its values."""
    starts = tensor.diff() != 0
    distinct = tensor.gather(-1, pad((~starts).byte(), (1, 0)).argsort(stable=True))
    return distinct.gather(-1, pad(shuffled(starts).cumsum(-1), (1, 0)))


def shuffled(tensor: Tensor) -> Tensor:
    return tensor.gather(-1, torch.rand(tensor.shape, device=tensor.device).argsort())


def _traded(lengths: Tensor) -> Tensor:
    inner = lengths.view(-1)[1:-1] if lengths.numel() > 3 else lengths.view(-1)
    inner[0] += (moved := int(inner[-1]) // 2)
    inner[-1] -= moved
    return lengths


def _uneven(kept: int, offsets: Tensor) -> Tensor:
    """So many lengths stay at each end."""
    own = offsets[kept : len(offsets) - kept]
    first, last = int(own[0]), int(own[-1])
    own[1:-1] = torch.randperm(last - first - 1)[: len(own) - 2].sort().values + first + 1
    return offsets


def _either(one: int, other: int, tensor: Tensor) -> Tensor:
    return torch.full_like(tensor, one).masked_fill(torch.rand_like(tensor.float()) < 0.5, other)


def _alone(one: int, other: int, tensor: Tensor) -> Tensor:
    made = tensor.masked_fill(tensor == one, other).contiguous()
    made.view(-1)[random.randrange(made.numel())] = one
    return made


def _sprinkled(value: int, tensor: Tensor) -> Tensor:
    where = torch.rand(tensor.shape, device=tensor.device) < 0.3
    where.view(-1)[-1] = True
    return tensor.masked_fill(where, value)


def _sprinkled_with(values: tuple[int, ...], tensor: Tensor) -> Tensor:
    for value in values:
        tensor = _sprinkled(value, tensor)
    return tensor
