"""Applies a stored patch to a head whose lines near the edit may have changed."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from autocuda.core.git import GitError, Repository

_HUNK = re.compile(rb"^@@ .*\n((?:[-+ \\].*\n)+)", re.MULTILINE)


class Mismatch(Exception):
    """Its text names the file."""


def patched(repo: Repository, patch: bytes) -> str:
    """The head's own tree, if that holds the patch. One that only adds lines may apply twice."""
    head = repo.tree_of("HEAD")
    with suppress(GitError):
        repo.apply(head, patch, "--reverse")
        return head
    with suppress(GitError):
        return repo.apply(head, patch)
    tree = head
    for part in filter(None, re.split(rb"(?m)^(?=diff --git )", patch)):
        path = os.fsdecode(repo.run("apply", "--numstat", "-z", stdin=part)).split("\t", 2)[-1]
        tree = _with_less_context(repo, tree, part, path.partition("\0")[0])
    return tree


def _with_less_context(repo: Repository, tree: str, patch: bytes, path: str) -> str:
    """Git takes the nearest of several places, so each hunk must have only one."""
    text = b"\n" + (repo.read(tree, path) or b"").removesuffix(b"\n") + b"\n"
    for dropped, options in ((b"-", ["--reverse"]), (b"+", [])):
        if all(_has_one_place(hunk, dropped, text) for hunk in _HUNK.findall(patch)):
            with suppress(GitError):
                changed = repo.apply(tree, patch, "-C1", *options)
                return tree if options else changed
    raise Mismatch(path)


def _has_one_place(hunk: bytes, dropped: bytes, text: bytes) -> bool:
    lines = [line for line in hunk.split(b"\n")[:-1] if line[:1] != b"\\"]
    edits = [place for place, line in enumerate(lines) if line[:1] != b" "] or [0]
    for some in (lines, lines[max(0, edits[0] - 1) : edits[-1] + 2]):
        sought = b"".join(line[1:] + b"\n" for line in some if line[:1] != dropped)
        if (first := text.find(b"\n" + sought)) >= 0:
            return not sought or first == text.rfind(b"\n" + sought)
    return False
