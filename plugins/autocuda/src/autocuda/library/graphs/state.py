"""The Python values that a call may read or change, all of which a recording takes for granted.

They are the model's attributes, and whatever the model's own code names as it runs: globals,
closures, classes, and the attributes of those in turn.
"""

from __future__ import annotations

import copy
import dis
import enum
import logging
import numbers
import re
import sys
import types
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from .backends import attention_backends, backend_flags

_OWN = __name__.rpartition(".graphs.")[0]
# Their code takes a model's settings from its modules and its configuration alone.
_TRUSTED = {"torch", "transformers", "einops"}
_PURE = {"abc", "builtins", "collections", "contextlib", "copy", "dataclasses", "enum", "functools"}
_PURE |= {"inspect", "itertools", "logging", "math", "numbers", "operator", "re", "types", "typing"}
_PURE |= {"warnings"}
_IMPURE_NAMES = {"print", "open", "input", "manual_seed", "fork_rng", "set_rng_state"}
_INERT = (numbers.Number, str, bytes, type(None), enum.Enum, range, slice, type(...), re.Pattern)
_TORCHS = torch.dtype, torch.device, torch.layout, torch.memory_format, torch.finfo, torch.iinfo
_FUNCTIONS = types.FunctionType, types.BuiltinFunctionType, partial
_CONTAINERS = dict, list, set, deque
_UNREAD = frozenset(vars(torch.nn.Module())) - {"_parameters", "_buffers", "_modules"}
_MOST_UNNAMED, _MOST_NAMED = 256, 20_000  # items in a container
_ABSENT = object()
_ASKS_FOR_LEVEL = logging.Logger.isEnabledFor.__code__
_LOGS = logging.Logger.handle.__code__


def _package(module: Any) -> str:
    """Empty for the code of a model's author, which is followed."""
    name = str(module)
    top = name.partition(".")[0]
    if name == _OWN or name.startswith(f"{_OWN}."):
        return "torch"
    return top.lstrip("_") or top if top in _TRUSTED or top in sys.stdlib_module_names else ""


def _is_registry(value: Any) -> bool:
    return any(each.__name__ == "GeneralInterface" for each in type(value).__mro__)


def global_hooks() -> list[Any]:
    """PyTorch's tables of the hooks that run for every module."""
    tables = vars(torch.nn.modules.module).items()
    return [each for name, each in tables if re.fullmatch("_global.*hooks", name)]


class State:
    def __init__(self, model: Any) -> None:
        self.refusal = ""  # why what the calls read cannot be watched
        self.catches = False  # whether their code may handle an operator's error
        self.messages = 0  # that they have logged
        self.tensors: dict[int, Any] = {}
        self._live: list[Any] = []
        self._seen: list[Any] = []
        self._readers: list[Callable[[], Any]] = []
        self._read: list[Any] = []
        self._numbers: list[tuple[Any, Any, Any]] = []  # a container, a key, and what was there
        self._visited: dict[tuple[int, str], Any] = {}
        self._names, self._waiting = set[str](), dict[str, list[Callable[[], None]]]()
        for hooks in global_hooks():
            self._watch(hooks)
        modules = [*model.modules()]
        self._keep_reading(lambda: ([*map(type, modules)], attention_backends(), backend_flags()))
        for module in modules:
            self._visit(module, "")

    def is_same(self) -> bool:
        try:
            if self._live != self._seen or (read := [e() for e in self._readers]) != self._read:
                return False
        except (RuntimeError, ValueError, AttributeError):  # two arrays have no one answer
            return False
        # 1 equals 1.0, but gives a tensor of integers another type.
        for container, key, old in self._numbers:
            if container[key] is not old and repr(container[key]) != repr(old):
                return False
        return [*map(type, read)] == [*map(type, self._read)]

    def trace(self, frame: types.FrameType) -> None:
        """It must see each function before that has run."""
        code, space = frame.f_code, frame.f_globals
        if code is _ASKS_FOR_LEVEL:
            logger, level = frame.f_locals["self"], frame.f_locals["level"]
            if self._is_new(logger, f"level {level}"):
                self._keep_reading(partial(logger.isEnabledFor, level))
        self.messages += code is _LOGS
        if not self._is_new(code, "run"):
            return
        package = _package(space.get("__name__"))
        with torch._C.DisableTorchFunction():  # or the recorder would see it look at a tensor
            if not package or package in _TRUSTED:
                self._follow_functions(code.co_names, [space])
            if not package:
                self._follow_code(code, space)

    def trace_a_cached_call(self, frame: types.FrameType, event: str, value: Any) -> Any:
        """A table that transformers has cached is a constant, if no tensor or module chose it."""
        if event == "return":
            with torch._C.DisableTorchFunction():
                self._visit(value, "")
        elif event == "call":
            if "func_with_cache" not in frame.f_code.co_freevars:
                return None
            own = frame.f_locals
            given = tree_leaves([own.get("args"), own.get("kwargs")])
            is_theirs = _package(getattr(own["func_with_cache"], "__module__", "")) in _TRUSTED
            if not (is_theirs and all(isinstance(each, (*_INERT, *_TORCHS)) for each in given)):
                return None
        return self.trace_a_cached_call

    def _follow_functions(self, names: tuple[str, ...], spaces: list[dict[str, Any]]) -> None:
        """Even a trusted package's may be patched, or replaced in one of its registries."""
        for space in spaces:
            for name in names:
                if isinstance(value := space.get(name), types.ModuleType):
                    spaces += [] if any(e is vars(value) for e in spaces) else [vars(value)]
                elif isinstance(value, _FUNCTIONS) and self._is_new(space, f"function {name}"):
                    self._keep_reading(partial(space.get, name))
                elif _is_registry(value) and self._is_new(value, "registry"):
                    self._keep_reading(partial(dict, value))

    def _follow_code(self, code: types.CodeType, space: dict[str, Any]) -> None:
        for each in dis.get_instructions(code):
            if each.opname in ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL"):
                self._follow_global(space, each.argval)
            elif each.opname == "IMPORT_NAME":
                self._visit(sys.modules.get(each.argval), each.argval)
            self.catches |= each.opname in ("PUSH_EXC_INFO", "SETUP_FINALLY")
        for name in sorted(_IMPURE_NAMES.intersection(code.co_names)):
            self._refuse(name)
        texts = (each for each in code.co_consts if isinstance(each, str))  # as for getattr
        for name in {*code.co_names, *code.co_freevars, *texts} - self._names:
            self._names.add(name)
            for follow in self._waiting.pop(name, ()):
                follow()

    def _is_new(self, value: Any, use: str) -> bool:
        is_new = (id(value), use) not in self._visited
        self._visited[id(value), use] = value
        return is_new

    def _refuse(self, name: str) -> None:
        self.refusal = self.refusal or f"its code uses `{name}`, whose state cannot be watched"

    def _refuse_if_impure(self, package: str, name: str) -> None:
        if name and package and package not in _PURE | _TRUSTED:
            self._refuse(name)

    def _watch(self, container: Any) -> None:
        if self._is_new(container, "watched"):
            self._live.append(container)
            is_proxy = isinstance(container, types.MappingProxyType)
            self._seen.append(dict(container) if is_proxy else copy.copy(container))
            items = container.items() if isinstance(container, Mapping) else enumerate(container)
            self._numbers += [
                (container, key, value)
                for key, value in (() if isinstance(container, set) else items)
                if isinstance(value, int | float | tuple) and key not in _UNREAD
            ]

    def _keep_reading(self, read: Callable[[], Any]) -> None:
        self._readers.append(read)
        self._read.append(read())

    def _follow_global(self, space: dict[str, Any], name: str) -> None:
        """The others may well change, as a script's variables do."""
        self._keep_reading(partial(space.get, name, _ABSENT))
        self._visit(space.get(name), name)

    def _once_named(self, name: str, follow: Callable[[], None]) -> None:
        if name in self._names:
            follow()
        else:
            self._waiting.setdefault(name, []).append(follow)

    def _attribute(self, name: str, value: Any) -> None:
        if not isinstance(value, _INERT):
            self._once_named(name, partial(self._visit, value, name))

    def _visit(self, value: Any, name: str) -> None:
        """`name` is that by which the model's own code reaches it, if it does."""
        if isinstance(value, (*_INERT, *_TORCHS, logging.Logger)):
            return
        if isinstance(value, torch.Tensor):
            is_plain = type(value) in (torch.Tensor, torch.nn.Parameter)
            if is_plain and id(value) not in self.tensors and value.layout == torch.strided:
                self.tensors[id(value)] = value
                self._keep_reading(lambda: (value.data_ptr(), value.requires_grad))
                self._watch(vars(value))
                for field, each in vars(value).items():
                    self._attribute(field, each)
        elif not self._is_new(value, "named" if name else "reached"):
            return
        elif isinstance(value, (*_CONTAINERS, tuple, frozenset)):
            self._visit_items(value, name)
        elif isinstance(value, types.ModuleType):
            self._visit_module(value, name)
        elif isinstance(value, type):
            self._visit_class(value, name)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value, name)
        elif isinstance(value, ContextVar):
            self._keep_reading(partial(value.get, _ABSENT))
            with suppress(LookupError):
                self._visit(value.get(), name)
        elif isinstance(value, partial):
            self._visit((value.func, value.args, value.keywords), name)
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            owner = value.__self__
            is_foreign = not (_package(value.__module__) or str(value.__module__)[:5] == "numpy")
            if name and is_foreign and isinstance(owner, types.ModuleType | None):
                self._refuse(name)  # an extension's function, which may do anything
            self._visit((owner, getattr(value, "__func__", None)), name)
        else:
            self._visit_object(value, name)

    def _visit_items(self, value: Any, name: str) -> None:
        is_members = isinstance(value, dict) and any(
            isinstance(each, torch.Tensor | torch.nn.Module) for each in islice(value.values(), 1)
        )
        if len(value) > (_MOST_NAMED if name or is_members else _MOST_UNNAMED):
            if name:
                self._refuse(name)
            return
        if isinstance(value, _CONTAINERS):
            self._watch(value)
        if isinstance(value, dict) and name:
            self._keep_reading(partial(list, value))  # equal dicts may differ in order
        for each in [*(value.values() if isinstance(value, dict) else value)]:
            self._visit(each, name)
        for field, each in getattr(value, "__dict__", {}).items():
            self._attribute(field, each)

    def _visit_module(self, module: types.ModuleType, name: str) -> None:
        package = _package(module.__name__)
        self._refuse_if_impure(package, name)
        for field in [*vars(module)] if name and not package else ():
            self._once_named(field, partial(self._follow_global, vars(module), field))

    def _visit_class(self, kind: type, name: str) -> None:
        self._refuse_if_impure(_package(kind.__module__), name)
        for each in kind.__mro__[:-1]:
            if not self._is_new(each, "base"):
                continue
            self._watch(vars(each))
            if issubclass(each, torch.nn.Module) and _package(each.__module__):
                self._watch(vars(sys.modules[each.__module__]))  # whose functions may be patched
            for field, value in vars(each).items() if not _package(each.__module__) else ():
                inner = (
                    getattr(value, "__func__", value)
                    if type(value) in (staticmethod, classmethod)
                    else value
                )
                if isinstance(inner, types.FunctionType):
                    self._visit(inner, "")
                elif not hasattr(type(inner), "__get__") and not field.startswith("__"):
                    self._attribute(field, inner)

    def _visit_function(self, function: types.FunctionType, name: str) -> None:
        if package := _package(function.__globals__.get("__name__")):
            self._refuse_if_impure(package, name)
            return self._visit(getattr(function, "__wrapped__", None), name)

        def follow(field: str, cell: types.CellType) -> None:
            self._keep_reading(lambda: cell.cell_contents)
            self._visit(cell.cell_contents, field)

        for field, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if cell != types.CellType():  # or else it is empty
                self._once_named(field, partial(follow, field, cell))
        return self._visit((function.__defaults__, function.__kwdefaults__, vars(function)), name)

    def _visit_object(self, value: Any, name: str) -> None:
        kind, is_module = type(value), isinstance(value, torch.nn.Module)
        if wrapped := not is_module and callable(value) and getattr(value, "__wrapped__", None):
            return self._visit(wrapped, name)  # such as a cached function, or a program
        if kind.__name__ == "ufunc" or str(kind.__module__).startswith(_OWN):
            return None
        members = [each for base in kind.__mro__[:-1] for each in vars(base).items()]
        is_native = any(
            n == "__new__" and isinstance(e, types.BuiltinFunctionType) for n, e in members
        )
        slots = [n for n, each in members if isinstance(each, types.MemberDescriptorType)]
        fields = getattr(value, "__dict__", None)
        if (is_native and kind is not types.SimpleNamespace) or (fields is None and not slots):
            return self._refuse(name) if name else None  # such as an array, or an iterator
        self._visit(kind, name)
        if isinstance(fields, dict):
            self._watch(fields)
        for slot in (each for each in slots if not each.startswith("__")):
            self._keep_reading(partial(getattr, value, slot, _ABSENT))
            self._attribute(slot, getattr(value, slot, None))
        for field, each in [*(fields or {}).items()]:
            if not (is_module and field in _UNREAD):
                # Trusted code may read a module's attributes, and those of its configuration.
                if is_module or _package(kind.__module__) in _TRUSTED:
                    self._visit(each, "")
                self._attribute(field, each)
        return None
