"""Ranks modules, chains of operators that could fuse, and the host's gaps by what could be won."""

from __future__ import annotations

import inspect
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from statistics import median
from typing import Any

import torch

from autocuda.models import BACKWARD
from autocuda.models.runtime.case import Case
from autocuda.models.runtime.families import Source
from autocuda.models.runtime.names import group_of
from autocuda.models.runtime.profiling import OPTIMISER, Call, Operation, profile_step
from autocuda.models.runtime.side import Side, by_the_wall_clock

_MOST_LISTED, _MOST_NAMED = 200, 6


@dataclass
class _Tally:
    kind: str
    path: str | None
    seconds: float = 0
    least: float = 0
    calls: set[object] = field(default_factory=set)
    shapes: Counter[str] = field(default_factory=Counter)
    operators: Counter[str] = field(default_factory=Counter)


class _Roofline:
    """The rates that PyTorch's own copy and product reach here."""

    def __init__(self, dtype: Any, device: Any) -> None:
        def best(work: Callable[[], Any]) -> float:
            return min(by_the_wall_clock(work)[0] for _ in range(4))

        side = 8192 if device.type == "cuda" else 512
        data = torch.ones(16 * side, side, dtype=dtype, device=device)
        other, square = torch.empty_like(data), data[:side]
        self._bandwidth = 2 * data.nbytes / best(lambda: other.copy_(data))
        self._rate = 2 * side**3 / best(lambda: square @ square)

    def least(self, operations: list[Operation]) -> float:
        """Fused, a run of light operators need take no longer than its largest."""
        times = [
            min(each.seconds, max(each.bytes / self._bandwidth, each.flops / self._rate))
            for each in operations
        ]
        pairs = groupby(zip(operations, times, strict=True), lambda pair: pair[0].is_product)
        return sum((sum if is_product else max)(t for _, t in run) for is_product, run in pairs)


def breakdown_of(side: Side, source: Source) -> dict[str, Any]:
    """Of one step on each example, in the form of `records.hotspots.Breakdown`."""
    assert side.dispatcher and side.dispatcher.twin
    model, wall, waits = side.dispatcher.twin.model, 0.0, 0
    modules, operations = dict(model.named_modules()), list[Operation]()
    paths = {id(module): path for path, module in modules.items()}
    for state in range(len(side.facts.states)):
        for _ in range(2):
            side.exercise(source.example(state))
        wall += median(
            side.time(Case(source.example(state)), by_the_wall_clock)[0] for _ in range(3)
        )
        side.reset(for_timing=True)
        profile = profile_step(
            partial(side.workload.step, side.model, source.example(state)), paths
        )
        operations, waits = operations + profile.operations, waits + profile.waits
    roofline = _Roofline(
        side.facts.float_type, next(side.model.parameters(), torch.empty(0)).device
    )
    tallies: dict[str, _Tally] = {}
    for name, kind, path, run in _runs(operations, modules):
        tally = tallies.setdefault(
            name + (BACKWARD if run[0].is_backward else ""), _Tally(kind, path)
        )
        tally.seconds += sum(each.seconds for each in run)
        is_fixed = name == OPTIMISER  # no solution can change it
        tally.least += sum(each.seconds for each in run) if is_fixed else roofline.least(run)
        tally.calls.add(run[0].call if kind == "module" else run[0])
        tally.shapes.update(filter(None, [next((e.call.shape for e in run if e.call.shape), "")]))
        tally.operators.update(each.name for each in run if each.is_operator)
    listed = [_hotspot(name, tally, modules) for name, tally in tallies.items()]
    busy, launches = (
        sum(each["seconds"] for each in listed),
        sum(e.launches or 1 for e in operations),
    )
    idle = _Tally("idle", None, max(0, wall - busy), calls=set(range(launches)))
    listed.append(_hotspot("the host's gaps between kernels", idle, modules))
    gains, kinds = sum(each["gain"] for each in listed) or 1, defaultdict[str, float](float)
    for each in listed:
        each["share"] = each["gain"] / gains
        kinds[each["kind"]] += each["seconds"]
    return {
        **{"seconds": wall, "before_seconds": 0, "starting_seconds": 0, "span_seconds": wall},
        "kinds": kinds,
        "hotspots": sorted(listed, key=lambda each: -each["gain"])[:_MOST_LISTED],
        "notes": [f"the host waits for a value from the GPU {waits:,} times"] if waits else [],
    }


def _runs(
    operations: list[Operation], modules: dict[str, Any]
) -> Iterator[tuple[str, str, str | None, list[Operation]]]:
    """Each operation is in one run, which has a name, a kind and a module's path."""
    counts = Counter((each.call, each.is_backward) for each in operations)

    def owner(each: Operation) -> object:
        """None for one that is loose: light, and no part of a layer such as a norm."""
        path, own = each.call.path, (each.call, each.is_backward)
        if not each.is_operator:
            return each
        is_layer = path is not None and counts[own] > 1 and not any(modules[path].children())
        return own if path is None or is_layer or each.is_product else None

    for (is_owned, _), group in groupby(operations, lambda each: (owner(each), each.is_backward)):
        run = list(group)
        call = run[0].call
        if not run[0].is_operator:
            yield run[0].name, "kernel", call.path, run
        elif is_owned or len(run) == 1:
            name = call.label if call.path is None else group_of(call.path, modules[""])
            yield name, "kernel" if call.path is None else "module", call.path, run
        else:
            path = _around([each.call for each in run])
            names = list(dict.fromkeys(each.name for each in run))
            said = ", ".join(names[:_MOST_NAMED]) + (", ..." if names[_MOST_NAMED:] else "")
            yield f"{group_of(path, modules[''])}: {said}", "kernel", path, run


def _around(calls: list[Call]) -> str:
    """The smallest module that holds them all."""
    folders = [(each.path or "").replace(".", "/") for each in calls]
    return os.path.commonpath(folders).replace("/", ".")


def _hotspot(name: str, tally: _Tally, modules: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": name,
        "kind": tally.kind,
        "seconds": tally.seconds,
        "gain": max(0, tally.seconds - tally.least),
        "calls": len(tally.calls),
        "bytes": 0,
        "source": None if tally.path is None else _source(tally.path, modules),
        "shapes": [shape for shape, _ in tally.shapes.most_common(3)],
        "operators": [each for each, _ in tally.operators.most_common(_MOST_NAMED)],
    }


def _source(path: str, modules: dict[str, Any]) -> str | None:
    """Its `forward`, or that of the nearest module around it that is not PyTorch's own."""
    code = getattr(inspect.unwrap(modules[path].forward), "__code__", None)
    if path and (not code or f"{os.sep}torch{os.sep}nn{os.sep}" in code.co_filename):
        return _source(path.rpartition(".")[0], modules)
    if not code:
        return None
    file = re.sub(
        r".*/(?:(?:site|dist)-packages|solutions/\w+|[^/]+\.operator)/", "", code.co_filename
    )
    return f"{file}:{code.co_firstlineno}"
