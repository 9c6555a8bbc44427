"""Moves sums that live only between two multiply-adds to the other bank, where that helps."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from autocuda.binary.rewrite.draft import Draft
from autocuda.binary.rewrite.flags import reuse_flags, yield_flags
from autocuda.binary.sass.operands import GENERAL, UR

_STACK_POINTER = 1
_NEAR = 6  # slots on each side, over which a change is judged


@dataclass
class _Value:
    """What a register holds from one write to the next. `free` means that it could be elsewhere."""

    register: int
    written: int
    free: bool
    held: bool = False  # whether the register must be left alone until its next write
    reads: list[int] = field(default_factory=list)

    def span(self, until: int | None = None) -> int:
        return _moments(self.written, max(self.reads, default=0) if until is None else until)


def _moments(first: int, last: int) -> int:
    """Those between two slots, as a set. The first of all is the block's start."""
    return (1 << last + 1) - (1 << max(0, first + 1))


def rename(draft: Draft, window: int) -> Draft:
    if draft.site.width > 1:  # a pair has one register in each bank
        return draft
    busy, sums = _lifetimes(draft)
    registers, loads = dict(draft.registers), _Loads(draft, window)
    for _ in range(3):  # one move makes room for another
        for slot, value in sums.items():
            if not loads.gains_by_flipping(slot, value.register & 1):
                continue
            old, span = value.register, value.span()
            new = next((r for r in busy if (r ^ old) & 1 and not busy[r] & span), None)
            if new is not None:
                busy[old], busy[new], value.register = busy[old] & ~span, busy[new] | span, new
                loads.flip(slot, old & 1)
                source, sink = draft.order[value.written], draft.order[slot]
                registers[source] = new, *registers[source][1:]
                registers[sink] = *registers[sink][:3], new
    return draft.with_(draft.order, registers)


def _lifetimes(draft: Draft) -> tuple[dict[int, int], dict[int, _Value]]:
    """When each register is taken; and the free values, by the slot that adds to each."""
    site, end, border = draft.site, len(draft.order), draft.site.border
    used = site.live_in
    for each in site.code:
        used |= each.op.reads | each.op.writes
    busy: dict[int, int] = defaultdict(int)
    values, sums = {}, {}
    for register in range((used & GENERAL).bit_length()):
        unsafe = (border.arriving | border.leaving | border.recent) >> register & 1
        values[register] = _Value(register, -1, free=False, held=bool(unsafe))

    def close(value: _Value, until: int) -> None:
        unread = value.written >= 0 and not value.reads
        busy[value.register] |= value.span(until if value.held or unread else None)
        if value.free and not value.held and len(value.reads) == 1:
            sums[value.reads[0]] = value

    for slot, index in enumerate(draft.order):
        plain, (reads, writes) = index in draft.registers, draft.touches(index)
        for place, register in enumerate(reads):
            if register < UR:
                value = values[register]
                value.reads.append(slot)
                value.free &= plain and place == 2
                value.held |= not plain
        for register in (register for register in writes if register < UR):
            close(values[register], slot)
            values[register] = _Value(register, slot, free=plain)
            if not plain:  # it may not follow a multiply-add's read at once
                busy[register] |= _moments(slot - site.distances.operands, slot)
    for register, value in values.items():
        value.held |= bool(border.live >> register & 1)
        close(value, end)
        busy[register] |= _moments(end - site.distances.operands, end)
    busy.pop(_STACK_POINTER, None)
    return dict(busy), dict(sorted(sums.items()))


class _Loads:
    """How many reads each slot asks of the even and the odd bank."""

    def __init__(self, draft: Draft, window: int) -> None:
        self._window, self._controls = window, draft.site.controls
        self._reads = [[0, 0] for _ in draft.order]
        flags, kept = reuse_flags(draft, yield_flags(draft, 0)), set[tuple[int, int]]()
        for slot, index in enumerate(draft.order):
            for place, register in enumerate(draft.registers.get(index, (0,))[1:]):
                self._reads[slot][register & 1] += (place, register) not in kept
                (kept.add if flags[slot] >> place & 1 else kept.discard)((place, register))

    def flip(self, slot: int, bank: int) -> None:
        self._reads[slot][bank] -= 1
        self._reads[slot][1 - bank] += 1

    def gains_by_flipping(self, slot: int, bank: int) -> bool:
        if not (before := self._stalls(slot)):
            return False
        self.flip(slot, bank)
        after = self._stalls(slot)
        self.flip(slot, 1 - bank)
        return after < before

    def _stalls(self, near: int) -> int:
        even = odd = total = 0
        for slot in range(max(0, near - _NEAR), min(len(self._reads), near + _NEAR)):
            even, odd = even + self._reads[slot][0], odd + self._reads[slot][1]
            stall = max(0, even - self._window, odd - self._window)
            passed = stall + self._controls[slot].stall
            even, odd, total = max(0, even - passed), max(0, odd - passed), total + stall
        return total
