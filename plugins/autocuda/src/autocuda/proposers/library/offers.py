"""Decides which entries fit a campaign, and makes a candidate of each on the head of the moment."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial

from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.edits import require_room
from autocuda.campaign.trial import Candidate
from autocuda.core.errors import Refusal, name_some
from autocuda.core.git import GitError
from autocuda.core.progress import Progress
from autocuda.core.text import decode
from autocuda.languages import DEFAULT, NAMES, dialect, language_named
from autocuda.models import LIBRARY_FOLDER
from autocuda.operators import CUDA_SOLUTION, PYTHON_SOLUTION, TASK_FOLDER
from autocuda.operators.reading import read_task
from autocuda.operators.task import Task
from autocuda.proposers.library import models, operators
from autocuda.proposers.library.asking import ask
from autocuda.proposers.library.entry import (
    AnyEntry,
    Function,
    ModelEntry,
    OperatorEntry,
    StoredEntry,
    entries_kept,
    entry_in,
    kind_of,
)
from autocuda.proposers.library.patching import Mismatch, patched
from autocuda.records.ledger import Record
from autocuda.referee.edit_rules import broken_rule

NO_GPU = "it needs a GPU, and the campaign has none"
_FOR = {"model": "a whole model", "operator": "an operator's task", "project": "a project's code"}


class PassedOver(Exception):
    """Its text completes "It is passed over, as ..."."""


@contextmanager
def _reading_its_code() -> Iterator[None]:
    try:
        yield
    except (SyntaxError, ValueError, GitError) as error:
        raise PassedOver(f"its code cannot be read ({error})") from None


@dataclass(frozen=True)
class _Plan:
    tree: Callable[[Record], str]  # takes the server's answer
    question: Record | None = None


class Offers:
    def __init__(self, config: CampaignConfig) -> None:
        self._config, self._repo, self._answers = config, config.campaign.repo, Record()

    def ask_about(self, entries: list[AnyEntry], progress: Progress) -> None:
        """In one job for all. The caller holds the campaign's lock."""
        questions = {}
        for entry in (entry for entry in entries if entry.name not in self._answers):
            with suppress(PassedOver):
                if question := self._plan(entry).question:
                    questions[entry.name] = question
        self._answers |= ask(self._config, questions, progress)

    def candidate(self, entry: AnyEntry) -> Candidate:
        """Raises PassedOver."""
        plan, campaign, layout = self._plan(entry), self._config.campaign, self._config.layout
        answer = self._answers[entry.name] if plan.question else {}
        if "why_not" in answer:
            raise PassedOver(answer["why_not"])
        with _reading_its_code():
            tree = plan.tree(answer)
        if not (paths := self._repo.changed("HEAD", tree)):
            raise PassedOver("the head already holds it")
        if protected := [path for path in paths if not layout.is_editable(path)]:
            raise PassedOver(f"the layout's `editable` does not cover {name_some(protected, 2)}")
        if breach := broken_rule(self._repo, layout, self._repo.tree_of("HEAD"), tree):
            raise PassedOver(f"the referee would reject it: {breach}")
        try:
            campaign.require_no_secret("HEAD", tree)
            require_room(self._repo, "HEAD", tree)
        except Refusal as refusal:
            raise PassedOver(re.sub(r"^The ", "the ", str(refusal))) from None
        found = ", ".join(f"{what} ({n})" for what, n in answer.get("found", {}).items())
        return Candidate(entry.message(found and f"Found in the model: {found}."), tree)

    def _plan(self, entry: AnyEntry) -> _Plan:
        if entry.kind != kind_of(self._config.layout):
            raise PassedOver(f"it is for {_FOR[entry.kind]}")
        self._require_its_card(entry)
        self._require_untried(entry)
        with _reading_its_code():
            if isinstance(entry, ModelEntry):
                return self._for_a_model(entry)
            if isinstance(entry, OperatorEntry):
                return self._for_an_operator(entry)
            return self._as_stored(entry)

    def lacks_a_gpu(self, entry: AnyEntry) -> bool:
        return not self._config.sitting["gpu"] and bool(entry.needs.gpu or entry.needs.capability)

    def _require_its_card(self, entry: AnyEntry) -> None:
        needs, card = entry.needs, self._config.sitting["gpu"]
        if self.lacks_a_gpu(entry):
            raise PassedOver(NO_GPU)
        if card and int(card["arch"].rstrip("af")) < needs.capability:
            raise PassedOver(
                f"it needs sm_{needs.capability} or later, and the {card['name']} is "
                f"sm_{card['arch']}"
            )

    def _require_untried(self, entry: AnyEntry) -> None:
        ledger = self._config.campaign.ledger
        trials, head = list(ledger.trials()), ledger.summary().head
        kept = entries_kept(trials)
        for whole in entry.part_of if isinstance(entry, ModelEntry) else ():
            if whole in kept:
                raise PassedOver(f"it is part of {whole}, which was kept")
        for trial in (trial for trial in trials if entry_in(trial) == entry.name):
            if trial["commit"]:
                raise PassedOver(f"trial {trial['trial']} kept it")
            if trial["base"] == head and not trial.get("interrupted"):
                raise PassedOver(f"trial {trial['trial']} judged it on this head")

    def _for_a_model(self, entry: ModelEntry) -> _Plan:
        solution = self._repo.read("HEAD", PYTHON_SOLUTION) or b""
        if models.applies(solution, entry.module):
            raise PassedOver(f"{PYTHON_SOLUTION} already applies it")
        held = self._repo.entries("HEAD")
        files = models.modules_of(
            entry, lambda p: self._repo.read("HEAD", p) if p in held else None
        )

        def tree(answer: Record) -> str:
            edited = models.applying(solution, entry.module, answer["options"])
            return self._head_with(files | {PYTHON_SOLUTION: edited})

        texts = {path: data.decode("latin-1") for path, data in files.items()}
        question = {"module": entry.module, "files": texts, "needs_triton": entry.needs.triton}
        return _Plan(tree, question)

    def _for_an_operator(self, entry: OperatorEntry) -> _Plan:
        kernel = operators.kernel_of(entry)
        path, code = f"solution{kernel.suffix}", kernel.read_bytes()
        self._require_the_language(path, code)
        if operators.is_built_in(self._task, entry.operator):
            return _Plan(lambda _: self._head_with({path: code}))
        if path == CUDA_SOLUTION:
            raise PassedOver(f"it is written against the header of the built-in {entry.operator}")
        return self._by_matching(entry, decode(code), operators.function_of(entry))

    def _by_matching(self, entry: AnyEntry, kernel: str, function: Function) -> _Plan:
        def tree(match: Record) -> str:
            solution = operators.adapted(self._task, kernel, function, match)
            return self._head_with({PYTHON_SOLUTION: solution.encode()})

        return _Plan(tree, function.model_dump() | {"needs_triton": entry.needs.triton})

    def _as_stored(self, entry: StoredEntry) -> _Plan:
        if entry.kind == "project":
            return _Plan(lambda _: self._patched(entry))
        files = {path: os.fsencode(text) for path, text in entry.files.items()}
        for path in files.keys() & (PYTHON_SOLUTION, CUDA_SOLUTION):
            self._require_the_language(path, files[path])
        if entry.task == self._repo.resolve(f"HEAD:{TASK_FOLDER}"):
            return _Plan(lambda _: self._head_with(files))
        if entry.function and PYTHON_SOLUTION in files:
            return self._by_matching(entry, decode(files[PYTHON_SOLUTION]), entry.function)
        if not entry.structure:
            raise PassedOver("it was made for another task")
        return _Plan(partial(self._if_alike, entry, files), {"structure": True})

    def _if_alike(self, entry: StoredEntry, files: dict[str, bytes], answer: Record) -> str:
        if answer["structure"] != entry.structure:
            raise PassedOver(
                "it was made for a model that computes something else, or is used otherwise"
            )
        return self._head_with(files)

    def _patched(self, entry: StoredEntry) -> str:
        try:
            return patched(self._repo, os.fsencode(entry.patch))
        except Mismatch as path:
            raise PassedOver(
                f"its patch does not apply to {path}; `autocuda library show {entry.name}` prints "
                "it, to apply by hand"
            ) from None

    def _head_with(self, files: dict[str, bytes]) -> str:
        """The head's own copies of the library's modules stay, as they may have been tuned."""
        tree, held = self._repo.tree_of("HEAD"), self._repo.entries("HEAD")
        if kind_of(self._config.layout) == "operator":  # whose solution is in one language
            tree = self._repo.without(tree, [PYTHON_SOLUTION, CUDA_SOLUTION])
        for path, data in files.items():
            if not (path in held and path.startswith(f"{LIBRARY_FOLDER}/")):
                try:
                    tree = self._repo.with_file(tree, path, held.get(path, "100644"), data)
                except GitError as error:
                    raise PassedOver(f"{path} cannot be added ({error})") from None
        return tree

    def _require_the_language(self, path: str, code: bytes) -> None:
        """The one that the user chose for the workspace. Gluon is part of Triton."""
        prose = decode(self._config.campaign.layout_in(self._config.start["baseline"]))
        named = (name for name in NAMES if f"Write {language_named(name).title} kernels" in prose)
        wanted = "cuda" if self._config.layout.is_editable(CUDA_SOLUTION) else next(named, DEFAULT)
        own = "cuda" if path == CUDA_SOLUTION else dialect(path, code)
        is_allowed = own in ("py", wanted) or (own, wanted) == ("gluon", DEFAULT)
        if kind_of(self._config.layout) == "operator" and not is_allowed:
            titles = (language_named(name).title for name in (own, wanted))
            raise PassedOver("it is in {}, and the workspace is for {}".format(*titles))

    @cached_property
    def _task(self) -> Task:
        return read_task(self._config.campaign.home.root / TASK_FOLDER)
