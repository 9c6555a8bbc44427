"""Records the real calls of one module, and replays them as a workload of their own."""

from __future__ import annotations

import copy
import pickle
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import torch

from autocuda.models.runtime.judge import Judge
from autocuda.models.runtime.names import group_of, modules_named
from autocuda.models.runtime.side import Timer
from autocuda.models.runtime.workload import Example, Workload
from autocuda.operators.runtime.nesting import Tensor, relocated, tensors_in
from autocuda.operators.runtime.timer import GpuTimer

MOST_SHAPES = 4
_CALLS = "calls.pt"


class CapturedWorkload(Workload):
    """Its model is the whole one, so that a solution applies as it is."""

    def __init__(self, whole: Callable[[], Any], folder: Path) -> None:
        self._whole, self._saved = whole, torch.load(folder / _CALLS, weights_only=False)

    def close(self) -> None:
        """It has no globals."""

    def build(self) -> Any:
        model = copy.deepcopy(self._whole())
        model.get_submodule(self._saved["path"]).train(self._saved["training"])
        return model

    def examples(self) -> list[Example]:
        return list(self._saved["calls"])

    def step(self, model: Any, example: Example) -> Any:
        device, kind = self._saved["autocast"]
        with (
            torch.set_grad_enabled(bool(example["gradients"])),
            torch.autocast(device, kind, bool(kind)),
        ):
            module = model.get_submodule(self._saved["path"])
            outputs = tensors_in(module(*example["arguments"], **example["keywords"]))
        if incoming := example["gradients"]:
            torch.autograd.backward([outputs[place] for place in incoming], list(incoming.values()))
        return [each.detach() for each in outputs]


def gpu_time() -> Timer:
    """The GPU's own, with a cold L2. In the whole model a CUDA graph may hide the host's."""
    timer = GpuTimer()

    def time(step: Callable[[], Any]) -> tuple[float, Any]:
        timed = timer.time("a module", list, step)
        return timed.seconds, timed.returned

    return time


def record_module(judge: Judge, name: str, folder: str, most_bytes: int) -> dict[str, Any]:
    """From the original. Of a stack of layers, the first that is called stands for all."""
    model = judge.reference.model
    if not (paths := modules_named(name, model)):
        known = list(dict.fromkeys(group_of(path, model) for path, _ in model.named_modules()))
        return {"unknown": get_close_matches(name, known, 4, 0)}
    recording = _Recording()
    try:
        with ExitStack() as hooks:
            for path in paths:
                module = model.get_submodule(path)
                before, after = partial(recording.before, path), recording.after
                hooks.enter_context(module.register_forward_pre_hook(before, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(after))
            for state in range(len(judge.facts.states)):
                judge.reference.exercise(judge.source.example(state))
        if not recording.calls:
            return {
                "why_not": "no step calls its `forward` with a tensor; name a module within it, or "
                "around it"
            }
        calls = list(recording.calls.values())
        if (size := sum(e.untyped_storage().nbytes() for e in tensors_in(calls))) > most_bytes:
            return {
                "why_not": f"its calls hold {size / 2**30:.2g} GiB, which is more than --max-gib "
                "allows"
            }
        torch.save(recording.facts | {"calls": calls}, Path(folder, _CALLS))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        return {"why_not": f"one of its arguments cannot be saved: {error}"}
    states = CapturedWorkload(lambda: model, Path(folder)).states()
    return {"path": recording.facts["path"], "states": states, "calls": recording.count.total()}


class _Recording:
    """The first calls of three shapes, and the latest of any other, as a cache keeps growing."""

    def __init__(self) -> None:
        self.calls: dict[str, Example] = {}
        self.facts: dict[str, Any] = {}
        self.count = Counter[str]()
        self._open: Example | None = None

    def before(self, path: str, module: Any, args: Any, kwargs: Any) -> None:
        if not (given := tensors_in([args, kwargs])):
            return
        self.count[path] += 1
        device, shapes = given[0].device.type, str([each.shape for each in given])
        kind = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        self.facts = self.facts or {
            "path": path,
            "training": module.training,
            "autocast": (device, kind),
        }
        if path == self.facts["path"] and shapes not in self.calls:
            if len(self.calls) == MOST_SHAPES:
                self.calls.popitem()
            with torch.inference_mode(False):
                call = relocated({"arguments": args, "keywords": kwargs})
            self._open = self.calls[shapes] = call | {"gradients": {}}

    def after(self, _module: Any, _args: Any, returned: Any) -> None:
        call, self._open = self._open, None
        for place, each in enumerate(tensors_in(returned) if call else ()):
            if call and each.requires_grad:
                each.register_hook(partial(_keep, call["gradients"], place))


def _keep(gradients: dict[int, Tensor], place: int, gradient: Tensor | None) -> None:
    if gradient is not None:
        gradients[place] = relocated(gradient)
