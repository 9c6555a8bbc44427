"""Where versions meet: the benches, their build slots and sessions, and the GPU's lock."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from autocuda.benches.bench import Bench, Session, Version
from autocuda.benches.capture.store import Capture
from autocuda.benches.kinds import abilities, kind_of, require_no_need_of_a_gpu
from autocuda.benches.shell import Shell, Step
from autocuda.build.builder import Build, Builder
from autocuda.build.original import OriginalBuilds
from autocuda.build.run_data import RunData
from autocuda.build.slots import Slot, Slots
from autocuda.core.errors import Failure, name_some
from autocuda.core.futures import results_of
from autocuda.core.git import Repository
from autocuda.core.machine import Machine
from autocuda.core.progress import Progress
from autocuda.core.turns import WAITING, Turns
from autocuda.core.warm import standing_by
from autocuda.gpu.ceilings import NoCeilings, ceilings_of
from autocuda.gpu.device import Gpu, environment_of, toolkit_version
from autocuda.gpu.watch import GpuWatch
from autocuda.project.layout import Layout
from autocuda.records.events import SlotSources, benchmarks_of, has_started
from autocuda.records.limits import Limits
from autocuda.records.machine import Environment
from autocuda.records.samples import CANDIDATE, INCUMBENT, BenchmarkInfo, Round, merge_rounds
from autocuda.referee.sampling import Sampler, Scoring
from autocuda.referee.sanitizers import DEFAULT_TOOLS, Sanitizers

if TYPE_CHECKING:
    from autocuda.build.binary_diff import BinaryDiff

PostBuildStep = Callable[[Build, Build, "BenchRunner", list[str]], None]
"""Takes the base, the candidate and the verdict's notes. It may change the candidate's tree."""


class BenchRunner:
    """Use it in a `with`: at the end every process is killed, and the GPU is released."""

    def __init__(
        self,
        repo: Repository,
        folder: Path,
        sources: SlotSources,
        layout: Layout,
        gpu: Gpu | None,
        progress: Progress,
        limits: Limits | None = None,
        settle_recipes: PostBuildStep | None = None,
    ) -> None:
        """It builds under `folder`. Once there is a campaign, `sources` is its start."""
        self.repo, self.layout, self.gpu, self.progress = repo, layout, gpu, progress
        self.limits, self.settle_recipes = limits or Limits(), settle_recipes
        if gpu is None:
            require_no_need_of_a_gpu(layout)
        self._start = start = sources if has_started(sources) else None
        self.benchmarks = benchmarks_of(start) if start else {}
        self.scoring = Scoring.of(self.benchmarks.values(), start["weights"] if start else {})
        self.slots = slots = Slots(repo, folder, sources, layout)
        machine = Machine(Turns(gpu.uuid if gpu else None) if slots.belong_to_an_agent else None)
        self.shell = Shell(machine, repo.root, gpu, layout.env, GpuWatch(gpu), slots.overlays)
        self.homes: set[Path] = set()  # of the slots that it has built in
        self.servers_home: Path | None = None  # where they were built apart
        self.reads = slots.reads()
        self.original = OriginalBuilds(layout, self.shell, slots, start and start["baseline"])
        self._benches = self.benches_in(self.shell)
        for name in self.benchmarks.keys() & self._benches.keys():
            self.leave_out(name, self.benchmarks[name].left_out)
        self._waiting: list[tuple[str, Session]] = []
        self._used: list[Session] = []
        self._run_data: dict[Session, tuple[str, dict[str, RunData]]] = {}  # by side
        self.removed: set[str] = set()  # the files that candidates' runs made, and did not keep
        self._toolkit = toolkit_version()
        self._others: int | None = None

    def __enter__(self) -> BenchRunner:
        return self

    def __exit__(self, *_: object) -> None:
        self.shell.machine.halt()
        self._used += [session for _, session in self._waiting]
        self.close_sessions(wait=False)

    def benches_in(self, shell: Shell) -> dict[str, Bench]:
        """The layout's benches, with their commands run by this shell."""
        benches = {
            b.name: kind_of(b)(b, shell, self.slots.shared(self.gpu))
            for b in self.layout.benchmarks
        }
        for bench in benches.values():
            bench.original = self.original
        return benches

    def leave_out(self, name: str, families: Iterable[str]) -> None:
        """Stops checking these families of inputs, which the baseline itself fails."""
        self._benches[name].leave_out(families)

    def build(
        self,
        builds: Sequence[Build],
        names: list[str],
        will_measure: Callable[[], bool] | None = None,
        servers_apart: bool = False,
        original_too: bool = False,
    ) -> None:
        """Builds each tree for these benchmarks, all at once, and records any failure.

        `will_measure` is asked meanwhile, to know whether to take the GPU and start sessions.
        With `servers_apart`, a server that is missing is built at the same time, in its own slot.
        With `original_too`, so is the version that an application is held to.
        """
        benches = [self._benches[name] for name in names]
        served = [bench for bench in benches if bench.abilities.has_server]
        apart = servers_apart and not all(bench.can_open_early() for bench in served)
        trees = [build.tree for build in builds]
        self.original.version = self.original.version or trees[0]
        slots = self.slots.assign([*trees, trees[0]] if apart else trees)
        self.homes.update(slot.home for slot in slots)
        can_open = len(names) == 1 and benches[0].can_open_early() and not self.shell.machine.turns
        builder = Builder(self.layout, self.shell, self.slots)
        self.progress("building")
        with ThreadPoolExecutor(len(builds) + 2) as pool:
            try:
                jobs = [
                    pool.submit(
                        builder.make, build, slot, benches, build is builds[0] and not apart
                    )
                    for build, slot in zip(builds, slots, strict=False)
                ]
                for bench in (b for b in benches if original_too and b.abilities.is_traced):
                    jobs.append(pool.submit(self.original.prepare, bench.name, builds[0].logs))
                if apart:
                    jobs.append(pool.submit(self._set_up, builder, builds[0], slots[-1], served))
                    self._cache_ceilings()
                # Making a CUDA context takes about as long as compiling a kernel: do both at once.
                if can_open and will_measure and will_measure() and self._take_gpu(timeout=0.5):
                    self._open_spares(names[0], 2)
                # Slow to load, and needed next. At first they would hold up the checkouts' threads.
                wait(jobs, timeout=0.15)
                if any(bench.abilities.runs_one_module for bench in benches):
                    import_module("elftools.elf.elffile")
                if will_measure:
                    import_module("autocuda.build.binary_diff")
                results_of(jobs)
            except BaseException:
                self.shell.machine.halt()
                raise

    def _set_up(self, builder: Builder, first: Build, slot: Slot, benches: list[Bench]) -> None:
        """A failure is recorded in the first build, as it would be in that build's own slot."""
        own, self.servers_home = Build(first.tree, first.logs / "server"), slot.home
        builder.make(own, slot, [], False)
        try:
            for bench in benches:
                bench.set_up(own.version, first.logs)
        except Failure as failure:
            first.failure = first.failure or failure

    def _cache_ceilings(self) -> None:
        """The card is idle while a server compiles. The baseline reports any failure."""
        if self.gpu:
            with suppress(NoCeilings):
                ceilings_of(self.gpu, self.shell.machine)
            self.release_gpu()

    def watching(
        self, build: Build, names: list[str], first: bool = False
    ) -> AbstractContextManager[None]:
        """Notes which of the build's files whole runs read. A server reads only a module."""
        several, chosen = len(self.layout.benchmarks) > 1, self.layout.select(names).benchmarks
        whole = [
            b.name for b in chosen if b.build or (several and not abilities(b).runs_one_module)
        ]
        return self.reads.watching(build.version.folder.parent, whole, first)

    def binary_diff(self, base: Build, candidate: Build, paths: list[str]) -> BinaryDiff:
        from autocuda.build.binary_diff import BinaryDiff  # `build` loads it while it waits

        assert base.slot and candidate.slot
        arch = self.gpu.arch if self.gpu else None
        return BinaryDiff(base.slot, candidate.slot, paths, self.layout, self.reads, arch)

    def require_no_new_side_effect(self, build: Build) -> None:
        """A candidate could reach a protected file by writing to it while it builds or runs."""
        assert build.slot and self._start
        if spoilt := self.slots.spoilt_inputs(build.slot):
            reason = (
                f"{name_some(spoilt)} is protected, and changed while it ran: the baseline's "
                "commands left that alone, so it counts as an input. If it is an output or a "
                "cache, the user may list it under the layout's `side_effects`, and start again"
            )
            raise Failure("rejected", reason)
        changed = self.layout.undeclared(self.slots.side_effects(build.slot))
        if new := [path for path in changed if path not in self._start["side_effects"]]:
            raise Failure("rejected", f"it rewrites {name_some(new)} when it is built or run")

    def run_tests(self, build: Build) -> bool:
        """Runs the layout's full tests, and says whether it has any. Raises Failure."""
        if command := self.layout.test:
            self.progress("running the full tests")
            step = Step("`test`", command, self.layout.test_timeout, "runtime_error")
            self.shell.run(step, build.version.folder, build.logs / "test.log")
        return bool(command)

    def will_sanitize(self, name: str, thorough: bool = False) -> bool:
        tools = self.sanitizers(name)
        by_default = self.gpu and tools.by_default and (thorough or self._tool_costs(name))
        return bool(by_default or tools.benchmark.sanitize)

    def sanitize(self, build: Build, names: list[str], thorough: bool = False) -> list[str]:
        """Runs compute-sanitizer, and returns what the user should know. Raises Failure.

        Of the default tools it runs those that a keep can afford, or with `thorough` all.
        """
        notes, deadline = [], None
        for name in (name for name in names if self.will_sanitize(name, thorough)):
            tools, baseline = self.sanitizers(name), partial(self._baseline, name, build.logs)
            self.progress(f"running compute-sanitizer on {name}")
            self.hold_gpu()
            self.close_sessions(wait=thorough or not tools.by_default)
            if not tools.by_default:
                tools.run_named(build)
            elif thorough:
                notes += [n for t in DEFAULT_TOOLS for n in tools.at_finish(build, baseline, t)]
            else:
                deadline = deadline or time.monotonic() + tools.keep_seconds
                notes += tools.before_keep(build, self._tool_costs(name), deadline, baseline)
        return notes

    def sanitizers(self, name: str) -> Sanitizers:
        return Sanitizers(self.layout.select([name]).benchmarks[0], self._benches[name])

    def _tool_costs(self, name: str) -> dict[str, float]:
        return self.benchmarks[name].sanitizers if name in self.benchmarks else {}

    def _baseline(self, name: str, logs: Path) -> Build:
        """The campaign's starting version, in a slot that no other version is using."""
        assert self._start
        build = Build(self.repo.tree_of(self._start["baseline"]), logs / "baseline")
        holding = {slot.home for slot in self.slots.holding(build.tree)}
        slot = self.slots.another(build.tree, list(self.homes - holding))
        Builder(self.layout, self.shell, self.slots).make(build, slot, [self._benches[name]], False)
        return build

    def require_free_gpu(self, thorough: bool = False) -> None:
        """Raises Disturbed if another process is computing on the card."""
        if not self.limits.shared_gpu:
            sessions = self._used + [session for _, session in self._waiting]
            self.shell.watch.look(sum(session.processes for session in sessions), thorough)

    def hold_gpu(self) -> None:
        if not self._take_gpu(0):
            self.progress(WAITING)
            self._take_gpu(float("inf"))

    def release_gpu(self) -> None:
        """Lets other campaigns measure while this one builds."""
        self._used += [session for _, session in self._waiting]
        self._waiting.clear()
        self.close_sessions()
        self.shell.machine.release()

    def open(
        self,
        name: str,
        sides: dict[str, Version],
        logs: Path,
        spare: bool = False,
        timeout: float | None = None,
    ) -> Session:
        """A fresh session with these sides loaded. `spare` starts the next one alongside."""
        self.hold_gpu()
        if timeout:
            session = self._benches[name].open(timeout)
        else:
            session = self._take_ready(name, 2 if spare and not self.shell.machine.turns else 1)
        self._used.append(session)
        for side, version in sides.items():
            session.load(side, version, logs)
        if not self._benches[name].abilities.has_server:
            self._run_data[session] = name, {s: self.slots.run_data(v) for s, v in sides.items()}
        return session

    def open_capture(self, capture: Capture, sides: dict[str, Version], logs: Path) -> Session:
        """As `open`, with the capture in the place of its benchmark's runs."""
        self.hold_gpu()
        [benchmark] = capture.in_layout(self.layout).benchmarks
        self._used.append(
            kind_of(benchmark)(benchmark, self.shell, self.slots.shared(self.gpu)).open()
        )
        for side, version in sides.items():
            self._used[-1].load(side, version, logs)
        return self._used[-1]

    def open_ahead(self, name: str, count: int, timeout: float) -> None:
        """Starts sessions side by side, for `open` to hand out."""
        self.hold_gpu()
        self._waiting += [(name, self._benches[name].open(timeout)) for _ in range(count)]

    def stand_by(self, build: Build) -> None:
        """Keeps this version loaded for the next command, where a bench can."""
        for bench in self._benches.values() if build.slot and not build.failure else ():
            bench.stand_by(build.version)

    def has_spare(self) -> bool:
        return bool(self._waiting)

    def close_sessions(self, wait: bool = True) -> None:
        for session in self._used:
            session.stop()
        self._run_data.clear()
        while self._used:
            self._used.pop().close(wait)

    def sampler(
        self, sessions: list[tuple[Session, BenchmarkInfo]], doing: str, watched: bool = False
    ) -> Sampler:
        """A watched one raises Disturbed."""
        rounds = 0

        def sample(sides: Sequence[str]) -> Round:
            nonlocal rounds
            rounds += 1
            self.progress(f"{doing}, round {rounds}")
            if watched:
                self.require_free_gpu()
            return merge_rounds(self._sample(each, sides, info) for each, info in sessions)

        return sample

    def _sample(self, session: Session, sides: Sequence[str], info: BenchmarkInfo) -> Round:
        """No run finds a data file from an earlier one, unless the baseline's runs make it too."""
        name, data = self._run_data.get(session, ("", {}))
        usual = self.slots.usual_data.of(name) if data else None
        if usual is None and INCUMBENT in data:  # as in `finish`, which times against the tip
            usual = data[INCUMBENT].patterns()
        if usual is not None:
            removed = {side: own.remove_all_but(usual) for side, own in data.items()}
            self.removed.update(removed.get(CANDIDATE, ()))
        return session.sample(sides, info)

    def environment(self) -> Environment:
        """The machine as it is now; ask straight after measuring, while the clocks are still up."""
        return environment_of(self.gpu, self._others, self._toolkit)

    def _take_gpu(self, timeout: float) -> bool:
        if not self.shell.machine.reserve(self.gpu.uuid if self.gpu else None, timeout):
            return False
        if self.gpu and self._others is None and not self._waiting and not self._used:
            listed = self.gpu.compute_processes()
            self._others = listed and max(0, listed - standing_by(self.slots.shared(self.gpu)))
            self.shell.watch.begin()
        return True

    def _open_spares(self, name: str, count: int) -> None:
        # A keeper forks a server in an instant, and a second one would hold a second model.
        count = 1 if self._benches[name].abilities.runs_pytorch else count
        missing = count - sum(owner == name for owner, _ in self._waiting)
        self._waiting += [(name, self._benches[name].open()) for _ in range(missing)]

    def _take_ready(self, name: str, wanted: int) -> Session:
        """Waits for all sessions, since one that is still starting would disturb a measurement."""
        self._open_spares(name, wanted)
        for entry in list(self._waiting):
            try:
                entry[1].ready()
            except Failure:
                # Perhaps the card has room for one process only. If not, loading fails below.
                self._waiting.remove(entry)
                entry[1].close()
        for entry in self._waiting:
            if entry[0] == name:
                self._waiting.remove(entry)
                return entry[1]
        return self._benches[name].open()
