"""How far each instruction of a draft may move."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import NamedTuple

from autocuda.binary.proof.rules import FENCE_CYCLES, FENCES, LOADS, LONGEST
from autocuda.binary.rewrite.draft import Draft
from autocuda.binary.sass.operands import members


class _Use(NamedTuple):
    """By an instruction that stays where it is, or by what ran before the block."""

    slot: int
    wrote: bool
    timed: bool
    together: bool = False  # a load's results


class Bounds:
    """`earliest` and `latest` are slots. `after` has the multiply-adds that each must follow, with
    the cycles between them. A shared load has only an `earliest`, and passes only multiply-adds.
    """

    def __init__(self, draft: Draft) -> None:
        self._draft, self._site = draft, draft.site
        self.earliest = dict.fromkeys(draft.order, 0)
        self.latest = dict.fromkeys(draft.registers, len(draft.order) - 1)
        self.after: dict[int, dict[int, int]] = {index: {} for index in draft.registers}
        self._uses: dict[int, list[_Use]] = defaultdict(list)
        self._readable: dict[int, int] = defaultdict(int)  # from which slot
        self._writable: dict[int, int] = defaultdict(int)
        self._writer: dict[int, int] = {}  # the slot of the multiply-add that wrote it last
        self._readers: dict[int, list[int]] = defaultdict(list)  # and of those that read it since
        self._arrived: dict[int, int] = {}  # for the load in each slot
        self._reached: dict[int, dict[bool, int]] = defaultdict(dict)  # from which slot, by pipe

        border = self._site.border
        self._made = dict.fromkeys(members(border.recent), 0)  # the slot of another, timed writer
        self._fence = 0 if border.fenced else None  # the slot of the last
        for registers, use in (
            (border.recent, _Use(0, wrote=True, timed=True)),
            (border.arriving, _Use(0, wrote=True, timed=False)),
            (border.leaving, _Use(0, wrote=False, timed=False)),
        ):
            for register in members(registers):
                self._uses[register].append(use)
        for slot, index in enumerate(draft.order):
            (self._multiply_add if index in draft.registers else self._other)(slot, index)
        end, distances = len(draft.order), self._site.distances
        for register, slot in self._writer.items():
            if border.live >> register & 1 or not self._readers[register]:
                self._precede(slot, end, distances.result)
        for slot in {slot for slots in self._readers.values() for slot in slots}:
            self._precede(slot, end, distances.operands)

    def _multiply_add(self, slot: int, index: int) -> None:
        order, times, after = self._draft.order, self._site.times, self.after[index]
        reads, writes = self._draft.touches(index)
        for register in reads:
            self._settle(slot, register, writes=False)
            self.earliest[index] = max(self.earliest[index], self._readable[register])
            if register in self._made:  # the first reader on each pipe shows from when any may
                bound = self._behind(self._made[register], slot, LONGEST)
                bound = self._reached[register].setdefault(self._site.kind(index), bound)
                self.earliest[index] = max(self.earliest[index], bound)
            if (source := self._writer.get(register)) is not None:
                after[order[source]] = min(times[slot] - times[source], self._site.distances.chain)
            self._readers[register].append(slot)
        for register in writes:
            self._settle(slot, register, writes=True)
            self.earliest[index] = max(self.earliest[index], self._writable[register])
            for earlier in (*self._readers.pop(register, ()), self._writer.get(register, slot)):
                if earlier != slot:
                    after.setdefault(order[earlier], 0)
            self._writer[register] = slot
            self._made.pop(register, None)

    def _other(self, slot: int, index: int) -> None:
        site, (reads, writes) = self._site, self._draft.touches(index)
        op, bounds = site.code[index].op, [0]
        for register in (*reads, *writes):
            is_written = register in writes
            uses = [use for use in self._uses[register] if is_written or use.wrote]
            bounds += [self._clear_of(use, slot) for use in uses]
            bounds.append((self._writable if is_written else self._readable)[register])
            source, readers = self._writer.get(register), self._readers[register]
            if source is not None and (register in reads or not readers):
                self._precede(source, slot, site.distances.result)
                bounds.append(self._behind(source, slot, site.distances.result))
            for reader in readers if is_written else ():
                self._precede(reader, slot, site.distances.operands)
                bounds.append(self._behind(reader, slot, site.distances.operands))
        bounds += [self._behind(self._made[r], slot, LONGEST) for r in reads if r in self._made]
        if self._fence is not None:
            bounds.append(self._behind(self._fence, slot, FENCE_CYCLES))
        self.earliest[index] = max(bounds)
        if op.opcode in FENCES:
            self._fence = slot
        for register in reads:
            self._uses[register].append(_Use(slot, False, site.timed[index]))
        for register in writes:
            if not op.guard:
                self._uses[register], self._readers[register] = [], []
                self._writer.pop(register, None)
                self._made.pop(register, None)
            if site.timed[index]:
                self._made[register], self._reached[register] = slot, {}
            self._uses[register].append(_Use(slot, True, site.timed[index], op.opcode in LOADS))
            self._readable[register] = self._writable[register] = slot + 1

    def _settle(self, slot: int, register: int, writes: bool) -> None:
        """The first multiply-add to touch a register shows from when any may."""
        if not (uses := self._uses[register]):
            return
        for use in uses:
            if writes or use.wrote:
                bound = self._clear_of(use, slot)
                if use.together:
                    bound = self._arrived.setdefault(use.slot, bound)
                self._writable[register] = max(self._writable[register], bound)
                if use.wrote:
                    self._readable[register] = max(self._readable[register], bound)
        self._uses[register] = [] if writes else [use for use in uses if not use.wrote]

    def _clear_of(self, use: _Use, slot: int) -> int:
        bound, waits = self._behind(use.slot, slot, LONGEST), self._site.waits
        if use.timed:
            return bound
        return next((at for at in range(slot, bound, -1) if waits[at]), bound)

    def _behind(self, first: int, slot: int, cycles: int) -> int:
        """The first slot that is so many cycles after `first`, or else `slot`."""
        times = self._site.times
        return min(slot, bisect_left(times, times[first] + cycles))

    def _precede(self, slot: int, other: int, cycles: int) -> None:
        times, index = self._site.times, self._draft.order[slot]
        last = max(slot, bisect_right(times, times[other] - cycles) - 1)
        self.latest[index] = min(self.latest[index], last)
