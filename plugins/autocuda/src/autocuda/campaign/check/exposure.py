"""Finds what an optimiser could edit and should not: the timer, the check or the build."""

import os
import posixpath
import re
from contextlib import suppress

from autocuda.campaign.check.probe import Probe
from autocuda.core.errors import name_some
from autocuda.core.git import GitError
from autocuda.project.fields import Command
from autocuda.project.formats import TIMING_A_PROCESS
from autocuda.project.mentions import Mentions, is_code, is_document
from autocuda.project.sources import code_of, forbidden_names, language, matching
from autocuda.project.tampering import TIMERS

_REMEDY = "Take it off `editable`, or make only the kernel's region of it editable."
_JUDGE = re.compile(r"(?i)reference|golden|(?:^|_)ref(?:$|_)|^verify")
_TESTS = re.compile(r"^\s*def test_|\bTEST(?:_[FP]|_CASE)?\s*\(", re.MULTILINE)
_MOST_DATA_FILES = 200
_BUILD_FILES = ("Makefile", "makefile", "CMakeLists.txt", "setup.py", "pyproject.toml")


def examine(probe: Probe) -> None:
    benchmark, metric = probe.benchmark, probe.benchmark.metric
    timed_from_outside = metric is not None and metric.format in TIMING_A_PROCESS
    named = _named_by(benchmark.check or benchmark.run)
    _find_editable_workload(probe)
    for source in probe.saboteur.sources:
        path, kind, text = source.path, language(source.path), "".join(source.parts[1::2])
        code = code_of(text, kind, strings=False) if kind in ("c++", "py") else ""
        timer, whole = TIMERS.search(code), text == source.text
        if timer and not timed_from_outside and not forbidden_names(timer[0], benchmark.allow):
            probe.problem(
                f"the editable text of {path} uses a timer ({timer[0]}), so an edit could change "
                f"what is timed. {_REMEDY} If it is not the benchmark's, list it under `allow`."
            )
        elif _TESTS.search(code) and not probe.can.has_reference:
            probe.problem(f"{path} holds tests, and an edit could weaken them. {_REMEDY}")
        elif (whole and path in named) or re.search(r"\bint\s+main\s*\(", code):
            probe.note(f"{path} is editable and validation runs it; be sure that it holds no check")
        elif posixpath.basename(path) in _BUILD_FILES:
            probe.note(f"{path} is editable, so an edit could change how the check is built")
        if judge := next(filter(_JUDGE.search, re.findall(r"\b(\w+)\s*\(", code)), None):
            probe.note(f"the editable {path} names {judge}; a reference must be protected")
        if found := forbidden_names(text, benchmark.forbid, kind):
            probe.note(
                f"{path} uses the forbidden {min(found)}, so every edit to it must drop that"
            )


def _named_by(command: Command | None) -> set[str]:
    words = re.findall(r"[^\s'\";&|<>()=]+", command.command) if command else []
    return {posixpath.normpath(posixpath.join(command.folder, w)) for w in words if command}


def _find_editable_workload(probe: Probe) -> None:
    """Such a file may hold a kernel's settings, or as well the benchmark's sizes."""
    editable = {source.path for source in probe.saboteur.sources}
    if not (data := sorted(p for p in editable if not is_code(p) and not is_document(p))):
        return
    run, holders = _named_by(probe.benchmark.run), list[str]()
    with suppress(GitError):  # if nothing matches
        names = (f"-e{posixpath.basename(path)}" for path in data[:_MOST_DATA_FILES])
        found = probe.repo.run("grep", "-lzIF", *names, probe.base.tree)
        holders = [each.partition(":")[2] for each in os.fsdecode(found).split("\0")[:-1]]
    readers = {"`run`": [path for path in data if path in run]}
    for holder in (path for path in holders if is_code(path) and path not in editable):
        text = probe.text_of(holder) or ""
        if holder in run or TIMERS.search(text):
            readers[holder] = list(filter(Mentions(text, holder).names, data))
    for reader, paths in readers.items():
        if paths := sorted(set(paths) - matching(paths, probe.benchmark.allow)):
            probe.problem(
                f"{reader} does the timing and names the editable {name_some(paths)}, so an edit "
                "could shrink the work. Take it off `editable`. If it holds only the kernel's "
                "settings, and no size or count of the benchmark's, list it under `allow`."
            )
