"""A cache of keys and values in static buffers. A slot is a column of the whole sequence."""

from __future__ import annotations

from typing import Any

import torch
from torch.overrides import handle_torch_function, has_torch_function
from transformers.cache_utils import Cache, CacheLayerMixin, DynamicCache

from ..fitting import Unfit
from .request import CACHE


def appended(buffer: Any, new: Any, slot: Any) -> Any:
    """A recording has this as one operator."""
    if has_torch_function((buffer,)):
        return handle_torch_function(appended, (buffer,), buffer, new, slot)
    return buffer.index_copy_(2, slot.view(1), new)


def cache_over(buffers: list[Any], slot: Any = None) -> Any:
    """`buffers` holds each layer's keys and then its values. With no slot, it is for a prompt."""
    return Cache([_Layer(*pair, slot) for pair in zip(buffers[::2], buffers[1::2], strict=True)])


class _Layer(CacheLayerMixin):  # type: ignore[misc]
    def __init__(self, keys: Any, values: Any, slot: Any) -> None:
        self.keys, self.values, self.slot = keys, values, slot
        self.is_initialized, self.is_compileable = True, slot is not None

    def lazy_initialization(self, *_: Any) -> None:
        """The buffers are there."""

    def update(self, keys: Any, values: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        if self.slot is not None:
            return appended(self.keys, keys, self.slot), appended(self.values, values, self.slot)
        self.keys[:, :, : keys.shape[2]].copy_(keys)
        self.values[:, :, : keys.shape[2]].copy_(values)
        return keys, values

    def get_mask_sizes(self, length: int) -> tuple[int, int]:
        return length if self.slot is None else self.get_max_length(), 0

    def get_seq_length(self) -> Any:
        return 0 if self.slot is None else self.slot

    def get_max_length(self) -> int:
        return int(self.keys.shape[2])


@torch.no_grad()  # type: ignore[untyped-decorator]
def one_slot(model: Any, device: Any) -> list[Any]:
    """What one token leaves in the model's own cache."""
    token = torch.zeros(1, 1, dtype=torch.long, device=device)
    cache = getattr(model(input_ids=token, use_cache=True), CACHE)
    if type(cache) is not DynamicCache:
        raise Unfit("the model's cache is not one of keys and values")
    return [each for layer in cache.layers for each in (layer.keys, layer.values)]
