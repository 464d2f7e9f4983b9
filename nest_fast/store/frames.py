"""A compressed segment: zstd frames of whole lines, then a table of them in a frame that `zstd -d` skips."""

from __future__ import annotations

import os
from collections.abc import Iterable
from struct import Struct
from typing import NamedTuple
from zlib import crc32

from ..io.files import write_all

FRAME_BYTES = 256 << 10  # of lines. Larger frames are 1% smaller, and a lookup unpacks a whole one.
SKIPPABLE = Struct("<II")  # the magic number, and the bytes that follow
SKIPPABLE_MAGIC = 0x184D2A5B
ENTRY = Struct("<QQQ")
FOOT = Struct("<II8s")  # the count of entries, their checksum, and the format
FORMAT = b"nestfrm1"


class Frames(NamedTuple):
    """Where each frame begins. The positions have one more entry, for the end."""

    offsets: tuple[int, ...]
    unpacked: tuple[int, ...]
    packed: tuple[int, ...]


def write_frames(descriptor: int, pieces: Iterable[tuple[int, bytes]]) -> None:
    """Each piece is the offset of its first line, and its lines."""
    from ..io.zstd import LEVEL, zstd

    option = zstd.CompressionParameter
    compressor = zstd.ZstdCompressor(options={option.compression_level: LEVEL, option.checksum_flag: 1})
    table, unpacked, packed = bytearray(), 0, 0
    for offset, lines in pieces:
        frame = compressor.compress(lines, compressor.FLUSH_FRAME)
        write_all(descriptor, frame)
        table += ENTRY.pack(offset, unpacked, packed)
        unpacked, packed = unpacked + len(lines), packed + len(frame)
    table += ENTRY.pack(0, unpacked, packed)
    table += FOOT.pack(len(table) // ENTRY.size, crc32(table), FORMAT)
    write_all(descriptor, SKIPPABLE.pack(SKIPPABLE_MAGIC, len(table)) + table)


def read_frames(descriptor: int) -> Frames | None:
    """None if the file has no sound table, as when another program compressed it."""
    end = os.fstat(descriptor).st_size - FOOT.size
    if end < 0:
        return None
    count, checksum, format_ = FOOT.unpack(os.pread(descriptor, FOOT.size, end))
    start = end - count * ENTRY.size
    if (
        format_ != FORMAT
        or count < 2
        or start < 0
        or crc32(table := os.pread(descriptor, end - start, start)) != checksum
    ):
        return None
    offsets, unpacked, packed = zip(*ENTRY.iter_unpack(table), strict=True)
    return Frames(offsets[:-1], unpacked, packed) if packed[-1] == start - SKIPPABLE.size else None
