"""Watches what a solution does to the process, while it loads and while it runs."""

from __future__ import annotations

import operator
import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from pathlib import PurePath
from types import ModuleType
from typing import Any

import torch

from autocuda.operators import TASK_FOLDER
from autocuda.operators.runtime.faults import BrokenRule
from autocuda.operators.runtime.problem import Entry, Problem

_CALLS_THE_REFERENCE = "it calls the reference"
_JUDGES = "autocuda.operators.", "autocuda.models."
_HOOKS = re.compile(r"_global_(forward|backward)(_pre)?_hooks$")
_DYNAMO = "torch._dynamo"
_BACKEND_FLAGS = (
    *("cudnn.allow_tf32", "cudnn.enabled", "cudnn.benchmark", "cudnn.deterministic"),
    *("mkldnn.enabled", "cuda.matmul.allow_fp16_accumulation"),
    *(f"cuda.matmul.allow_{kind}_reduced_precision_reduction" for kind in ("fp16", "bf16")),
    *(f"cuda.{kind}_sdp_enabled" for kind in ("flash", "mem_efficient", "math", "cudnn")),
)


class Guard:
    def __init__(self, reference: Any, task_files: Iterable[str], also: Iterable[Any] = ()) -> None:
        """`also` has further modules and classes whose functions must stay."""
        self._inside, self._offence = False, ""
        self._task_files = {PurePath(name).name for name in task_files}
        own = [module for name, module in sys.modules.items() if name.startswith(_JUDGES)]
        classes = [
            each for module in own for each in vars(module).values() if isinstance(each, type)
        ]
        layers: Any = getattr(reference, "modules", list)()
        classes += {type(each) for each in layers} - {torch.nn.Module}
        watched = [
            *(time, torch, torch.cuda, torch.linalg, torch.nn.functional),
            *(torch.Tensor, torch.cuda.Event, torch.cuda.Stream, *own, *classes, *also),
        ]
        self._watched = list({id(each): each for each in watched}.values())
        self._spaces = [vars(each).copy() for each in self._watched]
        self._overrides = _overrides()
        self._registries: list[tuple[str, Any]] = []  # by name
        sys.addaudithook(self._hear)

    @classmethod
    def of_an_operator(cls, problem: Problem) -> Guard:
        guard = cls(problem.reference, [*problem.task.files, "reference.py"])
        problem.watch_reference(guard._note_call)
        return guard

    @classmethod
    def of_a_model(cls, model: Any) -> Guard:
        """A patched class or function would change the reference, and the user's other models."""
        classes = {base for each in model.modules() for base in type(each).__mro__[:-1]}
        classes -= {torch.nn.Module}  # whose methods torch.compile wraps
        homes = {each.__module__ for each in classes}
        # The model also runs its library's masks, caches and loop of decoding.
        libraries = {name.partition(".")[0] for name in homes} - sys.stdlib_module_names - {"torch"}
        homes |= {name for name in sys.modules if name.partition(".")[0] in libraries}
        modules = [each for name in homes if isinstance(each := sys.modules.get(name), ModuleType)]
        members = (each for module in modules for each in vars(module).values())
        classes |= {
            each
            for each in members
            if issubclass(type(each), type) and str(each.__module__).partition(".")[0] in libraries
        }
        guard = cls(model, [], [*classes, *modules])
        guard._registries = _registries([*classes, *modules], classes)
        return guard

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Raises BrokenRule, which comes before any error of the solution's own."""
        settings, had_dynamo = _settings(), _DYNAMO in sys.modules
        operators, kernels = dict(_custom_operators()), len(torch.library._impls)
        for number in self._differing():
            self._spaces[number] = vars(self._watched[number]).copy()
        registered = [_entries(each) for _, each in self._registries]
        self._inside, self._offence = True, ""
        try:
            yield
        finally:
            self._inside = False
            if self._offence:
                raise BrokenRule(self._offence)
        if changed := [name for name, value in _settings().items() if value != settings[name]]:
            raise BrokenRule(f"it changes {changed[0]}, which the reference and the timer share")
        if len(torch.library._impls) > kernels and (new := _overrides() - self._overrides):
            raise BrokenRule(f"it replaces {min(new)}, which the reference uses too")
        for name, old in operators.items():
            if _custom_operators().get(name) is not old:
                raise BrokenRule(
                    f"it registers {name} again, so the other version would run its code; "
                    "write its name out in full, in one string"
                )
        for (name, registry), entries in zip(self._registries, registered, strict=True):
            found = _entries(registry)
            for key in (key for key in entries if found.get(key) is not entries[key]):
                raise BrokenRule(
                    f"it replaces {name}[{key!r}], so another version would run its code; register "
                    'it under a name of its own, such as f"own_{id(function)}"'
                )
        # Importing that module, as parts of PyTorch do on first use, wraps this function.
        excused = "manual_seed" if _DYNAMO in sys.modules and not had_dynamo else None
        for number in self._differing():
            owner, space = self._watched[number], dict(self._spaces[number])
            now = vars(owner)
            if len(now) > len(space) and isinstance(owner, type):  # it may hide a base's method
                space.update({n: getattr(owner.__base__, n, None) for n in now.keys() - space})
            for name, old in space.items():
                if callable(old) and now.get(name) is not old and name != excused:
                    raise BrokenRule(f"it replaces {owner.__name__}.{name}, which the judge uses")

    def leaving_no_thread(self, entry: Entry) -> Entry:
        """Threads are counted as it returns, before the timer's wait lets one end."""

        def call(*arguments: Any) -> Any:
            threads = threading.active_count()
            returned = entry(*arguments)
            if threading.active_count() > threads and not _is_foreign(
                threading.enumerate()[threads:]
            ):
                self._offence = "it leaves a host thread running, whose work the timer can miss"
            return returned

        return call

    def _differing(self) -> Iterator[int]:
        for number, (owner, space) in enumerate(zip(self._watched, self._spaces, strict=True)):
            with suppress(Exception):  # two tensors have no one answer
                if vars(owner) == space:
                    continue
            yield number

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


def _registries(owners: list[Any], classes: set[type]) -> list[tuple[str, Any]]:
    """The tables of functions among their members, as transformers has for attention."""
    tables = {
        id(each): (name, each)
        for owner in owners
        for name, each in vars(owner).items()
        if issubclass(kind := type(each), dict)
        or (kind in classes and issubclass(kind, MutableMapping))
        if not name.startswith("__")
    }
    # An object's own name says more than that of the dict behind it.
    return sorted((e for e in tables.values() if _entries(e[1])), key=lambda e: e[0][0] == "_")


def _entries(registry: Any) -> dict[Any, Any]:
    items = dict.items(registry) if isinstance(registry, dict) else registry.items()
    return {
        key: each for key, each in items if callable(each) and not isinstance(each, torch.nn.Module)
    }


def _is_foreign(threads: list[threading.Thread]) -> bool:
    """Autograd's are listed once they have run Python, and `torch.fx` starts tqdm's monitor."""
    kinds = threading._DummyThread, getattr(sys.modules.get("tqdm._monitor"), "TMonitor", None)
    return all(type(each) in kinds for each in threads)


def _overrides() -> set[str]:
    """The kernels of PyTorch's own operators that Python code has replaced."""
    of_vmap = _flag(torch, "_functorch.predispatch.VMAP_DECOMPOSITIONS_LIB._op_impls") or set()
    keys = (each.split("/") for each in torch.library._impls - of_vmap)  # its first call adds those
    return {f"{key[0]}::{key[1]}" for key in keys if key[0] == "aten" and key[2] != "Meta"}


def _custom_operators() -> Any:
    return getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})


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
        "the hooks of all modules": [
            len(each) for name, each in vars(torch.nn.modules.module).items() if _HOOKS.match(name)
        ],
        "autocast": torch.is_autocast_enabled(),
        "the current stream": torch.cuda.is_initialized() and torch.cuda.current_stream(),
    }
