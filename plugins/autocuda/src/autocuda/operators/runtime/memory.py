"""Makes sure that a solution writes its outputs, and not that it finds them in memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import torch
from torch.overrides import TorchFunctionMode

from autocuda.operators.runtime.effects import Effects
from autocuda.operators.runtime.faults import BrokenRule
from autocuda.operators.runtime.nesting import (
    Tensor,
    is_tensor,
    memory_of,
    tensors_in,
    without_repeats,
)
from autocuda.operators.runtime.problem import Entry

_EMPTY = {"empty", "empty_like", "empty_strided", "empty_permuted"}
_EMPTY |= {"new_empty", "new_empty_strided"}


class Memory:
    """An output needs memory of its own, or else some of it need not be written."""

    def __init__(self) -> None:
        self._returned: WeakSet[Any] = WeakSet()

    def require_own(self, got: Effects, want: Effects) -> None:
        """What the reference does is allowed."""
        ours, theirs = (
            self._sharing([each.outputs[name] for name in want.outputs], each.arguments)
            for each in (got, want)
        )
        for name, how, allowed in zip(want.outputs, ours, theirs, strict=True):
            if how and not allowed:
                raise BrokenRule(f"{name} {how}, and the reference's is a new tensor")

    def _sharing(self, outputs: Sequence[Any], inputs: Sequence[Any]) -> list[str]:
        given, found = [each.untyped_storage() for each in tensors_in(inputs)], []
        overlapping = _overlapping([each for each in outputs if is_tensor(each) and each.numel()])
        for each in outputs:
            if not is_tensor(each) or not each.numel():
                found.append("")
            elif any(each.untyped_storage().data_ptr() == other.data_ptr() for other in given):
                found.append("is a view of an input")
            elif each.untyped_storage() in self._returned:
                found.append("is in a buffer that an earlier call returned")
            elif id(each) in overlapping:
                found.append("shares its memory with another output")
            else:
                found.append("is an expanded view" if _is_expanded(each) else "")
        self._returned.update(each.untyped_storage() for each in outputs if is_tensor(each))
        return found


def poisoned(entry: Entry) -> Entry:
    def call(*arguments: Any) -> Any:
        with _Poison():
            return entry(*arguments)

    return call


class _Poison(TorchFunctionMode):  # type: ignore[misc]
    """Fills what `torch.empty` gives with NaN, as it often holds zeros or an earlier answer."""

    def __torch_function__(
        self, function: Any, _: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        made = function(*args, **kwargs or {})
        is_real = type(made) is torch.Tensor and not made.is_meta  # a compiler traces with fakes
        if is_real and getattr(function, "__name__", "") in _EMPTY:
            memory_of(made).fill_(255)
            if made.is_cuda:  # its first writer may be on another stream
                torch.cuda.synchronize()
        return made


def _overlapping(tensors: list[Tensor]) -> set[int]:
    """The ids of those with an element in common. Parts of one tensor may lie side by side."""
    by_storage, found = defaultdict(list), set()
    for each in tensors:
        by_storage[each.untyped_storage().data_ptr()].append(each)
    for group in (each for each in by_storage.values() if len(each) > 1):
        unit = min(each.element_size() for each in group)
        counts = torch.zeros_like(memory_of(group[0])[::unit])
        places = []
        for each in map(without_repeats, group):
            width = each.element_size() // unit
            strides = [*(step * width for step in each.stride()), 1]
            own = counts.as_strided([*each.shape, width], strides, each.storage_offset() * width)
            places.append(own.add_(1).clamp_(max=2))
        found |= {id(each) for each, own in zip(group, places, strict=True) if own.max() > 1}
    return found


def _is_expanded(tensor: Tensor) -> bool:
    return any(n > 1 and not step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
