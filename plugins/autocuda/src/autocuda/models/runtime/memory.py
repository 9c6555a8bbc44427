"""The memory that one version needs, in a process that holds several."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import torch

from autocuda.operators.runtime.nesting import Tensor, tensors_in


class Meter:
    def __init__(self) -> None:
        self.resident = 0  # what the version holds between steps
        self.is_on = True

    @contextmanager
    def counting(self) -> Iterator[list[Any]]:
        """What the block leaves allocated is this version's, but for what it puts in the list."""
        before, given_away = _held() if self.is_on else 0, list[Any]()
        yield given_away
        if self.is_on:
            on_the_host = 0 if torch.cuda.is_initialized() else _bytes(tensors_in(given_away))
            self.resident += _held() - before - on_the_host

    def peak(self, step: Callable[[], None]) -> int:
        resident = self.resident
        with self.counting():
            if torch.cuda.is_initialized():
                torch.cuda.reset_peak_memory_stats()
                began = torch.cuda.memory_allocated()
                step()
                return int(resident + torch.cuda.max_memory_allocated() - began)
            with torch.autograd.profiler.profile(profile_memory=True) as profile:
                step()
        events = [e for e in profile.kineto_results.events() if e.name() == "[memory]"]
        events.sort(key=lambda each: each.start_ns())
        return resident + int(max(accumulate(each.nbytes() for each in events), default=0))


def _held() -> int:
    gc.collect()
    if torch.cuda.is_initialized():  # a CUDA graph keeps its whole pool
        return sum(
            each["total_size" if any(each["segment_pool_id"]) else "allocated_size"]
            for each in torch.cuda.memory_snapshot()
        )
    return _bytes(e for e in gc.get_objects() if type(e) in (torch.Tensor, torch.nn.Parameter))


def _bytes(tensors: Iterable[Tensor]) -> int:
    dense = (
        e for e in tensors if e.is_cpu and e.layout == torch.strided and torch._C._has_storage(e)
    )
    storages = (each.untyped_storage() for each in dense)
    total = reached = 0
    for start, size in sorted((each.data_ptr(), each.nbytes()) for each in storages):
        total, reached = (
            total + max(0, start + size - max(start, reached)),
            max(reached, start + size),
        )
    return total
