"""The files of the project that a program is made of, by its includes, imports and calls."""

from __future__ import annotations

import posixpath
import re
from collections import deque
from functools import cached_property

from autocuda.project.discover import signs
from autocuda.project.discover.source import Import
from autocuda.project.discover.tree import HEADERS, UNITS, Tree, closeness, join, stem, words

MAX_FILES = 400

_INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]')
_STANDARD = re.compile(r"\w+|(?:std\w+|math|string|assert|float|limits|time|cuda|cuda_runtime)\.h")
_SOURCE_NAME = re.compile(r"""["']/?([^"'\n]{1,200}\.(?:cu|hip|cpp|cc))["']""")


class Reach:
    def __init__(self, tree: Tree, kernels: list[str]) -> None:
        self._tree = tree
        self._kernels = kernels
        self._used: dict[str, list[str]] = {}

    def closure(self, roots: list[str]) -> list[str]:
        """These files and what they include or import, the nearest first.

        In a large library the search ends early, so it follows the first file's subject first.
        """
        found = dict.fromkeys(roots)
        topic = signs.subject(roots[0]) | signs.family(roots[0]) if roots else set()
        waiting = deque(found)
        while waiting and len(found) < MAX_FILES:
            fresh = [used for used in self.used_by(waiting.popleft()) if used not in found]
            found |= dict.fromkeys(fresh)
            for name in fresh:
                (waiting.appendleft if topic & set(words(name)) else waiting.append)(name)
        return list(found)

    def used_by(self, name: str) -> list[str]:
        if name not in self._used:
            is_python = self._tree[name].is_python
            used = self._imports(name) if is_python else [*self._includes(name).values()]
            self._used[name] = list(dict.fromkeys(used))
        return self._used[name]

    def units(self, entry: str) -> list[str]:
        """The files to compile with `entry`, where no build file lists them."""
        units = [entry]
        while len(units) < MAX_FILES:
            files = self.closure(units)
            wanted = [unit for name in files for unit in self._implementations(name)]
            fresh = [unit for unit in [*wanted, *self._called_from(files)] if unit not in files]
            if not fresh:
                break
            units += dict.fromkeys(fresh)
        return units

    def include_folders(self, files: list[str]) -> list[str]:
        """Those that the compiler must be told of."""
        folders = {
            path.removesuffix(written).rstrip("/") or "."
            for name in files
            for written, path in self._includes(name).items()
            if path != join(posixpath.dirname(name), written)
            or f"<{written}>" in self._tree[name].code
        }
        return sorted(folders)

    def _includes(self, name: str) -> dict[str, str]:
        written = _INCLUDE.findall(self._tree[name].code)
        written = [each for each in written if not _STANDARD.fullmatch(each)]
        return {each: path for each in written if (path := self._tree.find(each, name))}

    def _implementations(self, header: str) -> list[str]:
        if not header.endswith(HEADERS):
            return []
        named = [unit for suffix in UNITS for unit in self._tree.named(stem(header) + suffix)]
        return [unit for unit in named if header in self.used_by(unit) and self._is_part(unit)]

    def _called_from(self, files: list[str]) -> list[str]:
        """Kernel files that define a function which these files call and do not define."""
        sources = [self._tree[name] for name in files]
        called = {name for s in sources for name in re.findall(r"\b(\w+)\s*(?:\(|<<<)", s.code)}
        wanted = called & self._definers.keys()
        if wanted:
            wanted -= {definition.name for s in sources for definition in s.definitions}
        return [
            max(self._definers[name], key=lambda unit: closeness(unit, files[0]))
            for name in sorted(wanted)
        ]

    @cached_property
    def _definers(self) -> dict[str, list[str]]:
        definers: dict[str, list[str]] = {}
        units = [name for name in self._kernels if name.endswith(UNITS)][:MAX_FILES]
        for unit in filter(self._is_part, units):
            for definition in self._tree[unit].definitions:
                if signs.LAUNCH.search(definition.code) or signs.KERNEL.search(definition.code):
                    definers.setdefault(definition.name, []).append(unit)
        return definers

    def _is_part(self, unit: str) -> bool:
        code = self._tree[unit].code
        return not any(s.search(code) for s in (signs.MAIN, signs.NVBENCH, signs.TEST_CASE))

    def _imports(self, name: str) -> list[str]:
        """With the sources that it compiles as it runs."""
        source = self._tree[name]
        paths = [path for each in source.imports for path in self._origin(each, name)]
        compiled = [self._tree.find(tail, name) for tail in _SOURCE_NAME.findall(source.code)]
        return [path for path in [*paths, *compiled] if path and path != name]

    def _origin(self, wanted: Import, importer: str, depth: int = 0) -> list[str]:
        """Where a name comes from. A package that passes on many leads to that one alone."""
        if inner := self._module(posixpath.join(wanted.module, wanted.name), importer):
            return [inner]
        path = self._module(wanted.module, importer)
        if path and path.endswith("__init__.py") and depth < 4:
            for passed in self._tree[path].imports:
                if passed.bound == wanted.name:
                    return self._origin(passed, path, depth + 1) or [path]
        return [path] if path else []

    def _module(self, module: str, importer: str) -> str | None:
        for tail in (f"{module}.py", posixpath.join(module, "__init__.py")):
            path = self._tree.find(tail, importer)
            if path and self._importable(path, tail, importer):
                return path
        return None

    def _importable(self, path: str, tail: str, importer: str) -> bool:
        """`import torch` does not mean some package's own torch.py."""
        beside = path == join(posixpath.dirname(importer), tail)
        return beside or f"{path.removesuffix(tail)}__init__.py" not in self._tree
