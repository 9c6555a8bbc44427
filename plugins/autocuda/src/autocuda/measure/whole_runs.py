"""The bench for any project: it alternates whole runs of the layout's commands."""

from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

from autocuda.errors import Failure, name_some
from autocuda.measure.bench import INCUMBENT, YARDSTICK, Round, Survey, Version, state_name
from autocuda.measure.formats import MAX_BYTES, read_results
from autocuda.measure.results import Results, Unreadable
from autocuda.measure.shell import Shell
from autocuda.project.layout import Benchmark


class WholeRunBench:
    concurrent_builds = False

    def __init__(self, benchmark: Benchmark, shell: Shell) -> None:
        self.name = benchmark.name
        self.incremental = benchmark.build is not None
        self._benchmark = benchmark
        self._shell = shell

    def set_up(self, version: Version, logs: Path) -> None:
        """Whole runs share nothing."""

    def build(self, version: Version, logs: Path) -> None:
        command, timeout = self._benchmark.build, self._benchmark.timeout
        if command:
            log = logs / f"{self.name}.build.log"
            self._shell.run(
                "the build", command.command, version.folder, log, timeout, "build_error"
            )

    def can_open_early(self) -> bool:
        return False

    def open(self) -> "_Session":
        return _Session(self._benchmark, self._shell)


class _Session:
    """Every run is a fresh process, so a session only remembers where each side is."""

    def __init__(self, benchmark: Benchmark, shell: Shell) -> None:
        assert benchmark.check and benchmark.run and benchmark.metric
        self._name, self._timeout = benchmark.name, benchmark.timeout
        self._check, self._command, self._metric = (
            benchmark.check.command,
            benchmark.run.command,
            benchmark.metric,
        )
        self._shell = shell
        self._sides: dict[str, tuple[Version, Path]] = {}

    def ready(self) -> None:
        """Nothing runs between samples."""

    stop = ready

    def close(self, wait: bool = True) -> None:
        """Each run has ended before its sample is returned."""

    def warm_up(self, sides: Sequence[str], survey: Survey) -> None:
        """A whole run warms itself up; a slow first one is trimmed like any outlier."""

    def load(self, side: str, version: Version, logs: Path) -> None:
        self._sides[side] = version, logs

    def validate(self, side: str) -> None:
        version, logs = self._sides[side]
        log = logs / f"{self._name}.validate.log"
        self._shell.run(
            "validation", self._check, version.folder, log, self._timeout, "validation_error"
        )

    def survey(self, side: str) -> Survey:
        results, _ = self._run(side)
        return Survey(
            states={state_name(self._name, s): results.axes[s] for s in results.values},
            unit=self._metric.result_unit,
            better=self._metric.better,
            skipped={state_name(self._name, s): why for s, why in results.skipped.items()},
        )

    def sample(self, sides: Sequence[str], survey: Survey) -> Round:
        return {side: self._values(side, survey) for side in sides if side != YARDSTICK}

    def _values(self, side: str, survey: Survey) -> dict[str, float]:
        results, log = self._run(side)
        for label, why in results.skipped.items():
            if (state := state_name(self._name, label)) not in survey.skipped:
                raise Failure("validation_error", f"the {side} skipped {state}: {why}", log)
        values = {state_name(self._name, label): value for label, value in results.values.items()}
        if missing := [state for state in survey.states if state not in values]:
            raise Failure("runtime_error", f"the {side}'s results lack {name_some(missing)}", log)
        return {state: values[state] for state in survey.states}

    def _run(self, side: str) -> tuple[Results, Path]:
        version, logs = self._sides[side]
        log = logs / f"{self._name}.{side}.log"
        step = "the incumbent's run" if side == INCUMBENT else "the run"
        # A new name each time, so that no earlier run's file can be read. Its path needs no
        # quotes, so {out} also works inside the user's own.
        suffix = "txt" if self._metric.format == "regex" else "json"
        out = Path("/tmp") / f"autocuda-{uuid4().hex}.{suffix}"
        machine = self._shell.machine
        try:
            command = self._shell.fill(self._command, out)
            self._shell.run(step, command, version.folder, log, self._timeout, "runtime_error")
            data = machine.read(out if "{out}" in self._command else log, MAX_BYTES + 1)
            return read_results(data, self._metric), log
        except FileNotFoundError:
            raise Failure("runtime_error", f"{step} wrote no file to {{out}}", log) from None
        except Unreadable as problem:
            raise Failure("runtime_error", f"in {step}, {problem}", log) from None
        finally:
            machine.remove(out)
