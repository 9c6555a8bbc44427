"""Profiles one step, and gives each operator's time to the module that ran it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from autocuda.models.runtime.workload import shape_text
from autocuda.operators.runtime.nesting import is_tensor
from autocuda.operators.runtime.timer import synchronize

OPTIMISER = "the optimiser"
_RANGE, _NODE = "autocuda module ", "autograd::engine::evaluate_function"
_PRODUCTS = re.compile(r"mm$|linear|matmul|conv|attention|einsum")
_VIEWS = re.compile(
    r"_?(unsafe_)?view(_as)?|reshape|t|transpose|permute|(un)?squeeze|expand(_as)?|slice|select|split.*"
    r"|chunk|unbind|flatten|unflatten|detach_?|alias|as_strided|empty.*|item|is_nonzero|lift_fresh|narrow"
)
_SIZES = {"double": 8, "long int": 8, "float": 4, "int": 4, "c10::BFloat16": 2, "c10::Half": 2}


@dataclass(frozen=True, eq=False)
class Call:
    """Of a module. The step's own code and the optimiser have one each, with no path."""

    path: str | None
    shape: str = ""
    label: str = ""


@dataclass(eq=False)
class Operation:
    """An operator that Python called, or a kernel that no operator launched."""

    name: str
    call: Call
    is_backward: bool
    is_operator: bool = True
    seconds: float = 0
    flops: float = 0
    bytes: float = 0  # that it reads, and as many as its largest input that it writes
    launches: int = 0

    @property
    def is_product(self) -> bool:
        return bool(_PRODUCTS.search(self.name))


@dataclass
class Profile:
    operations: list[Operation] = field(default_factory=list)
    waits: int = 0  # how often the host read a value from the GPU


@dataclass(frozen=True)
class _Scope:
    end: int
    call: Call
    is_backward: bool = False
    operation: Operation | None = None


def profile_step(step: Callable[[], None], paths: dict[int, str]) -> Profile:
    """`paths` names each module by its id."""
    calls, ranges = list[Call](), list[Any]()

    def enter(module: Any, args: Any) -> None:
        if not torch.compiler.is_compiling() and id(module) in paths:
            calls.append(
                Call(paths[id(module)], next((shape_text(e) for e in args if is_tensor(e)), ""))
            )
            ranges.append(torch.profiler.record_function(f"{_RANGE}{len(calls) - 1}").__enter__())

    def leave(module: Any, *_: Any) -> None:
        if not torch.compiler.is_compiling() and id(module) in paths:
            ranges.pop().__exit__(None, None, None)

    device = "cuda" if torch.cuda.is_initialized() else None
    with (
        register_module_forward_pre_hook(enter),
        register_module_forward_hook(leave, always_call=True),
        torch.autograd.profiler.profile(
            use_device=device, use_kineto=True, record_shapes=True, with_flops=True
        ) as profiler,
    ):
        step()
        synchronize()
    return _read(profiler.kineto_results.events(), calls, on_a_gpu=bool(device))


def _read(events: list[Any], calls: list[Call], on_a_gpu: bool) -> Profile:
    """The caller waits during a backward pass, so all threads' events nest in time."""
    host = torch.autograd.DeviceType.CPU
    found, scopes = Profile(), [_Scope(2**63, Call(None, label="the step's own code"))]
    optimiser, launches = Call(None, label=OPTIMISER), dict[int, _Scope]()
    forward: dict[int, _Scope] = {}  # by the number that autograd gives a node
    spans = [
        (e.start_ns(), -e.end_ns(), n) for n, e in enumerate(events) if e.device_type() == host
    ]
    for start, before_end, number in sorted(spans):
        while scopes[-1].end <= start:
            scopes.pop()
        event, end, outer = events[number], -before_end, scopes[-1]
        name, scope = event.name(), _Scope(end, outer.call, outer.is_backward, outer.operation)
        if name.startswith(_RANGE):
            scope = _Scope(end, calls[int(name.removeprefix(_RANGE))], outer.is_backward)
        elif name.startswith(_NODE):
            origin = forward.get(event.sequence_nr())
            scope = _Scope(end, origin.call if origin else outer.call, True)
        elif name.startswith("Optimizer."):
            scope = _Scope(end, optimiser)
        elif name.startswith("cu") and "::" not in name:
            launches[event.correlation_id()] = outer
            continue
        elif "::" in name and not outer.operation:
            own = Operation(name.rpartition("::")[2], outer.call, outer.is_backward)
            own.bytes, own.seconds = (
                _bytes(event),
                0 if on_a_gpu or _VIEWS.fullmatch(own.name) else (end - start) / 1e9,
            )
            own.flops = _unlisted_flops(own.name, event.shapes())
            found.operations.append(own)
            scope = _Scope(end, outer.call, outer.is_backward, own)
        if scope.operation and name.endswith("mm") | name.endswith("conv2d"):
            scope.operation.flops += event.flops()
        if not scope.is_backward and (node := event.sequence_nr()) >= 0:
            forward[node] = scope
        found.waits += on_a_gpu and name == "aten::_local_scalar_dense"
        scopes.append(scope)
    kernels = (e for e in events if e.device_type() != host and not e.is_user_annotation())
    reached = 0  # a kernel that starts early counts only from the end of the one before it
    for event in sorted(kernels, key=lambda each: each.end_ns()):
        scope = launches.get(event.correlation_id(), scopes[0])
        if not (operation := scope.operation):
            operation = Operation(event.name(), scope.call, scope.is_backward, is_operator=False)
            found.operations.append(operation)
        operation.seconds += (event.end_ns() - max(event.start_ns(), reached)) / 1e9
        reached = event.end_ns()
        operation.launches += 1
    found.operations = [each for each in found.operations if each.seconds]
    return found


def _bytes(event: Any) -> float:
    pairs = zip(event.shapes(), event.dtypes(), strict=False)
    sizes = [math.prod(shape) * _SIZES.get(kind, 1) for shape, kind in pairs if shape]
    written = 0 if _PRODUCTS.search(event.name()) else max(sizes, default=0)
    return float(sum(sizes) + written)


def _unlisted_flops(name: str, shapes: list[list[int]]) -> float:
    """The profiler counts neither attention nor a convolution's backward pass."""
    given = [each for each in shapes if len(each) == 4]
    if "attention" in name and len(given) > 2:
        query, keys = given[0], given[2][2]
        half = 0.5 if query[2] == keys else 1  # as it may be causal
        return half * (10 if "backward" in name else 4) * math.prod(query) * keys
    if name == "convolution_backward" and len(given) > 2:
        return 4 * math.prod(given[0]) * math.prod(given[2][1:])
    return 0
