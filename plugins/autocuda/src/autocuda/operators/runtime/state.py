"""What a model holds between calls, so that each call's changes can be seen and undone."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from typing import Any

import torch

from autocuda.operators.runtime.nesting import (
    Leaves,
    Tensor,
    identical,
    is_object,
    is_tensor,
    leaves,
    tensors_in,
    walk,
)

_PYTORCHS_OWN = frozenset(vars(torch.nn.Module()))

Place = tuple[dict[str, Any], str]  # a module's attributes, parameters or buffers, and a key


class _Attribute:
    """One attribute as it was, with all that it held."""

    def __init__(self, name: str, value: Any, copies: dict[int, Tensor]) -> None:
        self.value, self.leaves = value, leaves(value, name)
        self._tensors = [each for each in self.leaves.values() if is_tensor(each)]
        for each in self._tensors:
            if id(each) not in copies:
                copies[id(each)] = each.detach().clone()
        self._copies = copies
        self.leaves = {p: copies[id(e)] if is_tensor(e) else e for p, e in self.leaves.items()}
        held = [each for _, each in walk(value)]
        held += [vars(each) for each in held if is_object(each) and hasattr(each, "__dict__")]
        self._containers: list[tuple[Any, Any]] = [
            (each, dict(each) if isinstance(each, dict) else list(each))
            for each in held
            if isinstance(each, dict | list | deque | set) and not is_object(each)
        ]

    def restore(self) -> None:
        for container, contents in self._containers:
            container.clear()
            (container.update if isinstance(container, dict | set) else container.extend)(contents)
        for tensor in self._tensors:
            saved = self._copies[id(tensor)]
            if (tensor.shape, tensor.dtype) != (saved.shape, saved.dtype):
                tensor.data = saved.clone()
            elif not identical(tensor, saved):
                tensor.detach().copy_(saved)


class Snapshot:
    """A model's parameters, buffers and other attributes. A function has none."""

    def __init__(self, model: Any) -> None:
        self._model, copies = model, dict[int, Tensor]()
        self._saved = {
            name: _Attribute(name, holder[key], copies)
            for name, (holder, key) in self._places().items()
        }

    def changed(self, among: Collection[str] | None = None) -> dict[str, tuple[Leaves, Leaves]]:
        """For each attribute that differs: what it held, and what it holds."""
        found = {}
        for name, (holder, key) in self._places().items() if among is None or among else ():
            if among is None or name in among:
                before = self._saved[name].leaves if name in self._saved else {}
                now = leaves(holder[key], name)
                if now.keys() != before.keys() or not all(
                    identical(now[p], before[p]) for p in now
                ):
                    found[name] = before, now
        return found

    def sharing(self, outputs: Leaves) -> set[str]:
        """The names of those that lie in the memory of an attribute."""
        held = tensors_in([holder[key] for holder, key in self._places().values()])
        own = {each.untyped_storage().data_ptr() for each in held if each.layout == torch.strided}
        tensors = {name: each for name, each in outputs.items() if is_tensor(each) and each.numel()}
        return {name for name, each in tensors.items() if each.untyped_storage().data_ptr() in own}

    def restore(self, names: Collection[str]) -> None:
        places = self._places() if names else {}
        for name in names:
            holder, key = places[name]
            if name in self._saved:
                holder[key] = self._saved[name].value
                self._saved[name].restore()
            else:
                del holder[key]

    def assign(self, name: str, value: float) -> None:
        holder, key = self._places()[name]
        if is_tensor(holder[key]):
            holder[key].detach().fill_(value)
        else:
            holder[key] = value

    def is_public(self, name: str) -> bool:
        """Whether a caller may read it. What else a model keeps shows in its later calls."""
        holder, key = self._places()[name]
        return not key.startswith("_") and not isinstance(holder[key], torch.optim.Optimizer)

    def _places(self) -> dict[str, Place]:
        modules = self._model.named_modules() if self._model is not None else ()
        return {
            f"{prefix}.{key}".removeprefix("."): (holder, key)
            for prefix, module in modules
            for holder in (vars(module), module._parameters, module._buffers)
            for key in holder
            if key not in _PYTORCHS_OWN
        }
