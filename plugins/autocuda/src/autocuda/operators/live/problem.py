"""A task that can be run: its inputs, and its reference."""

from __future__ import annotations

import importlib
import linecache
import random
import sys
import types
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from autocuda.operators.live.faults import BadTask
from autocuda.operators.live.inputs import Tensor, random_input, torch_dtype
from autocuda.operators.task import Argument, Task, Tolerance, Workload

Entry = Callable[..., Any]


def prepare_torch() -> str:
    """Returns the device. Float32 keeps its precision, for the reference and the solution alike."""
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    torch.seed()
    return "cuda" if torch.cuda.is_available() else "cpu"


class Problem:
    def __init__(self, task: Task, device: str) -> None:
        self.task, self.device = task, device
        self._weights_seed = random.getrandbits(31)
        self._blobs: dict[tuple[str, str], Tensor] = {}
        name = f"<the reference of {task.name}>"
        # Registered, as dataclasses and torch.compile look a function's module up.
        self._module = sys.modules[name] = types.ModuleType(name)
        linecache.cache[name] = len(task.reference), None, task.reference.splitlines(True), name
        exec(compile(task.reference, name, "exec"), vars(self._module))

    @cached_property
    def reference(self) -> Entry:
        entry: Entry = self.model(self._module.Model) if self.task.is_model else self._module.run
        return entry

    def model(self, kind: Any) -> Any:
        """The same seed gives both versions the same weights, if they make them in one order."""
        with torch.random.fork_rng([0] * (self.device == "cuda")):
            torch.manual_seed(self._weights_seed)
            arguments = self._module.get_init_inputs()
            torch.manual_seed(self._weights_seed)
            model = kind(*arguments).to(self.device)
        _vary_constants(model, self._weights_seed)
        return model

    def watch_reference(self, note: Callable[[], None]) -> None:
        """`note` is called whenever the task's `run` or `forward` is, but not by `reference`."""
        reference: Any = self.reference
        owner, name = (type(reference), "forward") if self.task.is_model else (self._module, "run")
        if self.task.is_model:
            reference.forward = reference.forward  # the model keeps what its class is about to lose
        direct = getattr(owner, name)

        def watched(*arguments: Any) -> Any:
            note()
            return direct(*arguments)

        setattr(owner, name, watched)

    @staticmethod
    def compiled(function: Entry, shapes: int) -> Entry:
        """By torch.compile, afresh for each shape."""
        config = importlib.import_module("torch._dynamo.config")
        for name in ("cache_size_limit", "accumulated_cache_size_limit"):
            setattr(config, name, max(getattr(config, name), 2 * shapes))
        made: Entry = torch.compile(function, dynamic=False)
        return made

    def weights(self) -> dict[str, Tensor]:
        model: Any = self.reference
        return dict(model.state_dict()) if self.task.is_model else {}

    def tolerance(self, workload: Workload, output: Tensor) -> Tolerance:
        bound = 1e-2 if output.element_size() <= 2 else 1e-4
        return workload.tolerance or Tolerance(bound, bound, 1)

    def draw(self, workload: Workload) -> list[Any]:
        """New values at each call."""
        if self.task.is_model:
            with torch.device(self.device):
                return [self._here(each) for each in self._module.get_inputs()]
        axes, ways, custom = self.task.resolved(workload.axes), workload.inputs, {}
        if any(way["type"] == "custom" for way in ways.values()):
            scalars = {name: way["value"] for name, way in ways.items() if "value" in way}
            make = getattr(self._module, self.task.custom_inputs or "")
            custom = make(axes | scalars, torch.device(self.device))
        return [self._input(each, ways.get(each.name), axes, custom) for each in self.task.inputs]

    def outputs(self, returned: Any) -> list[Any]:
        """A tensor, a scalar, a tuple, a list or a dict, as a flat list."""
        if type(returned) is dict:
            names = [each.name for each in self.task.outputs] or sorted(returned)
            return [returned.get(name) for name in names]
        return _flat(returned) if isinstance(returned, tuple | list) else [returned]

    def expected(self, returned: Any) -> list[Tensor]:
        """The reference's outputs, in the types that the task declares."""
        found, declared = self.outputs(returned), self.task.outputs
        if any(each is None for each in found) or len(found) != len(declared or found):
            raise BadTask(f"the reference returns {len(found)} outputs, which are not the task's")
        found = [torch.as_tensor(each, device=self.device) for each in found]
        if not declared:
            return found
        return [t.to(torch_dtype(each.dtype)) for t, each in zip(found, declared, strict=True)]

    def _input(
        self,
        argument: Argument,
        way: Mapping[str, Any] | None,
        axes: Mapping[str, int],
        custom: Mapping[str, Any],
    ) -> Any:
        if not way:
            return random_input(argument, argument.size(axes), self.device)
        if way["type"] == "scalar":
            return way["value"]
        if way["type"] == "custom":
            return self._here(custom[argument.name])
        stored = self._blob(way["path"], way["key"])
        if tuple(stored.shape) != argument.size(axes) or stored.dtype != torch_dtype(
            argument.dtype
        ):
            raise BadTask(f"{way['path']} has {argument.name} in another shape or type")
        # Indices must stay as they are. Other values are scaled, so that no answer can be kept.
        varies = stored.dtype.is_floating_point and stored.element_size() > 1
        return stored * random.uniform(0.5, 1) if varies else stored.clone()

    def _blob(self, path: str, key: str) -> Tensor:
        if (path, key) not in self._blobs:
            from safetensors import safe_open

            with safe_open(Path(self.task.files[path]), "pt") as file:
                self._blobs[path, key] = file.get_tensor(key).to(self.device)
        return self._blobs[path, key]

    def _here(self, value: Any) -> Any:
        return value.to(self.device) if isinstance(value, torch.Tensor) else value


def _vary_constants(model: Any, seed: int) -> None:
    """A norm's weight starts as ones and its bias as zeros, so a solution could leave them out."""
    seen = Counter[tuple[int, float]]()
    for each in (parameter.detach() for parameter in model.parameters()):
        if each.is_meta or not each.is_floating_point() or each.numel() < 2:
            continue
        if (value := each.min().item()) == each.max().item():
            seen[like := (each.numel(), value)] += 1
            draws = torch.Generator().manual_seed(hash((seed, like, seen[like])))
            each += torch.randn(each.shape, generator=draws).to(each) * (abs(value) or 1) / 8


def _flat(values: Iterable[Any]) -> list[Any]:
    """An LSTM returns a pair within a pair. A subclass stays whole, as it could be lazy."""
    return [
        leaf for each in values for leaf in (_flat(each) if type(each) in (tuple, list) else [each])
    ]
