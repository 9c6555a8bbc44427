"""Runs a recording of each call: as one CUDA graph if it is small, and else as bare operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch.fx import Node

from ..fitting import Call, Fit
from ..graphs.nodes import (
    as_function,
    drop_if_unused,
    is_pure,
    is_steady,
    is_weight,
    name_of,
    value_of,
)
from ..graphs.program import Run, program_of
from ..graphs.recording import Recording
from ..graphs.replay import LARGEST_TENSOR, Replays
from .serving import served

# A graph's memory takes the place of a step's own only if all the examples are of about one size,
# and have no larger result. Then tensors may be as large as this, in bytes.
LARGEST_OF_EXAMPLES = 2**25
LONGEST_TAIL = 4  # operators
CUT, COMPILE, REPLAY = 10, 20, 30  # the order of the stages


def _is_large(node: Node) -> bool:
    return bool(name_of(node)) and "val" in node.meta and value_of(node).nbytes > LARGEST_TENSOR


def _tail(recording: Recording) -> list[Node]:
    """The few last operators that make a large result, such as logits, from small tensors."""
    end, tail = recording.graph.output_node(), list[Node]()
    for node in reversed(recording.graph.nodes):
        if _is_large(node) and node.users and {*node.users} <= {end, *tail}:
            tail.append(node)
    inputs = [each for node in tail for each in node.all_input_nodes if each not in tail]
    is_free = all(map(is_pure, tail)) and is_steady(*tail, *inputs)
    is_small = all("val" in each.meta and not _is_large(each) for each in inputs)
    return tail if is_free and is_small and len(tail) <= LONGEST_TAIL else []


def _cut_tail(recording: Recording, run: Run) -> Run:
    """It runs after the graph, which then need neither hold nor copy that result."""
    if not (tail := _tail(recording)):
        return run
    needed = [each for node in tail for each in node.all_input_nodes if not is_weight(each)]
    between = [each for each in dict.fromkeys([*needed, *recording.outputs]) if each not in tail]
    end = recording.graph.output_node()
    end.meta["tail"], end.args = as_function(between, recording.outputs), (tuple(between),)
    for node in tail:
        drop_if_unused(node)
    return recording.function()


class _ReplaysWithTail(Replays):
    def __call__(self, recording: Recording, run: Run) -> Run:
        head, tail = (
            super().__call__(recording, run),
            recording.graph.output_node().meta.get("tail"),
        )
        return (lambda *inputs: tail(*head(*inputs))) if tail else head


def options_for(recordings: Sequence[tuple[str, Recording]]) -> dict[str, Any]:
    sizes = [
        max((value_of(node).nbytes for node in each.graph.nodes if _is_large(node)), default=0)
        for _, each in recordings
    ]
    is_alike = max(sizes) <= min(1.25 * min(sizes), LARGEST_OF_EXAMPLES)
    is_raised = is_alike and max(sizes) and not any(_tail(each) for _, each in recordings)
    options: dict[str, Any] = {"methods": sorted({name for name, _ in recordings})}
    return options | ({"largest": max(sizes)} if is_raised else {})


def fit(calls: Sequence[Call]) -> Fit:
    recordings = served(calls)
    count = max(sum(bool(name_of(e)) for e in each.graph.nodes) for _, each in recordings)
    return Fit({"operators": count}, options_for(recordings))


def apply(model: Any, methods: Sequence[str] = ("forward",), largest: int = LARGEST_TENSOR) -> Any:
    replays = _ReplaysWithTail(largest)
    for name in methods:
        program_of(model, name).stages |= {CUT: _cut_tail, REPLAY: replays}
    return model
