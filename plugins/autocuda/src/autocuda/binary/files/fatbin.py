"""Fatbins: the containers in which host files carry a cubin or PTX for each architecture."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from autocuda.binary.files import Buffer, Damaged

MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"  # with the version, 1, and the header's size, 16
PTX, CUBIN = 1, 2
MOST_BYTES = 1 << 30

_HEADER = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_PACKED_SIZE, _PACKED_SIZE_AT = struct.Struct("<I"), 16
_LZ4, _ZSTD, _SPECIFIC, _FAMILY = 0x2000, 0x8000, 0x100000, 0x200000


class Entry(NamedTuple):
    kind: int
    arch: str
    flags: int
    offset: int
    size: int
    unpacked_size: int
    header: int = 0  # where that begins
    room: int = 0  # its size with the padding after it


def fatbins(data: Buffer, certain: list[range]) -> Iterator[list[Entry]]:
    """Every fatbin in the bytes, wherever it lies: libraries keep some outside `.nv_fatbin`.

    A broken one is an error if it starts in a `certain` range. Elsewhere the magic number may be
    chance, or a constant in code that reads fatbins.
    """
    for span in certain:
        if span and data[span.start : span.start + len(MAGIC)] != MAGIC:
            raise Damaged(f"there is no fatbin header at byte {span.start:,}")
    start = data.find(MAGIC, 0)
    while start >= 0:
        try:
            entries, end = _read(data, start)
        except Damaged:
            if any(start in span for span in certain):
                raise
            entries, end = [], start + len(MAGIC)
        if entries:
            yield entries
        start = data.find(MAGIC, end)


def _read(data: Buffer, start: int) -> tuple[list[Entry], int]:
    at = start + _HEADER.size
    if at > len(data) or (end := at + _HEADER.unpack_from(data, start)[0]) > len(data):
        raise Damaged(f"the fatbin at byte {start:,} is cut short")
    entries = []
    while at < end:
        if at + _ENTRY.size > end:
            raise Damaged(f"the fatbin entry at byte {at:,} is cut short")
        kind, header, size, packed, arch, flags, unpacked = _ENTRY.unpack_from(data, at)
        if header < _ENTRY.size or at + header + size > end or packed > size:
            raise Damaged(f"the fatbin entry at byte {at:,} does not fit its fatbin")
        suffix = "a" if flags & _SPECIFIC else "f" if flags & _FAMILY else ""
        used = packed if flags & (_LZ4 | _ZSTD) else size
        name = f"sm_{arch}{suffix}"
        entries.append(Entry(kind, name, flags, at + header, used, unpacked, at, size))
        at += header + size
    return entries, end


def unpack(data: Buffer, entry: Entry) -> bytes:
    where = f"the fatbin's {entry.arch} entry at byte {entry.offset:,}"
    if max(entry.size, entry.unpacked_size) > MOST_BYTES:
        raise Damaged(f"{where} claims more than the {MOST_BYTES >> 30} GiB that one may have")
    payload = data[entry.offset : entry.offset + entry.size]
    if not entry.flags & (_LZ4 | _ZSTD):
        return payload
    inflate = _from_zstd if entry.flags & _ZSTD else _from_lz4
    unpacked = inflate(payload, entry.unpacked_size)
    if unpacked is None or len(unpacked) != entry.unpacked_size:
        raise Damaged(f"{where} does not decompress")
    return unpacked


def repack(data: bytearray, entry: Entry, content: bytes) -> bool:
    """Puts content of the same length in an entry's place. False if it compresses too little."""
    payload = content
    if entry.flags & (_LZ4 | _ZSTD):
        payload = _to_zstd(content) if entry.flags & _ZSTD else _to_lz4(content)
        if len(payload) > entry.room:
            return False
        _PACKED_SIZE.pack_into(data, entry.header + _PACKED_SIZE_AT, len(payload))
    data[entry.offset : entry.offset + entry.room] = payload.ljust(entry.room, b"\0")
    return True


def _to_zstd(content: bytes) -> bytes:
    import zstandard

    return zstandard.ZstdCompressor(level=19).compress(content)


def _to_lz4(content: bytes) -> bytes:
    import lz4.block

    return bytes(lz4.block.compress(content, "high_compression", compression=12, store_size=False))


def _from_zstd(payload: bytes, size: int) -> bytes | None:
    import zstandard

    try:  # as a stream, so that a frame cannot ask for more memory than the entry declares
        return zstandard.ZstdDecompressor().stream_reader(payload).read(size + 1)
    except zstandard.ZstdError:
        return None


def _from_lz4(payload: bytes, size: int) -> bytes | None:
    import lz4.block

    try:
        return bytes(lz4.block.decompress(payload, uncompressed_size=size))
    except (lz4.block.LZ4BlockError, ValueError):
        return None
