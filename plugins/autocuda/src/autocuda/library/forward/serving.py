"""Which of a model's methods these entries stand in for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from ..fitting import Call, Unfit
from ..graphs.program import record_call
from ..graphs.recording import Recording, keeping_random_numbers


def served(calls: Sequence[Call]) -> list[tuple[Call, Recording]]:
    """Each call that can be recorded, with its recording."""
    found, reasons = [], ["the step calls no method of the model"]
    for call in calls:
        if call.with_gradients:
            raise Unfit("the step trains")
        try:
            call = _within_a_loop(call)
            found.append((call, record_call(call)))
        except Unfit as why:
            reasons.append(str(why))
    if not found:
        raise Unfit(reasons[-1])
    return found


def _within_a_loop(call: Call) -> Call:
    """The first call of `forward`, if this method makes several. Otherwise, the call itself."""
    path, dot, method = call.name.rpartition(".")
    module, inner = call.model.get_submodule(path), []
    if method == "forward":
        return call
    if method == "generate" and hasattr(module, "generation_config"):
        raise Unfit("the step calls the `generate` of transformers")
    own, forward = vars(module).get("forward"), module.forward

    def listen(*args: Any, **kwargs: Any) -> Any:
        inner.append(replace(call, name=f"{path}{dot}forward", args=args, kwargs=kwargs))
        del inner[2:]
        return forward(*args, **kwargs)

    vars(module)["forward"] = listen
    try:
        with torch.no_grad(), keeping_random_numbers():
            getattr(module, method)(*call.args, **call.kwargs)
    finally:
        del vars(module)["forward"]
        vars(module).update({"forward": own} if own else {})
    return inner[0] if len(inner) > 1 else call
