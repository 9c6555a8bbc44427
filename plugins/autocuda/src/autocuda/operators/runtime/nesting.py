"""The tensors and numbers within a value of any nesting, and copies that keep their layout."""

from __future__ import annotations

import copy
import random
from collections import deque
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

Tensor = Any
Leaves = dict[str, Any]  # by path, as in `output[1].keys`

_SEQUENCES = tuple, list, deque
_PLAIN = int, float, bool, str, type(None)


class Kind(NamedTuple):
    """Stands for a container whose class a caller may rely on."""

    name: str


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def is_float(value: Any) -> bool:
    """Packed FP4 has no arithmetic, and counts as bytes."""
    return is_tensor(value) and value.dtype.is_floating_point and "float4" not in str(value.dtype)


def holds_counts(tensor: Tensor) -> bool:
    """Whether floats stand for a mask, labels or positions."""
    return not tensor.numel() or bool(tensor.min() <= 1 and torch.equal(tensor, tensor.round()))


def as_bytes(tensor: Tensor) -> Tensor:
    flat = tensor.detach().resolve_conj().resolve_neg().reshape(-1)
    # A lone element counts as contiguous whatever its stride, and then has no view as bytes.
    dense = flat if flat.stride() == (1,) else flat.clone(memory_format=torch.contiguous_format)
    return dense.view(torch.uint8)


def memory_of(tensor: Tensor) -> Tensor:
    """Every byte of its storage, with those that its strides pass over."""
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def identical(one: Any, other: Any) -> bool:
    if not is_tensor(one) or not is_tensor(other):
        return type(one) is type(other) and repr(one) == repr(other)
    if (one.shape, one.dtype, one.device) != (other.shape, other.dtype, other.device):
        return False
    ours, theirs = as_bytes(one), as_bytes(other)
    if not (len(ours) | ours.storage_offset() | theirs.storage_offset()) % 8:
        ours, theirs = ours.view(torch.int64), theirs.view(torch.int64)  # several times as fast
    return bool(torch.equal(ours, theirs))


def walk(value: Any, path: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The value and all within it. No method of its own is run, so nothing can be lazy."""
    if id(value) in above:
        return
    yield path, value
    if is_tensor(value) or isinstance(value, _PLAIN):
        return
    parts: list[tuple[str, Any]] = []
    if isinstance(value, dict):
        for number, (key, each) in enumerate(dict.items(value)):
            parts.append((f"[{key if isinstance(key, _PLAIN) else number!r}]", each))
    elif base := next((each for each in _SEQUENCES if isinstance(value, each)), None):
        parts = [(f"[{number}]", each) for number, each in enumerate(base.__iter__(value))]
    elif isinstance(value, set | frozenset):
        parts = [(f"{{{each!r}}}", each) for each in value if isinstance(each, _PLAIN)]
    if is_object(value):
        fields = getattr(value, "__dict__", None) or {
            name: getattr(value, name, None) for name in getattr(value, "__slots__", ())
        }
        keyed = value if isinstance(value, dict) else {}  # Hugging Face's outputs hold each twice
        parts += [(f".{name}", each) for name, each in fields.items() if name not in keyed]
    for step, each in parts:
        yield from walk(each, path + step, (*above, id(value)))


def is_object(value: Any) -> bool:
    """Whether it holds data in attributes."""
    has_fields = hasattr(value, "__dict__") or hasattr(value, "__slots__")
    return has_fields and not (is_tensor(value) or callable(value) or isinstance(value, ModuleType))


def leaves(value: Any, path: str) -> Leaves:
    found = {}
    for where, each in walk(value, path):
        if is_tensor(each) or isinstance(each, _PLAIN):
            found[where] = each
        elif is_object(each) and type(each).__module__ != "collections":
            found[where] = Kind(type(each).__name__)
    return found


def tensors_in(value: Any) -> list[Tensor]:
    return list({id(each): each for _, each in walk(value) if is_tensor(each)}.values())


def replaced(value: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """A deep copy, with what `change` makes of each tensor."""
    return copy.deepcopy(value, {id(each): change(each) for each in tensors_in(value)})


def _new_memory(size: int, device: Any) -> Any:
    start = 256 * random.randrange(64)
    return torch.UntypedStorage(start + size, device=device)[start:]


class CachingAllocator:
    """Hands a block out again once nothing holds it, which PyTorch's own does only by chance."""

    def __init__(self) -> None:
        self._users: dict[Any, StorageWeakRef] = {}  # by block

    def __call__(self, size: int, device: Any) -> Any:
        free = (each for each, user in self._users.items() if user.expired())
        fitting = [each for each in free if (each.nbytes(), each.device) == (size, device)]
        block = fitting[0] if fitting else _new_memory(size, device)
        self._users[block] = StorageWeakRef(storage := block[0:])
        return storage


def relocated(
    value: Any, device: str | None = None, allocate: Callable[[int, Any], Any] = _new_memory
) -> Any:
    """A copy at new addresses. Strides, offsets, alignment and shared memory stay as they were."""
    storages: dict[int, Any] = {}

    def move(tensor: Tensor) -> Tensor:
        if tensor.layout != torch.strided or tensor.is_conj():
            return tensor.detach().to(device or tensor.device, copy=True)
        old, place = tensor.untyped_storage(), device or tensor.device
        if old.data_ptr() not in storages:
            storages[old.data_ptr()] = new = allocate(old.nbytes(), place)
            torch.empty(0, dtype=torch.uint8, device=place).set_(new).copy_(memory_of(tensor))
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        moved = torch.empty(0, dtype=tensor.dtype, device=place)
        return moved.set_(storages[old.data_ptr()], *layout).requires_grad_(tensor.requires_grad)

    return replaced(value, move)


def without_repeats(tensor: Tensor) -> Tensor:
    """A view that can be written to: each expanded dimension has one place."""
    return tensor.detach()[tuple(slice(None) if step else slice(1) for step in tensor.stride())]


def fits(one: Any, other: Any) -> bool:
    """Whether they differ only in their tensors' values."""
    ours, theirs = (
        {name: e.shape if is_tensor(e) else e for name, e in leaves(each, "").items()}
        for each in (one, other)
    )
    return ours == theirs


def overwrite(targets: Any, sources: Any) -> None:
    """As a caller does: in place, which raises the version of each tensor that changes."""
    for target, source in zip(tensors_in(targets), tensors_in(sources), strict=True):
        own = without_repeats(target)
        if not identical(own, new := source.detach()[tuple(map(slice, own.shape))]):
            own.copy_(new)
