"""Which of the working tree's changes are the candidate's. In doubt, a file is the user's."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import PurePosixPath

from autocuda.core.checkout import is_entry, is_plain_file
from autocuda.core.filters import checked_out
from autocuda.core.git import Repository
from autocuda.core.paths import LAYOUT_FILE, recipe_owner
from autocuda.core.text import decode
from autocuda.operators import FACTS_FILE, HEADER_FILE, TASK_FOLDER
from autocuda.project.definitions import Definitions
from autocuda.project.globs import matches
from autocuda.project.layout import Layout
from autocuda.project.mentions import (
    Mentions,
    is_build_file,
    is_code,
    is_document,
    search_terms,
    stem_of,
)

_LONGEST_CHAIN = 4

Refers = Callable[[Mentions, str | None], bool]
"""Given some code and its path, or the layout's commands and None."""


class Ownership:
    def __init__(self, repo: Repository, layout: Layout) -> None:
        self._repo, self._layout = repo, layout
        self._patterns = [p for benchmark in layout.benchmarks for p in benchmark.patterns]
        self._commands = Mentions("\n".join(step.command for step in layout.commands()))
        self._text = cache(self._read)
        self._mentions = cache(self._read_mentions)
        self._definitions = cache(self._read_definitions)

    def may_propose(self, tracked: str) -> bool:
        """A file is not editable just because its folder is. It must be code, or used by code."""
        if not self._may_be_needed(tracked):
            return False
        if is_code(tracked) or recipe_owner(tracked) or not PurePosixPath(tracked).suffix:
            return True
        if self._is_singled_out(tracked):
            return True

        def uses(mentions: Mentions, _: str | None) -> bool:
            return mentions.names(tracked) or mentions.computes(tracked)

        return self._is_used(tracked, uses) or not self._has_editable_code

    def needed(
        self, new: list[str], staged: list[str], edited: list[str], has_baseline: bool
    ) -> list[str]:
        """Those of the new files that the edit needs.

        A baseline has worked without them, so it is not enough that unchanged code reaches one.
        """
        new = [path for path in new if self._layout.is_editable(path) and self.is_text(path)]
        found = [
            path
            for path in new
            if path in self._patterns
            or recipe_owner(path)
            or (path in staged and (is_code(path) or self.may_propose(path)))
            or any(gone.startswith(f"{path}/") for gone in edited)  # a folder became this file
            or (is_code(path) and any(path.startswith(f"{gone}/") for gone in edited))
        ]
        waiting = [path for path in new if path not in found and self._may_be_needed(path)]
        means = {path: partial(self._means, path, edited, waiting) for path in waiting}
        is_used = cache(lambda path: self._is_used(path, means[path]))

        def is_needed(path: str, changed: list[str]) -> bool:
            if any(
                means[path](self._mentions(reader), reader)
                and (self._is_moved(path, edited) or self._is_new_mention(path, reader, edited))
                for reader in changed
            ):
                return True
            return (
                is_code(path)
                and (
                    not has_baseline
                    or self._is_moved(path, edited)
                    or self._supplies(path, changed)
                )
                and is_used(path)
            )

        while reached := [p for p in waiting if p not in found and is_needed(p, edited + found)]:
            found += reached
        return found

    def is_judge(self, protected: str) -> bool:
        """Whether this file helps to build, check or time a candidate."""
        own = [LAYOUT_FILE]
        if self._layout.operators:
            own += [TASK_FOLDER, FACTS_FILE, HEADER_FILE]
        if matches(protected, own) or is_build_file(protected):
            return True
        return not is_document(protected) and self._is_used(protected)

    def _may_be_needed(self, path: str) -> bool:
        """A document or a hidden file must be named by the layout itself."""
        if not self._layout.is_editable(path):
            return False
        if not is_document(path) and not _is_hidden(path):
            return True
        return self._is_singled_out(path) or self._commands.names(path)

    def _means(
        self, path: str, edited: list[str], new: list[str], now: Mentions, reader: str | None
    ) -> bool:
        """Whether that code, or with no reader a command, refers to this very file."""
        if not now.reaches(path):
            return False
        if self._is_moved(path, edited):
            return True
        stem = stem_of(path)
        namesakes = [p for p in (*self._committed, *new) if stem in p and stem_of(p) == stem]
        before = self._mentions(reader, "HEAD") if reader else now
        return now.means(path, before, set(namesakes) - {path})

    def _is_moved(self, path: str, edited: list[str]) -> bool:
        """Whether a file of that stem has gone: to this folder, or into this language."""
        return any(stem_of(p) == stem_of(path) and not is_entry(self._repo.root, p) for p in edited)

    def _is_new_mention(self, path: str, reader: str, edited: list[str]) -> bool:
        """One that has only moved from another edited file is not."""
        old: Counter[str] = Counter()
        for each in edited:
            old |= self._mentions(each, "HEAD").references(path)
        return bool(self._mentions(reader).references(path) - old)

    def _supplies(self, path: str, changed: list[str]) -> bool:
        """Whether it alone defines a name that the edit starts to use, or no longer defines."""
        if not (code := [each for each in changed if is_code(each)]):
            return False
        wanted: set[str] = set()
        orphaned: set[str] = set()  # by a file that has gone, so that a `main` may move too
        for each in code:
            now, before = self._definitions(each), self._definitions(each, "HEAD")
            wanted |= (now.free - before.used) | (before.defined - now.defined)
            if not is_entry(self._repo.root, each):
                orphaned |= before.defined
        for name in wanted & self._definitions(path).defined:
            holders = [
                self._definitions(p) for p in {*self._repo.grep([name]), *code} if is_code(p)
            ]
            is_asked_for = name in orphaned or any(name in each.free for each in holders)
            if is_asked_for and not any(name in each.defined for each in holders):
                return True
        return False

    @cached_property
    def _committed(self) -> list[str]:
        return list(self._repo.entries("HEAD"))

    @cached_property
    def _has_editable_code(self) -> bool:
        """If not, what is being optimised is in a language that is not known here."""
        return any(is_code(path) and self._layout.is_editable(path) for path in self._committed)

    def _is_singled_out(self, path: str) -> bool:
        """Whether `editable` gives its name or its suffix."""
        suffix = PurePosixPath(path).suffix
        meant = [p for p in self._patterns if p == path or (suffix and p.endswith(suffix))]
        return matches(path, meant)

    def _is_used(self, path: str, refers: Refers | None = None) -> bool:
        """Whether mentions lead to it from a command, a build file or editable code.

        `refers` decides on the last of them.
        """

        def reaches(mentions: Mentions, reader: str | None) -> bool:
            if refers and wanted == [path]:
                return refers(mentions, reader)
            return any(map(mentions.reaches, wanted))

        seen, wanted = {path}, [path]
        for _ in range(_LONGEST_CHAIN):
            if reaches(self._commands, None):
                return True
            terms = {term for each in wanted for term in search_terms(each)}
            code = [each for each in self._repo.grep(terms) if is_code(each) and each not in seen]
            readers = []
            for reader in sorted(code, key=is_build_file, reverse=True):
                if reaches(self._mentions(reader), reader):
                    if is_build_file(reader) or self._layout.is_editable(reader):
                        return True
                    readers.append(reader)
            if not (wanted := readers):
                break
            seen.update(readers)
        return False

    def _read_mentions(self, path: str, tree: str | None = None) -> Mentions:
        return Mentions(self._text(path, tree), path)

    def _read_definitions(self, path: str, tree: str | None = None) -> Definitions:
        return Definitions(self._text(path, tree), path)

    def _read(self, path: str, tree: str | None) -> str:
        if tree:
            return decode(checked_out(self._repo, tree, path))
        root = self._repo.root
        return decode((root / path).read_bytes()) if is_plain_file(root, path) else ""

    def is_text(self, path: str) -> bool:
        """Tells a new source file from the output of a build that nothing ignores."""
        file = self._repo.root / path
        if file.is_symlink() or not file.is_file() or not os.access(file, os.R_OK):
            return file.is_symlink()
        with file.open("rb") as stream:
            return b"\0" not in stream.read(8000)


def _is_hidden(path: str) -> bool:
    return any(part.startswith(".") for part in PurePosixPath(path).parts)
