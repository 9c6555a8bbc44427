"""Other sizes."""

from __future__ import annotations

import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import torch

from autocuda.operators.facts import label_of
from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.families.integers import bound_lengths
from autocuda.operators.runtime.families.masks import is_mask
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.families.values import FAR_BELOW, redraw
from autocuda.operators.runtime.nesting import (
    Tensor,
    is_float,
    leaves,
    relocated,
    replaced,
    tensors_in,
)
from autocuda.operators.runtime.tracing import Trace
from autocuda.operators.task import Workload
from autocuda.project.formula import FormulaError

FURTHER_SHAPES = 4
_DRAWS = 200
SMALL_BYTES = 64 << 20  # inputs of up to this size may be doubled
_PAST_BYTES, _LONGEST = 8 << 20, 6000
_LONGEST_NAMED, _MOST_WORK = 100_000, 1 << 29
_LONG, _MOST_LONG = (4100, 1030), 3
MOST_GROUPS, _TINY = 12, 3
_ASKS_IF_EMPTY = re.compile(r"\bif\b.*(numel\(|len\(|shape\[|size\()")

Dimensions = frozenset[tuple[str, int]]  # each an input's name, and one of its dimensions


def sizes(source: CaseSource) -> Iterator[Case]:
    """A task does not say which sizes it allows, so its reference is asked."""
    for case in _of_a_model(source) if source.problem.task.is_model else _of_a_definition(source):
        yield case
        # A kernel that pads a ragged end with zeros would take one for the greatest value.
        inputs = redraw(source, case.inputs, FAR_BELOW)
        yield replace(case, inputs=inputs, about=f"{case.about}, and values {FAR_BELOW.about}")


def _of_a_definition(source: CaseSource) -> Iterator[Case]:
    task = source.problem.task
    most, found = max(task.bytes(each.axes) for each in task.workloads), 0
    seen = {name: [each.axes[name] for each in task.workloads] for name in task.variables}
    for number in range(_DRAWS if seen else 0):
        axes = {name: _between(own, aligned=number % 2 == 1) for name, own in seen.items()}
        for each in _at_axes(source, axes, most):
            if source.expected(each, 0):
                found += 1
                yield each
        if found == FURTHER_SHAPES:
            break
    for name, own in seen.items():
        for size in {1, max(1, min(own) // 2 | 1), max(own) + 1, 2 * max(own) + 1}:
            axes = source.problem.smallest.axes | {name: size}
            yield from _at_axes(source, axes, max(most + most // 8, 2 * SMALL_BYTES), True)


def _at_axes(
    source: CaseSource, axes: dict[str, int], most_bytes: int, may_refuse: bool = False
) -> Iterator[Case]:
    """Nothing, if the task has that shape already or cannot have it."""
    task = source.problem.task
    free = [w for w in task.workloads if all("path" not in way for way in w.inputs.values())]
    with suppress(FormulaError):
        if free and task.bytes(axes) <= most_bytes and all(axes != w.axes for w in task.workloads):
            workload = replace(random.choice(free), axes=axes)
            try:
                inputs = source.draw(workload)
            except Exception:
                return
            about = f"at the further shape {label_of(axes)}"
            yield Case(workload, inputs, about, may_refuse=may_refuse)


def _between(sizes: list[int], aligned: bool) -> int:
    """As likely to be small as large. An aligned one takes a solution's fast path, as they do."""
    low, high = min(sizes), max(sizes)
    size = max(low, min(high, round((low + 1) * ((high + 1) / (low + 1)) ** random.random()) - 1))
    return size - size % (math.gcd(*sizes) or 1) if aligned else size


def _of_a_model(source: CaseSource) -> Iterator[Case]:
    """Dimensions of one length may be one axis, or several that are equal by chance."""
    problem = source.problem
    [workload] = problem.task.workloads
    tensors = source.tensors(inputs := source.draw(workload))
    is_small = sum(each.nbytes for each in tensors.values()) <= SMALL_BYTES
    # With no weight to disagree, the reference would take a width other than it was made for.
    promised = set() if problem.weights() else set(leaves(problem.init_inputs(), "").values())
    by_length, divided = defaultdict(set), bound_lengths(source, inputs)
    for name, tensor in tensors.items():
        for dimension, length in enumerate(tensor.shape):
            if length not in divided and (dimension == 0 or length not in (1, *promised)):
                by_length[length].add((name, dimension))
    usual, tiny = source.shapes(Case(workload, inputs)), inputs
    for length, every in by_length.items():
        smaller = random.randrange(length // 2, length) | 1 if length > 3 else length - 1
        ragged = min(smaller, length - 1), 2 * length + 1 if is_small else length + 1
        groups = _groups(frozenset(every))
        for group in groups:
            resized = partial(_resized, source, workload, inputs, group)
            if group != every and length > 1 and _is_lopsided(source, resized, length, ragged):
                continue
            is_batch, takes_ragged = all(dimension == 0 for _, dimension in group), False
            for size in dict.fromkeys([*ragged, length // 2, 1]):
                if size in (0, length) or (size == 1 and not takes_ragged):
                    continue  # a length of 1 would pass by broadcasting, where no other does
                case = resized(size)
                others = (
                    _resized(source, workload, inputs, each, ragged[0] // 2 * 2)
                    for each in groups
                    if not each & group
                )
                if not is_batch and _is_written_for(length, source, case, others):
                    break
                if (shapes := source.shapes(case)) is None:
                    continue
                takes_ragged |= size in ragged
                if takes_ragged or is_batch or _follows(usual or [], shapes):
                    yield case
            if takes_ragged:
                source.free_axes[group] = length
            if takes_ragged and is_batch and _ASKS_IF_EMPTY.search(problem.task.reference):
                yield replace(resized(0), may_refuse=True)
            for size in (
                _past_thresholds(source, length, inputs) if takes_ragged and not is_batch else ()
            ):
                yield resized(size)
            if takes_ragged and length > _TINY:  # one axis after another, until all are tiny
                case = _resized(source, workload, tiny, group, _TINY)
                if source.shapes(case) is not None:
                    tiny = relocated(case.inputs)
                    yield case


def _is_lopsided(
    source: CaseSource, resized: Callable[[int], Case], length: int, sizes: tuple[int, int]
) -> bool:
    """Whether the reference takes these dimensions only longer than their fellows, or only shorter.

    `gather` and a loop over one input pass over the rest of another by accident. A slice means to.
    """
    taken = [size for size in sizes if source.expected(resized(size), 0)]
    if len(taken) != 1:
        return False
    cut = max(taken[0], length), min(taken[0], length)
    return cut not in source.trace(resized(taken[0]))[0].cuts


def reaching(source: CaseSource, number: int) -> Iterator[Case]:
    """Each axis at that length and past it, and so long that the input has more elements."""
    task, workload = source.problem.task, source.problem.smallest
    past = number + number // 4 + 1
    if not task.is_model:
        for name, size in product(task.variables, (past, number)):
            if size <= _LONGEST_NAMED:
                yield from _at_axes(source, workload.axes | {name: size}, _PAST_BYTES, True)
        return
    inputs = source.draw(workload)
    tensors = source.tensors(inputs).values()
    count = max((each.numel() for each in tensors), default=1)
    for group, length in source.free_axes.items():
        sizes = dict.fromkeys([past, number, max(length, -(-past * length // count))])
        yield from _affordable(source, inputs, group, sizes)


def longest(source: CaseSource) -> Iterator[Case]:
    """Each axis as long as real sequences are, over which products and powers overflow."""
    inputs = source.draw(source.problem.smallest)
    for group, length in sorted(source.free_axes.items(), key=lambda e: -len(e[0]))[:_MOST_LONG]:
        for size in (each for each in _LONG if each > length):
            case = next(_affordable(source, inputs, group, [size]), None)
            if case and _extrapolated_work(source, inputs, group, size) <= _MOST_WORK:
                yield replace(case, is_costly=True)
                break


def _extrapolated_work(
    source: CaseSource, inputs: list[Any], group: Dimensions, size: int
) -> float:
    """From two middling lengths, at which a power above the second has begun to show."""
    cases = (_resized(source, source.problem.smallest, inputs, group, n) for n in (64, 128))
    half, whole = (source.trace(each)[0].work for each in cases)
    return float(whole * (size / 128) ** math.log2(max(1, whole / max(1, half))))


def _affordable(
    source: CaseSource, inputs: list[Any], group: Dimensions, sizes: Iterable[int]
) -> Iterator[Case]:
    length, room = source.free_axes[group], sum(each.nbytes for each in tensors_in(inputs))
    for size in (each for each in sizes if each != length and each <= _LONGEST_NAMED):
        fits = room * (growth := size / length) ** _most_in_one(group) <= _PAST_BYTES
        if fits and (growth < 4 or _work(source, inputs, group, growth) <= _MOST_WORK):
            case = _resized(source, source.problem.smallest, inputs, group, size)
            yield replace(case, may_refuse=True)


def doubled(source: CaseSource) -> list[Case]:
    """Each axis in turn, so that they differ in shape and not in their count of elements."""
    inputs = source.draw(workload := source.problem.smallest)
    room = sum(each.nbytes for each in tensors_in(inputs))
    return [
        _resized(source, workload, inputs, group, 2 * length)
        for group, length in source.free_axes.items()
        if room * 2 ** _most_in_one(group) <= _PAST_BYTES
    ]


def _work(source: CaseSource, inputs: list[Any], group: Dimensions, growth: float) -> float:
    """The reference's, by a parabola through three lengths, as attention's is quadratic."""
    if group not in source.work:
        sizes = (source.free_axes[group] * each for each in (2, 3))
        cases = (_resized(source, source.problem.smallest, inputs, group, each) for each in sizes)
        source.work[group] = [source.traced[0].work, *(source.trace(e)[0].work for e in cases)]
    one, two, three = source.work[group]
    return one + (growth - 1) * (two - one + (growth - 2) * max(0, three - 2 * two + one) / 2)


def _most_in_one(group: Dimensions) -> int:
    return max(Counter(name for name, _ in group).values())


def _past_thresholds(source: CaseSource, length: int, inputs: list[Any]) -> list[int]:
    """Lengths that reach a window or a clamp of the reference's, where those are affordable."""
    room = _PAST_BYTES // sum(each.nbytes for each in tensors_in(inputs))
    sizes = sorted(each + each // 4 + 1 for each in source.traced[0].thresholds if each >= length)
    return [size for size in sizes if size <= min(length * room, _LONGEST)][-2:]


def _follows(usual: list[tuple[int, ...]], shapes: list[tuple[int, ...]]) -> bool:
    """A reference may take half a length by accident, as where a `view` merges two rows."""
    pairs = zip(usual, shapes, strict=False)
    return any(one[:1] == other[:1] and one != other for one, other in pairs)


def _is_written_for(length: int, source: CaseSource, case: Case, others: Iterable[Case]) -> bool:
    """Whether the reference scales by that length at another, as attention does by its root.

    It may be another dimension's length by chance: one that `others` change, or a weight's.
    """
    powers = [length**n for n in ((1, -1) if source.problem.weights() else (1, -1, 0.5, -0.5))]

    def scales(trace: Trace) -> bool:
        return any(math.isclose(e, power, rel_tol=1e-4) for e in trace.factors for power in powers)

    return (
        length >= 8
        and scales(source.traced[0])
        and scales(source.trace(case)[0])
        and all(scales(source.trace(each)[0]) for each in others if source.expected(each, 0))
    )


def _groups(every: Dimensions) -> list[Dimensions]:
    last = {name: max(d for own, d in every if own == name) for name, _ in every}
    groups = [every, *(frozenset(e for e in every if e[1] == d) for _, d in sorted(every))]
    groups += [frozenset({each}) for each in sorted(every)]
    groups += [frozenset({(a, last[a]), (b, d)}) for a in last for b, d in sorted(every) if a != b]
    return list(dict.fromkeys(groups))[:MOST_GROUPS]


def _resized(
    source: CaseSource, workload: Workload, inputs: list[Any], group: Dimensions, size: int
) -> Case:
    tensors, made = source.tensors(inputs), {id(each): each for each in tensors_in(inputs)}
    for name, dimension in group:
        tensor = made[id(tensors[name])].detach()
        length = tensor.shape[dimension]
        if length == size:  # two inputs are one tensor
            continue
        made[id(tensors[name])] = _with_length(tensor, dimension, size)
    for name, tensor in tensors.items():  # an index may point into what has shrunk
        own = made[id(tensor)]
        is_index = own.dtype in (torch.int32, torch.int64) and not is_mask(name, tensor)
        if is_index and size and size <= own.max() < length:
            made[id(tensor)] = own.where(own < 0, own % size)
    own_inputs = replaced(
        inputs,
        lambda e: made[id(e)].detach().clone().requires_grad_(e.requires_grad),
    )
    shapes = (
        f"{n} of shape {list(made[id(tensors[n])].shape)}" for n in sorted({n for n, _ in group})
    )
    for name, tensor in source.tensors(own_inputs).items() if size > length else ():
        is_free = not is_mask(name, tensor) and not source.range_of(name)
        if is_float(tensor) and tensor.element_size() > 1 and is_free:
            tensor.detach().mul_(torch.empty_like(tensor).uniform_(0.5, 1))  # or it would repeat
    return Case(workload, own_inputs, f"with {' and '.join(shapes)}")


def _with_length(tensor: Tensor, dimension: int, size: int) -> Tensor:
    """What was sorted stays sorted, and a permutation stays one."""
    length, places = tensor.shape[dimension], torch.arange(size, device=tensor.device)
    if tensor.dim() == 1 and tensor.dtype in (torch.int32, torch.int64) and length > _TINY:
        every = torch.arange(length, dtype=tensor.dtype, device=tensor.device)
        if torch.equal(tensor.sort().values, every):
            order = places if torch.equal(tensor, every) else places[torch.randperm(size)]
            return order.to(tensor.dtype)
        if 1 < size < length and tensor[0] == 0 and (tensor.diff() >= 0).all():
            return tensor[places * (length - 1) // (size - 1)]  # offsets keep both ends
    return tensor.index_select(dimension, places * length // size if size > length else places)
