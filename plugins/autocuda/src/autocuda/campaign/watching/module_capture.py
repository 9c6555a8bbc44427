"""Records the calls of one of a model's modules, and proves that they replay."""

from __future__ import annotations

from dataclasses import replace

from autocuda.benches.capture.store import Capture
from autocuda.benches.model import capture_module
from autocuda.build.builder import Build
from autocuda.core.errors import Failure, Refusal, name_some
from autocuda.records.hotspots import CaptureResult
from autocuda.records.samples import CANDIDATE
from autocuda.referee.runner import BenchRunner


class Uncapturable(Exception):
    pass


def capture_of_a_module(
    runner: BenchRunner, build: Build, capture: Capture, most_bytes: int
) -> CaptureResult:
    sides, name = {CANDIDATE: build.version}, capture.kernel
    capture.folder.mkdir(exist_ok=True)
    runner.progress(f"recording {name}")
    found = capture_module(
        runner.open(capture.benchmark, {}, build.logs), name, capture.folder, most_bytes
    )
    runner.close_sessions()
    if "unknown" in found:
        raise Refusal(
            f"The model has no module {name}. The nearest are {name_some(found['unknown'])}."
        )
    if "why_not" in found:
        raise Uncapturable(found["why_not"])
    (capture := replace(capture, states=found["states"])).write()
    runner.progress("replaying it")
    try:
        session = runner.open_capture(capture, sides, build.logs)
        session.validate(CANDIDATE)
        session.warm_up([CANDIDATE], capture.info)
        times = session.sample([CANDIDATE], capture.info)[CANDIDATE]
    except Failure as failure:
        raise Uncapturable(failure.reason) from None
    finally:
        runner.close_sessions()
    return {
        "kernel": name,
        "benchmark": capture.benchmark,
        "ok": True,
        "module": found["path"],
        "calls": found["calls"],
        "states": times,
        "bytes": sum(path.stat().st_size for path in capture.folder.iterdir()),
    }
