"""Cases of several families at once, as a fault may need two things to differ from the task's draw.

Each starts from a case that the solution has answered rightly, so its shapes and arguments fit.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from autocuda.operators.runtime import uses
from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.families import gradients, masks, strides, values
from autocuda.operators.runtime.families.models import other_weights
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.nesting import relocated, tensors_in, without_repeats

_STARTS = ("signs", "masks", "integers", "arguments", "sizes", "constants")
_MOST, _MOST_BYTES = 96, 2 << 20


def can_start(source: CaseSource, family: str, case: Case) -> bool:
    """Its values must be of the usual size, since the patterns that follow are relative to it."""
    if family not in _STARTS or case.later or case.finite_only or case.uses or case.is_costly:
        return False
    if sum(each.untyped_storage().nbytes() for each in tensors_in(case.inputs)) > _MOST_BYTES:
        return False
    usual, own = source.usual_sizes, source.sizes_in(case.inputs)
    return all(usual[n] / 3 <= own[n] <= usual[n] * 3 for n in own.keys() & usual.keys())


def cases(source: CaseSource) -> Iterator[Case]:
    starts = [each for name in _STARTS if (each := source.solution.answered.get(name))]
    mixed = (_mixed(source, random.choice(random.choice(starts))) for _ in range(_MOST))
    return source.within_time(mixed if starts else iter(()))


def _mixed(source: CaseSource, start: Case) -> Case:
    case = replace(start, inputs=relocated(start.inputs), unlike=None)
    has_model = source.reference.model is not None

    def draws(family: str, chance: float) -> bool:
        return source.checks(family) and random.random() < chance

    if draws("arguments", 0.5):
        case = _with_arguments(source, case)
    if draws("masks", 0.5):
        case = _with_masks(source, case)
    if has_model and source.problem.weights() and draws("weights", 0.4):
        case = _adding(case, "after loading other weights", weights=other_weights(source))
        case = replace(case, uses=[*case.uses, uses.called, uses.loaded])
    if has_model and draws("modes", 0.4):
        case = _adding(case, source.after_other_mode, uses=[*case.uses, uses.other_mode])
    if has_model and draws("sequences", 0.3):
        case = _with_another_call(source, case)
    if has_model and not case.later and draws("gradients", 0.3):
        pattern = random.choice(gradients.SMOOTH)
        case = _adding(case, "with gradients recorded", gradients="inputs", may_refuse=True)
    else:
        # 16 bits leave nothing of the values beside a large offset but their rounding.
        never = ["special", *(["offsets"] if source.problem.float_type.itemsize < 4 else [])]
        choices = (own for n, own in values.PATTERNS.items() if n not in never and source.checks(n))
        pattern = random.choice([values.SIGNED] * 8 + [each for own in choices for each in own])
    values.redraw(source, case.inputs, pattern)
    case = _adding(case, f"with values {pattern.about}")
    if not source.traced[0].draws and not case.later and draws("strides", 0.15):
        case = strides.laid_out(case, random.choice(list(strides.LAYOUTS)))
    return case


def _adding(case: Case, about: str, **changes: Any) -> Case:
    return replace(case, about=f"{case.about}; {about}", **changes)


def _with_arguments(source: CaseSource, case: Case) -> Case:
    """Those that are no tensors, from another case."""
    other = random.choice(source.solution.answered["arguments"] or [case])
    own = source.draw(other.workload)
    inputs = [*case.inputs, *other.inputs[len(case.inputs) :]]
    if other is case or tensors_in([inputs[len(case.inputs) :], other.keywords]):
        return case
    for place, value in enumerate(other.inputs):
        # A container may have to fit the tensors, or another container.
        is_plain = not tensors_in([value, inputs[place]]) and not isinstance(value, list | tuple)
        if is_plain and (place >= len(own) or value != own[place]):
            inputs[place] = value
    keywords, may_refuse = {**case.keywords, **other.keywords}, case.may_refuse or other.may_refuse
    return _adding(case, other.about, inputs=inputs, keywords=keywords, may_refuse=may_refuse)


def _with_masks(source: CaseSource, case: Case) -> Case:
    for name, tensor in source.tensors(case.inputs).items():
        if masks.is_mask(name, tensor) and tensor.dim():
            every = masks.patterns(masks.choices_of(name, tensor))
            about, change = random.choice([each for each in every if "whole" not in each[0]])
            (own := without_repeats(tensor)).copy_(change(own.clone()))
            case = _adding(case, f"with {name} {about}")
    return case


def _with_another_call(source: CaseSource, case: Case) -> Case:
    """At another size, as where a prompt is followed by one token."""
    other = random.choice([case, *source.solution.answered.get("sizes", [])])
    later = [values.redraw(source, relocated(other.inputs))]
    about = "then a second call" + ("" if other is case else f" {other.about}")
    may_refuse, frees = case.may_refuse or other.may_refuse, random.random() < 0.5
    return _adding(case, about, later=later, may_refuse=may_refuse, frees_inputs=frees)
