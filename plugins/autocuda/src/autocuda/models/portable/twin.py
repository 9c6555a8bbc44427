"""A copy of a model's modules that shares its tensors. A solution changes only this twin."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Collection, Iterator
from functools import partial
from types import MethodType
from typing import Any

import torch

Fields = dict[str, Any]

MEMBERS = "_parameters", "_buffers", "_modules"
HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
HOOK_PATHS = tuple(f"{name}." for name in HOOKS)  # how `fields_of` ends the paths of their dicts
ABSENT = object()
MODULES_OWN = frozenset(vars(torch.nn.Module()))
_SEQUENCES = list, tuple, set


def is_config(value: Any) -> bool:
    kind = type(value)
    is_named = kind.__name__.endswith(("Config", "Args", "Namespace"))
    return hasattr(value, "__dict__") and (is_named or dataclasses.is_dataclass(kind))


def owners(model: Any) -> dict[str, Any]:
    """Its modules and their configurations, each by the path that opens its attributes' names."""
    found = {f"{name}." if name else "": module for name, module in model.named_modules()}
    seen, waiting = {id(each) for each in found.values()}, list(found.items())
    for path, owner in waiting:
        for name, value in vars(owner).items():
            if name not in MODULES_OWN and id(value) not in seen and is_config(value):
                seen.add(id(value))
                found[f"{path}{name}."] = value
                waiting.append((f"{path}{name}.", value))
    return found


def fields_of(model: Any) -> dict[str, Fields]:
    """Every dict that holds a setting, a weight, a submodule or a hook."""
    found = {}
    for path, owner in owners(model).items():
        found[path] = own = vars(owner)
        found |= {f"{path}{name}.": own[name] for name in (*MEMBERS, *HOOKS) if name in own}
    return found


def changed_keys(old: Fields, new: Fields) -> list[str]:
    def differs(one: Any, other: Any) -> bool:
        is_plain = type(one) is type(other) and type(one) in (int, float, str)
        return one != other if is_plain else one is not other

    return [key for key in old | new if differs(old.get(key, ABSENT), new.get(key, ABSENT))]


def put(fields: Fields, key: str, value: Any) -> None:
    if value is ABSENT:
        fields.pop(key, None)
    else:
        fields[key] = value


class Watch:
    """Tells quickly whether anything in a model has been set since."""

    def __init__(self, model: Any, versions_too: bool = False) -> None:
        self.fields, self._versions_too = fields_of(model), versions_too
        self._live, self._tensors = [*self.fields.values()], [*model.parameters()]
        self._seen = {path: each.copy() for path, each in self.fields.items()}
        self._copies, self._addresses = [*self._seen.values()], self._read_addresses()
        self._learning, self._modules = self._read_learning(), [*model.modules()]
        self._classes = [*map(type, self._modules)]
        self._numbers = [
            (now, seen, key)
            for now, seen in zip(self._live, self._copies, strict=True)
            for key, value in seen.items()
            if key not in MODULES_OWN and isinstance(value, int | float | tuple)
        ]

    def is_same(self) -> bool:
        try:
            return (
                self._live == self._copies
                and not self.weights_have_moved()
                and not self.classes_have_changed()
                and self._learning == self._read_learning()
                and not self._has_an_equal_of_another_type()
            )
        except (RuntimeError, ValueError):  # two arrays have no one answer
            return False

    def weights_have_moved(self) -> bool:
        return self._addresses != self._read_addresses()

    def classes_have_changed(self) -> bool:
        return self._classes != [*map(type, self._modules)]

    def changes(self) -> Iterator[tuple[str, str]]:
        for path, now in self.fields.items():
            yield from ((path, key) for key in changed_keys(self._seen[path], now))

    def accept(self, path: str, key: str) -> None:
        put(self._seen[path], key, self.fields[path].get(key, ABSENT))

    def _has_an_equal_of_another_type(self) -> bool:
        """1 equals 1.0, but gives a tensor of integers another type."""
        for now, seen, key in self._numbers:
            if now.get(key) is not seen.get(key) and repr(now.get(key)) != repr(seen.get(key)):
                return True
        return False

    def _read_addresses(self) -> list[int]:
        versions = [each._version for each in self._tensors] if self._versions_too else []
        return [*map(torch.Tensor.data_ptr, self._tensors), *versions]

    def _read_learning(self) -> list[bool]:
        return [each.requires_grad for each in self._tensors]


class Snapshot(torch.nn.Module):  # type: ignore[misc]
    """A `Watch` that torch.compile can trace, so that each of its tests becomes a guard.

    It is a module, as the compiler would otherwise make a symbol of each number in it.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self._plain_values = [
            (owner, name, value)
            for owner in owners(model).values()
            for name, value in vars(owner).items()
            if name[0] != "_" and type(value) in (bool, int, float, str, type(None))
        ]
        self._configurations = [
            (vars(owner), len(vars(owner)))
            for owner in owners(model).values()
            if not isinstance(owner, torch.nn.Module)
        ]
        self._structure = [
            (
                module,
                _forward_of(module),
                [*(module._parameters | module._buffers | module._modules).items()],
            )
            for module in model.modules()
        ]

    def holds(self) -> bool:
        for owner, name, value in self._plain_values:
            now = getattr(owner, name)
            if type(now) is not type(value) or now != value:
                return False
        for fields, count in self._configurations:  # code may ask for a key that was not there
            if len(fields) != count:
                return False
        for module, forward, members in self._structure:
            has_hooks = module._forward_hooks or module._forward_pre_hooks
            if has_hooks or _forward_of(module) is not forward:
                return False
            for name, member in members:
                if getattr(module, name) is not member:
                    return False
        return True


def _forward_of(module: Any) -> Any:
    """A method is a new object each time, and its function is not."""
    method = module.forward
    return method.__func__ if isinstance(method, MethodType) else method


class Twin:
    """`prepare` gets the plain copy, and returns what is to be called in the model's place."""

    def __init__(self, model: Any, prepare: Callable[[Any], Any]) -> None:
        memo = {id(each): each for each in _shared(model)}
        copied = copy.deepcopy(model, memo)
        self.fields = fields_of(copied)
        self.model = prepare(copied)

    def take(self, watch: Watch, changes: Collection[tuple[str, str]]) -> None:
        for path, key in changes:
            if path in self.fields:
                put(self.fields[path], key, watch.fields[path].get(key, ABSENT))
                watch.accept(path, key)

    def give(self, watch: Watch, changes: Collection[tuple[str, str]]) -> None:
        for path, key in changes:
            if path in self.fields:
                put(watch.fields[path], key, self.fields[path].get(key, ABSENT))
                watch.accept(path, key)


def _shared(model: Any) -> Iterator[Any]:
    """All that is no part of its structure: tensors, and such things as a cache or a tokenizer."""
    structure = {id(each): each for each in owners(model).values()}

    def leads_to_it(value: Any) -> bool:
        return id(value) in structure or any(map(leads_to_it, _parts(value)))

    def within(value: Any) -> Iterator[Any]:
        if not leads_to_it(value):
            yield value
        elif id(value) not in structure:
            for part in _parts(value):
                yield from within(part)

    for owner in structure.values():
        for name, value in vars(owner).items():
            for part in _parts(value) if name in MODULES_OWN else [value]:
                yield from within(part)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, MethodType):
        return [value.__self__]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if hasattr(type(value), "stands_for"):
        return [value.stands_for]
    return list(value) if isinstance(value, _SEQUENCES) else []
