"""Records an application's kernel, or a model's module, and proves that it replays."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from autocuda.benches.capture import CaptureSession, launch_variables, record_launches
from autocuda.benches.capture.store import Capture, Replay, captures_folder
from autocuda.build.builder import Build
from autocuda.build.seed.copying import remove_tree
from autocuda.campaign.watching.module_capture import Uncapturable, capture_of_a_module
from autocuda.campaign.watching.scratch import BenchmarkJob
from autocuda.core.errors import Failure, Refusal, name_some
from autocuda.core.kernel_names import function_name
from autocuda.models import BACKWARD
from autocuda.project.layout import Benchmark
from autocuda.records.hotspots import CaptureResult
from autocuda.records.samples import CANDIDATE
from autocuda.referee.runner import BenchRunner
from autocuda.trace.launches import Launch
from autocuda.trace.timeline import read_timeline

EARLY_LAUNCHES = 64  # each version's program must run as far as the last of those that are chosen
MOST_REPLAYS = 4
_GIB = 1 << 30


@dataclass(frozen=True)
class CaptureJob(BenchmarkJob[CaptureResult]):
    kernel: str = ""
    most_gib: float = 4

    def work(self, runner: BenchRunner, benchmark: Benchmark, build: Build) -> CaptureResult:
        if not (benchmark.application or benchmark.model):
            raise Refusal(
                f"{benchmark.name} is no application and no model. `autocuda discover --build CMD "
                "--run CMD` writes an application's layout."
            )
        home = captures_folder(runner.repo.root)
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / ".gitignore").write_text("*\n")
        name, partial = function_name(self.kernel), home / ".partial"
        if benchmark.model:
            name = self.kernel.removesuffix(BACKWARD)
        capture, label = Capture(partial, benchmark.name, name, []), name
        runner.hold_gpu()
        try:
            if benchmark.model:
                result = capture_of_a_module(runner, build, capture, int(self.most_gib * _GIB))
                label = sha256(name.encode(errors="replace")).hexdigest()[:12]
            else:
                result = self._capture(runner, benchmark, build, capture)
            remove_tree(folder := home / f"{benchmark.name}.{label}")
            partial.rename(folder)
            return {**result, "folder": str(folder.relative_to(runner.repo.root))}
        except Uncapturable as why:
            return {"kernel": name, "benchmark": benchmark.name, "ok": False, "reason": str(why)}
        finally:
            remove_tree(partial)

    def _capture(
        self, runner: BenchRunner, benchmark: Benchmark, build: Build, capture: Capture
    ) -> CaptureResult:
        def record(launches: list[int], stop: bool, **env: str) -> dict[int, Launch]:
            env |= launch_variables(name, launches, stop)
            log = build.logs / "capture.log"
            return record_launches(runner.shell, benchmark, copy, log, capture.folder, env)

        name, copy = capture.kernel, build.version.folder
        runner.progress(f"watching how {name} is launched")
        early = record([*range(EARLY_LAUNCHES)], stop=False)
        timeline = read_timeline(capture.folder, time.time(), 0)
        if not (own := [each for each in timeline.kernels if function_name(each.name) == name]):
            known = dict.fromkeys(function_name(each.name) for each in timeline.kernels)
            raise Refusal(f"It launches no kernel {name}. The hottest are {name_some([*known])}.")
        _require_recorded(early, {0}, self.most_gib)
        replays = _chosen(early, sum(each.calls for each in own))
        runner.progress(f"recording {name}")
        limit, wanted = int(self.most_gib * _GIB), {replay.launch for replay in replays}
        found = record(sorted(wanted), stop=True, AUTOCUDA_MOST_BYTES=str(limit))
        _require_recorded(found, {replay.like for replay in replays}, self.most_gib)
        replays = _affordable([r for r in replays if _is_alike(found, r)], found, limit)
        _remove_all_but(capture.folder, replays)
        capture, seconds = self._proven(runner, build, replace(capture, replays=replays))
        return {
            "kernel": name,
            "benchmark": benchmark.name,
            "ok": True,
            "launches": [replay.launch + 1 for replay in replays],
            "bytes": sum(path.stat().st_size for path in capture.folder.iterdir()),
            "seconds": seconds,
            "seconds_in_program": sum(k.seconds for k in own) / sum(k.calls for k in own),
            "share": sum(k.own_seconds for k in own) / timeline.span,
            "values_vary": capture.varies,
        }

    def _proven(self, runner: BenchRunner, build: Build, capture: Capture) -> tuple[Capture, float]:
        """With the time of one launch. Values vary, unless the kernel then fails."""
        runner.progress("replaying it")
        for each in (capture, replace(capture, varies=False)):
            each.write()
            session = runner.open_capture(each, {CANDIDATE: build.version}, build.logs)
            assert isinstance(session, CaptureSession)
            try:
                session.verify()
                session.validate(CANDIDATE)
                session.warm_up([CANDIDATE], each.info)
                [seconds] = session.sample([CANDIDATE], each.info)[CANDIDATE].values()
                return each, seconds
            except Failure as failure:
                reason = failure.reason
            finally:
                runner.close_sessions()
        raise Uncapturable(reason)


def _require_recorded(launches: dict[int, Launch], needed: set[int], most_gib: float) -> None:
    for number in needed:
        if number not in launches:
            raise Uncapturable("the host does not launch it directly; a CUDA graph may")
        if (error := launches[number].error) == "too large":
            size = sum(region.size for region in launches[number].regions) / _GIB
            raise Uncapturable(
                f"its arguments lead to {size:.2g} GiB or more, and --max-gib allows {most_gib:g}"
            )
        if error:
            raise Uncapturable(error)


def _chosen(early: dict[int, Launch], calls: int) -> list[Replay]:
    """The first of each common shape. Data changes as a program runs, so a late one joins them."""
    first: dict[object, int] = {}
    counts = Counter(
        first.setdefault((launch.name, launch.shape), number)
        for number, launch in early.items()
        if not launch.error
    )
    replays = [Replay(n, n, count) for n, count in counts.most_common(MOST_REPLAYS)]
    if len(replays) == 1 and calls > 2:
        replays.append(Replay(calls // 2, replays[0].like, replays[0].weight))
    return replays


def _is_alike(found: dict[int, Launch], replay: Replay) -> bool:
    launch, like = found.get(replay.launch), found[replay.like]
    return bool(
        launch and not launch.error and (launch.name, launch.shape) == (like.name, like.shape)
    )


def _affordable(replays: list[Replay], found: dict[int, Launch], limit: int) -> list[Replay]:
    """With weights that add up to 1."""
    kept = []
    for replay in replays:
        if (limit := limit - sum(region.size for region in found[replay.launch].regions)) >= 0:
            kept.append(replay)
    return [replace(each, weight=each.weight / sum(r.weight for r in kept)) for each in kept]


def _remove_all_but(folder: Path, replays: list[Replay]) -> None:
    needed = {str(replay.launch) for replay in replays}
    for path in list(folder.iterdir()):
        if path.name.partition(".")[0] not in needed:
            path.unlink()
