"""The bench for any project: it alternates whole runs of the layout's commands."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar
from uuid import uuid4

from autocuda.benches.bench import Abilities, LaunchCommand, Original, Session, Version, state_name
from autocuda.benches.formats import MAX_BYTES, read_results
from autocuda.benches.nvbench_flags import one_state
from autocuda.benches.results import Results
from autocuda.benches.sanitizer import sanitize
from autocuda.benches.shell import Outcome, Shell, Step
from autocuda.core.errors import Failure, Unreadable, name_some
from autocuda.core.files import read_up_to
from autocuda.core.overlay import is_whiteout
from autocuda.project.layout import Benchmark
from autocuda.records.samples import CANDIDATE, INCUMBENT, YARDSTICK, BenchmarkInfo, Round

_FEW_BYTES = 4096  # of output, which cost no more line by line than in one block
_RUNS_TO_TRUST_A_COUNT = 3


class WholeRunBench:
    abilities: ClassVar = Abilities()
    original: Original | None = None

    def __init__(self, benchmark: Benchmark, shell: Shell, shared: Path | None = None) -> None:
        self.name = benchmark.name
        self.incremental = benchmark.build is not None
        self._benchmark = benchmark
        self._shell = shell

    def set_up(self, version: Version, logs: Path) -> None:
        """Whole runs share nothing."""

    def build(self, version: Version, logs: Path) -> None:
        if command := self._benchmark.build:
            step = Step("the build", command, self._benchmark.timeout, "build_error")
            self._shell.run(step, version.folder, logs / f"{self.name}.build.log")

    def sanitize(self, tool: str, version: Version, logs: Path, timeout: float) -> None:
        command, log = (
            self._benchmark.check or self._benchmark.run,
            logs / f"{self.name}.{tool}.log",
        )
        assert command
        sanitize(self._shell, tool, command, version.folder, log, timeout, self.abilities.is_traced)

    def leave_out(self, families: Iterable[str]) -> None:
        """The project's own commands choose the inputs."""

    def stand_by(self, version: Version) -> None:
        """Each run is a process of its own."""

    def can_open_early(self) -> bool:
        return False

    def open(self, timeout: float | None = None) -> Session:
        return WholeRunSession(self._benchmark, self._shell, timeout or self._benchmark.timeout)


class WholeRunSession:
    """Every run is a fresh process, so a session only remembers where each side is."""

    processes = 0

    def __init__(self, benchmark: Benchmark, shell: Shell, timeout: float) -> None:
        assert benchmark.run and benchmark.metric
        self._name, self._metric, self._file = benchmark.name, benchmark.metric, benchmark.results
        self._shell = shell
        run, check = benchmark.run, benchmark.check
        self._check: Step | None = None
        self._step = Step("the run", run, timeout, "runtime_error")
        if both := run.merged_with(check or run):
            self._step = Step("the run", both, timeout, "validation_error")
        elif check:
            self._check = Step("validation", check, timeout, "validation_error", line_buffered=True)
        digest = benchmark.digest
        self._digest = digest and Step("`digest`", digest, timeout, "runtime_error")
        self._sides: dict[str, tuple[Version, Path]] = {}
        self._unused: dict[str, Results] = {}  # from a run that was made to validate
        self._untried = False  # whether the candidate has yet to run
        self._readings: dict[tuple[str, str], list[int]] = defaultdict(list)

    def ready(self) -> None:
        """Nothing runs between samples."""

    stop = ready

    def close(self, wait: bool = True) -> None:
        """Each run has ended before its sample is returned."""

    def warm_up(self, sides: Sequence[str], info: BenchmarkInfo) -> None:
        """A whole run warms itself up; a slow first one is trimmed like any outlier."""

    def load(self, side: str, version: Version, logs: Path) -> None:
        self._sides[side] = version, logs
        self._untried |= side == CANDIDATE

    def validate(self, side: str) -> None:
        version, logs = self._sides[side]
        if self._check:
            log = logs / f"{self._name}.validate.log"
            self._shell.run(self._check, version.folder, log, logs / "out")
        else:
            self._unused.pop(side, None)
            self._unused[side] = self._results(side)

    def validate_further(self, side: str, families: bool = True) -> None:
        """A layout has one validation."""

    def families(self) -> list[str]:
        return []

    def validate_family(self, side: str, family: str) -> list[str]:
        raise LookupError(f"whole runs have no family {family}")

    def remarks(self) -> list[str]:
        return []

    def info(self, side: str) -> BenchmarkInfo:
        results = self._unused[side] = self._results(side)
        return BenchmarkInfo(
            states={state_name(self._name, s): results.axes[s] for s in results.values},
            unit=self._metric.result_unit,
            better=self._metric.better,
            skipped={state_name(self._name, s): why for s, why in results.skipped.items()},
            bytes_moved={state_name(self._name, s): n for s, n in results.bytes_moved.items()},
            flops={state_name(self._name, s): n for s, n in results.flops.items()},
            pipes={state_name(self._name, s): pipe for s, pipe in results.pipes.items()},
        )

    def sample(self, sides: Sequence[str], info: BenchmarkInfo) -> Round:
        values = {side: self._values(side, info) for side in sides if side != YARDSTICK}
        for state in info.states:
            self._require_usual_count(state)
        return values

    def digests(self, side: str, info: BenchmarkInfo) -> dict[str, str]:
        """One command stands for all the states."""
        if not self._digest:
            reason = (
                f"{self._name} has no `digest` command, so no patch can be shown to leave its "
                "output bit-identical; add one to the layout, and start a campaign from here"
            )
            raise Failure("rejected", reason)
        version, logs = self._sides[side]
        log, out = logs / f"{self._name}.digest.log", Path("/tmp") / f"autocuda-{uuid4().hex}"
        to_file = "{out}" in self._digest.command.command
        try:
            step = replace(self._digest, read=not to_file)
            data = self._shell.run(step, version.folder, log, out).output
            if to_file and out.exists():
                if out.stat().st_size > MAX_BYTES:
                    raise Failure("runtime_error", "`digest` wrote over 256 MiB; hash it", log)
                data = read_up_to(out, MAX_BYTES)
        finally:
            out.unlink(missing_ok=True)
        if not data.strip():
            raise Failure("runtime_error", "`digest` gave no output", log)
        return dict.fromkeys(info.states, hashlib.sha256(data).hexdigest())

    def workload(self, side: str, state: str | None, info: BenchmarkInfo) -> LaunchCommand:
        run, folder = self._step.command, self._sides[side][0].folder
        run = run.model_copy(update={"must_print": None, "must_not_print": None})
        is_nvbench = state is not None and self._metric.format == "nvbench"
        if is_nvbench and (text := one_state(run.command, info.states[state or ""])):
            return LaunchCommand(
                run.model_copy(update={"command": text}), folder, True, marked=True
            )
        return LaunchCommand(run, folder, isolated=len(info.states) == 1, marked=False)

    def timeline(self, side: str) -> None:
        """The project's own commands are not traced."""

    def _results(self, side: str) -> Results:
        if side == CANDIDATE and self._untried:
            # A crash must not lose its message. Only a run that printed little is also a sample.
            self._untried = False
            results = self._run(side, line_buffered=True)
            if self._log(side).stat().st_size <= _FEW_BYTES:
                return results
        return self._unused.pop(side, None) or self._run(side)

    def _values(self, side: str, info: BenchmarkInfo) -> dict[str, float]:
        results, log = self._results(side), self._log(side)
        for label, why in results.skipped.items():
            if (state := state_name(self._name, label)) not in info.skipped:
                raise Failure("validation_error", f"the {side} skipped {state}: {why}", log)
        for label, count in results.readings.items():
            self._readings[side, state_name(self._name, label)].append(count)
        values = {state_name(self._name, label): value for label, value in results.values.items()}
        if missing := [state for state in info.states if state not in values]:
            raise Failure("runtime_error", f"the {side}'s results lack {name_some(missing)}", log)
        return {state: values[state] for state in info.states}

    def _require_usual_count(self, state: str) -> None:
        """Where the benchmark always prints so many results, any other count is the edit's work."""
        usual, seen = self._readings[INCUMBENT, state], self._readings[CANDIDATE, state]
        steady = len(usual) >= _RUNS_TO_TRUST_A_COUNT and len(set(usual)) == 1
        if steady and seen and usual[0] not in seen:
            reason = f"it prints {seen[-1]} results for {state}, and the incumbent {usual[0]}"
            if seen[-1] < usual[0]:
                raise Failure("runtime_error", reason, self._log(CANDIDATE))
            reason += "; only the benchmark may print results"
            raise Failure("rejected", reason, self._log(CANDIDATE))

    def _log(self, side: str) -> Path:
        return self._sides[side][1] / f"{self._name}.{side}.log"

    def _run(self, side: str, line_buffered: bool = False) -> Results:
        copy, log = self._sides[side][0].folder, self._log(side)
        # A new name each time, so that no earlier run's file can be read. Its path needs no
        # quotes, so {out} also works inside the user's own.
        suffix = "txt" if self._metric.format == "regex" else "json"
        out = Path("/tmp") / f"autocuda-{uuid4().hex}.{suffix}"
        source = out if "{out}" in self._step.command.command else None
        if self._file:
            source = self._cleared(copy, self._file)
        read = not source and self._metric.format != "wall"
        is_document = read and self._metric.format != "regex"  # which stderr must not land inside
        step = replace(
            self._step,
            name="the incumbent's run" if side == INCUMBENT else "the run",
            read=read,
            line_buffered=line_buffered and not is_document,
        )
        try:
            outcome = self._execute(side, step, copy, log, out)
            if self._metric.format == "wall":
                return Results({"": outcome.seconds}, {"": {}})
            if source and is_whiteout(source):  # the run removed a lent file
                raise FileNotFoundError(source)
            if source and source.stat().st_size > MAX_BYTES:
                raise Unreadable("the results are over 256 MiB")
            data = read_up_to(source, MAX_BYTES) if source else outcome.output
            results = read_results(data, self._metric)
            for label, why in results.failed.items():
                raise Unreadable(f"{state_name(self._name, label)} failed: {why}")
            return results
        except FileNotFoundError:
            reason = f"{step.name} wrote no file to {self._file or '{out}'}"
            raise Failure("runtime_error", reason, log) from None
        except Unreadable as problem:
            raise Failure("runtime_error", f"in {step.name}, {problem}", log) from None
        finally:
            out.unlink(missing_ok=True)

    def _execute(self, side: str, step: Step, copy: Path, log: Path, out: Path) -> Outcome:
        with self._shell.watch.timing(side):
            return self._shell.run(step, copy, log, out)

    def _cleared(self, copy: Path, name: str) -> Path:
        """The benchmark's own result file, with what the last run left there removed."""
        if not (copy / name).parent.resolve().is_relative_to(copy.parent.resolve()):
            reason = f"{name} is in a folder outside the project; have it written elsewhere"
            raise Failure("runtime_error", reason)
        (copy / name).unlink(missing_ok=True)
        return copy / name
