"""Lists, tuples and dicts with more or fewer elements, where the reference reads them all."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.families.slots import CallSlot, filled, is_whole_numbers, rebuilt
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.families.variants import redrawn
from autocuda.operators.runtime.nesting import is_tensor, tensors_in

_MOST, _MOST_BYTES = 6, 64 << 20


def cases(source: CaseSource, usual: Case, slots: list[CallSlot]) -> Iterator[Case]:
    """Those of one length may belong together, as weights and their gradients do."""
    by_length, reference = defaultdict(list), source.problem.task.reference
    for slot in slots:
        if type(slot.value) in (list, tuple, dict) and not is_whole_numbers(slot.value):
            by_length[len(slot.value)].append(slot)
    by_length.pop(0, None)
    for length, every in by_length.items():
        outer = [e for e in every if len(e.path) == min(len(each.path) for each in every)]
        alone = [
            (e,) for e in every if not re.search(rf"zip\(.*\b{re.escape(e.name)}\b", reference)
        ]
        for group in dict.fromkeys([tuple(outer), *alone[:_MOST]]):
            resize = partial(_of_slots, source, usual, group)
            # Like a batch, a list of tensors plainly has any length.
            is_open = all(e.is_given and type(e.value) is list for e in group)
            for case in _lengths(source, usual, length, resize):
                yield replace(case, may_refuse=not (is_open and tensors_in(group[0].value)))
    yield from _rearranged(source, usual, slots)
    fixed = len(source.problem.input_names)
    if rest := usual.inputs[fixed:]:  # those of `*args`

        def with_rest(count: int, variant: int) -> Case:
            inputs = [*usual.inputs[:fixed], *source.in_range("*", _resized(rest, count, variant))]
            return replace(usual, inputs=inputs, about=f"with {len(inputs)} arguments")

        for case in _lengths(source, usual, len(rest), with_rest):
            yield replace(case, may_refuse=True)


def _rearranged(source: CaseSource, usual: Case, slots: list[CallSlot]) -> Iterator[Case]:
    """A dict in another order, and None for a tensor where the reference looks for that."""
    minds_none = re.search(r"\bis (not )?None", source.problem.task.reference)
    for slot in slots:
        if type(slot.value) is dict and len(slot.value) > 1:
            turned = dict(reversed(slot.value.items()))
            yield filled(source, usual, {slot: turned}, f"{slot.label} in another order")
        elif minds_none and len(slot.path) > 1 and is_tensor(slot.value):
            yield filled(source, usual, {slot: None})


def _lengths(
    source: CaseSource, usual: Case, length: int, resize: Callable[[int, int], Case]
) -> Iterator[Case]:
    """None unless a further element matters, as `zip` and fixed indices pass over it."""
    one, other = (source.expected(resize(length + 1, variant), 0) for variant in (1, 2))
    if one and other and not one.resembles(other):
        is_small = sum(each.nbytes for each in tensors_in(usual.inputs)) <= _MOST_BYTES
        counts = {1, length - 1, length + 1, 2 * length + 1 if is_small else 1} - {0, length}
        yield from (resize(count, 1) for count in sorted(counts))


def _of_slots(
    source: CaseSource, usual: Case, group: tuple[CallSlot, ...], count: int, variant: int
) -> Case:
    changes = {slot: _resized(slot.value, count, variant) for slot in group}
    about = f"{' and '.join(slot.label for slot in group)} of length {count}"
    return filled(source, usual, changes, about)


def _resized(container: Any, count: int, variant: int) -> Any:
    own = list(container.values() if isinstance(container, dict) else container)
    items = own[:count] + [_another(own[-1], variant) for _ in range(count - len(own))]
    if isinstance(container, dict):
        return dict(zip([*container, *(f"extra{n}" for n in range(count))], items, strict=False))
    return rebuilt(container, items)


def _another(element: Any, variant: int) -> Any:
    """Its norm differs too, which may be all that the reference reads of it."""
    if type(element) is float:
        return element / (1 + variant) + 0.125
    made = redrawn(element)
    for each in tensors_in(made):
        if each.dtype.is_floating_point and each.element_size() > 1:
            each.detach().mul_(variant)
    return made
