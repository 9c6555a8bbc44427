"""Issues shared loads sooner, so that their results have longer to arrive."""

from __future__ import annotations

from autocuda.binary.rewrite.bounds import Bounds
from autocuda.binary.rewrite.draft import Draft


def hoist(draft: Draft, most: int) -> Draft:
    """Each by up to `most` slots. The multiply-adds that it passes all move one slot down."""
    site, bounds, order = draft.site, Bounds(draft), list(draft.order)
    feeds: dict[int, list[tuple[int, int]]] = {index: [] for index in draft.registers}
    for index, sources in bounds.after.items():
        for source, cycles in sources.items():
            feeds[source].append((index, cycles))
    slots = {index: slot for slot, index in enumerate(order)}

    def is_clear(load: int, slot: int) -> bool:
        """Of the multiply-adds before that slot, which earlier loads may have pushed down."""
        address, result = map(set, draft.touches(load))
        for before in range(slot, -1, -1):
            if (cycles := site.times[slot] - site.times[before]) >= site.distances.result:
                break
            reads, writes = draft.touches(order[before])
            late = cycles < site.distances.operands and not result.isdisjoint(reads)
            if late or not address.isdisjoint(writes):
                return False
        return True

    def can_pass(load: int, slot: int) -> bool:
        passed, control = order[slot - 1], site.controls[load]
        own = sum(1 << b for b in {control.write_barrier, control.read_barrier} if b is not None)
        return (
            slot > max(1, bounds.earliest[load])
            and passed in draft.registers
            and order[slot - 2] in draft.registers
            and not site.kind(passed)
            and not site.controls[slot].wait & own  # it would then wait for this load too
            and not site.controls[slot - 1].wait & own
            and bounds.latest[passed] >= slot
            and is_clear(load, slot - 1)
            and all(
                site.times[slots[fed]] - site.times[slot] >= cycles for fed, cycles in feeds[passed]
            )
        )

    for start, load in enumerate(draft.order):
        if site.code[load].op.opcode == "LDS" and load not in site.pinned:
            slot = start
            while slot > start - most and can_pass(load, slot):
                order[slot], order[slot - 1] = order[slot - 1], load
                slots[order[slot]], slot = slot, slot - 1
    return draft.with_(order)
