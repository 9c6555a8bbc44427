"""Several calls in a row. State shows in them, and so does an answer that is kept from the last."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from autocuda.operators.runtime import uses
from autocuda.operators.runtime.calls import Call
from autocuda.operators.runtime.case import Case, Use
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.families.values import free_inputs
from autocuda.operators.runtime.nesting import (
    is_float,
    is_tensor,
    relocated,
    tensors_in,
    without_repeats,
)
from autocuda.operators.task import Workload

_LONG_RUN, _LONGEST_RUN, _SMALL_BYTES = 20, 300, 16 << 20
_POWERS = range(11, 58)  # of 4/3, from 23 to 13 million
_RUN_SECONDS, _TIMED_CALLS = 1.5, 5
_MOST_COUNTERS, _MOST_LIMITS = 3, 4


def cases(source: CaseSource) -> Iterator[Case]:
    for workload in source.workloads:
        if not (pairs := two_calls(source, workload)):
            continue
        yield from pairs
        inputs = pairs[0].inputs
        if source.reference.moving and sum(e.nbytes for e in tensors_in(inputs)) <= _SMALL_BYTES:
            for calls in (4, _LONG_RUN):
                later = [source.draw(workload) for _ in range(calls - 1)]
                yield Case(workload, inputs, f"over {calls} calls in a row", later=later)
    yield from _much_later(source)
    if source.reference.moving and source.is_tiny and source.checks("scales"):
        yield from (_creeping(source, step) for step in (3e-3, 3e-4, 3e-5))


def _creeping(source: CaseSource, step: float) -> Case:
    """As a loss falls late in training, by less at each call than a threshold may ask."""
    inputs = source.draw(workload := source.problem.smallest)
    later = [relocated(inputs) for _ in range(_LONG_RUN)]
    for number, own in enumerate(later, 1):
        _scale(source, own, 1 - step * number)
    about = f"over {_LONG_RUN + 1} calls on values that shrink by {step:g} each time"
    return Case(workload, inputs, about, later=later)


def _scale(source: CaseSource, inputs: list[Any], factor: float) -> None:
    for tensor in filter(is_float, free_inputs(source, inputs, "special").values()):
        without_repeats(tensor).mul_(factor)


def two_calls(source: CaseSource, workload: Workload) -> list[Case]:
    """Each way in which new values can come at an old address."""
    inputs, other = source.draw(workload), source.draw(workload)
    if [each.shape for each in tensors_in(inputs)] != [each.shape for each in tensors_in(other)]:
        return []
    whole = Case(workload, inputs, "over 2 calls in a row", later=[other])
    about = f"{whole.about}, between which the inputs change in part"
    in_part = Case(workload, inputs, about, later=[_mixed(inputs, other)])
    return [whole, in_part, *(replace(each, frees_inputs=True) for each in (whole, in_part))]


def long_run(source: CaseSource, counts: list[int]) -> Iterator[Case]:
    """Twice the most calls that the code counts, or what time allows, on values that drift."""
    workload, each = source.problem.smallest, math.inf
    for _ in range(_TIMED_CALLS):  # the quickest counts, or one pause would cut the check short
        began = time.perf_counter()
        source.expected(Case(workload, inputs := source.draw(workload)), 0)
        each = min(each, time.perf_counter() - began)
    size = sum(tensor.nbytes for tensor in tensors_in(inputs)) or 1
    is_hidden = source.unsaved_state  # `near` ages the rest
    most = min(
        max(_LONGEST_RUN, int(_RUN_SECONDS / each) if is_hidden else 0), _SMALL_BYTES // size
    )
    if not (reached := [count for count in counts if _LONG_RUN <= count < most]):
        return
    later = [relocated(source.draw(workload)) for _ in range(min(most, 2 * max(reached)) + 2)]
    for number, own in enumerate(later if source.checks("scales") else []):
        _scale(source, own, 0.5 + abs(number / len(later) - 0.5))
    case = Case(workload, inputs, is_costly=len(later) > _LONGEST_RUN)
    yield replace(case, about=f"over {len(later) + 1} calls in a row", later=later)
    if source.readers:
        steps: list[Use | Call] = [uses.constructed, *map(Call, later), *source.readers]
        yield replace(case, about=f"in a new instance, after {len(later)} calls", uses=steps)


def near(source: CaseSource, number: float) -> Iterator[Case]:
    """A counter is about to reach it, or a running statistic lies on either side of it."""
    workload, state = source.problem.smallest, _state(source)
    for name in random.sample(list(state), min(len(state), _MOST_COUNTERS)):
        values: list[float] = []
        if _counts(state[name]):
            values = [number - 2] if type(number) is int and 4 < number < 2**31 else []
        elif (is_float(state[name]) or type(state[name]) is float) and number <= 1e4:
            values = [number / 16, number * 1.5]
        for value in values:
            inputs, *later = (source.draw(workload) for _ in range(4))
            about = f"over 4 calls once {name} has reached {value:g}"
            counted = partial(uses.counted, name=name, value=value)
            yield (case := Case(workload, inputs, about, later, uses=[counted], may_refuse=True))
            if _counts(state[name]) and source.checks("gradients"):
                yield replace(case, about=f"{about}, with gradients recorded", gradients="inputs")


def _state(source: CaseSource) -> dict[str, Any]:
    """The attributes that a call changes, as it leaves them."""
    workload, moving = source.problem.smallest, source.reference.moving
    want = source.expected(Case(workload, source.draw(workload)), 0) if moving else None
    return {n: each.value for n, each in want.changes.items() if n in moving} if want else {}


def _mixed(inputs: list[Any], other: list[Any]) -> list[Any]:
    """The floats have new values in one slice, along a dimension that is drawn at random."""
    mixed: list[Any] = relocated(inputs)
    for target, new in zip(tensors_in(mixed), tensors_in(other), strict=True):
        if is_float(target) and target.dim() and target.numel():
            own, dimension = without_repeats(target), random.randrange(min(2, target.dim()))
            place = random.randrange(own.shape[dimension] // 2, own.shape[dimension])
            own.select(dimension, place).copy_(without_repeats(new).select(dimension, place))
    return mixed


def _much_later(source: CaseSource) -> Iterator[Case]:
    """Moves each counter on: to where a buffer is about to fill, and then far beyond."""
    workload, state = source.problem.smallest, _state(source)
    held = [each for each in state.values() if is_tensor(each)]
    limits = sorted({length for each in held for length in each.shape})[-_MOST_LIMITS:]
    counters = [name for name, each in state.items() if _counts(each)]
    for name in random.sample(counters, min(len(counters), _MOST_COUNTERS)):
        after = state[name]
        step = max(1, int(after.max() if is_tensor(after) else after))
        ends = [(limit // step - 1) * step for limit in limits if limit > 2 * step]
        for value in dict.fromkeys([*ends, 1000 * step, 2**24]):
            inputs, *later = (source.draw(workload) for _ in range(3))
            about = f"over 3 calls once {name} has reached {value}"
            counted = partial(uses.counted, name=name, value=value)
            yield Case(workload, inputs, about, later, uses=[counted], may_refuse=value not in ends)
        if name.rpartition(".")[2] in source.problem.task.reference:  # so not a batch norm's
            yield from source.within_time(_through_a_schedule(source, name), least=4)


def _through_a_schedule(source: CaseSource, name: str) -> Iterator[Case]:
    """One count in each phase that lasts over a third as long as all that came before it."""
    for power in random.sample(_POWERS, len(_POWERS)):
        counted = partial(uses.counted, name=name, value=(value := int((4 / 3) ** power)))
        inputs, about = source.draw(source.problem.smallest), f"once {name} has reached {value}"
        yield Case(source.problem.smallest, inputs, about, uses=[counted], may_refuse=True)


def _counts(value: Any) -> bool:
    if is_tensor(value):
        return bool(
            value.numel() and value.element_size() >= 4 and not value.dtype.is_floating_point
        )
    return type(value) is int
