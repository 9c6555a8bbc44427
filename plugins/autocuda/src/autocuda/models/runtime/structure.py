"""What a model computes, in a form that its sizes, its depth and its classes' names leave alone."""

from __future__ import annotations

import math
import re
from hashlib import sha256
from typing import Any

from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from autocuda.models.runtime.families import Source
from autocuda.operators.runtime.nesting import is_float, tensors_in
from autocuda.operators.runtime.precise import EagerMode

_COPYING = {"clone", "contiguous", "copy", "unsafe_view"}  # as one size needs, and another does not
_SCALING = re.compile(r"^(mul|div)$|attention|baddbmm")
_LEAST_SIZE = 5  # or a half would pass for one


def structure_of(source: Source) -> str:
    model, facts, mode = source.reference.model, source.facts, _Operators()
    paths = {id(module): path for path, module in model.named_modules()}
    with (
        register_module_forward_pre_hook(lambda module, _: mode.enter(paths.get(id(module)))),
        register_module_forward_hook(lambda *_: mode.leave(), always_call=True),
    ):
        source.watch(source.own(source.largest), mode)
    parts = [(path, f"{each.dim()} {each.dtype}") for path, each in model.named_parameters()]
    parts += [(path, ascii(mode.operators_of(path))) for path in paths.values()]
    layers = sorted({(re.sub(r"\b\d+\b", "*", path), what) for path, what in parts})
    return sha256(ascii([layers, sorted(facts.entries), facts.learns]).encode()).hexdigest()


class _Operators(EagerMode):
    """Notes those that each module runs on floats, with their constants."""

    def __init__(self) -> None:
        super().__init__()
        self._paths, self._sizes = [""], set[int]()
        self._found: dict[str, set[tuple[str, tuple[tuple[str, Any], ...]]]] = {}

    def enter(self, path: str | None) -> None:
        self._paths.append(self._paths[-1] if path is None else path)

    def leave(self) -> None:
        self._paths.pop()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__.strip("_"), kwargs or {}
        floats = [each for each in tensors_in(args) if is_float(each)]
        self._sizes.update(size for each in floats for size in each.shape if size >= _LEAST_SIZE)
        if floats and not func.is_view and name not in _COPYING:
            takes = {each.name: str(each.type) for each in func._schema.arguments}
            constants = tuple(
                (key, float(value) if type(value) is int else value)
                for key, value in (dict(zip(takes, args, strict=False)) | kwargs).items()
                if isinstance(value, int | float | str)
                and (key == "dim" or "int" not in takes[key])
            )
            self._found.setdefault(self._paths[-1], set()).add((name, constants))
        return func(*args, **kwargs)

    def operators_of(self, path: str) -> list[str]:
        def said(name: str, key: str, value: Any) -> str:
            is_size = _SCALING.search(name) and type(value) is float and self._is_size(value)
            return f"{key}={'a size' if is_size else value}"

        found = self._found.get(path, ())
        return sorted({f"{name}{[said(name, *each) for each in given]}" for name, given in found})

    def _is_size(self, factor: float) -> bool:
        """Or its root, or the inverse of either, as attention scales by."""
        powers = (1, -1, 0.5, -0.5)
        return any(math.isclose(factor, e**power) for e in self._sizes for power in powers)
