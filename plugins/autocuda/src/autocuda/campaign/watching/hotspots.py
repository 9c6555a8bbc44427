"""Where the time goes: in any command, or in a layout's benchmark as the working tree has it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from autocuda.benches.application.observation import observe
from autocuda.benches.model import hotspots_of
from autocuda.benches.shell import Step
from autocuda.build.builder import Build
from autocuda.campaign.watching.scratch import BenchmarkJob, require_gpu
from autocuda.core.errors import Refusal
from autocuda.core.machine import Machine
from autocuda.gpu.device import choose_gpu
from autocuda.project.layout import Benchmark
from autocuda.records.hotspots import Breakdown
from autocuda.records.samples import CANDIDATE
from autocuda.referee.runner import BenchRunner
from autocuda.trace.library import injection_variables
from autocuda.trace.sources import located
from autocuda.trace.timeline import read_timeline

_MOST_FOLDERS = 5000
_NO_SOURCES = ("experiments", "node_modules", "site-packages")


def of_command(words: list[str], card: str | None) -> tuple[Breakdown, int]:
    """It runs here, as it would by itself, but prints to stderr. Returns its exit code too."""
    require_gpu(card)
    gpu, machine = choose_gpu(card), Machine()
    assert gpu
    with TemporaryDirectory(prefix="autocuda-") as folder:
        env = os.environ | injection_variables(Path(folder))
        env |= {"CUDA_VISIBLE_DEVICES": gpu.uuid} if card else {}
        machine.reserve(gpu.uuid, float("inf"))  # or it would disturb a campaign's measurement
        began, clock = time.time(), time.perf_counter()
        try:
            code = _run(words, env)
        finally:
            machine.release()
        timeline = read_timeline(Path(folder), began, time.perf_counter() - clock)
    return located(timeline, Path.cwd(), _files_here()), code


def _run(words: list[str], env: dict[str, str]) -> int:
    """Ctrl-C ends the program, and what it had done by then is still shown."""
    try:
        child = subprocess.Popen(words, env=env, stdout=sys.stderr)
    except OSError as error:
        raise Refusal(
            f"{words[0]} cannot be run: {error.strerror}. For a shell's syntax, write "
            "`autocuda hotspots -- sh -c '...'`."
        ) from None
    try:
        return child.wait()
    except KeyboardInterrupt:
        child.send_signal(signal.SIGINT)
        return child.wait()


def _files_here() -> list[str]:
    found: list[str] = []
    for folder, folders, names in islice(os.walk("."), _MOST_FOLDERS):
        folders[:] = sorted(n for n in folders if n[0] != "." and n not in _NO_SOURCES)
        found += [os.path.normpath(f"{folder}/{name}") for name in names]
    return found


class HotspotsJob(BenchmarkJob[Breakdown]):
    def work(self, runner: BenchRunner, benchmark: Benchmark, build: Build) -> Breakdown:
        command, folder, logs = benchmark.run, build.version.folder, build.logs
        if benchmark.model:
            runner.progress(f"profiling {self.benchmark}")
            return hotspots_of(runner.open(self.benchmark, {CANDIDATE: build.version}, logs))
        if not command:  # a server launches one state's kernels
            session = runner.open(self.benchmark, {CANDIDATE: build.version}, logs)
            info = session.info(CANDIDATE)
            launch = session.workload(CANDIDATE, list(info.states)[-1], info)
            command, folder = launch.command, launch.folder
            runner.close_sessions()
        runner.hold_gpu()
        runner.progress(f"watching {self.benchmark}")
        command = command.model_copy(update={"must_print": None, "must_not_print": None})
        step = Step("the run", command, benchmark.timeout, "runtime_error")
        timeline = observe(runner.shell, step, folder, logs / "run.log").timeline
        assert timeline
        return located(timeline, build.version.folder, list(runner.repo.entries(build.tree)))
