"""The calls that a model gets before a case's own, and what they return."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import torch

from autocuda.operators.runtime.nesting import (
    Leaves,
    identical,
    is_tensor,
    leaves,
    relocated,
    tensors_in,
    walk,
)
from autocuda.operators.runtime.problem import seed_generators

_MOST_YIELDED = 64


class Earlier(NamedTuple):
    """Stands for a part of what an earlier `forward` returned, such as its cache, uncopied."""

    path: str
    back: int  # 1 is the latest call


class Call(NamedTuple):
    inputs: Sequence[Any]
    keywords: Mapping[str, Any] = {}
    method: str = ""  # as in `rope.set_base`, or else `forward`
    name: str = ""  # for a message. What a call with no name returns is not compared
    backward: bool = False


class CallHistory:
    def __init__(self, seed: int, trains: bool) -> None:
        """A task that `trains` runs its own backward pass, so each call records gradients."""
        self._seed, self._trains = seed, trains
        self._returned: list[Any] = []
        self._live: Leaves = {}
        self.outputs: Leaves = {}  # as they were when they were returned

    def run(self, model: Any, call: Call) -> None:
        inputs, keywords = relocated([call.inputs, call.keywords])
        inputs = [self._resolved(each) for each in inputs]
        keywords = {name: self._resolved(each) for name, each in keywords.items()}
        seed_generators(self._seed + len(self._returned) + 1)
        with torch.set_grad_enabled(call.backward or self._trains):
            if call.method:
                returned = call_method(model, call.method, inputs)
            else:
                self._returned.append(returned := model(*inputs, **keywords))
            if call.backward:
                learning = [each for each in tensors_in(returned) if each.requires_grad]
                torch.autograd.backward([each.sum() for each in learning])
                model.zero_grad()
        for path, each in leaves(returned, "the output").items() if call.name else ():
            self._live[name := f"{path} of {call.name}"] = each
            self.outputs[name] = each.detach().clone() if is_tensor(each) else each

    def overwritten(self) -> set[str]:
        return {name for name, e in self._live.items() if not identical(e, self.outputs[name])}

    def _resolved(self, value: Any) -> Any:
        if not isinstance(value, Earlier):
            return value
        return dict(walk(self._returned[-value.back]))[value.path]


def call_method(model: Any, path: str, arguments: Sequence[Any]) -> Any:
    prefix, _, name = path.rpartition(".")
    owner = model.get_submodule(prefix)
    if isinstance(getattr(type(owner), name, None), property):
        return setattr(owner, name, *arguments)
    returned = getattr(owner, name)(*arguments)
    return list(islice(returned, _MOST_YIELDED)) if isinstance(returned, Iterator) else returned
