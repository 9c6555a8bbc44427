"""Imports a solution, whose neighbouring files and packages then belong to it alone.

A model's exported package holds a copy of this file.
"""

from __future__ import annotations

import builtins
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any


@contextmanager
def import_apart(path: Path) -> Iterator[ModuleType]:
    """Each of its modules has a name that no other has, under which torch.compile finds it.

    An `import` statement finds a neighbour at any time, and `importlib` does within the block.
    """
    name = f"{path.stem}_{sha256(bytes(path)).hexdigest()[:16]}"
    neighbours = _Neighbours(path.parent, f"{name}_files")
    spec = importlib.util.spec_from_file_location(name, path, loader=neighbours.loader(name, path))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with neighbours.by_their_own_names():
        spec.loader.exec_module(module)
        yield module


class _Neighbours:
    """A folder's modules, as those of a private package. It is a finder for `sys.meta_path`."""

    def __init__(self, folder: Path, package: str) -> None:
        self._package, self._is_open = package, False
        names = {each.stem for each in folder.glob("*.py")}
        names |= {each.parent.name for each in folder.glob("*/__init__.py")}
        self._names = names - (sys.stdlib_module_names & sys.modules.keys())
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]
        sys.modules[package] = importlib.util.module_from_spec(ModuleSpec(package, None))
        sys.modules[package].__path__ = [str(folder)]
        sys.path_importer_cache.pop(str(folder), None)
        sys.meta_path.insert(0, self)

    def loader(self, name: str, path: Path | str) -> SourceFileLoader:
        own = vars(builtins) | {"__import__": self._import}

        class Loader(SourceFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                vars(module)["__builtins__"] = own
                super().exec_module(module)

            def set_data(self, *_: Any, **__: Any) -> None:
                """No bytecode is kept, as a cache would fill with that of every candidate."""

        return Loader(name, str(path))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if self._is_open and self._has(name) and importlib.util.find_spec(self._private(name)):
            return importlib.util.spec_from_loader(name, self)  # type: ignore[arg-type]
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self._package}.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = self.loader(name, spec.loader.path)
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """As a loader, it makes a neighbour's own name stand for its private one."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._private(module.__name__))

    @contextmanager
    def by_their_own_names(self) -> Iterator[None]:
        def taken_out() -> dict[str, ModuleType]:
            return {name: sys.modules.pop(name) for name in list(sys.modules) if self._has(name)}

        hidden, self._is_open = taken_out(), True
        try:
            yield
        finally:
            self._is_open = False
            taken_out()
            sys.modules.update(hidden)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if level or not self._has(name):
            return builtins.__import__(name, globals, locals, fromlist, level)
        found = builtins.__import__(self._private(name), globals, locals, fromlist)
        return found if fromlist else sys.modules[self._private(name.partition(".")[0])]

    def _has(self, name: str) -> bool:
        return name.partition(".")[0] in self._names

    def _private(self, name: str) -> str:
        return f"{self._package}.{name}"
