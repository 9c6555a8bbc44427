"""Runs a recording of each call: as one CUDA graph if it is small, and else as bare operators."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch.fx import Node

from ..fitting import Call, Fit
from ..graphs.nesting import flatten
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
from ..graphs.recording import Recording, Shapes
from ..graphs.replay import LARGEST_TENSOR, Replays, peak_bytes
from .serving import served

SPARE_BYTES = 48 << 20  # by which a graph may raise a step's peak; the referee allows 64 MiB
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


def options_for(calls: Sequence[Call], recordings: list[tuple[Call, Recording]]) -> dict[str, Any]:
    """A large graph's memory can take the place of a step's own only if all steps are that one."""
    options: dict[str, Any] = {"methods": sorted({call.name for call, _ in recordings})}
    call, first = recordings[0]
    kinds = [(each.name, recording.shapes) for each, recording in recordings]
    is_one = kinds == [(call.name, first.shapes)] * len(calls)
    if is_one and any(map(_is_large, first.graph.nodes)) and _has_room_for_a_graph(call, first):
        options["large"] = first.shapes
    return options


def _has_room_for_a_graph(call: Call, recording: Recording) -> bool:
    if recording.inputs[0].meta["device"].type != "cuda":
        return False
    method, inputs = attrgetter(call.name)(call.model), flatten((call.args, call.kwargs))[1]
    run = _ReplaysWithTail(recording.shapes)(recording, _cut_tail(recording, recording.function()))
    with torch.no_grad():
        usual = peak_bytes(partial(method, *call.args, **call.kwargs))
        return peak_bytes(partial(run, *inputs)) <= usual + SPARE_BYTES


def fit(calls: Sequence[Call]) -> Fit:
    recordings = served(calls)
    count = max(sum(bool(name_of(e)) for e in each.graph.nodes) for _, each in recordings)
    return Fit({"operators": count}, options_for(calls, recordings))


def apply(model: Any, methods: Sequence[str] = ("forward",), large: Shapes | None = None) -> Any:
    programs = [program_of(model, name) for name in methods]
    for earlier in (each.stages.get(REPLAY) for each in programs):
        large = large or getattr(earlier, "large", None)
    replays = _ReplaysWithTail(large)  # one, so that its limits hold over all the methods
    for program in programs:
        program.stages |= {CUT: _cut_tail, REPLAY: replays}
    return model
