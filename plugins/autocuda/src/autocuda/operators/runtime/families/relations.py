"""Inputs that bear on each other, which independent draws never do."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator
from itertools import combinations, islice, product

import torch

from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.families import integers, masks
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.families.values import free_inputs
from autocuda.operators.runtime.nesting import Leaves, Tensor, is_float

_MOST_PAIRS = 3


def _swapped(tensor: Tensor) -> Tensor:
    order = list(range(tensor.shape[-1]))
    place = random.randrange(len(order) - 1)
    order[place : place + 2] = place + 1, place
    return tensor[..., order]


_COPIES: dict[str, Callable[[Tensor], Tensor]] = {
    "equal to": torch.clone,
    "one place behind": lambda tensor: tensor.roll(1, -1),
    "a third of a row behind": lambda tensor: tensor.roll(tensor.shape[-1] // 3, -1),
    "but for two swapped neighbours equal to": _swapped,
}


def cases(source: CaseSource) -> Iterator[Case]:
    workload = source.problem.smallest
    own = {n: e for n, e in source.tensors(source.draw(workload)).items() if 0 not in e.stride()}
    flags = [name for name, each in own.items() if each.dim() and masks.choices_of(name, each)]
    if len(flags) > 1 and source.checks("masks"):
        tensors = source.tensors(inputs := source.draw(workload))
        for name in flags:
            change = masks.patterns(masks.choices_of(name, tensors[name]))[0][1]
            tensors[name].detach().copy_(change(tensors[name].detach()))
        # Two masks may hide a whole row between them.
        case = Case(workload, inputs, "with every mask set at random", may_refuse=True)
        if not source.trace(case)[0].empties_a_row:
            yield case

    yield from _predicting(source, own)

    def may_copy(name: str) -> bool:
        if is_float(own[name]):
            return source.checks("zeros") and name not in flags and not source.range_of(name)
        return source.checks("integers") and integers.holds_labels(source, name, own[name])

    names = [name for name, each in own.items() if each.dim() and each.shape[-1] > 1]
    pairs = (
        pair
        for pair in combinations(filter(may_copy, names), 2)
        if len({(own[name].shape, own[name].dtype) for name in pair}) == 1
    )
    for one, other in islice(pairs, _MOST_PAIRS):
        for how, copy in _COPIES.items():
            tensors = source.tensors(inputs := source.draw(workload))
            tensors[other].detach().copy_(copy(tensors[one].detach()))
            yield Case(workload, inputs, f"with {other} {how} {one}", may_refuse=True)


def _predicting(source: CaseSource, own: Leaves) -> Iterator[Case]:
    """Scores that are highest at their labels, as a trained model's are."""
    scores = free_inputs(source, source.draw(source.problem.smallest), "special")
    fitting = (
        (name, label, dimension)
        for name, label in product(scores.keys() & own.keys(), own)
        if source.checks("scales") and own[label].dtype in (torch.int32, torch.int64)
        for dimension, count in enumerate(own[name].shape)
        if own[name].select(dimension, 0).shape == own[label].shape
        if is_float(own[name]) and own[label].max() < count
    )
    for (name, label, dimension), share in product(islice(fitting, 2), (0, 0.02, 0.2)):
        tensors = source.tensors(inputs := source.draw(workload := source.problem.smallest))
        target, labels = tensors[name].detach(), tensors[label].long().contiguous().clone()
        missed = random.sample(range(labels.numel()), math.ceil(share * labels.numel()))
        labels.view(-1)[missed] += 1
        places = (labels % target.shape[dimension]).unsqueeze(dimension)
        target.scatter_(dimension, places, target.gather(dimension, places) + 8)
        yield Case(workload, inputs, f"with {name} predicting all but {len(missed)} of {label}")
