"""Runs one build of a benchmark under any set of recipes, with no compiler."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from autocuda.benches.bench import Session, Version
from autocuda.binary.architectures import number_of
from autocuda.binary.files.cubin import Kernel
from autocuda.binary.recipes.applying import with_recipes, write_like
from autocuda.binary.recipes.images import Image
from autocuda.binary.recipes.recipe import Recipe, hash_of
from autocuda.binary.sass.encoding import EXIT
from autocuda.core.errors import Failure
from autocuda.records.samples import CANDIDATE, BenchmarkInfo

_LEAST_PATIENCE, _PATIENCE_RATIO = 10.0, 10

T = TypeVar("T")


@dataclass(frozen=True)
class PatchSetup:
    """Where it runs. With `copies`, each set of recipes gets products of its own there."""

    version: Version
    info: BenchmarkInfo
    logs: Path
    open: Callable[[float | None], Session]  # takes a timeout in place of the usual one
    close: Callable[[], None]
    copies: Path | None


class PatchRunner:
    """Use it in a `with`: at the end the build's files are as they were. Methods raise Failure."""

    def __init__(
        self, setup: PatchSetup, built: dict[Path, Image], applied: Sequence[Recipe]
    ) -> None:
        self.setup, self._built = setup, built
        self.compiled = {p: with_recipes(image, applied, undo=True) for p, image in built.items()}
        self._written = {path: image.data for path, image in built.items()}
        self._versions: dict[tuple[str | None, ...], Version] = {}
        self._warm: set[tuple[object, ...]] = set()
        self._session: Session | None = None
        self._usual: dict[str, str] | None = None
        self._timeout: float | None = None

    def __enter__(self) -> PatchRunner:
        return self

    def __exit__(self, *_: object) -> None:
        self._reset()
        self._write({path: image.data for path, image in self._built.items()})
        if self.setup.copies:
            shutil.rmtree(self.setup.copies, ignore_errors=True)

    def sample(self, recipes: Sequence[Recipe], info: BenchmarkInfo) -> dict[str, float]:
        def take(session: Session) -> dict[str, float]:
            if (key := (*info.states, *(r.patched for r in recipes))) not in self._warm:
                session.warm_up([CANDIDATE], info)
                self._warm.add(key)
            return session.sample([CANDIDATE], info)[CANDIDATE]

        return self._with(recipes, None, take)

    def differing(self, recipes: Sequence[Recipe], stilled: Kernel | None = None) -> list[str]:
        """The states whose output is not bit for bit that of the code as it was compiled."""
        usual, found = self._reference(), self._digests(recipes, stilled)
        return [state for state in usual if found[state] != usual[state]]

    def states_running(self, kernel: Kernel) -> list[str]:
        """Those whose output changes when the kernel exits at once.

        With none, this code is not what runs, or nothing that is compared depends on it.
        """
        self._reference()
        try:
            return self.differing([], kernel)
        except Failure:
            return list(self.setup.info.states)

    def _reference(self) -> dict[str, str]:
        if self._usual is None:
            began = time.monotonic()
            first, second = self._digests([], None), self._digests([], None)
            if first != second:
                raise Failure(
                    "rejected",
                    "its output differs from run to run, so no patch can be shown to leave it "
                    "bit-identical; fix the seed of its inputs, or leave out what atomics sum",
                )
            self._usual = first
            if not self.setup.copies:  # a whole run is cheap to start again with less patience
                self._timeout = max(_LEAST_PATIENCE, _PATIENCE_RATIO * (time.monotonic() - began))
        return self._usual

    def _digests(self, recipes: Sequence[Recipe], stilled: Kernel | None) -> dict[str, str]:
        if stilled and self._timeout:
            self._reset()
        try:
            return self._with(recipes, stilled, lambda s: s.digests(CANDIDATE, self.setup.info))
        finally:
            if stilled and self._timeout:
                self._reset()

    def _with(
        self, recipes: Sequence[Recipe], stilled: Kernel | None, work: Callable[[Session], T]
    ) -> T:
        try:
            version = self._version(recipes, stilled)
            self._session = self._session or self.setup.open(self._timeout if stilled else None)
            self._session.load(CANDIDATE, version, self.setup.logs)
            return work(self._session)
        except Failure:
            self._reset()
            raise

    def _version(self, recipes: Sequence[Recipe], stilled: Kernel | None) -> Version:
        key = (hash_of(stilled.code) if stilled else None, *(recipe.patched for recipe in recipes))
        if key in self._versions:
            return self._versions[key]
        files = {path: with_recipes(image, recipes).data for path, image in self.compiled.items()}
        if stilled:
            files = {path: _stilled(image, stilled) for path, image in self.compiled.items()}
        version = self.setup.version
        if not self.setup.copies:
            self._write(files)
            return version
        # The dynamic loader would take a path that it has seen for the module that was there.
        copy = shutil.copytree(version.products, self.setup.copies / f"{time.monotonic_ns()}")
        for path, data in files.items():
            (copy / path.relative_to(version.products)).write_bytes(data)
        return self._versions.setdefault(key, replace(version, products=copy))

    def _write(self, files: dict[Path, bytes]) -> None:
        for path, data in files.items():
            if data != self._written[path]:
                write_like(path, data, path)
                self._written[path] = data

    def _reset(self) -> None:
        self.setup.close()
        self._session, self._warm = None, set()


def _stilled(image: Image, kernel: Kernel) -> bytes:
    code = EXIT + kernel.code[len(EXIT) :]
    return image.changed(number_of(kernel.arch), lambda k: code if k.code == kernel.code else None)
