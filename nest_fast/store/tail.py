"""The end of a log's file after a crash: finding what must go, and setting it aside."""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count
from typing import TYPE_CHECKING, Any

from ..errors import LogFormatError
from ..io.files import open_like, replacing, sync_file, sync_folder, write_all
from ..io.segments import draft_path, plain_path, remove_segment
from ..io.writing import PART_BYTES
from ..rules.envelope import FACT, KNOT_DEFINED, REGISTRATIONS
from ..rules.upgrades import UPGRADE
from ..rules.vocabulary import SERVICE_REQUEST, member, stamp_of
from .batches import start_of_cut_batch

if TYPE_CHECKING:
    from ..protocol import Log, WaveTuple
    from .files import Files
    from .segment import Segment
    from .stored import StoredLog

SECTOR_BYTES = 512


def load_surviving(stored: StoredLog, sidecar: dict[str, Any], start: int | None = None) -> Log:
    """The log, up to any lines that a power cut kept from the disk while later ones reached it."""
    try:
        return stored.load(start, scratch=stored.files.folder)
    except LogFormatError as error:
        last, synced = stored.segment(stored.starts[-1]), sidecar.get("tuples")
        stop = last.start + error.line - 1
        was_open = sidecar.get("status") == "running" and type(synced) is int and synced <= stop
        if not (was_open and error.file == last.path and last.is_plain and _was_never_synced(last, last.find(stop))):
            raise
    return stored.load(start, stop, scratch=stored.files.folder)


def _was_never_synced(segment: Segment, position: int) -> bool:
    """Sectors that were never written read as zeros. But a call that was made after them shows a sync, so damage."""
    zeros = re.search(rb"\0+", segment.line_at(position, position, segment.size).text)
    if zeros is None or (position + zeros.end()) % SECTOR_BYTES:
        return False
    asked = set()
    for block in _bytes_of(segment, position, segment.size):
        for is_request, uid in re.findall(rb'(service\.request)?","data":\{"bindId":"[^"]*","uid":"([^"]*)"', block):
            if is_request:
                asked.add(uid)
            elif uid in asked:
                return False
    return True


def whole_length(files: Files, log: Log, earlier: Callable[[], Iterable[WaveTuple]] = list) -> int:
    """The offset up to which the log's tuples stand outside a batch that was cut.

    If `log` is only its tail, `earlier` gives the intentions that were open before that.
    """
    try:
        start = start_of_cut_batch(files.batches, log)
    except FileNotFoundError:
        start = None
    if start is None:
        start = _start_of_cut_unfold(log, earlier)
    return _start_of_cut_upgrade(log) if start is None else start


def _start_of_cut_upgrade(log: Log) -> int:
    """Or the log's end. An upgrade shows a cut even without the side file: it ends with its conclusion."""
    start = log.stop
    while start > log.start and (last := log[start - 1]).kind in REGISTRATIONS:
        if UPGRADE not in last.payload or last.payload["id"] == UPGRADE:
            break
        start -= 1
    return start


def _start_of_cut_unfold(log: Log, earlier: Callable[[], Iterable[WaveTuple]]) -> int | None:
    """An unfold's answer shows a cut even without the side file: it ends with one head for each knot."""
    uid = stamp_of(log[-1]) if log else None
    if uid is None:
        return None
    start, knots, heads = log.stop, 0, 0
    while start > log.start and stamp_of(tuple_ := log[start - 1]) == uid:
        start -= 1
        knots += tuple_.kind == KNOT_DEFINED
        heads += tuple_.kind == FACT
    if heads >= knots:
        return None
    asked = (request.data for request in chain(log[:start].select(fact_type=SERVICE_REQUEST)[::-1], earlier()))
    request = next((data for data in asked if member(data, "uid") == uid), None)
    return None if member(request, "emit", "unfold") is None else start


def cut_back(stored: StoredLog, stop: int) -> str | None:
    """Leave the log synced, with its lines before `stop` and a final newline. Return where the rest is kept."""
    stored.refresh()
    if not stored.starts:
        return None
    files, kept = stored.files, max(1, bisect_right(stored.starts, stop))
    last, later = stored.segment(stored.starts[kept - 1]), stored.starts[kept:]
    size = last.find(stop)
    while 0 < size < last.size and (line := last.line_at(size, size, last.size)).is_blank:
        size = line.stop
    kept_in = None
    if later or size < last.size:
        kept_in = _set_aside(files, chain(_bytes_of(last, size, last.size), *(_all_of(stored, at) for at in later)))
    for start in reversed(later):  # so that a crash leaves no gap
        remove_segment(files.log, start)
        sync_folder(files.anchor)
    path = plain_path(files.log, last.start) if files.segmented else files.log
    if not last.is_plain:
        if size == last.size:
            return kept_in
        with replacing(path, like=files.anchor, draft=draft_path(files.log, last.start)) as descriptor:
            for block in _bytes_of(last, 0, size):
                write_all(descriptor, block)
    with open(path, "r+b", buffering=0) as file:
        if os.fstat(file.fileno()).st_size > size:
            os.ftruncate(file.fileno(), size)
        if size and last.read(size - 1, 1) != b"\n":
            os.pwrite(file.fileno(), b"\n", size)
        sync_file(file.fileno())
    return kept_in


def _bytes_of(segment: Segment, start: int, stop: int) -> Iterator[bytes]:
    return (segment.read(at, min(PART_BYTES, stop - at)) for at in range(start, stop, PART_BYTES))


def _all_of(stored: StoredLog, start: int) -> Iterator[bytes]:
    segment = stored.segment(start)
    yield from _bytes_of(segment, 0, segment.size)


def _set_aside(files: Files, blocks: Iterable[bytes]) -> str:
    stem = files.beside("torn") if files.segmented else f"{files.log}.torn"
    path = next(name for number in count(1) if not os.path.lexists(name := f"{stem}-{number}"))
    with open(path, "xb", buffering=0, opener=lambda name, flags: open_like(name, flags, files.anchor)) as copy:
        for block in blocks:
            write_all(copy.fileno(), block)
        sync_file(copy.fileno())
    sync_folder(path)
    return path
