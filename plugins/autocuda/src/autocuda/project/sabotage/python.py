"""Sabotage for Python: Triton kernels have their stores changed, and other functions a wrapper."""

from __future__ import annotations

import ast
import re
from importlib.resources import files
from itertools import accumulate

from autocuda.project.sabotage.target import Harm, Insertion, SabotageTarget, Source

_STORES = ("store", "atomic_add")
_STORED = {
    Harm.ALL_WRONG: "* 2 + 100)",
    Harm.ZEROS: "* 0)",
    Harm.ALL_NAN: '+ float("nan"))',
    Harm.NONZERO_WRONG: "!= 0) * 100",
}


class _Module:
    def __init__(self, text: str) -> None:
        self.tree = ast.parse(text)
        self._lines = text.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]

    def position(self, line: int | None, byte: int | None = 0) -> int:
        assert line is not None
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:byte].decode())

    def before(self, node: ast.stmt, lines: list[str]) -> list[Insertion]:
        """Lines above a statement, indented like it."""
        indent = self._lines[node.lineno - 1][: node.col_offset]
        if indent.strip():  # it shares its line with the `def`
            return []
        return [(self.position(node.lineno), "".join(f"{indent}{line}\n" for line in lines))]


def targets(source: Source) -> list[SabotageTarget]:
    try:
        module = _Module(source.text)
    except (SyntaxError, ValueError, RecursionError):
        return []
    classes = [node for node in module.tree.body if isinstance(node, ast.ClassDef)]
    nodes = [*module.tree.body, *(node for each in classes for node in each.body)]
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    functions = [f for f in functions if source.is_editable_at(module.position(f.body[0].lineno))]
    called = {
        name
        for function in functions
        for call in ast.walk(function)
        if isinstance(call, ast.Call)
        and (name := ast.unparse(call.func).removeprefix("self.")) != function.name
    }
    found: list[SabotageTarget] = []
    for function in functions:
        entry = function.name not in called or function.name in ("forward", "__call__")
        if _compilers(function) and (kernel := _Kernel(module, function)).stores:
            found.append(kernel)
        elif (
            entry and function.name != "main" and not re.fullmatch(r"_(?!_call__).*", function.name)
        ):
            found.append(_Function(module, function))
    return found


class _Kernel:
    rank = 2

    def __init__(self, module: _Module, node: ast.FunctionDef) -> None:
        self._module, self.name = module, node.name
        self._first = node.body[bool(ast.get_docstring(node)) and len(node.body) > 1]
        self.stores = [
            call
            for call in ast.walk(node)
            if isinstance(call, ast.Call)
            and getattr(call.func, "attr", None) in _STORES
            and len(call.args) >= 2
        ]

    def prelude(self) -> Insertion:
        return _top(self._module), "import triton.language as _autocuda_tl\n"

    def harmed(self, harm: Harm) -> list[Insertion]:
        if harm is Harm.NO_WORK:
            return self._module.before(self._first, ["return"])
        at, insertions = self._module.position, []
        for value in (store.args[1] for store in self.stores if harm in _STORED):
            ending = at(value.end_lineno, value.end_col_offset), f") {_STORED[harm]}"
            insertions += [(at(value.lineno, value.col_offset), "(("), ending]
        return insertions

    def delayed(self, seconds: float) -> list[Insertion]:
        now = "_autocuda_tl.extra.cuda.globaltimer()"
        lines = [
            "if _autocuda_tl.program_id(0) == 0:",
            f"    _autocuda_began = {now}",
            f"    while {now} - _autocuda_began < {round(seconds * 1e9)}:",
            "        pass",
        ]
        return self._module.before(self._first, lines)


class _Function:
    rank = 1

    def __init__(self, module: _Module, node: ast.FunctionDef) -> None:
        self._module, self._node, self.name = module, node, node.name

    def prelude(self) -> Insertion:
        return _top(self._module), _prelude()

    def harmed(self, harm: Harm) -> list[Insertion]:
        # Its one wrong value is in the middle, so the first element needs no test of its own.
        return [] if harm is Harm.LATER_WRONG else self._wrapped(f"@_autocuda({harm.name!r})")

    def delayed(self, seconds: float) -> list[Insertion]:
        return self._wrapped(f"@_autocuda('DELAY', {seconds})")

    def _wrapped(self, decorator: str) -> list[Insertion]:
        """Outside a compiler's decorator, but inside those that want a plain function."""
        if compilers := _compilers(self._node):
            indent = " " * self._node.col_offset
            return [(self._module.position(compilers[0].lineno), f"{indent}{decorator}\n")]
        return self._module.before(self._node, [decorator])


class OperatorEntry:
    """Whatever an operator's server calls, however the solution defines it."""

    name, rank = "the entry", 1

    def __init__(self, source: Source) -> None:
        self._end = len(source.text)

    def prelude(self) -> Insertion:
        return self._end, f"\n\n{_prelude()}"

    def harmed(self, harm: Harm) -> list[Insertion]:
        return self._wrapped(f"_autocuda({harm.name!r})")

    def delayed(self, seconds: float) -> list[Insertion]:
        return self._wrapped(f"_autocuda('DELAY', {seconds})")

    def _wrapped(self, wrap: str) -> list[Insertion]:
        lines = [
            "if 'ModelNew' in globals():",
            f"    ModelNew.forward = {wrap}(ModelNew.forward)",
            "else:",
            f"    run = {wrap}(run)",
        ]
        return [(self._end, "".join(f"\n{line}" for line in lines) + "\n")]


class ModelEntry(OperatorEntry):
    """The methods that a solution sets on a model, and the model's first and last layers."""

    def prelude(self) -> Insertion:
        return self._end, f"\n\n{files(__package__).joinpath('model.py.txt').read_text()}"

    def harmed(self, harm: Harm) -> list[Insertion]:
        factor = {Harm.ALL_WRONG: -1.5, Harm.ZEROS: 0}.get(harm)
        return [] if factor is None else [(self._end, f"\napply = _autocuda(apply, {factor})\n")]

    def delayed(self, seconds: float) -> list[Insertion]:
        return []


def _prelude() -> str:
    return files(__package__).joinpath("prelude.py.txt").read_text()


def _compilers(function: ast.FunctionDef) -> list[ast.expr]:
    return [each for each in function.decorator_list if "jit" in ast.unparse(each)]


def _top(module: _Module) -> int:
    """The first place for an import: below the `#!` line and any from `__future__`."""
    body = module.tree.body
    futures = [node for node in body if getattr(node, "module", None) == "__future__"]
    if futures:
        return module.position((futures[-1].end_lineno or 0) + 1)
    first = [body[0], *getattr(body[0], "decorator_list", [])]
    return module.position(min(node.lineno for node in first))
