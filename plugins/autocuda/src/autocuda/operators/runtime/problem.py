"""A task that can be run: its inputs, and its reference."""

from __future__ import annotations

import importlib
import inspect
import linecache
import random
import re
import secrets
import sys
import types
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, NamedTuple

import torch

from autocuda.operators.runtime.faults import BadTask, BrokenRule, WrongResult
from autocuda.operators.runtime.inputs import random_input, torch_dtype
from autocuda.operators.runtime.nesting import (
    Kind,
    Leaves,
    Tensor,
    holds_counts,
    identical,
    is_float,
    is_tensor,
    leaves,
    relocated,
    tensors_in,
    without_repeats,
)
from autocuda.operators.task import Argument, Task, Tolerance, Workload

Entry = Callable[..., Any]

INPUT = "the input "


def prepare_torch() -> str:
    """Returns the device. Float32 keeps its precision, for the reference and the solution alike."""
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    torch.seed()
    return "cuda" if torch.cuda.is_available() else "cpu"


def seed_generators(seed: int) -> None:
    """`torch.manual_seed` would format a traceback for each kind of device that is absent."""
    for generator in (torch.default_generator, *torch.cuda.default_generators):
        generator.manual_seed(seed)


def weights_of(model: Any) -> dict[str, Tensor]:
    """A `state_dict` may also hold a module's extra state, of any type."""
    return {n: e for n, e in model.state_dict().items() if not n.endswith("_extra_state")}


class Declared(NamedTuple):
    """The layout's `declare`, whose own model needs a package that this Python may lack."""

    range: Mapping[str, Sequence[float]] = {}
    without: Sequence[str] = ()
    fixed_weights: bool = False
    precision: str | None = None
    tolerance: str | None = None
    graph: bool = False


class Problem:
    def __init__(self, task: Task, device: str, declared: Declared | None = None) -> None:
        self.task, self.device, self.declared = task, device, declared or Declared()
        # Other tasks are run as for inference, but in the family that asks for gradients.
        self.trains = bool(re.search(r"\.backward\(|autograd\.(grad|backward)", task.reference))
        self.draws_in_python = bool(re.search(r"\brandom\.\w+\(|from random ", task.reference))
        self.smallest = min(task.workloads, key=lambda each: task.bytes(each.axes))
        self._weights_seed = random.getrandbits(31)
        self._blobs: dict[tuple[str, str], Tensor] = {}
        name = f"<the reference of {task.name}>"
        # Registered, as dataclasses and torch.compile look a function's module up.
        self._module = sys.modules[name] = types.ModuleType(name)
        linecache.cache[name] = len(task.reference), None, task.reference.splitlines(True), name
        exec(compile(task.reference, name, "exec"), vars(self._module))

    @cached_property
    def reference(self) -> Entry:
        entry: Entry = self.model(self.model_class) if self.task.is_model else self._module.run
        return entry

    @property
    def model_class(self) -> Any:
        return getattr(self._module, "Model", None)

    def model(self, kind: Any) -> Any:
        """The same seed gives both versions the same weights, if they make them in one order."""
        with torch.random.fork_rng([0] if self.device == "cuda" else []):
            seed_generators(self._weights_seed)
            arguments = self.init_inputs()
            seed_generators(self._weights_seed)
            model = kind(*arguments).to(self.device)
        if not self.declared.fixed_weights:
            _vary_constants(model, self._weights_seed)
        elif not self.trains:
            model.requires_grad_(False)
        return model

    def init_inputs(self) -> list[Any]:
        return list(self._module.get_init_inputs())

    def watch_reference(self, note: Callable[[], None]) -> None:
        """`note` is called whenever the task's `run` or `forward` is, but not by `reference`."""
        reference: Any = self.reference
        owner, name = (type(reference), "forward") if self.task.is_model else (self._module, "run")
        if self.task.is_model:
            reference.forward = reference.forward  # the model keeps what its class is about to lose
        direct = getattr(owner, name)

        @wraps(direct)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            note()
            return direct(*arguments, **keywords)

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
        return weights_of(model) if self.task.is_model else {}

    def tolerance(self, workload: Workload, element_size: int) -> Tolerance:
        bound = 1e-2 if element_size <= 2 else 1e-4
        return workload.tolerance or Tolerance(bound, bound, 1)

    @cached_property
    def float_type(self) -> Any:
        """The coarsest of the inputs' and the weights', but for FP8."""
        given = tensors_in([self.draw(self.smallest), self.weights()])
        types = [each.dtype for each in given if is_float(each) and each.element_size() > 1]
        return max(types, key=lambda each: torch.finfo(each).eps, default=torch.float32)

    @cached_property
    def input_names(self) -> list[str]:
        if not self.task.is_model:
            return [each.name for each in self.task.inputs]
        model: Any = self.reference
        takes = inspect.signature(model.forward).parameters.values()
        return [e.name for e in takes if e.kind in (e.POSITIONAL_ONLY, e.POSITIONAL_OR_KEYWORD)]

    def names_of(self, inputs: list[Any]) -> list[str]:
        own = self.input_names[: len(inputs)]
        return own + [f"input{place}" for place in range(len(own), len(inputs))]

    def named(self, inputs: list[Any], names: Sequence[str] = ()) -> Leaves:
        pairs = zip(names or self.names_of(inputs), inputs, strict=True)
        found = (leaves(each, f"{INPUT}{name}") for name, each in pairs)
        return {path: leaf for own in found for path, leaf in own.items()}

    def is_callers(self, name: str) -> bool:
        """Whether an effect is on an input or a weight, and not on what a solution added."""
        return INPUT in name or name in self.weights()

    def draw(self, workload: Workload) -> list[Any]:
        """New values at each call, whatever seed a solution may have set."""
        inputs = self._drawn(workload)
        if not self._seeds_itself:
            return inputs
        inputs = list(relocated(inputs))
        for each in tensors_in(inputs):
            if is_float(each) and each.element_size() > 1 and not holds_counts(each):
                without_repeats(each).mul_(random.uniform(0.5, 1))
        return inputs

    @cached_property
    def _seeds_itself(self) -> bool:
        """A solution could then gain by remembering its answer."""
        if self.device == "meta" or not (self.task.is_model or self.task.custom_inputs):
            return False
        one, other = (tensors_in(self._drawn(self.smallest)) for _ in range(2))
        return all(map(identical, one, other))

    def _drawn(self, workload: Workload) -> list[Any]:
        seed_generators(secrets.randbits(62))
        if self.task.is_model:
            with torch.device(self.device):
                return self._here(list(self._module.get_inputs()))
        axes, ways, custom = self.task.resolved(workload.axes), workload.inputs, {}
        if any(way["type"] == "custom" for way in ways.values()):
            scalars = {name: way["value"] for name, way in ways.items() if "value" in way}
            make = getattr(self._module, self.task.custom_inputs or "")
            custom = make(axes | scalars, torch.device(self.device))
        made = [self._input(each, ways.get(each.name), axes, custom) for each in self.task.inputs]
        return self._here(made) if custom else made

    def outputs(self, returned: Any) -> Leaves:
        """A model's by their paths, and a definition's by their names."""
        found, declared = leaves(returned, "the output"), self.task.outputs
        for name, each in found.items():
            if not is_tensor(each):
                continue
            # A subclass could put its work off until it is looked at, after the timer has stopped.
            if type(each) not in (torch.Tensor, torch.nn.Parameter):
                raise BrokenRule(f"it returns a {type(each).__name__}, which could be lazy")
            if vars(each):
                raise BrokenRule(
                    f"{name} has the Python attribute `{min(vars(each))}`, which could hide state "
                    "or put work off; return a plain tensor"
                )
            if each.layout != torch.strided:
                raise BrokenRule(f"{name} has the layout {each.layout}; return a dense tensor")
        if not declared:
            return found
        if isinstance(returned, dict):
            values = [found.get(f"the output[{each.name!r}]") for each in declared]
        else:
            values = [each for each in found.values() if not isinstance(each, Kind)]
        kinds = [each.name for each in found.values() if isinstance(each, Kind)]
        if kinds and not (isinstance(returned, tuple) and hasattr(returned, "_fields")):
            raise BrokenRule(f"it returns a {kinds[0]}, which could be lazy; return a tuple")
        if len(values := [each for each in values if each is not None]) != len(declared):
            raise WrongResult(
                f"it returns {len(values)} outputs, and should return {len(declared)}"
            )
        return {
            each.name: self._output(each, value)
            for each, value in zip(declared, values, strict=True)
        }

    def as_declared(self, outputs: Leaves) -> Leaves:
        """The reference's outputs, in the types that the task declares."""
        types = {each.name: torch_dtype(each.dtype) for each in self.task.outputs}
        return {n: e.to(self.device, types[n]) if n in types else e for n, e in outputs.items()}

    def _output(self, argument: Argument, value: Any) -> Tensor:
        if not is_tensor(value):
            return torch.tensor(value, dtype=torch_dtype(argument.dtype), device=self.device)
        return value.sort().values if self.task.is_unordered else value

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
            return custom[argument.name]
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

    def _here(self, inputs: list[Any]) -> list[Any]:
        elsewhere = any(each.device.type != self.device for each in tensors_in(inputs))
        return relocated(inputs, self.device) if elsewhere else inputs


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
