"""The files that bring an entry into a model's workspace: its modules, and a line in `apply`."""

from __future__ import annotations

import ast
import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from autocuda.models import LIBRARY_FOLDER
from autocuda.proposers.library.entry import ModelEntry

_WIDTH = 100
_SOURCE = re.compile(r"\w[\w.-]{0,99}\.cuh?")
_WRAPPER = """

{before} = apply


def apply(model):
    model = {before}(model)
{call}
    return model
"""


def modules_of(entry: ModelEntry, held: Callable[[str], bytes | None]) -> dict[str, bytes]:
    """Its module and all that this needs, by path. `held` reads the workspace's own copies."""
    root, found = entry.path.parent.parent, dict[str, bytes]()
    waiting = [*_files_of(entry.module.split(".")), *_files_of(["fitting"])]
    for name in waiting:
        if (path := f"{LIBRARY_FOLDER}/{name}") in found:
            continue
        text = held(path)
        if text is None and not (root / name).is_file():
            continue
        found[path] = (root / name).read_bytes() if text is None else text
        if name.endswith(".py"):
            waiting += _named_in(ast.parse(found[path], path), PurePosixPath(name).parent)
    return found


def _files_of(module: list[str]) -> Iterator[str]:
    """Those that importing it may run."""
    for depth in range(len(module) + 1):
        yield "/".join([*module[:depth], "__init__.py"])
        yield "/".join(module[:depth]) + ".py"


def _named_in(tree: ast.Module, folder: PurePosixPath) -> Iterator[str]:
    """By relative imports; and the sources beside it that a string names, as for nvcc."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and 0 < node.level <= len(folder.parts) + 1:
            package = [*folder.parts[: len(folder.parts) + 1 - node.level]]
            package += node.module.split(".") if node.module else []
            for each in node.names:
                yield from _files_of([*package, each.name])
        elif isinstance(node, ast.Constant) and _SOURCE.fullmatch(str(node.value)):
            yield f"{folder / str(node.value)}"


def applies(solution: bytes, module: str) -> bool:
    package, _, name = f"{LIBRARY_FOLDER}.{module}".rpartition(".")
    return any(
        f"{each.asname or name}.apply(".encode() in solution
        for node in ast.parse(solution).body
        if isinstance(node, ast.ImportFrom) and node.module == package
        for each in node.names
        if each.name == name
    )


def applying(solution: bytes, module: str, options: dict[str, str]) -> bytes:
    """Adds lines that call the module's `apply` after all that the solution's own did."""
    mark = codecs.BOM_UTF8 if solution.startswith(codecs.BOM_UTF8) else b""
    body, lines = ast.parse(solution).body, solution.removeprefix(mark).splitlines(keepends=True)
    newline = b"\r\n" if lines[0].endswith(b"\r\n") else b"\n"
    lines[-1] = lines[-1].rstrip(b"\r\n") + newline
    package, _, name = f"{LIBRARY_FOLDER}.{module}".rpartition(".")
    taken = {"model", *re.findall(r"\w+", solution.decode("latin-1"))}
    alias = name if name not in taken else _unused(module.replace(".", "_"), taken)

    def insert(index: int, text: str) -> None:
        lines.insert(index, text.encode().replace(b"\n", newline))

    def call(indent: str, model: str) -> str:
        opening = f"{indent}{model} = {alias}.apply("
        given = [model, *(f"{key}={value}" for key, value in options.items())]
        if len(line := f"{opening}{', '.join(given)})") <= _WIDTH:
            return line
        return "\n".join([opening, *(f"{indent}    {each}," for each in given), f"{indent})"])

    last = _only_return(body[-1])
    words = last and re.match(rb"([ \t]+)return +(\w+)\s*(?:#|$)", lines[last.lineno - 1])
    if last and words:
        insert(last.lineno - 1, call(words[1].decode(), words[2].decode()) + "\n")
    else:
        before = _unused(f"apply_before_{alias}", taken)
        insert(len(lines), _WRAPPER.format(before=before, call=call("    ", "model")))
    line = f"from {package} import {name}" + ("" if alias == name else f" as {alias}")
    index, after = _place_for_an_import(body, len(lines))
    is_grouped = isinstance(after, ast.ImportFrom) and str(after.module).startswith(LIBRARY_FOLDER)
    insert(index, f"{line}\n" if is_grouped else f"\n{line}\n" if after else f"{line}\n\n\n")
    return mark + b"".join(lines)


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _only_return(last: ast.stmt) -> ast.Return | None:
    """If the file ends with a plain `apply`, whose only way out is to return a variable."""
    if not isinstance(last, ast.FunctionDef) or last.name != "apply" or last.decorator_list:
        return None
    inner = (e for e in ast.walk(last) if isinstance(e, ast.FunctionDef) and e is not last)
    others = {node for function in inner for node in ast.walk(function)}
    returns = [e for e in ast.walk(last) if isinstance(e, ast.Return) and e not in others]
    is_plain = returns == last.body[-1:] and isinstance(returns[0].value, ast.Name)
    return returns[0] if is_plain else None


def _place_for_an_import(body: list[ast.stmt], most: int) -> tuple[int, ast.stmt | None]:
    """The index of the line after the docstring and the first imports, and the last of those."""
    decorators = getattr(body[0], "decorator_list", [])
    place: tuple[int, ast.stmt | None] = min(e.lineno for e in (body[0], *decorators)) - 1, None
    for node, following in zip(body, [*(each.lineno for each in body[1:]), most], strict=True):
        is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not (is_text or isinstance(node, ast.Import | ast.ImportFrom)):
            break
        if node.end_lineno and node.end_lineno < following:
            place = node.end_lineno, node
    return place
