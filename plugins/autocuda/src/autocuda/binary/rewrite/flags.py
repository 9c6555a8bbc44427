"""The two hints in a word: where the warp yields, and which operands the cache keeps."""

from __future__ import annotations

from autocuda.binary.rewrite.draft import Draft


def yield_flags(draft: Draft, period: int) -> list[bool]:
    """At every `period`th multiply-add, or at none for 0. A long stall must yield."""
    controls = draft.site.controls
    flags, count = [control.yields for control in controls], 0
    for slot, index in enumerate(draft.order):
        if index in draft.registers and 0 < controls[slot].stall < 12:
            count += 1
            flags[slot] = bool(period) and count % period == 0
    return flags


def reuse_flags(draft: Draft, yields: list[bool]) -> list[int]:
    """For each operand that its slot reads next from its bank."""
    flags, width = [0] * len(draft.order), draft.site.width
    last: dict[tuple[int, int], tuple[int, int]] = {}  # by operand and bank: the register, the slot
    for slot, index in enumerate(draft.order):
        for place, register in enumerate(draft.registers.get(index, (0,))[1:]):
            held, since = last.get((place, register & 1), (-1, 0))
            if held == register:
                flags[since] |= 1 << place
            last[place, register & 1] = register, slot
        written = {register & -width for register in draft.touches(index)[1]}
        last = {key: each for key, each in last.items() if each[0] not in written}
        # Another warp, or other arithmetic, takes the cache.
        if yields[slot] or (index not in draft.registers and draft.site.timed[index]):
            last.clear()
    return flags
