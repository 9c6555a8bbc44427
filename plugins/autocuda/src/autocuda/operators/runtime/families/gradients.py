"""A backward pass from the outputs, on the task's own draw and on harder inputs."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from autocuda.operators.runtime import uses
from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.effects import Effects
from autocuda.operators.runtime.families import integers, masks, strides, values
from autocuda.operators.runtime.families.models import other_weights, some_of
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.nesting import is_tensor, tensors_in

SMOOTH = (values.SIGNED, values.SMALL, values.WIDE)
# These meet kinks and ties, where any subgradient is right and only NaN is wrong.
_AT_KINKS = (values.ZEROS, values.ZERO_ROWS, values.ALIKE)
_MOST, _LONG_RUN = 4, 32
# What a transpose or a sum after the module sends back.
_UPSTREAM = {
    "that is transposed in memory": partial(strides.moved, strides.LAYOUTS["transposed in memory"]),
    "that is expanded": partial(strides.expanded, 0),
}
_LOSS_SCALES = 2**10, 2**-10
_MINDS_INFINITY = re.compile(r"\binf\b|is(neg)?inf|isfinite|nan_to_num|xlog")


def cases(source: CaseSource) -> Iterator[Case]:
    model, workload = source.reference.model, source.problem.smallest
    inputs = source.draw(workload)
    asking = [*tensors_in(inputs), *(model.parameters() if model is not None else ())]
    learns = any(each.requires_grad for each in asking)
    if learns:
        yield Case(workload, inputs, "with gradients recorded", gradients="weights")
    if not learns and model is None:
        return
    # The layers before a model need its inputs' gradients, though the task never asks for them.
    usual = Case(workload, inputs, "with inputs that require a gradient", gradients="inputs")
    yield replace(usual, may_refuse=True)
    if not (want := source.expected(usual, 0)):  # as where it works in place
        usual = replace(usual, about="with gradients recorded", gradients="weights")
        want = source.expected(usual, 0)
    elif learns and model is not None:
        frozen = partial(uses.learning, names=())
        yield replace(usual, about=f"{usual.about}, and frozen weights", uses=[frozen])
        for name in some_of([n for n, each in model.named_parameters() if each.requires_grad]):
            about, use = f"with a gradient for {name} alone", partial(uses.learning, names=[name])
            yield replace(usual, about=about, gradients="weights", uses=[use])
        if source.checks("weights"):
            about = "after a step of a fused optimiser, which leaves the weights' versions alone"
            steps = [uses.called, uses.trained]
            yield Case(workload, inputs, about, uses=steps, weights=other_weights(source))
    weights = dict(model.named_parameters()) if model is not None else {}
    if source.checks("weights") and not all(each.requires_grad for each in weights.values()):
        about, use = "with every weight unfrozen", partial(uses.learning, names=set(weights))
        yield replace(usual, about=about, uses=[uses.called, use], may_refuse=True)
    yield from _other_passes(source, replace(usual, may_refuse=True), want)
    yield from _from_attributes(source, replace(usual, may_refuse=True), want)
    for case in _harder(source, learns):
        about = f"{usual.about}, {case.about}"
        yield replace(
            case, about=about, gradients=usual.gradients, may_refuse=not learns or case.may_refuse
        )


def _other_passes(source: CaseSource, usual: Case, want: Effects | None) -> Iterator[Case]:
    yield replace(usual, about=f"{usual.about}, over 2 backward passes", passes=[slice(None)] * 2)
    count = sum(each is True for each in want.outputs.values()) if want else 0  # carry a gradient
    for number in range(min(count, _MOST) if count > 1 else 0):
        about = f"{usual.about}, backward from output {number + 1} alone"
        yield replace(usual, about=about, passes=[slice(number, number + 1)])
    if not want or not count:
        return
    for how, layout in _UPSTREAM.items() if source.checks("strides") else ():
        yield replace(usual, about=f"{usual.about}, from a gradient {how}", upstream=layout)
    for factor in _LOSS_SCALES if source.checks("scales") else ():
        about = f"{usual.about}, from a gradient scaled by {factor:g}"
        yield replace(usual, about=about, upstream=partial(operator.mul, factor))
    for held in (want.outputs, source.problem.named(usual.inputs)):
        for name in [name for name, each in held.items() if is_tensor(each)][:_MOST]:
            about = f"{usual.about}, and {name} changed in place before the backward pass"
            yield replace(usual, about=about, edited=name, equivalent=usual)


def _from_attributes(source: CaseSource, usual: Case, want: Effects | None) -> Iterator[Case]:
    """A call may leave a term of the loss in an attribute."""
    left = [
        name
        for name in sorted(source.unsaved_state)
        if want and any(n == name or n.startswith(f"{name}[") for n in want.changes)
    ]
    if left:
        about = f"{usual.about}, backward from its attributes too"
        yield replace(usual, about=about, uses=[partial(uses.reading, paths=left)])


def _harder(source: CaseSource, learns: bool) -> Iterator[Case]:
    workload = source.problem.smallest
    # The textbook form of many activations overflows in the branch that it does not take.
    for pattern in (*SMOOTH, *_AT_KINKS, *([values.LARGE] if learns else [])):
        about = f"and values {pattern.about}"
        yield values.redrawn_case(source, about, pattern, finite_only=pattern not in SMOOTH)
    # A missing label or a masked score must stay out of the gradients if it does in the reference.
    minds = learns or _MINDS_INFINITY.search(source.problem.task.reference)
    for pattern in (values.NANS, *([values.MASKED] if minds else [])):
        for case in values.each_alone(source, "special", pattern):
            yield replace(case, if_finite=True)
    for name, family in (("masks", masks), ("integers", integers)):
        yield from family.cases(source, [workload]) if source.checks(name) else ()
    # Optional tensors need their gradients too, and a tiny batch leaves some experts unused.
    count, answered = len(tensors_in(source.draw(workload))), source.solution.answered
    further = {
        each.about: each
        for each in answered.get("arguments", [])
        if len(tensors_in([each.inputs, each.keywords])) > count
    }.values()
    yield from (replace(each, unlike=None) for each in islice(further, 2 * _MOST))
    yield from sorted(answered.get("sizes", []), key=_elements)[:2]
    yield Case(workload, source.draw(workload), "over 2 calls", later=[source.draw(workload)])
    if source.unsaved_state and source.is_tiny:
        later = [source.draw(workload) for _ in range(_LONG_RUN)]  # for what happens now and then
        yield Case(workload, source.draw(workload), f"over {_LONG_RUN + 1} calls", later=later)
    if source.reference.model is not None and source.checks("modes"):
        yield Case(workload, source.draw(workload), source.after_other_mode, uses=[uses.other_mode])


def _elements(case: Case) -> float:
    """An empty batch comes last."""
    return sum(each.numel() or math.inf for each in tensors_in(case.inputs))
