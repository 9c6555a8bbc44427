"""Where captures are kept, and what each says of itself."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from autocuda.benches.bench import state_name
from autocuda.core.errors import Refusal
from autocuda.core.files import write_atomically
from autocuda.core.paths import CAPTURES, FOLDER
from autocuda.models import BACKWARD
from autocuda.project.layout import Benchmark, Layout
from autocuda.records.samples import BenchmarkInfo

_MANIFEST = "capture.json"


class CapturedBenchmark(Benchmark):
    """An application or a model, with one kernel's or module's replay in the place of its runs."""

    capture: Path


@dataclass(frozen=True)
class Replay:
    """One recorded launch."""

    launch: int  # its number among the kernel's
    like: int  # an early launch of its shape, which shows how another version would launch it
    weight: float


@dataclass(frozen=True)
class Capture:
    folder: Path
    benchmark: str
    kernel: str
    replays: list[Replay]
    varies: bool = True  # whether the kernel can bear other values
    states: list[dict[str, Any]] = field(default_factory=list)  # of a model's module, by their axes

    @classmethod
    def read(cls, folder: Path) -> Capture:
        saved = json.loads((folder / _MANIFEST).read_bytes())
        return cls(folder, **saved | {"replays": [Replay(**each) for each in saved["replays"]]})

    def write(self) -> None:
        saved = {key: value for key, value in asdict(self).items() if key != "folder"}
        write_atomically(self.folder / _MANIFEST, json.dumps(saved).encode())

    @property
    def info(self) -> BenchmarkInfo:
        points = [
            {k: str(v) for k, v in each.items()}
            for each in self.states or [{"kernel": self.kernel}]
        ]
        labels = (" ".join(f"{axis}={value}" for axis, value in each.items()) for each in points)
        return BenchmarkInfo(
            {
                state_name(self.benchmark, label): point
                for label, point in zip(labels, points, strict=True)
            }
        )

    def in_layout(self, layout: Layout) -> Layout:
        """With its benchmark alone."""
        [whole] = layout.select([self.benchmark]).benchmarks
        keys: dict[str, Any] = dict(whole) | {
            "capture": self.folder,
            "metric": None,
            "check": None,
            "sanitize": [],
        }
        return layout.model_copy(update={"benchmarks": [CapturedBenchmark.model_construct(**keys)]})


def captures_folder(root: Path) -> Path:
    return root / FOLDER / CAPTURES


def captures_in(root: Path, layout: Layout) -> list[Capture]:
    names = [
        benchmark.name
        for benchmark in layout.benchmarks
        if benchmark.application or benchmark.model
    ]
    manifests = sorted(captures_folder(root).glob(f"[!.]*/{_MANIFEST}")) if names else []
    found = (Capture.read(path.parent) for path in manifests)
    return [capture for capture in found if capture.benchmark in names]


def capture_named(root: Path, layout: Layout, kernel: str) -> Capture:
    for capture in captures_in(root, layout):
        if capture.kernel in (kernel, kernel.removesuffix(BACKWARD)):
            return capture
    raise Refusal(f"There is no capture of {kernel}. Run `autocuda capture {kernel}` first.")


def captures_to_try(
    root: Path, layout: Layout, named: str | None, must_time: bool
) -> list[Capture]:
    """A module's must be named, as nothing shows which modules an edit to a solution touches."""
    if named:
        return [capture_named(root, layout, named)]
    return [] if must_time else [each for each in captures_in(root, layout) if not each.states]
