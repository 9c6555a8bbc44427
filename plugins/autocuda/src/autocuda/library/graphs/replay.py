"""CUDA graphs, which spare the host the launch of each kernel."""

from __future__ import annotations

import gc
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch

from .nodes import value_of
from .program import Run
from .recording import Recording, Shapes, keeping_random_numbers

# A graph holds on to its memory, so only the shapes that are named get a larger one.
LARGEST_TENSOR = 2**23  # bytes
MOST_HELD = 2**25  # bytes of arguments and results, over all of a stage's small graphs
MOST_LARGE = 3  # graphs, as one shape has a recording for each way in which it is called

# One stream and one pool serve all of a card's graphs, which never run at once. cuBLAS makes that
# stream's workspace in the first capture, and so in the pool, which the first graph keeps alive.
_shared: dict[Any, tuple[Any, Any, list[Any]]] = {}
_last_stream: dict[Any, Any] = {}


def captured(work: Callable[[], Any], device: Any) -> Callable[[], Any]:
    """What repeats `work`, and returns its result in static tensors. `work` must have run before.

    Any other graph may overwrite those tensors.
    """
    if device.type != "cuda":
        return work
    if device not in _shared:
        _shared[device] = torch.cuda.Stream(device), torch.cuda.graph_pool_handle(), []
    stream, pool, first = _shared[device]
    graph, was_collecting = torch.cuda.CUDAGraph(), gc.isenabled()
    gc.disable()  # freeing an old graph would spoil the capture
    try:
        with (
            torch.cuda.stream(torch.cuda.current_stream()),  # which a failure would not put back
            torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"),
        ):
            result = work()
    except RuntimeError as error:  # some operators wait for the host in C++, for some types
        warnings.warn(f"It runs with no CUDA graph, as the capture failed: {error}", stacklevel=2)
        if not first:
            del _shared[device]  # a pool cannot be used again once it has no graph
        return work
    finally:
        if was_collecting:
            gc.enable()
    first[:] = first or [graph]

    def replay() -> Any:
        graph.replay()
        return result

    return replay


def peak_bytes(work: Callable[[], Any]) -> int:
    """What it takes at a second call, with all that it has held since the first."""

    def held() -> int:
        gc.collect()
        torch.cuda.empty_cache()
        return sum(  # a graph keeps its whole pool
            each["total_size" if any(each["segment_pool_id"]) else "allocated_size"]
            for each in torch.cuda.memory_snapshot()
        )

    before = held()
    work()
    others = held() - before - torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    work()
    return int(others + torch.cuda.max_memory_allocated())


def take_turn(device: Any) -> None:
    """Static buffers serve one stream at a time."""
    if device.type == "cuda":
        stream = torch.cuda.current_stream(device)
        if (last := _last_stream.get(device, stream)) != stream:
            stream.wait_stream(last)
        _last_stream[device] = stream


def is_on_one_device(recording: Recording) -> bool:
    """A constant number may be on the host, as it goes with a launch."""
    nodes = [each for each in recording.graph.nodes if "val" in each.meta]
    live = [each for each in nodes if value_of(each).dim() or not each.meta.get("is_constant")]
    return len({each.meta["device"] for each in live}) == 1


def _suits_a_graph(recording: Recording, largest: float) -> bool:
    nodes = [each for each in recording.graph.nodes if "val" in each.meta]
    made = [each for each in nodes if "tensor" not in each.meta]
    buffers = {each.meta["storage"] for each in nodes if "tensor" in each.meta}
    if any(each.meta["learns"] for each in made if each.meta["storage"] not in buffers):
        return False  # the call needs gradients
    returned = [each.meta["storage"] for each in recording.outputs]
    given = buffers | {each.meta["storage"] for each in recording.inputs}
    if len({*returned} - given) < len(returned):
        return False  # copies of its results would not share memory as those do
    if not is_on_one_device(recording):
        return False
    if torch.is_autocast_enabled(made[0].meta["device"].type):
        return False  # autocast's copies of the weights would not last
    return all(value_of(e).nbytes <= largest for e in made if e.meta["storage"] not in buffers)


class Replays:
    """A stage of a program, which runs each small recording as one CUDA graph."""

    def __init__(self, large: Shapes | None = None) -> None:
        """Arguments of the `large` shapes get a graph whatever its size."""
        self._held, self._large_runs = WeakKeyDictionary[Run, int](), WeakSet[Run]()
        self.large = large

    def __call__(self, recording: Recording, run: Run) -> Run:
        size = sum(value_of(each).nbytes for each in (*recording.inputs, *recording.outputs))
        is_dense = all(
            each.clone().stride() == each.stride() for each in map(value_of, recording.inputs)
        )
        is_large = recording.shapes == self.large and len(self._large_runs) < MOST_LARGE
        has_room = is_large or sum(self._held.values()) + size <= MOST_HELD
        largest = math.inf if is_large else LARGEST_TENSOR
        if not (_suits_a_graph(recording, largest) and is_dense and has_room):
            return run
        device = recording.inputs[0].meta["device"]
        static: list[Any] = []
        replay: Callable[[], Any] | None = None

        def replayed(*inputs: Any) -> Sequence[Any]:
            nonlocal replay
            take_turn(device)
            if not replay:
                with torch.inference_mode(False), torch.no_grad(), keeping_random_numbers():
                    static[:] = [each.clone() for each in inputs]
                    run(*static)
                    replay = captured(lambda: run(*static), device)
            torch._foreach_copy_(static, list(inputs))
            return [each.clone() for each in replay()]

        if is_large:
            self._large_runs.add(replayed)
        else:
            self._held[replayed] = size
        return replayed
