"""Takes the tensors out of arguments or results of any shape, and puts others in their places."""

from __future__ import annotations

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType, NoneType
from typing import Any

import torch

from ..fitting import Unfit

_PLAIN = {NoneType, bool, int, float, str, tuple, list, dict}
_NAMED = type, FunctionType, torch.dtype, torch.device


@dataclass(frozen=True)
class TreeSpec:
    """Two are equal if their values differ in the tensors alone."""

    pickled: bytes
    named: tuple[Any, ...]  # such as classes, which need not be importable

    def unflatten(self, tensors: Sequence[Any]) -> Any:
        reader = _Reader(io.BytesIO(self.pickled))
        reader.left_out = [*tensors, *reversed(self.named)]
        return reader.load()


def flatten(value: Any, only_plain: bool = False) -> tuple[TreeSpec, list[Any]]:
    """A tensor that occurs twice is listed once."""
    writer = _Writer(file := io.BytesIO(), only_plain)
    try:
        writer.dump(value)
    except (pickle.PicklingError, TypeError, RecursionError, ValueError) as error:
        raise Unfit(f"a call takes or returns what cannot be copied ({error})") from None
    return TreeSpec(file.getvalue(), tuple(writer.named)), writer.tensors


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, only_plain: bool) -> None:
        super().__init__(file)
        self.fast = only_plain  # so that equal strings are written alike
        self.tensors: list[Any] = []
        self.named: list[Any] = []
        self._places: dict[int, int] = {}

    def persistent_id(self, value: Any) -> int | None:
        if type(value) in _PLAIN:
            return None
        if isinstance(value, torch.Tensor):
            if id(value) not in self._places:
                self._places[id(value)] = len(self.tensors)
                self.tensors.append(value)
            return self._places[id(value)]
        if isinstance(value, _NAMED) and not (self.fast and callable(value)):
            self.named.append(value)
            return -len(self.named)
        if self.fast or isinstance(value, torch.nn.Module):
            raise Unfit(f"a call takes or returns a {type(value).__name__}, which it may change")
        return None


class _Reader(pickle.Unpickler):
    left_out: list[Any]

    def persistent_load(self, place: int) -> Any:
        return self.left_out[place]
