"""What a model offers its callers besides `forward`, and that no trial times."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch

from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.faults import WrongResult
from autocuda.operators.runtime.nesting import identical

_FREE = frozenset({"__init__", "forward", "extra_repr", "__repr__", "__module__", "__doc__"})
_HOOKS = (
    *("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
    *("_state_dict_pre_hooks", "_state_dict_hooks"),
)
_PRIVATE = re.compile(r"(?!torch)\w+\._(?!_)")
# Such as `self._key = None`, `self._refold()` and `if self._table is not None:`.
_UPKEEP = re.compile(r"(del )?\w+\.\w+(, \w+\.\w+)*( = |$)|\w+\._[\w.]+\(|(if|for) .*\._.*:$")


def members(model: Any) -> Iterator[tuple[str, Any, str, Any]]:
    """Of the model's own classes, on each one's first instance: path, owner, name and member."""
    seen = set[type]()
    for prefix, owner in model.named_modules():
        kinds = [e for e in type(owner).__mro__[::-1] if e.__module__ == type(model).__module__]
        found = {} if type(owner) in seen else {n: e for k in kinds for n, e in vars(k).items()}
        seen.add(type(owner))
        for name, member in found.items():
            yield f"{prefix}.{name}".removeprefix("."), owner, name, member


def properties(model: Any) -> list[str]:
    return [
        path
        for path, _, name, member in members(model)
        if name[0] != "_" and isinstance(member, property | cached_property)
    ]


def require_kept(source: CaseSource, untimed: dict[str, bool]) -> None:
    """What no input is sure to show. `untimed` is as `methods.untimed` gives it."""
    theirs, ours = source.reference.model, source.solution.model
    weights, owners = dict(ours.named_parameters()), dict(ours.named_modules())
    for name, weight in theirs.named_parameters():
        for tag, value in vars(weight).items() if name in weights else ():
            if not identical(value, getattr(weights[name], tag, None)):
                raise WrongResult(f"its {name} lacks the attribute {tag} = {value!r}")
        if name in weights:
            hooks = (each._backward_hooks or {} for each in (weight, weights[name]))
            _require_hooks(f"hook on the gradient of {name}", *hooks)
    for prefix, module in theirs.named_modules():
        for kind in _HOOKS if prefix in owners else ():
            what = kind.strip("_").removesuffix("s")
            _require_hooks(what, getattr(module, kind), getattr(owners[prefix], kind))
    for path, _, name, member in members(theirs):
        owner = owners.get(path.rpartition(".")[0])
        if not inspect.isfunction(member) or name in _FREE or owner is None:
            continue
        own, usual = getattr(type(owner), name, None), getattr(torch.nn.Module, name, None)
        if usual and own is usual:
            raise WrongResult(f"the reference overrides PyTorch's `{path}`, and it does not")
        if usual or (path in untimed and (not untimed[path] or _has_hidden_paths(member))):
            _require_same(f"`{path}`", member, own)


def _require_hooks(what: str, theirs: dict[int, Any], ours: dict[int, Any]) -> None:
    if len(ours) < len(theirs):
        raise WrongResult(f"the reference registers a {what}, and it does not")
    for pair in (
        zip(theirs.values(), ours.values(), strict=True) if len(ours) == len(theirs) else ()
    ):
        one, other = (getattr(each, "hook", each) for each in pair)
        _require_same(what, *(getattr(each, "__func__", each) for each in (one, other)))


def _has_hidden_paths(function: Any) -> bool:
    """It has branches, or leaves work for later, or is called by syntax alone."""
    kinds = ast.Compare | ast.If | ast.IfExp | ast.While | ast.Lambda | ast.FunctionDef
    return function.__name__[0] == "_" or any(isinstance(e, kinds) for e in _nodes(function)[1:])


def _require_same(what: str, theirs: Any, ours: Any) -> None:
    """One that uses private state may have to change with that state."""
    if not all(inspect.isfunction(each) and each.__name__ != "<lambda>" for each in (theirs, ours)):
        return
    nodes = _nodes(theirs)
    if any(_PRIVATE.match(ast.unparse(each)) for each in nodes if type(each) is ast.Attribute):
        return
    wanted, given = _statements(nodes), _statements(_nodes(ours))
    changes = [f"lacks `{text}`" for text in wanted if text not in given]
    changes += [f"adds `{text}`" for text in given if text not in wanted and not given[text]]
    if changes:
        raise WrongResult(
            f"its {what} {changes[0]}. No trial times that code, and the checks may not reach all "
            "of it, so leave it as it is. You may add statements that set or clear an attribute"
        )


def _nodes(function: Any) -> list[Any]:
    """Its own comes first."""
    return list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]))


def _statements(nodes: list[Any]) -> dict[str, bool]:
    """Each one's first line, and whether it may be added. Checks of the arguments may go."""
    found = {}
    for each in nodes[1:]:
        is_text = isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)
        is_check = isinstance(each, ast.If) and all(type(e) is ast.Raise for e in each.body)
        may_go = isinstance(each, ast.Raise | ast.Assert | ast.Pass)
        if isinstance(each, ast.stmt) and not (is_text or is_check or may_go):
            text = ast.unparse(each).partition("\n")[0].replace("ModelNew", "Model")
            found[text] = bool(_UPKEEP.match(text))
    return found
