"""Code that `forward` never runs. No trial can prove a change to it faster, or wholly right."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable
from typing import Any

from autocuda.operators.runtime.faults import WrongResult

# Those that PyTorch or the referee calls, or that a solution has no need of.
_ROOTS = {"forward", "backward", "setup_context", "extra_repr", "get_inputs", "get_init_inputs"}
AS_A_CONTAINER = "__getitem__", "__len__", "__iter__", "__contains__"
# Such as `self._key = None`, `self.refold()` and `if self._table is not None:`.
_UPKEEP = re.compile(
    r"(del )?\w+(\.\w+)+(, \w+\.\w+)*( = |\(\)$|$)|\w+\._[\w.]+\(|(if|for) .*\._.*:$"
)


def require_unchanged(reference: str, solution: Iterable[str], called: set[str]) -> None:
    """Each function that has the same name in both. `called` names those that were checked."""
    tree, ours = ast.parse(reference), dict[str, list[ast.FunctionDef]]()
    for code in solution:
        ours |= _functions(ast.parse(code))
    theirs = _functions(tree)
    timed = _reached(tree, theirs)
    for path in sorted(theirs.keys() & ours.keys()):
        if (name := path.rpartition(".")[2]) not in timed:
            for one, other in zip(theirs[path], ours[path], strict=False):
                _require_same(f"`{path.removeprefix('Model.')}`", one, other, name in called)


def require_same_function(what: str, theirs: Any, ours: Any) -> None:
    if all(inspect.isfunction(each) and each.__name__ != "<lambda>" for each in (theirs, ours)):
        texts = (textwrap.dedent(inspect.getsource(each)) for each in (theirs, ours))
        one, other = (ast.parse(text).body[0] for text in texts)
        _require_same(what, one, other)


def _functions(tree: ast.Module) -> dict[str, list[ast.FunctionDef]]:
    """A property has two of one name."""
    found: dict[str, list[ast.FunctionDef]] = {}
    for node in tree.body:
        prefix, members = "", [node]
        if isinstance(node, ast.ClassDef):
            prefix, members = f"{node.name.replace('ModelNew', 'Model')}.", node.body
        for each in members:
            if isinstance(each, ast.FunctionDef):
                found.setdefault(prefix + each.name, []).append(each)
    return found


def _reached(tree: ast.Module, functions: dict[str, list[ast.FunctionDef]]) -> set[str]:
    """The names that making or calling a model may use, whichever object they belong to."""
    named = [each for own in functions.values() for each in own]
    reached = _ROOTS | {
        e.name for e in named if e.name[:2] == "__" and e.name not in AS_A_CONTAINER
    }
    reached |= _names(e for e in tree.body if not isinstance(e, ast.ClassDef | ast.FunctionDef))
    while more := _names(each for each in named if each.name in reached) - reached:
        reached |= more
    return reached


def _names(trees: Iterable[ast.AST]) -> set[str]:
    nodes = [each for tree in trees for each in ast.walk(tree)]
    attributes = (each for each in nodes if isinstance(each, ast.Attribute))
    own = {each.attr for each in attributes if ast.unparse(each.value) not in ("torch", "F")}
    return own | {each.id for each in nodes if isinstance(each, ast.Name)}


def _require_same(what: str, theirs: ast.AST, ours: ast.AST, was_called: bool = False) -> None:
    """One whose private state is gone has had to change with it."""
    if {name for name in _names([theirs]) - _names([ours]) if re.match(r"_[^_]", name)}:
        return
    wanted, given = _statements(theirs), _statements(ours)
    if was_called:  # what it does to the model's state shows in the calls after it
        wanted, given = ([e for e in own if not e.startswith("self.")] for own in (wanted, given))
    changes = [f"lacks `{text}`" for text in wanted if text not in given]
    changes += [
        f"adds `{text}`" for text in given if text not in wanted and not _UPKEEP.match(text)
    ]
    if changes:
        raise WrongResult(
            f"its {what} {changes[0]}. No trial times that code, and the checks may not reach all "
            "of it, so leave it as it is. You may add statements that set or clear an attribute"
        )


def _statements(function: ast.AST) -> list[str]:
    """Each one's first line. Checks of the arguments may go."""
    found = []
    for each in list(ast.walk(function))[1:]:
        is_text = isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)
        is_check = isinstance(each, ast.If) and all(type(e) is ast.Raise for e in each.body)
        may_go = isinstance(each, ast.Raise | ast.Assert | ast.Pass)
        if isinstance(each, ast.stmt) and not (is_text or is_check or may_go):
            found.append(ast.unparse(each).partition("\n")[0].replace("ModelNew", "Model"))
    return found
