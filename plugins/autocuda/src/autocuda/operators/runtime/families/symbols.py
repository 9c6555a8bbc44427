"""Tokens, labels and links in the arrangements that real data has, and a uniform draw lacks."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice, permutations, product

import torch

from autocuda.operators.runtime import uses
from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.families import integers, masks
from autocuda.operators.runtime.families.models import other_weights
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.families.values import Pattern, redrawn_case
from autocuda.operators.runtime.nesting import Leaves, Tensor, is_float, without_repeats

_NAMED_AS_LINKS = re.compile("parent|prev|next|link|ancestor", re.IGNORECASE)
_DRAWS, _MOST_INPUTS, _MOST_ENDINGS = 12, 3, 8


def cases(source: CaseSource) -> Iterator[Case]:
    workload = source.problem.smallest
    every = source.tensors(source.draw(workload)) if source.checks("integers") else {}
    every = {
        name: e for name, e in every.items() if e.dim() and e.shape[-1] > 2 and not is_float(e)
    }
    own = {n: e for n, e in every.items() if integers.holds_labels(source, n, e)}
    for name, tensor in islice(own.items(), _MOST_INPUTS):
        for place in (0, -1) if tensor.numel() > tensor.shape[-1] else ():
            about = f"in rows that differ only in their {'last' if place else 'first'} place"
            change = about, partial(_alike_but_at, place)
            yield masks.changed(source, workload, name, change, may_refuse=True)
    for name, tensor in islice(every.items(), _MOST_INPUTS):
        is_linked = name in source.indices or _NAMED_AS_LINKS.search(name)
        if (
            is_linked
            and name not in source.written
            and tensor.element_size() > 1
            and tensor.max() < tensor.shape[-1]
        ):
            yield masks.changed(source, workload, name, ("as one chain", _chain), may_refuse=True)
    yield from _predicted(source)
    yield from _scored(source)
    yield from islice(_padded_copies(source, own), _MOST_ENDINGS)
    yield from source.within_time((_of_few(source, own) for _ in range(_DRAWS if own else 0)), 4)


def _alike_but_at(place: int, tensor: Tensor) -> Tensor:
    made = tensor.flatten(0, -2)[0].expand(tensor.shape).clone()
    made[..., place] = tensor[..., place]
    return made


def _chain(links: Tensor) -> Tensor:
    """Each points to the one before it. The first is a root, as the task writes one."""
    before = torch.arange(links.shape[-1], device=links.device) - 1
    return before.clamp(min=min(0, int(links.min()))).expand(links.shape)


def _padded_copies(source: CaseSource, own: Leaves) -> Iterator[Case]:
    for one, other in permutations(own, 2):
        labels = sorted(source.labels.get(other, ()), key=abs)[:2]
        for label, share in product(labels if own[one].shape == own[other].shape else (), (2, 4)):
            tensors = source.tensors(inputs := source.draw(workload := source.problem.smallest))
            if 0 not in (target := tensors[other]).stride():
                target.copy_(tensors[one])[..., -(target.shape[-1] // share or 1) :] = label
                about = f"with {other} equal to {one}, but ending in {label}"
                yield Case(workload, inputs, about, may_refuse=True)


def _predicted(source: CaseSource) -> Iterator[Case]:
    """Weights under which a class that the reference looks for wins, as an end of text does."""
    trace, has_weights = source.traced[0], source.problem.weights() and source.checks("weights")
    if not has_weights or not (trace.has_steps or trace.draws):
        return
    sought = sorted(each for each in trace.sought if each >= 0)
    for number, factor in product(dict.fromkeys(sought[:1] + sought[-2:]), (3, 30)):
        weights = other_weights(source, partial(_favouring, number, factor))
        about = f"after loading weights that favour class {number}"
        yield redrawn_case(source, about, uses=[uses.loaded], weights=weights)


def _scored(source: CaseSource) -> Iterator[Case]:
    """Inputs in each of whose rows either such a class wins, or one other does."""
    trace = source.traced[0]
    sought = sorted(each for each in trace.sought if each >= 0)
    for number in sought[:1] + sought[-1:] if trace.has_steps and source.checks("spikes") else ():
        about = f"highest at class {number} or at one other"
        pattern = Pattern(about, partial(_peaked, number))
        yield from (redrawn_case(source, f"with rows {about}", pattern) for _ in range(2))


def _peaked(number: int, x: Tensor) -> Tensor:
    places = (number + torch.randint_like(x[..., :1], 2, dtype=torch.long)) % x.shape[-1]
    return x.scatter(-1, places, float(x.abs().max()) * 2)


def _favouring(number: int, factor: int, weight: Tensor) -> Tensor:
    made = weight.clone()
    if made.dim() and len(made) > number:
        made[number] = made[number] * factor if made.dim() > 1 else made.abs().max() * factor
    return made


def _of_few(source: CaseSource, own: Leaves) -> Case:
    """With few values, such as those that the reference looks for, every short pattern occurs."""
    tensors, said = source.tensors(inputs := source.draw(workload := source.problem.smallest)), []
    count = random.choice((2, 3, 4))
    for name, usual in own.items():
        labels, target = integers.labels_for(source, name, usual), without_repeats(tensors[name])
        values = sorted({*random.sample(labels, min(len(labels), count)), int(usual.max())})
        values = values if labels else sorted({*usual.unique()[:count].tolist()})
        target.copy_(target.new_tensor(values)[torch.randint_like(target.long(), len(values))])
        said.append(f"{name} drawn from {values}")
    return Case(workload, inputs, f"with {' and '.join(said)}", may_refuse=True)
