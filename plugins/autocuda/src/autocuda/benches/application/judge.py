"""Runs the original version, to learn what a candidate must do on any given input."""

from __future__ import annotations

import hashlib
import pickle
import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from autocuda.benches.application import with_other_rounding
from autocuda.benches.application.downloads import by_call, is_partial, is_passing
from autocuda.benches.application.observation import Conditions, Observation, observe
from autocuda.benches.application.reference import Reference
from autocuda.benches.application.replacements import STRENGTHS, draw_replacements
from autocuda.benches.bench import Original
from autocuda.benches.shell import Shell, Step
from autocuda.core.errors import Failure
from autocuda.core.files import write_atomically
from autocuda.project.application import drawn
from autocuda.project.discover.signs import BAD_NEWS
from autocuda.project.fields import Command
from autocuda.project.layout import Benchmark

MOST_SPOILT_CALLS = 6
_TRIES = 3


@dataclass(frozen=True)
class Case:
    """One input."""

    command: Command
    conditions: Conditions
    reference: Reference
    prints: bool = True  # whether what is printed counts


@dataclass(frozen=True)
class Learned:
    """From the original's runs of one of the layout's commands."""

    reference: Reference
    run: Observation  # but for its downloads and files
    sizes: list[int]  # of those downloads
    digest: str | None  # of them too, if that is the same in every run


def patience(seconds: float) -> float:
    """How long a run may take, where the original took so long."""
    return round(10 + 8 * seconds)


class Judge:
    """Every method may raise Failure."""

    def __init__(self, benchmark: Benchmark, shell: Shell, original: Original, cache: Path) -> None:
        self._benchmark, self._shell, self._original = benchmark, shell, original
        self._rounding = with_other_rounding(shell)
        self._cache = cache
        self._learned: dict[str, Learned] = {}

    def learned(self, command: Command, logs: Path) -> Learned:
        given = f"{self._original.tree} {command.model_dump_json()} {self._shell.env}"
        key = hashlib.sha256(given.encode()).hexdigest()[:16]
        if key not in self._learned:
            path = self._cache / f"{self._benchmark.name}.{key}.reference"
            if path.exists():
                self._learned[key] = pickle.loads(path.read_bytes())
            else:
                self._learned[key] = self._learn(command, logs)
                write_atomically(path, pickle.dumps(self._learned[key], pickle.HIGHEST_PROTOCOL))
        return self._learned[key]

    def usual_case(self, command: Command, logs: Path) -> Case:
        return Case(command, Conditions(), self.learned(command, logs).reference)

    def cases(self, family: str, logs: Path) -> Iterator[Case]:
        """Freshly drawn, so that no proposer has seen them."""
        run, application = self._benchmark.run, self._benchmark.application
        assert run and application
        rng = random.SystemRandom()
        if family == "uploads":
            yield self._with_other_uploads(run, logs)
        elif family == "seed":
            yield self._any_of([(run, rng.randrange(1, 2**30)) for _ in range(_TRIES)], logs)
        for template in application.unseen if family == "arguments" else ():
            yield from self._with_other_arguments(run, template, logs)

    def run_original(
        self, command: Command, conditions: Conditions | None, logs: Path, timeout: float = 0
    ) -> Observation:
        return self._observe(command, conditions, logs, timeout, rounded=False)

    def try_input(self, command: Command, conditions: Conditions, logs: Path) -> Observation:
        """Raises Failure if the original does not take this input."""
        assert self._benchmark.run
        usual = self.learned(self._benchmark.run, logs)
        run = self.run_original(command, conditions, logs, patience(usual.reference.seconds))
        if news := {*BAD_NEWS.findall(run.printed)} - {*BAD_NEWS.findall(usual.run.printed)}:
            raise Failure("validation_error", f"the original printed `{min(news)}`")
        if len(usual.reference.downloads) and not run.downloads:
            raise Failure("validation_error", "the original brought nothing back from the GPU")
        return run

    def _learn(self, command: Command, logs: Path) -> Learned:
        run = self.run_original(command, Conditions(), logs)
        timeout, rounded = patience(run.require_timeline(command.command).seconds), []
        try:
            again = self.run_original(command, Conditions(slow_clock=True), logs, timeout)
        except Failure:
            again = self.run_original(command, Conditions(), logs)
        with suppress(Failure):  # as when its own check allows no other rounding
            rounded.append(self._observe(command, Conditions(), logs, timeout, rounded=True))
        felt = self._felt(command, run, [again], rounded, logs)
        reference = Reference(run, [again], rounded, felt)
        sizes = [download.data.size for download in run.downloads or []]
        digest = own if (own := run.digest()) == again.digest() else None
        return Learned(reference, replace(run, downloads=None, files={}), sizes, digest)

    def _felt(
        self,
        command: Command,
        run: Observation,
        slowed: list[Observation],
        rounded: list[Observation],
        logs: Path,
    ) -> list[str]:
        """The calls whose downloads only serve the host, as one wrong value shows elsewhere."""
        doubtful = [d for d in by_call(run.downloads or []) if is_passing(d) or is_partial(d)]
        sites = list(dict.fromkeys(download.site for download in doubtful))
        assert run.timeline
        felt, timeout = [], round(2 + 2 * run.timeline.seconds)
        for site in sites[:MOST_SPOILT_CALLS]:
            rest = replace(run, downloads=[d for d in run.downloads or [] if d.site != site])
            try:
                spoilt = self.run_original(command, Conditions(spoilt_site=site), logs, timeout)
            except Failure:
                with suppress(Failure):  # on a busy machine, a sound run would be cut short too
                    self.run_original(command, Conditions(), logs, timeout)
                    felt.append(site)
                continue
            felt += [site] if Reference(rest, slowed, rounded).mismatch(spoilt) else []
        return felt

    def _with_other_arguments(self, run: Command, template: str, logs: Path) -> Iterator[Case]:
        """One from the lower half of each range, and one from the upper, if the original can."""
        rng, failures = random.SystemRandom(), []
        halves = (0,) if drawn(template, 0, rng) == template else (0, 1)
        for half in halves:
            texts = dict.fromkeys(drawn(template, half, rng) for _ in range(_TRIES))
            commands = [(run.model_copy(update={"command": text}), 0) for text in texts]
            try:
                case = self._any_of(commands, logs)
            except Failure as failure:
                failures.append(failure)
            else:
                yield case
        if len(failures) == len(halves):
            raise failures[0]

    def _any_of(self, inputs: list[tuple[Command, int]], logs: Path) -> Case:
        """The first command and seed that the original takes."""
        for command, seed in inputs:
            try:
                run = self.try_input(command, Conditions(seed), logs)
                return self._case(command, Conditions(seed), run, logs)
            except Failure as failure:
                reason = f"no unseen input could be drawn: on `{command.command}`, {failure.reason}"
                last = Failure("runtime_error", reason, failure.log)
        raise last

    def with_replacements(
        self, run: Command, logs: Path
    ) -> tuple[Command, Conditions, Observation] | None:
        """The original on other uploads, if that changes its results and leaves them numbers."""
        usual, rng = self.learned(run, logs), np.random.default_rng()
        # The program's own check knows only the values that it meant to send.
        text = f"(\n{run.command}\n) || [ $? -lt 126 ] || [ $? -gt 192 ]"
        command = Command(command=text, folder=run.folder, env=run.env)
        for strength in STRENGTHS:
            table = draw_replacements(usual.run.uploads, strength, rng)
            if not len(table):
                return None
            conditions = Conditions(replacements=table)
            with suppress(Failure):
                found = self.run_original(
                    command, conditions, logs, patience(usual.reference.seconds)
                )
                why = usual.reference.downloads.mismatch(found.downloads or [])
                if why and "differs" in why and not _has_new_nan(why):
                    return command, conditions, found
        return None

    def _with_other_uploads(self, run: Command, logs: Path) -> Case:
        if not (found := self.with_replacements(run, logs)):
            reason = "the original fails on other uploaded values, or gives the same results"
            raise Failure("runtime_error", reason)
        return replace(self._case(*found, logs), prints=False)

    def _case(self, command: Command, conditions: Conditions, run: Observation, logs: Path) -> Case:
        assert self._benchmark.run and run.timeline
        timeout, slow = patience(run.timeline.seconds), replace(conditions, slow_clock=True)
        try:
            other = self._observe(command, slow, logs, timeout, rounded=True)
        except Failure:
            other = self.run_original(command, slow, logs, timeout)
        felt = self.learned(self._benchmark.run, logs).reference.felt
        return Case(command, conditions, Reference(run, [other], felt=felt))

    def _observe(
        self,
        command: Command,
        conditions: Conditions | None,
        logs: Path,
        timeout: float,
        rounded: bool,
    ) -> Observation:
        name = self._benchmark.name
        version = self._original.built(name, rounded, logs)
        step = Step("the original", command, timeout or self._benchmark.timeout, "runtime_error")
        log = logs / f"{name}.{'rounded' if rounded else 'original'}.log"
        shell = self._rounding if rounded else self._shell
        return observe(shell, step, version.folder, log, conditions)


def _has_new_nan(why: str) -> bool:
    return " is nan," in why or "inf, and" in why
