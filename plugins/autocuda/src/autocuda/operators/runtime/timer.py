"""Times one call: on a GPU with a cold L2 and until every stream is done, or else on the host."""

from __future__ import annotations

import ctypes
import random
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from autocuda.operators.runtime.effects import Prepare
from autocuda.operators.runtime.faults import BrokenRule, described
from autocuda.operators.runtime.nesting import memory_of, tensors_in
from autocuda.operators.runtime.problem import Entry

_LEAST_HOLD, _MOST_HOLD = 100e-6, 1e-3
_CYCLES_A_SECOND = 2e9  # about; a longer hold does no harm
_STREAM_SECONDS, _STREAM_CALLS = 1e-3, range(16, 32)


class Timed(NamedTuple):
    seconds: float
    on_the_host: float
    arguments: list[Any]
    returned: Any


class Stopwatch:
    """Makes a call through a timer, and keeps its times."""

    def __init__(self, timer: Callable[[Prepare, Entry], Timed]) -> None:
        self._timer = timer
        self.seconds = self.on_the_host = 0.0

    def __call__(self, prepare: Prepare, call: Entry) -> tuple[list[Any], Any]:
        self.seconds, self.on_the_host, arguments, returned = self._timer(prepare, call)
        return arguments, returned


def synchronize() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def time_the_host(prepare: Prepare, call: Entry, once: bool = True) -> Timed:
    """The host's mean time in a stream of calls, whose length varies so that none can fit it."""
    arguments, clock = prepare(), time.perf_counter
    synchronize()
    began = clock()
    returned = call(*arguments)
    seconds = clock() - began
    if not once:
        count = max(2, min(random.choice(_STREAM_CALLS), int(2 * _STREAM_SECONDS / seconds)))
        began = clock()
        for _ in range(count):
            returned = call(*arguments)
        seconds = (clock() - began) / count
    return Timed(seconds, seconds, arguments, returned)


class HostTimer:
    def time(self, _: Hashable, prepare: Prepare, call: Entry) -> Timed:
        return time_the_host(prepare, call)


class GpuTimer:
    """The stream is held while the host enqueues, for up to 1 ms, so this is the GPU's own time.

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
        self._capturing = torch.cuda.Stream()
        self._graph: Any = None

    def time(self, key: Hashable, prepare: Prepare, call: Entry) -> Timed:
        """`key` tells calls apart, as each needs a hold of its own length."""
        torch.cuda.synchronize()
        # Lines that were loaded with `evict_last` could outlast the flush. Old cards refuse this.
        self._driver.cuCtxResetPersistingL2Cache()
        began = time.perf_counter()
        torch.cuda._sleep(int(self._holds.get(key, _MOST_HOLD) * _CYCLES_A_SECOND))
        arguments = prepare()
        self._evicted.sum()  # by reading, which leaves no dirty line for the call to write back
        self._start.record(self._stream)
        called = time.perf_counter()
        returned = call(*arguments)
        on_the_host = time.perf_counter() - called
        self._call("cuCtxRecordEvent", self._context, self._all_work)
        self._call(
            "cuStreamWaitEvent", ctypes.c_void_p(self._stream.cuda_stream), self._all_work, 0
        )
        self._stop.record(self._stream)
        self._holds[key] = min(_MOST_HOLD, _LEAST_HOLD + 2 * (time.perf_counter() - began))
        torch.cuda.synchronize()
        return Timed(self._start.elapsed_time(self._stop) / 1000, on_the_host, arguments, returned)

    def replay(self, prepare: Prepare, call: Entry, warm: bool) -> Timed:
        """Captures the call on zeros, and times the graph on the real values."""
        arguments, graph = prepare(), torch.cuda.CUDAGraph()
        for each in tensors_in(arguments):
            memory_of(each).zero_()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._capturing):
            graph.capture_begin(self._graph.pool() if self._graph else None)
            try:
                returned = call(*arguments)
                graph.capture_end()
            except RuntimeError as error:
                with suppress(RuntimeError):
                    graph.capture_end()
                why = f"the layout declares graph, and it cannot be captured: {described(error)}"
                raise BrokenRule(why) from error
        self._graph = graph  # which keeps the pool, and so spares the next capture its allocations
        if warm:  # a graph's first launch also uploads it
            graph.replay()

        def fill() -> list[Any]:
            for own, given in zip(tensors_in(arguments), tensors_in(prepare()), strict=True):
                memory_of(own).copy_(memory_of(given))
            return []

        return self.time("graph", fill, graph.replay)._replace(
            arguments=arguments, returned=returned
        )

    def _call(self, name: str, *arguments: Any) -> None:
        if code := getattr(self._driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {code}")
