"""What a model offers its callers besides `forward`, and that no trial times."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch

from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.faults import WrongResult
from autocuda.operators.runtime.nesting import identical

_FREE = frozenset({"__init__", "forward", "extra_repr", "__repr__", "__module__", "__doc__"})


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


def require_kept(source: CaseSource, untimed: list[str]) -> None:
    """What no input can show. `untimed` has the paths of the methods that `forward` never calls."""
    theirs, ours = source.reference.model, source.solution.model
    weights, owners = dict(ours.named_parameters()), dict(ours.named_modules())
    for name, weight in theirs.named_parameters():
        for tag, value in vars(weight).items() if name in weights else ():
            if not identical(value, getattr(weights[name], tag, None)):
                raise WrongResult(f"its {name} lacks the attribute {tag} = {value!r}")
    for path, _, name, member in members(theirs):
        owner = owners.get(path.rpartition(".")[0])
        if not inspect.isfunction(member) or name in _FREE or owner is None:
            continue
        own, usual = getattr(type(owner), name, None), getattr(torch.nn.Module, name, None)
        if usual and own is usual:
            raise WrongResult(f"the reference overrides PyTorch's `{path}`, and it does not")
        if (usual or path in untimed) and (lost := _lost_statement(member, own)):
            raise WrongResult(
                f"its `{path}` lacks `{lost}`. That method is not timed, and has branches that the "
                "checks may not reach, so keep its statements, and only add to them"
            )


def _lost_statement(theirs: Any, ours: Any) -> str | None:
    """One that reads private state may have to change with that state."""
    nodes = _nodes(theirs)
    has_branch = any(isinstance(each, ast.Compare | ast.If | ast.While) for each in nodes)
    attributes = [each for each in nodes if isinstance(each, ast.Attribute)]
    if any(each.attr[0] == "_" and ast.unparse(each.value) == "self" for each in attributes):
        return None
    if not has_branch or not inspect.isfunction(ours):
        return None
    kept = _statements(_nodes(ours))
    return next((each for each in _statements(nodes) if each not in kept), None)


def _nodes(function: Any) -> list[ast.AST]:
    return list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))


def _statements(nodes: list[ast.AST]) -> list[str]:
    """A compound one counts by its first line. Checks of the arguments may go."""
    found = []
    for each in nodes:
        is_text = isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)
        is_check = isinstance(each, ast.If) and all(type(e) is ast.Raise for e in each.body)
        may_go = isinstance(each, ast.FunctionDef | ast.Raise | ast.Assert | ast.Pass)
        if isinstance(each, ast.stmt) and not (is_text or is_check or may_go):
            found.append(ast.unparse(each).partition("\n")[0].replace("ModelNew", "Model"))
    return found
