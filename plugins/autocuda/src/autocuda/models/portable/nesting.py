"""Takes the tensors out of a nested value, and puts others in. torch.compile can trace both."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils._pytree import tree_leaves

Path = tuple[Any, ...]
Outline = tuple[Any, Any]
"""A container's class and its parts' outlines, or `LEAF` and a path, or `FIXED` and a value."""

LEAF, FIXED, OTHER = "leaf", "fixed", "other"
_PLAIN = bool, int, str, torch.dtype, torch.device


def tensors_in(value: Any) -> list[Any]:
    return [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]


def outline_of(value: Any, leaves: dict[Path, Any], is_given: bool, path: Path = ()) -> Outline:
    """It fills `leaves`, where anything that could not be put together again is `OTHER`.

    Among the arguments, a whole number is a leaf, and an object is none that could be copied.
    """
    kind = type(value)
    if isinstance(value, torch.Tensor) or (is_given and kind in (int, torch.SymInt)):
        leaves[path] = value
        return LEAF, path
    if kind is float:  # which the compiler may have made a symbol
        return FIXED, guard_scalar(value)
    if value is None or kind in _PLAIN or isinstance(value, type):
        return FIXED, value
    parts: Any
    if kind in (list, tuple) or (not is_given and _is_named_tuple(kind)):
        parts = enumerate(value)
    elif kind in (dict, OrderedDict) or (not is_given and _is_model_output(kind)):
        parts = value.items()
    elif not is_given and _is_record(value):
        parts = vars(value).items()
    else:
        leaves[path] = OTHER
        return LEAF, path
    return kind, tuple((key, outline_of(e, leaves, is_given, (*path, key))) for key, e in parts)


def filled(outline: Outline, leaves: dict[Path, Any]) -> Any:
    kind, inner = outline
    if isinstance(kind, str):
        return leaves[inner] if kind == LEAF else inner
    parts = {key: filled(each, leaves) for key, each in inner}
    if kind in (list, tuple):
        return kind(parts.values())
    if kind in (dict, OrderedDict):
        return kind(parts)
    if issubclass(kind, tuple):
        return kind(*parts.values())
    if issubclass(kind, dict):
        return kind(**parts)
    made = object.__new__(kind)
    for name, each in parts.items():
        object.__setattr__(made, name, each)
    return made


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def _is_model_output(kind: type) -> bool:
    """As transformers and diffusers have them."""
    return issubclass(kind, dict) and dataclasses.is_dataclass(kind)


def _is_record(value: Any) -> bool:
    """Whether its attributes are all that it holds, as in a dataclass or a KV cache."""
    kind: Any = type(value)
    is_plain = kind.__new__ is object.__new__ and not getattr(value, "__slots__", ())
    return is_plain and hasattr(value, "__dict__") and not callable(value)
