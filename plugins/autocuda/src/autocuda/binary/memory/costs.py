"""What a warp's request costs: wavefronts in shared memory, and sectors in global memory.

Each function takes addresses and active lanes with a row for each warp, and prices each row.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autocuda.binary.architectures import WARP
from autocuda.binary.lanes.values import Data, Mask
from autocuda.binary.memory.access import Access

Numbers = NDArray[np.int64]

BANK_BYTES, ROW_BYTES, SECTOR_BYTES = 4, 128, 32

_LANE = np.arange(WARP)


class Costs(NamedTuple):
    actual: Numbers
    ideal: Numbers
    ways: Numbers  # of a bank conflict; 1 for a global request


class Requests(NamedTuple):
    """`others` has a direct copy's addresses on its other side, or -1."""

    addresses: Numbers
    active: Mask
    others: Numbers

    def rows(self, chosen: Mask | slice) -> Requests:
        return Requests(self.addresses[chosen], self.active[chosen], self.others[chosen])


def by_warp(addresses: Data, threads: Mask, others: Data = -1) -> Requests:
    """Only the warps that have an active lane."""
    own, other = (np.broadcast_to(x, threads.shape).reshape(-1, WARP) for x in (addresses, others))
    active = threads.reshape(-1, WARP)
    return Requests(own, active, other).rows(np.asarray(active.any(1)))


def joined(parts: Iterable[Requests]) -> Requests:
    return Requests(*map(np.concatenate, zip(*parts, strict=True)))


def costs(access: Access, requests: Requests) -> Costs:
    addresses, active, others = requests
    direct = access.direct and others[active].min() >= 0
    if access.space == "shared":
        return _landings(requests) if direct else _wavefronts(access, addresses, active)
    needed = _distinct(addresses // access.width, active) * access.width
    sectors = _distinct(addresses // SECTOR_BYTES, active)
    ideal = np.minimum(sectors, -(-needed // SECTOR_BYTES))
    if direct:  # a sector is fetched once for each 32 bytes of shared memory in which it lands
        sectors = _distinct(_pairs(addresses, others), active)
    return Costs(sectors, ideal, np.ones_like(sectors))


def usual_stride(lanes: Numbers, active: Mask) -> int:
    """The commonest distance between neighbouring lanes of one warp, among those that differ."""
    gaps = Counter(gap for gap in np.diff(lanes[active]).tolist() if gap)
    return gaps.most_common(1)[0][0] if gaps else 0


def _distinct(cells: Numbers, active: Mask) -> Numbers:
    ordered = np.sort(np.where(active, cells, -1), axis=1)
    counts: Numbers = (ordered[:, 1:] != ordered[:, :-1]).sum(1) + (ordered[:, 0] >= 0)
    return counts


def _wavefronts(access: Access, addresses: Numbers, active: Mask) -> Costs:
    """A wavefront moves 128 bytes, so wide accesses go by half or quarter warps, and only lanes of
    one such group can conflict. Lanes that read the same word share it.
    """
    unit = min(16, max(BANK_BYTES, access.width))
    banks, cells, warps = ROW_BYTES // unit, addresses // unit, len(addresses)
    group = np.broadcast_to(_LANE // banks, cells.shape)
    if unit > BANK_BYTES and access.kind == "load" and not access.matrix:
        # If all lanes read in pairs, two groups fit in one wavefront.
        paired = _in_pairs(cells, active, 1) | _in_pairs(cells, active, 2)
        group = group >> paired[:, None]
    slots = (np.arange(warps)[:, None] * 4 + group) * banks + cells % banks
    keys = np.sort((slots << 24 | cells)[active])
    fresh = np.concatenate(([True], keys[1:] != keys[:-1]))
    depths = np.bincount(keys[fresh] >> 24, minlength=warps * 4 * banks).reshape(warps, 4, banks)
    ways = depths.max(2)
    return Costs(ways.sum(1), (ways > 0).sum(1), ways.max(1))


def _landings(requests: Requests) -> Costs:
    """For a quarter warp of a direct copy, a wavefront fills one row of 128 bytes from one global
    line, and takes each sector to one place. These rules are inferred from ncu's counts on an H100.
    """
    shared, active, source = (each.reshape(-1, 4, 8) for each in requests)

    def alike(values: Numbers) -> Mask:
        """For each two lanes of a quarter."""
        return np.asarray((values[..., None] == values[..., None, :]) & active[..., None, :])

    def is_first(same: Mask) -> Mask:
        return np.asarray(active & ~np.tril(same, -1).any(-1))

    row = alike(shared // ROW_BYTES) & alike(source // ROW_BYTES)
    sector = alike(source // SECTOR_BYTES)
    landing = is_first(sector & alike(shared // SECTOR_BYTES))
    turns = (row & sector & landing[..., None, :]).sum(-1)
    ways = ((row * turns[..., None, :]).max(-1) * is_first(row)).sum(-1)
    return Costs(ways.sum(1), (ways > 0).sum(1), ways.max(1))


def _pairs(source: Numbers, shared: Numbers) -> Numbers:
    return (source // SECTOR_BYTES & (1 << 40) - 1) << 20 | shared // SECTOR_BYTES


def _in_pairs(cells: Numbers, active: Mask, distance: int) -> Mask:
    partner = _LANE ^ distance
    agreed: Mask = ((cells == cells[:, partner]) | ~active | ~active[:, partner]).all(1)
    return agreed
