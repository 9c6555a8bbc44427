"""Finds which formula a few light operators compute, however they spell it, by trying them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from .nodes import FLOATS, RESHAPES, is_pure, is_steady, name_of, value_of

Name = TypeVar("Name", bound=Hashable)

CASTS = frozenset(("to", "float", "half", "bfloat16", "type", "type_as"))
REDUCTIONS = frozenset(("mean", "sum", "var", "norm", "layer_norm", "rms_norm"))
# None has a threshold, as clamp has, which a few draws could miss.
_POINTWISE = {"add", "sub", "rsub", "mul", "div", "truediv", "rtruediv", "rdiv", "neg", "pow"}
_POINTWISE |= {"square", "sqrt", "rsqrt", "reciprocal", "exp", "erf", "tanh", "sigmoid", "addcmul"}
_POINTWISE |= {"relu", "silu", "gelu"}
_MOVES = RESHAPES | {"getitem", "chunk", "split", "cat", "concat", "stack", "unbind"}
LIGHT = CASTS | REDUCTIONS | _POINTWISE | _MOVES

_MOST_OPERATORS, _SCALES, _TOLERANCE = 24, (1e-15, 1e-3, 1.0, 20.0), 2e-5
_answers: dict[Hashable, Any] = {}


def between(output: Node, is_input: Callable[[Node], bool]) -> tuple[list[Node], list[Node]]:
    """The operators that make `output`, and their inputs. None of either, unless all are light."""
    operators: list[Node] = []
    inputs: list[Node] = []
    waiting = [output] if "val" in output.meta else []
    while waiting:
        node = waiting.pop()
        if node in operators or node in inputs or node.meta.get("is_constant"):
            continue
        is_float = "val" not in node.meta or value_of(node).dtype in FLOATS
        if not (is_float and is_steady(node)) or len(operators) > _MOST_OPERATORS:
            return [], []
        if node is not output and is_input(node):
            inputs.append(node)
        elif name_of(node) in LIGHT and is_pure(node):
            operators.append(node)
            waiting += node.all_input_nodes
        else:
            return [], []
    devices = {each.meta["device"] for each in (*operators, *inputs) if "device" in each.meta}
    kinds = {value_of(each).dtype for each in operators if "val" in each.meta}
    rounds = not kinds <= {
        torch.float32,
        getattr(value_of(output), "dtype", None),
    }  # more than its result does
    return (sorted(operators), inputs) if len(devices) == 1 and not rounds else ([], [])


def which(
    output: Node, inputs: Sequence[Node], formulas: Mapping[Name, Callable[..., Any]]
) -> Name | None:
    """The formula of these inputs that gives `output`, but for rounding.

    A name must always stand for the same formula, as the answer serves for every like layer.
    """
    operators, used = between(output, inputs.__contains__)
    if not operators or {*used} != {*inputs}:
        return None
    places = {node: place for place, node in enumerate([*inputs, *operators])}

    def spelt(node: Node) -> str:
        return f"%{places[node]}" if node in places else str(node.meta["tensor"].tolist())

    spelling = [(name_of(e), str(map_arg((e.args, e.kwargs), spelt)), e.target) for e in operators]
    key = *spelling, *(value_of(each).shape for each in inputs), *formulas
    if key not in _answers:
        with torch.no_grad(), torch.autocast(output.meta["device"].type, enabled=False):
            _answers[key] = _try(operators, inputs, formulas)
    answer: Name | None = _answers[key]
    return answer


def _try(operators: list[Node], inputs: Sequence[Node], formulas: Mapping[Any, Any]) -> Any:
    constants = {c for each in operators for c in each.all_input_nodes} - {*operators, *inputs}
    has_sizes = any(name_of(each) in _MOVES for each in operators)
    has_sizes |= any(value_of(each).dim() > 1 for each in constants)
    device = operators[-1].meta["device"] if has_sizes or constants else torch.device("cpu")
    generator, left = torch.Generator(device).manual_seed(0), dict(formulas)

    def draw(node: Node) -> Any:
        *rows, width = value_of(node).shape or [1]
        rows = rows if has_sizes else [min(each, 3) for each in rows]
        return torch.randn([*rows, width], generator=generator, device=device) + 0.5

    for scale in _SCALES:
        drawn = [draw(node) * (1 if place else scale) for place, node in enumerate(inputs)]
        values = dict(zip(inputs, drawn, strict=True))
        values |= {each: each.meta["tensor"].float() for each in constants}
        try:
            for node in operators:
                values[node] = _in_float32(node, *map_arg((node.args, node.kwargs), values.get))
        except RuntimeError:  # it names a size, as a norm over several axes does
            return None
        left = {n: f for n, f in left.items() if _agree(values[operators[-1]], f(*drawn))}
    return next(iter(left), None)


def _in_float32(node: Node, args: Any, kwargs: Any) -> Any:
    if name_of(node) in CASTS:
        return args[0]
    kwargs = {name: value for name, value in kwargs.items() if name != "dtype"}
    if node.op == "call_method":
        return getattr(args[0], node.target)(*args[1:], **kwargs)
    return node.target(*args, **kwargs)


def _agree(got: Any, wanted: Any) -> bool:
    return got.shape == wanted.shape and bool(
        (got - wanted).abs().max() <= _TOLERANCE * wanted.abs().max()
    )
