"""Inductor fuses what lies between the library's kernels, for the shapes that the workload uses."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from ..fitting import Call, Fit, Unfit
from ..graphs.nodes import as_function, insert, is_pure, is_steady, name_of, redirect, value_of
from ..graphs.patterns import normed
from ..graphs.program import Run, program_of
from ..graphs.recorder import autocast_state
from ..graphs.recording import Recording, Shapes
from . import replayed
from .kernels.norm import fused_norm
from .layouts import is_pytorchs
from .serving import served

# A compiled piece costs seconds at first, and the host more than an operator at each call.
FEWEST_PASSES = 3  # tune: 2, 3, 6
_HEAVY = {"linear", "addmm", "matmul", "mm", "bmm", "conv2d", "scaled_dot_product_attention"}


def _can_compile(node: Node) -> bool:
    """Inductor would draw other random numbers, and copy a tensor that is written to."""
    inputs = node.all_input_nodes
    takes_tensors = all("val" in each.meta or _can_compile(each) for each in inputs)
    is_free = is_pure(node) and is_steady(
        node, *inputs, *([] if "val" in node.meta else node.users)
    )
    return (is_pytorchs(node) or _is_norm_beside_a_pass(node)) and takes_tensors and is_free


def _is_view(node: Node) -> bool:
    """An operator with several results counts as one too."""
    inputs = node.all_input_nodes
    if not all("val" in each.meta for each in (node, *inputs)):
        return True
    return any(each.meta.get("storage") is node.meta["storage"] for each in inputs)


def _is_pass(node: Node) -> bool:
    """Whether it runs a light kernel of PyTorch's."""
    return is_pytorchs(node) and not _is_view(node) and name_of(node) not in _HEAVY


def _is_norm_beside_a_pass(node: Node) -> bool:
    """The library's kernel would keep Inductor from joining the two, as for a shift or a gate."""
    if node.target is not fused_norm:
        return False
    size = value_of(node.args[0]).numel()

    def reaches_one(start: Node, step: Callable[[Node], Iterable[Node]]) -> bool:
        return any(
            reaches_one(each, step)
            if is_pytorchs(each) and _is_view(each)
            else _is_pass(each) and value_of(each).numel() >= size
            for each in step(start)
        )

    return any(reaches_one(node, operator.attrgetter(way)) for way in ("all_input_nodes", "users"))


def _plain_norm(
    x: Any, gain: Any, bias: Any, eps: float, is_centred: bool,
    offset: float = 0.0, residual: Any = None, keeps_sum: bool = False,
) -> Any:  # fmt: skip
    """What `fused_norm` computes."""
    total = x if residual is None else x + residual
    gain, bias = (None if each is None else each.float() for each in (gain, bias))
    y = normed(total.float(), gain, bias, eps, is_centred, offset).to(x.dtype)
    return (y, total) if keeps_sum else y


def _passes(piece: Sequence[Node]) -> int:
    """How many light kernels it runs. One of a norm or of pooling is worth several."""
    light = (each for each in piece if _is_pass(each) or each.target is fused_norm)
    return sum(
        FEWEST_PASSES if each.target is fused_norm or "max_pool" in name_of(each) else 1
        for each in light
    )


def _pieces(graph: Graph) -> Iterator[list[Node]]:
    for can, nodes in groupby(graph.nodes, _can_compile):
        if can and _passes(piece := [*nodes]) >= FEWEST_PASSES:
            yield piece


class Compiler:
    """A stage of a program. Pieces that are alike, as in a stack of layers, are compiled once."""

    def __init__(self, shapes: Sequence[Shapes]) -> None:
        self._shapes = shapes
        self._compiled: dict[Hashable, Run] = {}

    def __call__(self, recording: Recording, run: Run) -> Run:
        learns = torch.is_grad_enabled() and any(e.meta.get("learns") for e in recording.outputs)
        if learns or recording.shapes not in self._shapes:
            return run
        function = recording.function()  # a copy, as the next stage reads the recording's graph
        graph = function.module.graph
        for copy, own in zip(
            graph.find_nodes(op="placeholder"),
            [*function.weights, *map(value_of, recording.inputs)],
            strict=True,
        ):
            copy.meta["val"] = own
        for piece in [*_pieces(graph)]:
            self._replace(piece)
        function.module.recompile()
        function.code = function.module.forward
        return function

    def _replace(self, piece: list[Node]) -> None:
        inside = {*piece}
        inputs = [
            *dict.fromkeys(e for node in piece for e in node.all_input_nodes if e not in inside)
        ]
        outputs = [each for each in piece if not inside >= {*each.users}]
        if not inputs or not all("val" in each.meta for each in (*inputs, *outputs)):
            return
        module, compiled = as_function(inputs, outputs).module, None
        for norm in (each for each in module.graph.nodes if each.target is fused_norm):
            norm.target = _plain_norm
        module.recompile()
        places = {node: place for place, node in enumerate(module.graph.nodes)}
        calls = [each for each in places if each.op != "placeholder"]
        spelling = [
            (e.target, str(map_arg((e.args, e.kwargs), lambda n: f"%{places[n]}"))) for e in calls
        ]

        def compiled_piece(*tensors: Any) -> Any:
            nonlocal compiled
            if not compiled:
                forms = [(e.shape, e.stride(), e.dtype, e.device) for e in tensors]
                key = *spelling, *forms, autocast_state(tensors[0].device.type)
                if key not in self._compiled:
                    self._compiled[key] = _compile(module, tensors)
                compiled = self._compiled[key]
            return compiled(*tensors)

        after = piece[-1].next
        call = insert(after, compiled_piece, *inputs)
        for place, old in enumerate(outputs):
            new = insert(after, operator.getitem, call, place)
            new.meta = old.meta
            redirect(old, new)


def _compile(module: Any, tensors: Sequence[Any]) -> Any:
    from torch import _inductor  # slow to load

    with torch.inference_mode(False), torch.no_grad():
        # New tensors, as it would take one that is given twice to be the same one for ever.
        examples = [each.new_empty_strided(each.shape, each.stride()) for each in tensors]
        return _inductor.compile(module, examples)


def fit(calls: Sequence[Call]) -> Fit:
    recordings = served(calls)
    count = max(sum(map(_passes, _pieces(each.graph))) for _, each in recordings)
    if not count:
        raise Unfit("the model has too few light operators to fuse")
    shapes = [each.shapes for _, each in recordings]
    distinct = [each for place, each in enumerate(shapes) if each not in shapes[:place]]
    return Fit(
        {"light operators": count}, replayed.options_for(calls, recordings) | {"shapes": distinct}
    )


def apply(
    model: Any, shapes: Sequence[Shapes], methods: Sequence[str] = ("forward",), **options: Any
) -> Any:
    replayed.apply(model, methods, **options)
    compiler = Compiler(shapes)
    for name in methods:
        program_of(model, name).stages[replayed.COMPILE] = compiler
    return model
