"""One call as a graph, for arguments of exactly those shapes."""

from __future__ import annotations

import operator
import random
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch.fx import Graph, Node

from ..fitting import Unfit
from .nesting import TreeSpec, flatten
from .nodes import (
    Function,
    ancestors,
    as_function,
    drop_if_unused,
    is_pure,
    is_steady,
    is_weight,
    name_of,
    redirect,
    value_of,
)
from .recorder import Recorder
from .state import State, global_hooks

Shapes = list[list[int]]  # of the tensors that a call takes

_LARGEST_CONSTANT = 2**18  # elements
_HAS_PURE_FORM = {"add", "sub", "mul", "div", "truediv", "relu", "sigmoid", "tanh", "masked_fill"}
_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
_ENCODES = torch.nn.TransformerEncoder.forward.__code__
_this_thread = threading.local()


@dataclass
class Recording:
    graph: Graph
    inputs: list[Node]
    result: TreeSpec
    guard: Function | None  # reads from the inputs what the call's Python read
    expected: tuple[Any, ...]

    @property
    def outputs(self) -> list[Node]:
        return list(self.graph.output_node().args[0])

    @property
    def shapes(self) -> Shapes:
        return [[*value_of(each).shape] for each in self.inputs]

    def holds_for(self, inputs: Sequence[Any]) -> bool:
        return not self.guard or self.guard(*inputs) == self.expected

    def function(self) -> Function:
        """From the tensors of the arguments to those of the result."""
        made: Function = as_function(self.inputs, self.outputs, whole=True)
        return made


def is_recording() -> bool:
    return getattr(_this_thread, "is_recording", False)


class Unrepeatable(Unfit):
    """The call has run, with all its effects, and this is what it returned."""

    returned: Any


def record(
    model: Any,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    buffers: Sequence[Any] = (),
    state: State | None = None,
) -> Recording:
    """Runs the call. One that can be recorded leaves no trace, but in `buffers`.

    The recording holds for as long as `state` is the same.
    """
    is_forward = getattr(function, "__name__", "") == "forward"  # which runs within its own hooks
    called = [*model.modules()][is_forward:]
    if any(global_hooks()) or any(getattr(each, name) for each in called for name in _HOOKS):
        raise Unfit("a module has hooks")
    spec, inputs = flatten((args, kwargs), only_plain=True)
    if not inputs:
        raise Unfit("the call takes no tensor")
    state, draws, generators = state or State(model), random.getstate(), _generators()
    recorder, places = Recorder(inputs, state, buffers), [e.get_state() for e in generators]
    messages = state.messages
    with recorder.effects, recorder, _watching(state, recorder):
        returned = function(*args, **kwargs)
    try:
        if why := recorder.refusal or state.refusal:
            raise Unfit(why)
        if not state.is_same() or random.getstate() != draws:
            raise Unfit("a call changes an attribute or a global, or draws from `random`")
        if state.messages > messages:
            raise Unfit("a call logs a message")
        spec_now, inputs_now = flatten((args, kwargs), only_plain=True)
        if spec_now != spec or any(map(operator.is_not, inputs, inputs_now)):
            raise Unfit("a call changes a list or a dict that it is given")
        with torch.inference_mode(False):
            recording = _finished(recorder, returned)
    except Unfit as why:
        unrepeatable = Unrepeatable(*why.args)
        unrepeatable.returned = returned
        raise unrepeatable from None
    for generator, place in zip(generators, places, strict=True):
        generator.set_state(place)
    return recording


def _finished(recorder: Recorder, returned: Any) -> Recording:
    (result, tensors), graph = flatten(returned), recorder.graph
    graph.output(tuple(map(recorder.node_for, tensors)))
    made = zip(tensors, graph.output_node().args[0], strict=True)
    if any(vars(tensor) for tensor, node in made if not is_weight(node)):
        raise Unfit("it returns a tensor with attributes of its own")
    _remove_writes(graph)
    guard = _take_out_guards(recorder)
    _fold_constants(graph)
    return Recording(graph, recorder.inputs, result, guard, tuple(v for _, v in recorder.guards))


def _generators() -> list[Any]:
    cards = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    return [torch.default_generator, *(torch.cuda.default_generators[each] for each in cards)]


@contextmanager
def keeping_random_numbers() -> Iterator[None]:
    with torch.random.fork_rng([each.device.index for each in _generators()[1:]]):
        yield


@contextmanager
def _watching(state: State, recorder: Recorder) -> Iterator[None]:
    def trace(frame: FrameType, *event: Any) -> Any:
        state.trace(frame)
        if _skips_padding(frame) and torch.overrides._get_current_function_mode() is recorder:
            recorder.refusal = "nn.TransformerEncoder skips padding, so its shapes depend on values"
            stack.enter_context(torch.overrides._pop_mode_temporarily())
        return state.trace_a_cached_call(frame, *event)

    with ExitStack() as stack:
        _this_thread.is_recording, tracer = True, sys.gettrace()
        sys.settrace(trace)
        try:
            yield
        finally:
            sys.settrace(tracer)
            _this_thread.is_recording = False


def _skips_padding(frame: FrameType) -> bool:
    """It then gives zeros there, but only if it finds that nothing is recording it."""
    if frame.f_code is not _ENCODES or frame.f_locals["src_key_padding_mask"] is None:
        return False
    encoder = frame.f_locals["self"]
    return bool(encoder.use_nested_tensor and not encoder.layers[0].training)


def _remove_writes(graph: Graph) -> None:
    """`x += y` becomes `x + y`, where nothing else could see the old `x` change."""
    sharing: dict[Any, list[Node]] = {}
    for node in graph.nodes:
        for storage in {node.meta.get("storage"), *node.meta.get("writes", ())} - {None}:
            sharing.setdefault(storage, []).append(node)
    for storage, nodes in sharing.items():
        writers = [each for each in nodes if storage in each.meta.get("writes", ())]
        if not writers or not name_of(nodes[0]) or not all(map(_pure_form, writers)):
            continue
        if any(n < w < user for w in writers for n in nodes for user in n.users):
            continue
        for node in writers:
            node.target, node.kwargs = _pure_form(node)
            node.meta["writes"] = []
        storage.is_written = False


def _pure_form(node: Node) -> Any:
    changed = node.args[0] if node.args else None
    if not isinstance(changed, Node) or node.meta["writes"] != [changed.meta.get("storage")]:
        return None
    others = [value_of(each) for each in node.all_input_nodes]
    is_same_type = all(each.dtype in (others[0].dtype, torch.bool) for each in others)
    if not (is_same_type and others[0].is_floating_point()) or node.meta["is_random"]:
        return None
    if node.kwargs.get("inplace"):
        return node.target, {**node.kwargs, "inplace": False}
    name = name_of(node)
    plain = name[:-1] if name.endswith("_") else name[1:] if name.startswith("i") else ""
    if node.op == "call_method" and plain in _HAS_PURE_FORM:
        return plain.removeprefix("true"), node.kwargs
    return None


def _take_out_guards(recorder: Recorder) -> Function | None:
    """They run before the graph, so they must be cheap and have no effects."""
    if not (reads := [node for node, _ in recorder.guards]):
        return None
    for node in ancestors(reads):
        is_learnt = isinstance(node.meta.get("tensor"), torch.nn.Parameter)
        if is_learnt or not is_pure(node) or not is_steady(node):
            raise Unfit("its Python code decides by values that the model computes")
    guard: Function = as_function(recorder.inputs, reads)
    for node in reads:
        drop_if_unused(node)
    return guard


def _fold_constants(graph: Graph) -> None:
    """Such as `torch.tensor(0.0, device="cuda")`, whose copy a CUDA graph cannot hold."""
    returned = {each.meta["storage"] for each in graph.output_node().args[0]}
    constant: set[Node] = set()
    for node in graph.nodes:
        is_known = name_of(node) and constant.issuperset(node.all_input_nodes)
        is_small = "val" in node.meta and value_of(node).numel() <= _LARGEST_CONSTANT
        is_fixed = is_pure(node) and is_steady(node) and node.meta.get("storage") not in returned
        if is_known and is_small and is_fixed and "empty" not in name_of(node):
            constant.add(node)
    used = [each for each in graph.nodes if each in constant and not constant >= {*each.users}]
    for node, value in zip(used, as_function([], used)() if used else (), strict=True):
        with graph.inserting_before(None):
            folded = graph.placeholder(f"constant_{node.name}")
        folded.meta = node.meta | {"tensor": value, "is_constant": True}
        redirect(node, folded)
    for node in [each for each in graph.nodes if is_weight(each)]:
        drop_if_unused(node)
