"""Runs a workload under a profiler, and bounds how many launches are replayed."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Collection
from pathlib import Path

from autocuda.benches.bench import LaunchCommand
from autocuda.benches.sanitizer import SLOWDOWN
from autocuda.benches.shell import KEPT_LOG_BYTES, Step
from autocuda.campaign.profiling.choice import ProfileRequest
from autocuda.core.errors import Failure, Unreadable
from autocuda.core.files import read_up_to
from autocuda.core.text import decode
from autocuda.profile import ncu, rocprof
from autocuda.profile.capture import Capture, ProfiledKernel
from autocuda.profile.files import read_folder
from autocuda.profile.summary import ranked
from autocuda.referee.runner import BenchRunner

MOST_REPLAYED = 8  # launches; all the counters of one take about half a second
MOST_NAMES = 500  # in a filter

_MARKED = ["--profile-from-start", "off"]


class Collector:
    def __init__(
        self, runner: BenchRunner, workload: LaunchCommand, timeout: float, logs: Path
    ) -> None:
        self._runner, self._shell, self._workload = runner, runner.shell, workload
        self._timeout, self._logs = SLOWDOWN * timeout, logs
        self._notes: list[str] = []

    def with_ncu(self, report: Path, request: ProfileRequest, own: Collection[str]) -> Capture:
        """A few marked launches are all replayed. Otherwise a first run finds the slow kernels."""
        scope, capture = _MARKED if self._workload.marked else [], None
        if scope:
            capture = self._ncu(report, *scope, *ncu.COUNTERS, *ncu.launches(MOST_REPLAYED))
            scope = scope if capture else []  # an older nvbench sets no marks
        if not capture or _count(capture) >= MOST_REPLAYED:
            capture, scope = self._timed(scope, request, own)
            for kernel in capture.kernels:
                kernel.launch_id = None  # its place in a report that is not kept
            window = _window(ranked(capture.kernels, request.kernel, own))
            capture.add(self._required(report, *scope, *ncu.COUNTERS, *window))
        capture.notes += dict.fromkeys(self._notes)
        return capture

    def with_rocprof(self, folder: Path) -> Capture:
        shutil.rmtree(folder, ignore_errors=True)
        for number, options in enumerate(rocprof.PASSES):
            log = self._logs / f"rocprofv3-{number}.log"
            failure = self._run("rocprofv3", rocprof.command(folder / str(number), *options), log)
            if failure and not number:
                raise failure
            if number and (failure or not any((folder / str(number)).rglob("*.csv"))):
                shutil.rmtree(folder / str(number), ignore_errors=True)
                self._notes.append(f"rocprofv3 did not collect {options[1]}; see {log}")
        try:
            capture = read_folder(folder)
        except Unreadable as problem:
            raise Failure("runtime_error", f"of rocprofv3's output, {problem}", log) from None
        capture.notes += self._notes
        return capture

    def _timed(
        self, scope: list[str], request: ProfileRequest, own: Collection[str]
    ) -> tuple[Capture, list[str]]:
        """The durations of the first launches, and the options that select those launches."""
        report, most, wanted = self._logs / "times.ncu-rep", request.launches, request.kernel
        capture = self._required(report, *scope, *ncu.TIMES, *ncu.launches(most))
        if _count(capture) >= most:
            seen = any(wanted in k.name if wanted else k.function in own for k in capture.kernels)
            if not seen and (wanted or 0 < len(own) <= MOST_NAMES):  # they were all its set-up
                narrow = [*scope, *(ncu.holding(wanted) if wanted else ncu.named(own))]
                if later := self._ncu(report, *narrow, *ncu.TIMES, *ncu.launches(most)):
                    capture, scope = later, narrow
            capture.is_whole = False
            self._notes.append(f"only {_count(capture)} launches were seen; --launches allows more")
        report.unlink(missing_ok=True)
        return capture, scope

    def _required(self, report: Path, *options: str) -> Capture:
        if capture := self._ncu(report, *options):
            return capture
        raise Failure("runtime_error", "the run launched no CUDA kernel", self._logs / "ncu.log")

    def _ncu(self, report: Path, *options: str) -> Capture | None:
        """None if no launch was profiled."""
        log = self._logs / "ncu.log"
        report.unlink(missing_ok=True)
        failure = self._run("ncu", ncu.command(report, *options), log)
        text = decode(read_up_to(log, KEPT_LOG_BYTES))
        if error := ncu.first_error(text):
            raise Failure("runtime_error", f"ncu says: {error}", log)
        if failure and not report.exists():
            raise failure
        if failure:  # perhaps its result is wrong, which is no reason not to look at it
            self._notes.append(f"the program failed under the profiler; see {log}")
        try:
            return ncu.import_report(report) if report.exists() else None
        except Unreadable as problem:
            raise Failure("runtime_error", f"in ncu's report, {problem}", log) from None

    def _run(self, tool: str, words: list[str], log: Path) -> Failure | None:
        """Returns the failure of a command that ran to its end, and raises any other."""
        command, out = self._workload.command, log.with_name("out")
        # Before it is quoted for the inner shell.
        text = command.command.replace("{out}", shlex.quote(str(out)))
        wrapped = shlex.join([*words, "/bin/sh", "-c", text])
        command = command.model_copy(
            update={"command": wrapped, "env": command.env | ncu.ENVIRONMENT}
        )
        self._runner.hold_gpu()
        try:
            step = Step(f"the run under {tool}", command, self._timeout, "runtime_error")
            self._shell.run(step, self._workload.folder, log)
        except Failure as failure:
            if not failure.log or failure.status == "timeout":
                raise
            return failure
        finally:
            out.unlink(missing_ok=True)
            self._runner.release_gpu()  # reading a report takes seconds, and no GPU
        return None


def _count(capture: Capture) -> int:
    return sum(kernel.launches for kernel in capture.kernels)


def _window(kernels: list[ProfiledKernel]) -> list[str]:
    """The first launch of the first kernel, and of its nearest rivals if they come close by."""
    places, seconds = [kernels[0].first_id or 0], kernels[0].seconds or 0
    for rival in kernels[1:3]:
        wider = [*places, rival.first_id or 0]
        if seconds / 10 <= (rival.seconds or 0) <= seconds and max(wider) - min(wider) < 4:
            places = wider
    return ncu.launches(max(places) - min(places) + 1, skip=min(places))
