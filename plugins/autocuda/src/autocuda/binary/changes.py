"""Pairs the kernels of two builds, and says what changed. None of it needs disassembly."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from typing_extensions import TypedDict

from autocuda.binary.architectures import WARP, architecture, number_of
from autocuda.binary.basis import Basis
from autocuda.binary.facts import Facts, facts_of
from autocuda.binary.files import blaming
from autocuda.binary.files.cubin import Kernel
from autocuda.binary.identity import without_module_ids
from autocuda.binary.launch import Launch
from autocuda.binary.occupancy import Demand

_MOST_GUESSES = 40_000  # pairs of one template's instances that are weighed against each other


class Figures(TypedDict):
    """`register_warps` is how many warps the registers leave room for, whatever the block's size.

    `occupancy` is a fraction of the SM's warps.
    """

    registers: int
    shared_bytes: int
    stack_bytes: int
    spill_store_bytes: int
    spill_load_bytes: int
    instructions: int
    register_warps: int
    blocks_per_sm: int | None
    occupancy: float | None
    occupancy_basis: Basis


class Change(TypedDict):
    """`was` is the old kernel's short name, where that differs. `old` is null if it was added."""

    short_name: str
    was: str | None
    arch: str
    status: Literal["identical", "changed", "added", "removed"]
    old: Figures | None
    new: Figures | None


@dataclass(frozen=True, eq=False)
class Side:
    """A kernel of one build. It does not hold its cubin, so that a library fits in memory."""

    place: int  # among the build's kernels
    facts: Facts
    code: bytes  # a digest
    parameters: tuple[int, ...]  # their sizes

    @cached_property
    def name(self) -> bytes:
        return without_module_ids(self.facts["name"].encode())

    @cached_property
    def words(self) -> list[str]:
        """The template's name, and then its arguments."""
        name, _, arguments = self.facts["short_name"].partition("<")
        return [name, *re.findall(r"[^<>, ][^<>,]*", arguments)]


Pair = tuple[Side | None, Side | None]


def sides_of(kernels: Iterable[Kernel], launch: Launch) -> list[Side]:
    """A kernel that several files define alike counts once."""
    sides: dict[Hashable, Side] = {}
    for place, kernel in enumerate(kernels):
        with blaming(kernel.cubin.origin):
            sizes = tuple(parameter.size for parameter in kernel.parameters)
            side = Side(place, facts_of(kernel, launch), _digest(kernel), sizes)
        sides.setdefault((kernel.arch, side.name, side.code), side)
    return list(sides.values())


def paired(old: list[Side], new: list[Side]) -> list[Pair]:
    """Within an architecture, unless each build has only one. The new build's order is kept."""
    archs = [{side.facts["arch"] for side in sides} for sides in (old, new)]
    alone = all(len(each) == 1 for each in archs)
    partners: dict[Side, Side] = {}
    left = [old, new]
    for key, choose in _LIKENESSES:
        groups: dict[Hashable, tuple[list[Side], list[Side]]] = {}
        for build, sides in enumerate(left):
            for side in sides:
                if (likeness := key(side)) is not None:
                    arch = None if alone else number_of(side.facts["arch"])
                    groups.setdefault((arch, likeness), ([], []))[build].append(side)
        partners |= {now: was for group in groups.values() for was, now in choose(*group)}
        taken = {*partners, *partners.values()}
        left = [[side for side in sides if side not in taken] for sides in left]
    return [*((partners.get(side), side) for side in new), *((side, None) for side in left[0])]


def change_of(old: Side | None, new: Side | None) -> Change:
    named = new or old
    assert named
    change: Change = {
        "short_name": named.facts["short_name"],
        "was": None,
        "arch": named.facts["arch"],
        "status": "added" if new else "removed",
        "old": _figures(old.facts) if old else None,
        "new": _figures(new.facts) if new else None,
    }
    if old and new:
        same = old.code == new.code and change["old"] == change["new"]
        change["status"] = "identical" if same else "changed"
        if old.facts["short_name"] != change["short_name"]:
            change["was"] = old.facts["short_name"]
    return change


def weight(change: Change) -> tuple[bool, ...]:
    """Greater for what a reader should see first: spills, then occupancy, then registers."""
    old, new = change["old"], change["new"]
    if not old or not new:
        return bool(new and new["spill_store_bytes"]), False, False, bool(new)
    return (
        old["spill_store_bytes"] != new["spill_store_bytes"],
        (old["occupancy"], old["register_warps"]) != (new["occupancy"], new["register_warps"]),
        old["registers"] != new["registers"],
        True,
    )


def _digest(kernel: Kernel) -> bytes:
    """Of its instructions, the names that the loader puts in them, and its table of constants."""
    elf = kernel.cubin.elf
    constants = elf.read(elf.named.get(f".nv.constant2.{kernel.name}"))
    names = without_module_ids(repr(kernel.relocated).encode())
    return hashlib.sha256(kernel.code + constants + names).digest()


def _figures(facts: Facts) -> Figures:
    limits = Demand(architecture(facts["arch"]), WARP, facts["registers"]).limits()
    return {
        "registers": facts["registers"],
        "shared_bytes": facts["shared_bytes"],
        "stack_bytes": facts["stack_bytes"],
        "spill_store_bytes": facts["spill_store_bytes"],
        "spill_load_bytes": facts["spill_load_bytes"],
        "instructions": facts["instructions"],
        "register_warps": min(limits["warps"], limits["registers"]),
        "blocks_per_sm": facts["occupancy"]["blocks_per_sm"],
        "occupancy": facts["occupancy"]["fraction"],
        "occupancy_basis": facts["occupancy"]["basis"],
    }


_Chooser = Callable[[list[Side], list[Side]], Iterable[tuple[Side, Side]]]


def _in_order(old: list[Side], new: list[Side]) -> Iterable[tuple[Side, Side]]:
    return zip(old, new, strict=False)


def _if_alone(old: list[Side], new: list[Side]) -> Iterable[tuple[Side, Side]]:
    return _in_order(old, new) if len(old) == len(new) == 1 else ()


def _nearest(old: list[Side], new: list[Side]) -> Iterator[tuple[Side, Side]]:
    """Those with the most arguments in common first. In a tie the earlier, often types, decide."""

    def likeness(pair: tuple[Side, Side]) -> tuple[int, list[bool]]:
        equal = [a == b for a, b in zip(pair[0].words, pair[1].words, strict=False)]
        return sum(equal), equal

    if len(old) * len(new) <= _MOST_GUESSES:
        taken = set[Side]()
        for pair in sorted(((a, b) for a in old for b in new), key=likeness, reverse=True):
            if taken.isdisjoint(pair):
                taken.update(pair)
                yield pair


def _first_argument(side: Side) -> str | None:
    return side.words[1] if len(side.words) > 1 else None


# From the surest to the weakest. Each pairs what those before it have left.
_LIKENESSES: list[tuple[Callable[[Side], Hashable], _Chooser]] = [
    (lambda side: (side.name, side.code), _in_order),
    (lambda side: side.name, _in_order),
    (lambda side: side.facts["short_name"], _in_order),
    (lambda side: (side.words[0], _first_argument(side)), _nearest),
    (lambda side: side.words[0], _nearest),
    (lambda side: side.code, _nearest),
    (_first_argument, _if_alone),
    (lambda side: side.parameters, _if_alone),
]
