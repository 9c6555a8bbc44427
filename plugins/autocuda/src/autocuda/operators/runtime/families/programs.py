"""Sequences of calls, of a model's own methods, and of changes to its mode and its weights.

The steps come from the families that the solution has passed. What each returns is compared.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from autocuda.operators.runtime import uses
from autocuda.operators.runtime.calls import Call, Earlier
from autocuda.operators.runtime.case import Case, Use
from autocuda.operators.runtime.families import instances, shapes, values
from autocuda.operators.runtime.families.models import other_weights
from autocuda.operators.runtime.families.optional import NAMED_AS_A_STATE
from autocuda.operators.runtime.families.slots import filled, slots
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.nesting import relocated, replaced, tensors_in, walk

_MOST, _LENGTH, _SECONDS = 8, 6, 0.04
_MOST_ARGUMENTS = 6
_MOST_METHODS, _MOST_AXES, _MOST_PARTS, _MOST_BYTES = 8, 3, 5, 16 << 20


class ProgramStep(NamedTuple):
    about: str
    do: Use | Call


def cases(source: CaseSource) -> Iterator[Case]:
    if source.reference.model is None or not source.checks("sequences"):
        return
    if not instances.is_small(source):
        return
    if not (usual := _usual(source)):
        return
    call, changes = _call("a call", usual), _changes(source, usual)
    # A random program may miss a pair of steps, so one has every pair in both orders.
    methods = [ProgramStep(*each) for each in source.methods if source.checks("instances")]
    methods = random.sample(methods, min(len(methods), _MOST_METHODS))
    if methods:
        tour = [step for each in (*methods, *methods[::-1]) for step in (each, call)]
        yield from _running(source, usual, [call, *tour])
    if source.readers and source.checks("gradients") and source.problem.weights():
        steps = [_call("a call and its backward pass", usual, backward=True)]
        steps += [ProgramStep(e.name, e._replace(backward=True)) for e in source.readers]
        yield from _running(source, replace(usual, may_refuse=False), steps)
    if source.checks("sizes") and len(longer := shapes.doubled(source)[-_MOST_AXES:]) > 1:
        yield from _running(source, usual, [_call(f"a call {e.about}", e) for e in longer])
    answered = source.solution.answered.get("arguments", [])
    for each in random.sample(answered, min(len(answered), _MOST_ARGUMENTS)):
        other = _call(f"a call {each.about}", each)
        yield from _running(source, usual, [call, other, call, other])
    onward = _continuations(source, usual)
    for latest, older in onward:  # two ways on from one state, as in a beam search
        yield from _running(source, usual, [call, latest, latest, older, latest])
    others = [
        [_call(f"a call {case.about}", case) for case in source.solution.answered.get(name, [])]
        for name in ("sizes", "arguments", "constants")
    ]
    kinds = [[call], changes, changes, methods, methods, *others, *onward]
    yield from source.within_time(_random(source, usual, [e for e in kinds if e]), 1, _SECONDS)


def _usual(source: CaseSource) -> Case | None:
    """Every output is kept to the end, so large inputs give way to a smaller shape."""
    workload, smaller = source.problem.smallest, source.solution.answered.get("sizes", [])
    inputs = source.draw(workload)
    if sum(each.nbytes for each in tensors_in(inputs)) > _MOST_BYTES:
        if not smaller:
            return None
        inputs = relocated(random.choice(smaller).inputs)
    weights = (
        other_weights(source) if source.problem.weights() and source.checks("weights") else None
    )
    return Case(workload, values.redraw(source, inputs), weights=weights, may_refuse=True)


def _random(source: CaseSource, usual: Case, kinds: list[list[ProgramStep]]) -> Iterator[Case]:
    for number in range(_MOST):
        steps = [random.choice(random.choice(kinds)) for _ in range(_LENGTH)]
        gradients = number % 2 and source.checks("gradients")
        ending = replace(usual, gradients="inputs" if gradients else None)
        yield from _running(source, ending, [_call("a call", usual), *steps])


def _running(source: CaseSource, ending: Case, steps: list[ProgramStep]) -> Iterator[Case]:
    """A step that the reference refuses at that point is dropped, and the rest are tried again."""
    while steps:
        done = [_made(source, each.do, number) for number, each in enumerate(steps, 1)]
        listed = "; ".join(f"({number}) {each.about}" for number, each in enumerate(steps, 1))
        last = "a last call" + (" with gradients recorded" if ending.gradients else "")
        about = f"in a new instance, after {listed}; and {last}"
        yield replace(ending, about=about, uses=[uses.constructed, *done])
        if not 0 < (refused := source.reference.uses_done) <= len(steps):
            return
        steps = steps[: refused - 1] + steps[refused:]


def _made(source: CaseSource, do: Use | Call, number: int) -> Use | Call:
    """Each call has new values."""
    if not isinstance(do, Call) or not do.name:
        return do
    inputs = do.inputs if do.method else values.redraw(source, relocated(list(do.inputs)))
    return do._replace(inputs=inputs, name=f"step {number}")


def _call(about: str, case: Case, backward: bool = False) -> ProgramStep:
    return ProgramStep(about, Call(case.inputs, case.keywords, name=about, backward=backward))


def _changes(source: CaseSource, usual: Case) -> list[ProgramStep]:
    steps = [ProgramStep("a switch of mode", uses.other_mode)] if source.checks("modes") else []
    if source.checks("gradients"):
        steps.append(_call("a call and its backward pass", usual, backward=True))
    if usual.weights:
        steps.append(ProgramStep("loading other weights", uses.loaded))
    if usual.weights and source.checks("gradients"):
        steps.append(ProgramStep("freezing every weight", partial(uses.learning, names=())))
        steps.append(
            ProgramStep("unfreezing every weight", partial(uses.learning, names=set(usual.weights)))
        )
    return steps


def _continuations(source: CaseSource, usual: Case) -> list[list[ProgramStep]]:
    """Calls that get the state which the latest call returned, or the one before it."""
    states = [
        slot
        for slot in slots(source, usual.inputs)
        if len(slot.path) == 1 and NAMED_AS_A_STATE.search(slot.name)
    ]
    returned = source.variables(usual).get("return") if states else None
    parts = [(path, each) for path, each in walk(returned) if tensors_in(each)][:_MOST_PARTS]
    found, own = [], source.shapes(usual) if parts else None
    for slot in states if own and source.checks("arguments") else ():
        for path, part in parts[1:] + parts[:1]:
            given = filled(source, usual, {slot: replaced(part, lambda e: e.detach().clone())})
            if (source.shapes(given) or [])[:1] == (own or [])[:1]:
                found.append(
                    [
                        _call(
                            f"a call with {slot.name} from {which}",
                            filled(source, usual, {slot: Earlier(path, back)}),
                        )
                        for back, which in enumerate(("the latest call", "the call before it"), 1)
                    ]
                )
                break
    return found
