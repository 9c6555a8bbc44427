"""Builds configurations in the background, each in a slot that it keeps until it is judged."""

from __future__ import annotations

import os
import shutil
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from uuid import uuid4

from autocuda.benches.shell import with_nvcc_flags
from autocuda.build.builder import Build, Builder
from autocuda.build.slots import Slot
from autocuda.core.errors import Failure
from autocuda.core.futures import as_completed
from autocuda.core.machine import Machine
from autocuda.proposers.tune.plan import Choice, Plan
from autocuda.proposers.tune.spills import REPORT_FLAGS, Spills, spills_in
from autocuda.referee.edit_rules import broken_rule
from autocuda.referee.runner import BenchRunner

_NICENESS = 10


@dataclass(eq=False)
class Configuration:
    choice: Choice
    names: list[str]  # of the benchmarks to build
    build: Build
    spills: Spills = field(default_factory=dict)


class BuildPool:
    """Use it in a `with`: at the end every build is killed."""

    def __init__(self, plan: Plan, runner: BenchRunner, logs: Path, cores: int) -> None:
        self._plan, self._slots, self._logs = plan, runner.slots, logs
        env = with_nvcc_flags(runner.shell.env, REPORT_FLAGS)
        # A machine of its own, whose commands do not hold the card's lock.
        shell = replace(runner.shell, machine=Machine(runner.shell.machine.turns), env=env)
        self._machine, self._benches = shell.machine, runner.benches_in(shell)
        self._builder = Builder(plan.config.layout, shell, runner.slots)
        self._pool = ThreadPoolExecutor(cores, initializer=_give_way)
        self._held: dict[Configuration, Slot] = {}
        self._running: dict[Future[None], Configuration] = {}
        self._seconds: list[float] = []

    def __enter__(self) -> BuildPool:
        return self

    def __exit__(self, *_: object) -> None:
        self._machine.halt()
        self._pool.shutdown(cancel_futures=True)

    @property
    def waiting(self) -> int:
        """How many jobs have been started and not yet taken."""
        return len(self._running)

    @property
    def usual_seconds(self) -> float:
        return median(self._seconds[-20:] or [0.0])

    def start(self, choice: Choice) -> Configuration:
        build = Build("", self._logs / uuid4().hex[:8])  # its tree is made in the background
        return self._submit(Configuration(choice, self._plan.benchmarks(choice), build))

    def start_tree(self, tree: str, afresh: bool) -> Configuration:
        """Builds a given tree for every space, and with it what all versions share."""
        build = Build(tree, self._logs / uuid4().hex[:8], afresh)
        return self._submit(Configuration({}, self._plan.benchmarks(self._plan.spaces), build))

    def take(self, quiet: bool = False) -> Configuration:
        """The oldest job that is built. With `quiet`, only once no other is building."""
        for _ in as_completed(self._running):
            if not quiet:
                break
        future = next(future for future in self._running if future.done())
        future.result()
        job = self._running.pop(future)
        if job.choice:
            self._seconds.append(job.build.seconds)
        return job

    def release(self, job: Configuration, keep_logs: bool = False) -> None:
        del self._held[job]
        if not keep_logs:
            shutil.rmtree(job.build.logs, ignore_errors=True)

    def abandon(self) -> None:
        """Lets the builds that have begun end, since a slot whose build is killed starts cold."""
        for future in list(self._running):
            if future.cancel():
                self.release(self._running.pop(future))
        while self._running:
            self.release(self.take())

    def _submit(self, job: Configuration) -> Configuration:
        busy = [slot.home for slot in self._held.values()]
        self._held[job] = self._slots.another(job.build.tree, busy)
        self._running[self._pool.submit(self._make, job, self._held[job])] = job
        return job

    def _make(self, job: Configuration, slot: Slot) -> None:
        plan, build = self._plan, job.build
        if job.choice:
            build.tree = plan.tree(job.choice)
            repo, layout = plan.config.campaign.repo, plan.config.layout
            if breach := broken_rule(repo, layout, plan.head, build.tree):
                build.failure = Failure("rejected", breach)
                return
            # Only a build that runs reports its spills.
            slot.built = []
        benches = [self._benches[name] for name in job.names]
        self._builder.make(
            build, slot, benches, shared_too=build.tree == plan.head and not job.choice
        )
        job.spills = spills_in(build.logs)


def _give_way() -> None:
    """Linux keeps a priority for each thread, and the commands that it starts inherit it."""
    with suppress(OSError):
        thread = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + _NICENESS)
