"""The fields of a 128-bit word that a patch may change. They are alike from sm_80 to sm_90."""

from __future__ import annotations

from typing import NamedTuple

Registers = tuple[int, int, int, int]
"""d, a, b and c of a multiply-add whose operands are all registers."""

EXIT = (0x000FEA0003800000_000000000000794D).to_bytes(16, "little")

_REGISTER_BITS = (16, 24, 32, 64)
_STAYS_BIT, _REUSE_BIT = 109, 122  # the first is clear for a yield
_OF_THE_SLOT = 15 << 105 | 63 << 116  # the stall count, and the scoreboards to wait for


class Fields(NamedTuple):
    """`reuse` has a bit for each of a, b and c. With no `registers`, they stay as they are."""

    registers: Registers | None
    reuse: int
    yields: bool


def fields_of(word: bytes, with_registers: bool) -> Fields:
    bits = int.from_bytes(word, "little")
    d, a, b, c = (bits >> at & 255 for at in _REGISTER_BITS)
    registers = (d, a, b, c) if with_registers else None
    return Fields(registers, bits >> _REUSE_BIT & 7, not bits >> _STAYS_BIT & 1)


def placed(word: bytes, slot: bytes, fields: Fields) -> bytes:
    """`word` with these fields, in the place of `slot`, whose stall count and waits it takes."""
    bits = int.from_bytes(word, "little") & ~(_OF_THE_SLOT | 7 << _REUSE_BIT | 1 << _STAYS_BIT)
    bits |= int.from_bytes(slot, "little") & _OF_THE_SLOT
    bits |= fields.reuse << _REUSE_BIT | (not fields.yields) << _STAYS_BIT
    for at, register in zip(_REGISTER_BITS, fields.registers or (), strict=False):
        bits = bits & ~(255 << at) | register << at
    return bits.to_bytes(len(word), "little")
