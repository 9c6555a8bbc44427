"""How torch.compile can take a solution into the caller's own graph, and still be right."""

from __future__ import annotations

import traceback
from collections.abc import Collection
from typing import Any

import torch
import torch._dynamo  # here, so that a keeper loads it once for all of its servers

from autocuda.models.portable.domain import Domain
from autocuda.models.runtime.judge import Judge
from autocuda.models.runtime.recording import generates
from autocuda.models.runtime.side import Side
from autocuda.operators.runtime.evaluator import gpu_survives


def ways_to_compile(judge: Judge, side: Side, domain: Domain) -> dict[str, Any]:
    """Whether it traces whole, and which entries may be operators."""
    dispatcher, facts = side.dispatcher, judge.facts
    assert dispatcher
    names = [entry.name for entry in dispatcher.entries if not generates(entry)]
    operators = [] if facts.moving or facts.learns else names
    operators = [name for name in operators if _works_as_an_operator(judge, side, name)]
    is_forward = all(entry.method == "forward" for entry in dispatcher.entries)
    dispatcher.traces = is_forward and not facts.moving and not domain.fixed_weights
    traces = dispatcher.traces and _is_right(judge, side, names, [judge.source.smallest])
    dispatcher.traces = False
    return {"traces": traces, "operators": operators}


def _works_as_an_operator(judge: Judge, side: Side, name: str) -> bool:
    dispatcher, states = side.dispatcher, judge.source.ends
    assert dispatcher
    # If the original keeps tensors in a global, it must find real ones there and so rule itself
    # out. In the caller's process, its run for shapes could leave fake ones.
    dispatcher.has_solution = False
    for state in states:
        side.run(judge.source.own(state))
    dispatcher.has_solution, dispatcher.uncompiled = True, set()
    dispatcher.use_operators([name])
    # Unlike the default backend, aot_eager hands an operator a copy of a buffer that it writes to.
    backend = "eager" if judge.facts.written else "aot_eager"
    is_right = _is_right(judge, side, [name], states, backend)
    dispatcher.use_operators([])
    return is_right and name in dispatcher.uncompiled


def _is_right(
    judge: Judge, side: Side, names: Collection[str], states: list[int], backend: str = "aot_eager"
) -> bool:
    """With those entries compiled, and no graph break."""
    assert side.dispatcher
    compiled = torch.compile(
        lambda entry, args, kwargs: entry(*args, **kwargs), backend=backend, fullgraph=True
    )
    side.dispatcher.compiled = dict.fromkeys(names, compiled)
    try:
        return all(judge.hold_to(side, judge.source.own(state)) for state in states)
    except Exception:
        if not gpu_survives():
            raise
        traceback.print_exc()
        return False
    finally:
        side.dispatcher.compiled = {}
