"""The side file that says where batches lie, because the log's lines do not.

A batch is noted durably before its first line is written. A log that ends inside a noted batch
was therefore cut there, and never acknowledged.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from struct import Struct
from typing import TYPE_CHECKING
from zlib import crc32

from ..io.files import open_like, sync_file, sync_folder, write_all

if TYPE_CHECKING:
    from ..protocol import Log
    from .files import Files

# First offset, count of tuples, and the checksum of the first line, which ties a note to its own log.
# Sixteen bytes never straddle two sectors.
NOTE = Struct("<QII")


def note_batches(files: Files, log: Log, batches: Iterable[tuple[int, int]], *, sync: bool) -> None:
    notes = b"".join(NOTE.pack(start, stop - start, crc32(log[start].to_json())) for start, stop in batches)
    descriptor = open_like(files.batches, os.O_WRONLY | os.O_CREAT, files.anchor)
    try:
        size = os.fstat(descriptor).st_size
        os.lseek(descriptor, size - size % NOTE.size, os.SEEK_SET)
        write_all(descriptor, notes)
        if sync:
            sync_file(descriptor)
            if not size:
                sync_folder(files.batches)
    finally:
        os.close(descriptor)


def start_of_cut_batch(path: str, log: Log) -> int | None:
    """The first offset of the noted batch that the log ends inside."""
    length = log.stop
    for start, count, checksum in _notes_from_last(path):
        if start < log.start:
            break
        if start < length < start + count and crc32(log[start].to_json()) == checksum:
            return start
    return None


def _notes_from_last(path: str) -> Iterator[tuple[int, int, int]]:
    with open(path, "rb") as file:
        for position in reversed(range(0, os.fstat(file.fileno()).st_size, NOTE.size << 12)):
            block = os.pread(file.fileno(), NOTE.size << 12, position)
            yield from reversed([*NOTE.iter_unpack(block[: len(block) - len(block) % NOTE.size])])
