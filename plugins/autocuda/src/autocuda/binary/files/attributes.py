"""The records of a cubin's `.nv.info` sections, numbered as `cuobjdump -elf` names them."""

import struct

from autocuda.binary.files import Damaged

MAX_THREADS = 0x05
PARAM_CBANK = 0x0A
REQNTID = 0x10
FRAME_SIZE = 0x11
MIN_STACK_SIZE = 0x12
KPARAM_INFO = 0x17
MAXREG_COUNT = 0x1B
REGCOUNT = 0x2F
INDIRECT_BRANCH_TARGETS = 0x34
CUDA_API_VERSION = 0x37
CTA_PER_CLUSTER = 0x3D
KPARAM_INFO_V2 = 0x45
VRC_CTA_INIT_COUNT = 0x4A
NUM_BARRIERS = 0x4C
ANNOTATIONS = 0x55

_HEADER = struct.Struct("<BBH")
_SIZED = 4  # the format whose header is followed by data; the others hold a number in the header


class Attributes:
    """Each record is a tuple of 32-bit words. Raises Damaged."""

    def __init__(self, data: bytes) -> None:
        self._records: dict[int, list[tuple[int, ...]]] = {}
        at = 0
        try:
            while at < len(data):
                form, attribute, value = _HEADER.unpack_from(data, at)
                at += _HEADER.size
                words = (value,)
                if form == _SIZED:
                    words, at = struct.unpack_from(f"<{value // 4}I", data, at), at + value
                self._records.setdefault(attribute, []).append(words)
        except struct.error:
            raise Damaged("a kernel's attributes are cut short") from None

    def all(self, attribute: int, words: int = 0) -> list[tuple[int, ...]]:
        """The attribute's records, each of which must have at least this many words."""
        records = self._records.get(attribute, [])
        if any(len(record) < words for record in records):
            raise Damaged(f"a kernel's attribute {attribute:#x} is cut short")
        return records

    def words(self) -> set[int]:
        return {word for records in self._records.values() for each in records for word in each}

    def number(self, attribute: int) -> int | None:
        return next((record[0] for record in self.all(attribute, 1)), None)

    def shape(self, attribute: int) -> tuple[int, int, int] | None:
        return next(((x, y, z) for x, y, z, *_ in self.all(attribute, 3)), None)

    def by_symbol(self, attribute: int) -> dict[int, int]:
        return {record[0]: record[1] for record in self.all(attribute, 2)}
