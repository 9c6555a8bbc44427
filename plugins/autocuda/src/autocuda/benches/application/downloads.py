"""Holds what a version brings back from the GPU to the original's, however it is copied.

Each of the original's downloads must be found among the candidate's, by its values. It may come
in parts, or as part of a larger one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from autocuda.benches.application.arrays import ExpectedArray
from autocuda.benches.application.memory import ExpectedMemory
from autocuda.trace.copies import Download, joined
from autocuda.trace.elements import FLOAT32, FLOAT64, Array, Element

_MOST_SLICES = 64
_LEAST_ARRAY = 256  # bytes
_FOLDS: tuple[np.ufunc, ...] = (np.add, np.maximum, np.minimum)


def is_passing(download: Download) -> bool:
    """It comes again and again, and either the GPU's work goes on after it, or it is a flag."""
    is_flag = download.data.size <= 8 and not download.element().epsilon
    return download.times > 2 and (download.is_followed or is_flag)


def is_partial(download: Download) -> bool:
    """It may hold one result from each block, which another launch shape would change."""
    return 1 < download.blocks == download.data.size // download.element().size


def by_call(downloads: list[Download]) -> list[Download]:
    return [each for each, _ in joined(downloads, lambda each: each.site)]


@dataclass
class _Expected:
    name: str
    memory: ExpectedMemory
    totals: Sequence[tuple[np.ufunc, ExpectedArray]] = ()  # which may stand for it
    times: int = 1


@dataclass(eq=False)
class _Block:
    """Downloads that lie end to end in the host's memory."""

    data: Array
    starts: list[int]
    declared: Element | None
    used: list[range] = field(default_factory=list)

    def places(self, size: int) -> Iterator[range]:
        starts = [*self.starts, *(each.stop for each in self.used), self.data.size - size]
        if (
            size >= _LEAST_ARRAY or self.data.size <= 4096
        ):  # or a lone value would be found by chance
            starts += range(0, self.data.size, size)[:_MOST_SLICES]
        for start in dict.fromkeys(starts):
            fits = 0 <= start <= self.data.size - size
            if fits and all(u.stop <= start or start + size <= u.start for u in self.used):
                yield range(start, start + size)


class ExpectedDownloads:
    """`felt` are the calls whose every value shows in other results, so that they may change."""

    def __init__(
        self, downloads: list[Download], others: Sequence[list[Download]], felt: Collection[str]
    ) -> None:
        self._expected: list[_Expected] = []
        self._earlier: list[_Expected] = []
        self.unrepeatable = 0  # how many are no evidence, as the original's runs disagree
        own, theirs = by_call(downloads), [_by_size(by_call(other)) for other in others]
        may_go = [each.site in felt and is_passing(each) for each in own]
        for number, download in enumerate(own):
            twins = [same.pop(0) for each in theirs if (same := each[download.data.size])]
            name = f"download {number + 1} of the original"
            name += f", from {download.origin}" if download.origin else ""
            if len(twins) < len(others):
                self.unrepeatable += 1
                continue
            if earlier := _learn_earlier(name, download, twins):
                self._earlier.append(earlier)
            if not may_go[number] or (all(may_go) and not download.is_followed):
                may_regroup = download.site in felt and is_partial(download)
                self._expected.append(_learn(name, download, twins, may_regroup))
                self.unrepeatable += not self._expected[-1].memory.is_evidence

    def __len__(self) -> int:
        return len(self._expected)

    def precision(self) -> tuple[float, float] | None:
        """The epsilon of the coarsest floats, and the largest of their typical sizes."""
        floats = [
            (e, a) for each in self._expected for e, a in each.memory.arrays.items() if e.epsilon
        ]
        floats = [(element, array) for element, array in floats if not element.is_guess] or floats
        epsilons, sizes = [e.epsilon for e, _ in floats], [array.typical for _, array in floats]
        return (max(epsilons), max(sizes)) if floats else None

    def mismatch(self, downloads: list[Download]) -> str | None:
        own = by_call(downloads)
        runs = joined(own, lambda _: None)
        blocks = [_Block(whole.data, starts, whole.declared) for whole, starts in runs]
        for expected in sorted(self._expected, key=lambda each: not each.memory.is_evidence):
            if why := _find(expected, blocks):
                return f"{expected.name} ({expected.memory}), {why}"
        for expected in self._earlier:
            if why := _earlier_mismatch(expected, own, self._earlier):
                return f"{expected.name}, differs before its last time: {why}"
        return None


def _by_size(downloads: list[Download]) -> dict[int, list[Download]]:
    found = defaultdict(list)
    for each in downloads:
        found[each.data.size].append(each)
    return found


def _declared(download: Download) -> Element | None:
    return download.declared if download.element() is download.declared else None


def _learn(name: str, download: Download, twins: list[Download], may_regroup: bool) -> _Expected:
    memory = ExpectedMemory(download.data, [each.data for each in twins], _declared(download))
    element, totals = download.element(), []
    for fold in _FOLDS if may_regroup else ():
        own, *theirs = (_total(fold, element.values(each.data)) for each in (download, *twins))
        totals.append((fold, ExpectedArray(own, theirs, element.epsilon)))
    return _Expected(name, memory, totals)


def _learn_earlier(name: str, download: Download, twins: list[Download]) -> _Expected | None:
    """A few bytes may be a flag, and partial results may be grouped otherwise."""
    if download.earlier is None or download.data.size < _LEAST_ARRAY or is_partial(download):
        return None
    theirs = [t.earlier for t in twins if t.times == download.times and t.earlier is not None]
    if [each.size for each in theirs] != [download.earlier.size] * len(twins):
        return None
    memory = ExpectedMemory(download.earlier, theirs, _declared(download))
    return _Expected(name, memory, times=download.times)


def _earlier_mismatch(
    expected: _Expected, downloads: list[Download], every: list[_Expected]
) -> str | None:
    """A version that fills as many such places, as often, must fill them as the original did."""
    shape = expected.times, expected.memory.size
    alike = [
        d.earlier for d in downloads if d.earlier is not None and (d.times, d.earlier.size) == shape
    ]
    if len(alike) != sum((each.times, each.memory.size) == shape for each in every):
        return None
    reasons = [expected.memory.mismatch(each) for each in alike]
    return reasons[0] if all(reasons) else None


def _total(fold: np.ufunc, values: Array) -> Array:
    wide = float if values.dtype.kind == "f" else np.int64
    with np.errstate(all="ignore"):  # the values may be of another type
        return np.array([fold.reduce(values.astype(wide))])


def _find(expected: _Expected, blocks: list[_Block]) -> str | None:
    """Marks where it is as used, or says why it is nowhere."""
    reasons, size = [], expected.memory.size
    # The likeliest come first: those of the same size, and then in the order of arrival.
    for exact in (True, False):
        for block in (each for each in blocks if (each.data.size == size) == exact):
            for place in block.places(size):
                if not (why := expected.memory.mismatch(block.data[place.start : place.stop])):
                    block.used.append(place)
                    if exact:
                        blocks.remove(block)
                    return None
                is_a_download = exact or (place.start in block.starts and len(block.starts) > 1)
                reasons += [why] if is_a_download else []
    for block in (each for each in blocks if expected.totals and not each.used):
        if _has_the_same_total(expected, block):
            blocks.remove(block)
            return None
    if reasons:
        return f"differs: {reasons[0]}"
    if expected.totals:
        return "is missing, and no other download has its sum or its largest or smallest value"
    return "is missing; each result must come back to the host, with its values in the same order"


def _has_the_same_total(expected: _Expected, block: _Block) -> bool:
    """Of as many values only the sum counts, as most faults would leave the largest alone."""
    own = next(iter(expected.memory.arrays))
    totals = expected.totals[:1] if block.data.size == expected.memory.size else expected.totals
    types = (FLOAT32, FLOAT64) if own.epsilon else (own, block.declared or own)
    return any(
        not total.mismatch(_total(fold, element.values(block.data)))
        for element in types
        if not block.data.size % element.size
        for fold, total in totals
    )
