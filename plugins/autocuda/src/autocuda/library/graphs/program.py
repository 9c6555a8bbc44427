"""Stands in for a method, and runs a rewritten recording of it for each shape of arguments."""

from __future__ import annotations

import functools
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from ..fitting import Call, Unfit
from .nesting import flatten
from .recorder import autocast_state
from .recording import Recording, Unrepeatable, is_recording, record
from .state import State

Rule = Callable[[Recording], dict[str, int]]  # rewrites it, and counts what it has done
Run = Callable[..., Sequence[Any]]
Stage = Callable[[Recording, Run], Run]  # such as compiling, or capturing a CUDA graph

# A recording costs some tens of calls. After the first ones, only a shape that recurs gets one.
FREE_RECORDINGS, RECURS, MOST_RECORDINGS = 64, 8, 256
ATTEMPTS = 2  # since a first call may log a message that later ones do not


class Program:
    def __init__(self, model: Any, method: Callable[..., Any], buffers: Sequence[Any] = ()) -> None:
        self.model, self.method, self.buffers = model, method, buffers
        self.rules: list[Rule] = []
        self.stages: dict[int, Stage] = {}  # the lowest comes first
        self._state: State | None = None
        self._runs: dict[Hashable, list[tuple[Recording, Run]]] = {}
        self._failures = Counter[Hashable]()
        self._misses, self._made = Counter[Hashable](), 0
        functools.update_wrapper(self, method, updated=())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if is_recording():
            return self.method(*args, **kwargs)
        try:
            spec, inputs = flatten((args, kwargs), only_plain=True)
            recording, run = self._find(self._key(spec, inputs), inputs, args, kwargs)
        except Unrepeatable as call:
            return call.returned
        except Unfit:
            pass
        else:
            try:
                return recording.result.unflatten(run(*inputs))
            except Exception:
                if not (self._state and self._state.catches):
                    raise
        return self.method(*args, **kwargs)

    def _key(self, spec: Hashable, inputs: list[Any]) -> Hashable:
        if not (self._state and self._state.is_same()):
            self._state, self._runs = State(self.model), {}
            self._misses.clear()
            self._failures.clear()
        if any(type(e) is not torch.Tensor or e.layout != torch.strided or vars(e) for e in inputs):
            raise Unfit("it takes a special kind of tensor")
        if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
            raise Unfit("it runs under a transform, such as vmap")
        forms = [(e.shape, e.stride(), e.dtype, e.device, e.requires_grad) for e in inputs]
        autocast = autocast_state(inputs[0].device.type) if inputs else None
        return spec, torch.is_grad_enabled(), torch.get_default_dtype(), autocast, *forms

    def _find(
        self, key: Hashable, inputs: list[Any], args: Any, kwargs: dict[str, Any]
    ) -> tuple[Recording, Run]:
        known = self._runs.get(key, [])
        for recording, run in known:
            if recording.holds_for(inputs):
                return recording, run
        if len(self._misses) > MOST_RECORDINGS**2:
            self._misses.clear()
        self._misses[key] += 1
        is_due = self._made < FREE_RECORDINGS or self._misses[key] >= RECURS
        has_room = len(known) < RECURS and len(self._runs) < MOST_RECORDINGS
        if self._failures[key] >= ATTEMPTS or not (is_due and has_room):
            raise Unfit("this shape is not worth a recording")
        imported = len(sys.modules)
        try:
            recording = record(self.model, self.method, args, kwargs, self.buffers, self._state)
        except Unrepeatable:
            self._made += 1
            self._failures[key] += 1
            if len(sys.modules) > imported:  # it saw an import, which the next call will not make
                self._state = None
            raise
        self._made += 1
        for rule in self.rules:
            rule(recording)
        run = recording.function()
        for _, stage in sorted(self.stages.items()):
            run = stage(recording, run)
        self._runs[key] = [*known, (recording, run)]
        return recording, run


def program_of(model: Any, name: str) -> Program:
    """The one that stands in for this method. The first entry to ask puts it there."""
    path, _, method = name.rpartition(".")
    module = model.get_submodule(path)
    if not isinstance(found := getattr(module, method), Program):
        found = vars(module)[method] = Program(module, found)
    return found


def record_call(call: Call) -> Recording:
    path, _, method = call.name.rpartition(".")
    module = call.model.get_submodule(path)
    with torch.set_grad_enabled(call.with_gradients):
        return record(module, getattr(module, method), call.args, call.kwargs)
