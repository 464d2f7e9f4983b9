"""The end of a log's file after a crash: finding what must go, and setting it aside."""

from __future__ import annotations

import mmap
import os
from itertools import count
from typing import TYPE_CHECKING

from ..io.files import open_like, sync_file, sync_folder, write_all
from ..io.writing import PART_BYTES
from ..readings.vocabulary import DOMAIN_FACT, KNOT_DEFINED, SERVICE_REQUEST, member, stamp_of
from .batches import start_of_cut_batch

if TYPE_CHECKING:
    from ..protocol import Log
    from .files import Files


def whole_length(files: Files, log: Log) -> int:
    """How many of the log's tuples stand outside a batch that was cut."""
    try:
        start = start_of_cut_batch(files.batches, log)
    except FileNotFoundError:
        start = None
    if start is None:
        start = _start_of_cut_unfold(log)
    return len(log) if start is None else start


def _start_of_cut_unfold(log: Log) -> int | None:
    """An unfold's answer shows a cut even without the side file: it ends with one head for each knot."""
    uid = stamp_of(log[-1]) if log else None
    if uid is None:
        return None
    start, knots, heads = len(log), 0, 0
    while start and stamp_of(tuple_ := log[start - 1]) == uid:
        start -= 1
        knots += tuple_.kind == KNOT_DEFINED
        heads += tuple_.kind == DOMAIN_FACT
    if heads >= knots:
        return None
    asked = (request.data for request in log[:start].select(fact_type=SERVICE_REQUEST)[::-1])
    request = next((data for data in asked if member(data, "uid") == uid), None)
    return None if member(request, "emit", "unfold") is None else start


def start_of_last_lines(descriptor: int, end: int, lines: int) -> int:
    """Where the last `lines` tuples before byte `end` begin."""
    with mmap.mmap(descriptor, end, access=mmap.ACCESS_READ) as text:
        while lines:
            start = text.rfind(b"\n", 0, end - 1) + 1
            lines -= bool(text[start:end].strip())
            end = start
    return end


def cut_back(descriptor: int, files: Files, size: int) -> str | None:
    """Leave the file synced, with its first `size` bytes and a final newline. Return where the rest is kept."""
    kept_in = None
    if os.fstat(descriptor).st_size > size:
        kept_in = _copy_rest(descriptor, files, size)
        os.ftruncate(descriptor, size)
    if size and os.pread(descriptor, 1, size - 1) != b"\n":
        os.pwrite(descriptor, b"\n", size)
    sync_file(descriptor)
    return kept_in


def _copy_rest(descriptor: int, files: Files, position: int) -> str:
    path = next(name for number in count(1) if not os.path.lexists(name := f"{files.log}.torn-{number}"))
    with open(path, "xb", buffering=0, opener=lambda name, flags: open_like(name, flags, files.log)) as copy:
        while block := os.pread(descriptor, PART_BYTES, position):
            write_all(copy.fileno(), block)
            position += len(block)
        sync_file(copy.fileno())
    sync_folder(path)
    return path
