"""Other objects of a model's class, and its other methods."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from autocuda.operators.runtime import uses
from autocuda.operators.runtime.case import Case, Use
from autocuda.operators.runtime.families import methods, surface
from autocuda.operators.runtime.families.models import other_weights
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.families.values import redrawn_case

_MOST_BYTES = 64 << 20  # larger weights take too long to make anew


def cases(source: CaseSource) -> Iterator[Case]:
    if source.reference.model is None:
        return
    source.methods, source.readers = [], []
    weights = source.problem.weights()
    loads = bool(weights) and source.checks("weights")
    load: list[Use] = [uses.loaded] if loads else []
    other = other_weights(source) if loads else None

    def case(about: str, *steps: Use, may_refuse: bool = False) -> Case:
        return redrawn_case(source, about, uses=list(steps), weights=other, may_refuse=may_refuse)

    # An object that holds a compiled library cannot be copied.
    yield case("in a copy by `deepcopy`", uses.called, uses.copied, *load, may_refuse=True)
    for path in surface.properties(source.reference.model):
        reading: Use = partial(uses.reading, paths=[path])
        steps = [uses.copied, reading, uses.called, *load]
        yield case(f"in the property `{path}`", *steps, may_refuse=True)
    if is_small(source):
        yield case("in a second instance", uses.constructed, *load, uses.beside_another)
        if loads:
            yield case("after `load_state_dict(assign=True)`", uses.constructed, uses.assigned)
        about = "after `torch.save` and `torch.load` of the whole model"
        yield case(about, uses.called, uses.pickled, *load, may_refuse=True)
        usual = redrawn_case(source, "in a second instance", uses=[], may_refuse=True)
        yield from methods.cases(source, usual)
    surface.require_kept(source, methods.offered(source))


def is_small(source: CaseSource) -> bool:
    return sum(each.nbytes for each in source.problem.weights().values()) <= _MOST_BYTES
