"""Adds the layout's `work` to what a benchmark says of its own states."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from autocuda.project.work import Work, work_of
from autocuda.records.samples import BenchmarkInfo


def with_work(info: BenchmarkInfo, entries: Sequence[Work]) -> BenchmarkInfo:
    """The layout's word comes before the benchmark's own. Raises Refusal."""
    declared = {state: work_of(entries, state, axes) for state, axes in info.states.items()}

    def each(key: str) -> dict[str, Any]:
        return {state: work[key] for state, work in declared.items() if key in work}

    return replace(
        info,
        bytes_moved=info.bytes_moved | each("bytes"),
        flops=info.flops | each("flops"),
        pipes=info.pipes | each("pipe"),
    )
