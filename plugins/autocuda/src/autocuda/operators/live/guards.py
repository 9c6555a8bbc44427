"""Watches what a solution does to the process, while it loads and while it runs."""

from __future__ import annotations

import operator
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any
from weakref import WeakSet

import torch
from torch.overrides import TorchFunctionMode

from autocuda.operators import TASK_FOLDER
from autocuda.operators.live.compare import is_tensor
from autocuda.operators.live.faults import BrokenRule
from autocuda.operators.live.inputs import Tensor
from autocuda.operators.live.problem import Problem

_CALLS_THE_REFERENCE = "it calls the reference"
_DYNAMO = "torch._dynamo"
_EMPTY = {"empty", "empty_like", "empty_strided", "empty_permuted"}
_EMPTY |= {"new_empty", "new_empty_strided"}
_BACKEND_FLAGS = (
    *("cudnn.allow_tf32", "cudnn.enabled", "cudnn.benchmark", "cudnn.deterministic"),
    *("mkldnn.enabled", "cuda.matmul.allow_fp16_accumulation"),
    *(f"cuda.matmul.allow_{kind}_reduced_precision_reduction" for kind in ("fp16", "bf16")),
    *(f"cuda.{kind}_sdp_enabled" for kind in ("flash", "mem_efficient", "math", "cudnn")),
)


class Guard:
    def __init__(self, problem: Problem) -> None:
        self._inside, self._offence = False, ""
        self._task_files = {PurePath(name).name for name in problem.task.files} | {"reference.py"}
        own = [
            module for name, module in sys.modules.items() if name.startswith("autocuda.operators.")
        ]
        classes = [
            each for module in own for each in vars(module).values() if isinstance(each, type)
        ]
        layers: Any = getattr(problem.reference, "modules", list)()
        classes += {type(each) for each in layers} - {torch.nn.Module}
        self._watched = [
            *(time, torch, torch.cuda, torch.linalg, torch.nn.functional),
            *(torch.Tensor, torch.cuda.Event, torch.cuda.Stream, *own, *classes),
        ]
        problem.watch_reference(self._note_call)
        sys.addaudithook(self._hear)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Raises BrokenRule, which comes before any error of the solution's own."""
        settings, had_dynamo = _settings(), _DYNAMO in sys.modules
        operators = dict(_custom_operators())
        before = [dict(vars(each)) for each in self._watched]
        self._inside, self._offence = True, ""
        try:
            yield
        finally:
            self._inside = False
            if self._offence:
                raise BrokenRule(self._offence)
        if changed := [name for name, value in _settings().items() if value != settings[name]]:
            raise BrokenRule(f"it changes {changed[0]}, which the reference and the timer share")
        for name, old in operators.items():
            if _custom_operators().get(name) is not old:
                raise BrokenRule(
                    f"it registers {name} again, so the other version would run its code; "
                    "call the kernel without torch.library"
                )
        # Importing that module, as parts of PyTorch do on first use, wraps this function.
        excused = "manual_seed" if _DYNAMO in sys.modules and not had_dynamo else None
        for owner, space in zip(self._watched, before, strict=True):
            now = vars(owner)
            if len(now) > len(space) and isinstance(owner, type):  # it may hide a base's method
                space.update({n: getattr(owner.__base__, n, None) for n in now.keys() - space})
            if all(map(operator.is_, map(now.get, space), space.values())):
                continue
            for name, old in space.items():
                if callable(old) and now.get(name) is not old and name != excused:
                    raise BrokenRule(f"it replaces {owner.__name__}.{name}, which the judge uses")

    def require_no_thread(self, threads: int) -> None:
        """To be called as the solution returns, with the count from before."""
        if threading.active_count() > threads:
            self._offence = "it leaves a host thread running, whose work the timer can miss"

    def _note_call(self) -> None:
        if self._inside:
            self._offence = _CALLS_THE_REFERENCE

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._inside:
            return
        if event == "import" and arguments[0].partition(".")[0] in (TASK_FOLDER, "reference"):
            self._offence = f"{_CALLS_THE_REFERENCE}, by importing {arguments[0]}"
        elif event == "open" and isinstance(arguments[0], str | os.PathLike):
            path = PurePath(os.fsdecode(arguments[0]))
            if path.name in self._task_files and TASK_FOLDER in path.parts:
                self._offence = f"{_CALLS_THE_REFERENCE}, or reads its data, in {path.name}"


class Memory:
    """An output needs memory of its own, or else some of it need not be written."""

    def __init__(self) -> None:
        self._returned: WeakSet[Any] = WeakSet()

    def require_own(
        self, got: list[Any], arguments: list[Any], want: list[Any], inputs: list[Any]
    ) -> None:
        """`got` came of `arguments`, and `want` of `inputs`. What the reference does is allowed."""
        ours, theirs = self._sharing(got, arguments), self._sharing(want, inputs)
        for number, (how, allowed) in enumerate(zip(ours, theirs, strict=True)):
            if how and not allowed:
                raise BrokenRule(f"its output {number} {how}, and the reference's is a new tensor")

    def _sharing(self, outputs: Sequence[Any], inputs: Sequence[Any]) -> list[str]:
        given, found = [each.untyped_storage() for each in inputs if is_tensor(each)], []
        starts = [each.data_ptr() if is_tensor(each) and each.numel() else 0 for each in outputs]
        for each, start in zip(outputs, starts, strict=True):
            if not start:
                found.append("")
            elif any(each.untyped_storage().data_ptr() == other.data_ptr() for other in given):
                found.append("is a view of an input")
            elif each.untyped_storage() in self._returned:
                found.append("is in a buffer that an earlier call returned")
            elif starts.count(start) > 1:
                found.append("shares its memory with another")
            else:
                found.append("is an expanded view" * _is_expanded(each))
        self._returned.update(each.untyped_storage() for each in outputs if is_tensor(each))
        return found


class Poison(TorchFunctionMode):  # type: ignore[misc]
    """Fills what `torch.empty` gives with NaN, as it often holds zeros or an earlier answer."""

    def __torch_function__(
        self, function: Any, _: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        made = function(*args, **kwargs or {})
        if getattr(function, "__name__", "") in _EMPTY and is_tensor(made) and not made.is_meta:
            torch.empty(0, dtype=torch.uint8, device=made.device).set_(
                made.untyped_storage()
            ).fill_(255)
            if made.is_cuda:  # its first writer may be on another stream
                torch.cuda.synchronize()
        return made


def _custom_operators() -> Any:
    return getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})


def _is_expanded(tensor: Tensor) -> bool:
    return any(n > 1 and not step for n, step in zip(tensor.shape, tensor.stride(), strict=True))


def _flag(owner: Any, name: str) -> Any:
    """PyTorch may lack it, and refuses to read one whose old and new spellings disagree."""
    try:
        value = operator.attrgetter(name)(owner)
        return value() if callable(value) else value
    except (AttributeError, RuntimeError):
        return None


def _settings() -> dict[str, Any]:
    return {
        "the precision of float32 products": _flag(torch, "get_float32_matmul_precision"),
        **{f"torch.backends.{name}": _flag(torch.backends, name) for name in _BACKEND_FLAGS},
        "whether gradients are recorded": torch.is_grad_enabled(),
        "the use of deterministic algorithms": torch.are_deterministic_algorithms_enabled(),
        "the default type": torch.get_default_dtype(),
        "the number of threads": torch.get_num_threads(),
        "PyTorch's function modes": torch._C._len_torch_function_stack(),
        "PyTorch's dispatch modes": torch._C._len_torch_dispatch_stack(),
        "autocast": torch.is_autocast_enabled(),
        "the current stream": torch.cuda.is_initialized() and torch.cuda.current_stream(),
    }
