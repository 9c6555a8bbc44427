"""Orders a block's multiply-adds, and their factors, so that the register banks keep up.

It is a beam search, a slot at a time, under the model of schedule/banks.py. What is not yet placed
always fits in its old order, so no branch of the search is a dead end.
"""

from __future__ import annotations

import random
from bisect import bisect_right
from collections.abc import Iterator
from heapq import nsmallest
from operator import itemgetter
from typing import NamedTuple

from autocuda.binary.rewrite.bounds import Bounds
from autocuda.binary.rewrite.draft import Draft

Cache = tuple[int, int, int, int]  # what slot a holds of the even and the odd bank, then slot b
Trail = tuple[int, bool, "Trail | None"]  # the last one placed, whether swapped, and those before

_EMPTY: Cache = (-1, -1, -1, -1)
_AHEAD = 96  # how many of those left are looked at
_COLD = 4  # and how many that reuse nothing are tried
_STALL, _BACKLOG = 8.0, 0.4  # in the cost of one read


class Aim(NamedTuple):
    """`window` is the clocks that an instruction has for its reads; under 3 leaves some spare."""

    window: int = 3
    past_waits: bool = False  # whether the cache is expected to outlast a wait
    writes: float = 0.0  # the cost of writing the same bank as the last did
    beam: int = 8
    seed: int = 0


class _State(NamedTuple):
    cost: float
    even: int  # the reads that each bank still owes
    odd: int
    cache: Cache
    left: tuple[int, ...]  # the first of those not yet placed
    done: int
    recent: tuple[tuple[int, int], ...]  # one that must wait, and until when
    wrote: int
    path: Trail | None


def reorder(draft: Draft, aim: Aim) -> Draft:
    search = _Search(draft, aim)
    order, registers, path = list(draft.order), dict(draft.registers), search.run()
    for slot in reversed(search.slots):
        assert path
        number, swapped, path = path
        order[slot] = index = search.indices[number]
        if swapped:
            d, a, b, c = registers[index]
            registers[index] = d, b, a, c
    return draft.with_(order, registers)


class _Search:
    """Here a multiply-add is known by its number among the block's."""

    def __init__(self, draft: Draft, aim: Aim) -> None:
        self._draft, self._site, self._aim = draft, draft.site, aim
        site, bounds = draft.site, Bounds(draft)
        self.slots = [slot for slot, index in enumerate(draft.order) if index in draft.registers]
        self.indices = [draft.order[slot] for slot in self.slots]
        numbers = {index: number for number, index in enumerate(self.indices)}
        self._registers = [draft.registers[index] for index in self.indices]
        self._swaps = [site.can_swap(index) for index in self.indices]
        self._kinds = [site.kind(index) for index in self.indices]
        self._earliest = [bounds.earliest[index] for index in self.indices]
        latest = [bounds.latest[index] for index in self.indices]
        self._needs = [0] * len(self.slots)
        self._feeds: list[list[tuple[int, int]]] = [[] for _ in self.slots]
        for number, index in enumerate(self.indices):
            for before, cycles in bounds.after[index].items():
                other, slot = numbers[before], self.slots[number]
                self._needs[number] |= 1 << other
                if cycles or self._kinds[other] != self._kinds[number]:
                    self._feeds[other].append((number, cycles))
                    last = bisect_right(site.times, site.times[slot] - cycles) - 1
                    latest[other] = min(latest[other], last, slot - 1)
        # In the slots of its own kind, the last that each may take.
        own: list[list[int]] = [[], []]
        for slot, kind in zip(self.slots, self._kinds, strict=True):
            own[kind].append(slot)
        self._last = [bisect_right(own[k], s) - 1 for k, s in zip(self._kinds, latest, strict=True)]
        rng = random.Random(aim.seed)
        self._noise = [rng.random() * 0.3 * bool(aim.seed) for _ in self.slots]

    def run(self) -> Trail | None:
        count, site, taken = len(self.slots), self._site, [0, 0]
        states = [_State(0.0, 0, 0, _EMPTY, tuple(range(min(_AHEAD, count))), 0, (), -1, None)]
        for turn, slot in enumerate(self.slots):
            before, kind = self.slots[turn - 1] if turn else -1, self._kinds[turn]
            passed = site.times[slot] - site.times[max(before, 0)]
            emptied = self._empties(before, slot)
            options = [
                option
                for state in states
                for option in self._options(state, slot, kind, taken[kind], passed, emptied)
            ]
            taken[kind] += 1
            more = (turn + _AHEAD,) if turn + _AHEAD < count else ()
            states = self._best(options, site.times[slot], more)
        return states[0].path

    def _empties(self, before: int, slot: int) -> bool:
        """Whether the cache is lost between two multiply-adds."""
        site, order = self._site, self._draft.order
        if not self._aim.past_waits and any(site.waits[before + 1 : slot + 1]):
            return True
        return any(
            site.timed[order[at]] or site.controls[at].yields for at in range(before + 1, slot)
        )

    def _options(
        self, state: _State, slot: int, kind: bool, rank: int, passed: int, emptied: bool
    ) -> Iterator[tuple[float, float, int, int, Cache, int, bool, _State]]:
        aim, wide, now = self._aim, self._site.width == 2, self._site.times[slot]
        cache = _EMPTY if emptied else state.cache
        owed_even, owed_odd = max(0, state.even - passed), max(0, state.odd - passed)
        blocked, missing = [number for number, until in state.recent if until > now], ~state.done
        cold, window = _COLD * (4 if emptied else 1), aim.window
        for number in state.left:
            if self._kinds[number] != kind:
                continue
            d, a, b, c = self._registers[number]
            warm = a in cache or b in cache
            if (
                (warm or cold > 0)
                and self._earliest[number] <= slot
                and not self._needs[number] & missing
                and number not in blocked
            ):
                cold -= not warm
                for swapped in (False, True) if self._swaps[number] else (False,):
                    first, second = (b, a) if swapped else (a, b)
                    reads, odd = 1, c & 1
                    if cache[first & 1] != first:
                        reads, odd = 2, odd + (first & 1)
                    if cache[2 + (second & 1)] != second:
                        reads, odd = reads + 1, odd + (second & 1)
                    even, odd = (reads, reads) if wide else (reads - odd, odd)
                    even, odd = even + owed_even, odd + owed_odd
                    stall = max(0, even - window, odd - window)
                    cost = state.cost + reads + _STALL * stall + aim.writes * (d & 1 == state.wrote)
                    even, odd = max(0, even - stall), max(0, odd - stall)
                    score = cost + _BACKLOG * max(even, odd) + self._noise[number] + number * 1e-3
                    yield score, cost, even, odd, cache, number, swapped, state
            if self._last[number] <= rank:  # it cannot be put off
                return
            rank += 1

    def _best(
        self,
        options: list[tuple[float, float, int, int, Cache, int, bool, _State]],
        now: int,
        more: tuple[int, ...],
    ) -> list[_State]:
        found: dict[tuple[int, Cache], _State] = {}
        for option in nsmallest(4 * self._aim.beam, options, key=itemgetter(0)):
            _, cost, even, odd, before, number, swapped, state = option
            d, a, b, _ = self._registers[number]
            a, b = (b, a) if swapped else (a, b)
            held = list(before)
            held[a & 1], held[2 + (b & 1)] = a, b
            a0, a1, b0, b1 = (-1 if each == d else each for each in held)
            done = state.done | 1 << number
            if (key := (done, (a0, a1, b0, b1))) in found:
                continue
            at = state.left.index(number)
            left = state.left[:at] + state.left[at + 1 :] + more
            recent = tuple(each for each in state.recent if each[1] > now)
            recent += tuple((fed, now + cycles) for fed, cycles in self._feeds[number])
            path = number, swapped, state.path
            found[key] = _State(cost, even, odd, key[1], left, done, recent, d & 1, path)
            if len(found) == self._aim.beam:
                break
        return list(found.values())
