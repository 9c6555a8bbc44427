"""Times one call: on a GPU with a cold L2 and until every stream is done, or else on the host."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch

_LEAST_HOLD, _MOST_HOLD = 100e-6, 1e-3
_CYCLES_A_SECOND = 2e9  # about; a longer hold does no harm


class Timed(NamedTuple):
    seconds: float
    arguments: list[Any]
    returned: Any


class HostTimer:
    def time(
        self, _: Hashable, prepare: Callable[[], list[Any]], call: Callable[..., Any]
    ) -> Timed:
        arguments, clock = prepare(), time.perf_counter
        began = clock()
        returned = call(*arguments)
        return Timed(clock() - began, arguments, returned)


class GpuTimer:
    """The stream is held while the host enqueues, for up to 1 ms, so little of Python is timed.

    The inputs are written after that hold, so work that does not wait for the stream reads garbage.
    """

    def __init__(self) -> None:
        l2_bytes = torch.cuda.get_device_properties(0).L2_cache_size
        self._evicted = torch.zeros(2 * l2_bytes // 4, device="cuda")
        self._start, self._stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._stream, self._holds = torch.cuda.current_stream(), dict[Hashable, float]()
        self._driver, self._context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        self._all_work = ctypes.c_void_p()
        if not hasattr(self._driver, "cuCtxRecordEvent"):
            raise RuntimeError("timing every stream needs a driver for CUDA 12.5 or later")
        self._call("cuCtxGetCurrent", ctypes.byref(self._context))
        self._call("cuEventCreate", ctypes.byref(self._all_work), 2)  # with no time stamp

    def time(
        self, key: Hashable, prepare: Callable[[], list[Any]], call: Callable[..., Any]
    ) -> Timed:
        """`key` tells calls apart, as each needs a hold of its own length."""
        torch.cuda.synchronize()
        # Lines that were loaded with `evict_last` could outlast the flush. Old cards refuse this.
        self._driver.cuCtxResetPersistingL2Cache()
        began = time.perf_counter()
        torch.cuda._sleep(int(self._holds.get(key, _MOST_HOLD) * _CYCLES_A_SECOND))
        arguments = prepare()
        self._evicted.sum()  # by reading, which leaves no dirty line for the call to write back
        self._start.record(self._stream)
        returned = call(*arguments)
        self._call("cuCtxRecordEvent", self._context, self._all_work)
        self._call(
            "cuStreamWaitEvent", ctypes.c_void_p(self._stream.cuda_stream), self._all_work, 0
        )
        self._stop.record(self._stream)
        self._holds[key] = min(_MOST_HOLD, _LEAST_HOLD + 2 * (time.perf_counter() - began))
        torch.cuda.synchronize()
        return Timed(self._start.elapsed_time(self._stop) / 1000, arguments, returned)

    def _call(self, name: str, *arguments: Any) -> None:
        if code := getattr(self._driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {code}")


def timer_for(device: str) -> HostTimer | GpuTimer:
    return GpuTimer() if device == "cuda" else HostTimer()
