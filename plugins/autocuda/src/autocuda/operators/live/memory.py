"""Makes sure that a solution writes its outputs, and not that it finds them in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import torch
from torch.overrides import TorchFunctionMode

from autocuda.operators.live.compare import is_tensor
from autocuda.operators.live.faults import BrokenRule
from autocuda.operators.live.inputs import Tensor

_EMPTY = {"empty", "empty_like", "empty_strided", "empty_permuted"}
_EMPTY |= {"new_empty", "new_empty_strided"}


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


def _is_expanded(tensor: Tensor) -> bool:
    return any(n > 1 and not step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
