"""Lets a kernel give its result in the layout that suits it, such as with the channels last.

Most operators compute the same from any strides. The few that do not, and the caller, get the
strides that the recording saw.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from ..graphs.nodes import (
    has_kernels,
    has_strides,
    insert,
    is_pure,
    is_steady,
    last_first,
    name_of,
    replace,
    value_of,
)

_VIEWS = {"view": "reshape", "view_as": "reshape_as"}


def can_replace(node: Node) -> bool:
    return has_kernels(node) and is_steady(node) and is_pure(node) and not node.meta["learns"]


def candidates(graph: Graph) -> Iterator[Node]:
    """The nodes that a kernel may stand in for, the last first."""
    if not any("as_strided" in name_of(each) for each in graph.nodes):  # it sees a whole storage
        yield from filter(can_replace, last_first(graph))


def replace_freely(old: Node, function: Callable[..., Any], *args: Any) -> Node:
    """The function may give any strides. The rule must end with `keep_strides`."""
    new = replace(old, function, *args)
    new.meta["is_moved"] = True
    return new


def is_pytorchs(node: Node) -> bool:
    """Whether it is a built-in operator, and no kernel of ours or of the model's."""
    module = getattr(node.target, "__module__", None) or "torch"
    is_builtin = module.partition(".")[0] in ("torch", "_operator", "builtins")
    return bool(name_of(node)) and is_builtin and not module.startswith(("torch._ops", "torch.ops"))


def keep_strides(graph: Graph) -> None:
    restored: dict[Node, Node] = {}
    for node in [*graph.nodes]:
        moved = [each for each in node.all_input_nodes if each.meta.get("is_moved")]
        if not moved or node.target is restrided:
            continue
        if _takes_any_strides(node):
            node.meta["is_moved"] = True
            node.target = _VIEWS.get(node.target, node.target)
            continue
        for each in moved:
            if each not in restored:
                restored[each] = insert(node, restrided, each, value_of(each).stride(), like=each)
            node.replace_input_with(each, restored[each])


def _takes_any_strides(node: Node) -> bool:
    if node.meta.get("is_moved"):
        return True
    # Who sees a write depends on what is a view, and random numbers are drawn in memory's order.
    results = [node] if "val" in node.meta else node.users
    if not (is_pytorchs(node) and is_pure(node) and is_steady(*results)):
        return False
    if name_of(node) in _VIEWS:
        return not node.kwargs and not any(isinstance(each, torch.dtype) for each in node.args)
    # Attention would be right, but might fall back on its slowest kernel.
    return "view" not in name_of(node) and "attention" not in name_of(node)


def restrided(x: Any, strides: Sequence[int]) -> Any:
    if x.stride() == tuple(strides):
        return x
    if has_strides(x, strides):
        return x.as_strided(x.shape, strides)
    own = x[tuple(slice(None if wanted else 1) for wanted in strides)]  # it may be an expanded one
    return x.new_empty_strided(own.shape, strides).copy_(own).as_strided(x.shape, strides)
