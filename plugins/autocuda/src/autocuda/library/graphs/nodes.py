"""Reading and editing the nodes of a recording.

Each node that gives a tensor has these in its `meta`: `val`, a tensor on the meta device with the
same shape, strides and type; `device`; `learns`, if it needs a gradient; and `storage`, which its
views share. A weight or a constant is a placeholder that also has `tensor`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from ..cards import card_of

FLOATS = torch.bfloat16, torch.float16, torch.float32  # that patterns and kernels take
# These keep the elements in their order, row by row.
RESHAPES = frozenset(
    ("view", "view_as", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "contiguous")
)
_VIEWS = frozenset(("transpose", "permute", "getitem", "expand"))  # which may, on axes of size 1


class Storage:
    is_written = False  # by some node, after the one that made it


def describe(tensor: Any, storage: Storage | None = None) -> dict[str, Any]:
    value = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
    about = {"val": value, "device": tensor.device, "learns": tensor.requires_grad}
    return about | {"storage": storage or Storage()}


def name_of(node: Any) -> str:
    """`mul` for `x * y`, `2 * x`, `x.mul(y)` and `torch.mul(x, y)`. Empty if it is no operator."""
    if not isinstance(node, Node) or not node.op.startswith("call"):
        return ""
    name = node.target if isinstance(node.target, str) else node.target.__name__
    name = name[2:-2] if name.startswith("__") else name
    return {"rmul": "mul", "radd": "add", "multiply": "mul"}.get(name, name)


def value_of(node: Node) -> Any:
    return node.meta.get("val")


def is_weight(node: Any) -> bool:
    """A parameter, a buffer or a constant. Its values may be others at the next call."""
    return isinstance(node, Node) and "tensor" in node.meta


def has_kernels(node: Node) -> bool:
    """Whether the library's kernels take a tensor of its type, on its device."""
    is_plain = "val" in node.meta and value_of(node).numel() > 0 and value_of(node).dim() > 0
    return is_plain and value_of(node).dtype in FLOATS and bool(card_of(node.meta["device"]))


def is_pure(node: Node) -> bool:
    return not (node.meta.get("writes") or node.meta.get("is_random"))


def is_steady(*nodes: Node | None) -> bool:
    """Whether nothing writes to these, so that they may be read later than they were."""
    return not any(e and "storage" in e.meta and e.meta["storage"].is_written for e in nodes)


def is_like(node: Node, other: Node) -> bool:
    """Whether it gives a tensor of the other's shape and type."""
    one, two = value_of(node), value_of(other)
    return one is not None and (one.shape, one.dtype) == (two.shape, two.dtype)


def has_strides(tensor: Any, strides: Sequence[int]) -> bool:
    """On each axis that is longer than one."""
    axes = zip(tensor.shape, tensor.stride(), strides, strict=True)
    return all(size == 1 or own == wanted for size, own, wanted in axes)


def arguments(node: Node, *names: str, **defaults: Any) -> list[Any]:
    """Its arguments in the order of these names, whether they were given by name or not."""
    order = [*names, *defaults]
    given = defaults | dict(zip(order, node.args, strict=False)) | dict(node.kwargs)
    return [given.get(name) for name in order]


def before_reshapes(node: Node) -> Node:
    """The first node that has the same elements in the same order."""
    while name_of(node) in RESHAPES | _VIEWS and "val" in node.args[0].meta:
        new, old = value_of(node), value_of(node.args[0])
        is_view = node.meta["storage"] is node.args[0].meta["storage"]
        is_same = name_of(node) in RESHAPES or (is_view and _long_axes(new) == _long_axes(old))
        if not is_same or new.dtype != old.dtype:
            break
        node = node.args[0]
    return node


def _long_axes(tensor: Any) -> list[tuple[int, int]]:
    return [each for each in zip(tensor.shape, tensor.stride(), strict=True) if each[0] != 1]


def ancestors(nodes: Iterable[Node], stop: Collection[Node] = ()) -> set[Node]:
    """With these nodes themselves. It includes, but does not look past, those in `stop`."""
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += () if node in stop else node.all_input_nodes
    return found


def is_only_for(node: Node, user: Node) -> bool:
    """Whether nothing needs `node` but through `user`, so that it goes when that is replaced."""
    return node is user or (
        node.op != "output" and node < user and all(is_only_for(each, user) for each in node.users)
    )


def last_first(graph: Graph) -> Iterator[Node]:
    """Each operator that is still there when its turn comes, so a pattern is met at its end."""
    return (each for each in [*reversed(graph.nodes)] if name_of(each) and not each._erased)


def insert(before: Node, function: Callable[..., Any], *args: Any, like: Any = None) -> Node:
    """A new call. `like` is a node, or a tensor on the meta device, that describes its result."""
    with before.graph.inserting_before(before):
        node = before.graph.call_function(function, args)
    if like is not None:
        learns = any(each.meta.get("learns") for each in ancestors([node], node.all_input_nodes))
        device = next(e.meta["device"] for e in (*node.all_input_nodes, before) if e.meta)
        described = describe(value_of(like) if isinstance(like, Node) else like)
        node.meta = described | {"device": device, "learns": learns and torch.is_grad_enabled()}
    return node


def replace(old: Node, function: Callable[..., Any], *args: Any) -> Node:
    """The function must give a tensor of the same shape, strides and type."""
    new = insert(old, function, *args)
    new.meta = {key: old.meta[key] for key in ("val", "device", "learns", "storage")}
    redirect(old, new)
    return new


def redirect(old: Node, new: Node) -> None:
    old.replace_all_uses_with(new, lambda user: user is not new)
    drop_if_unused(old)


def drop_if_unused(node: Node) -> None:
    waiting = [node]
    while waiting:
        node = waiting.pop()
        is_needed = node.users or not is_pure(node) or not (name_of(node) or is_weight(node))
        if not is_needed and not node._erased:
            waiting += node.all_input_nodes
            node.graph.erase_node(node)


def as_function(inputs: list[Node], outputs: list[Node], whole: bool = False) -> Any:
    """What leads from the one to the other, with the graph's own weights. It returns a tuple.

    `whole` includes the nodes that only have effects.
    """
    everything = [*(inputs or outputs)[0].graph.nodes]
    effects = [each for each in everything if whole and not is_pure(each)]
    needed, graph = ancestors([*outputs, *effects], {*inputs}) - {*inputs}, Graph()
    weights = [each for each in everything if each in needed and is_weight(each)]
    copies = {each: graph.placeholder(f"in{n}") for n, each in enumerate([*weights, *inputs])}
    for node in everything:
        if node in needed and node not in copies:
            copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(tuple(copies[each] for each in outputs))
    return Function(GraphModule(torch.nn.Module(), graph), [e.meta["tensor"] for e in weights])


class Function:
    def __init__(self, module: Any, weights: list[Any]) -> None:
        self.module, self.weights = module, weights
        self.code: Callable[..., Any] = module.forward  # takes the weights, and then the inputs

    def __call__(self, *inputs: Any) -> Any:
        return self.code(*self.weights, *inputs)
