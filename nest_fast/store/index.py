"""Which blocks of a log hold each key. It only narrows a search: the tuples are always read from the log.

The file is a series of runs, each for a stretch of offsets and sealed to the bytes that it covers. Every piece
that a lookup reads has a checksum, so readers need no lock and the file needs no sync: what does not check is
built again. Runs of like size are merged, which keeps them few.
"""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import pairwise
from struct import Struct
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

from ..core_types import NO_TIME
from ..errors import UsageError
from ..io.files import write_all
from ..io.locks import close_locked, open_locked
from ..rules.envelope import REGISTRATIONS
from .stored import SEAL_BYTES, StoredLog, sealed_offset

if TYPE_CHECKING:
    from ..protocol import LogView
    from ..readings.scanning import Array

FORMAT = b"nestidx1"
HEAD = Struct(f"<8sQ{SEAL_BYTES}sqQIII")  # the format, and then as in `_Run`
CHECKSUM = Struct("<I")  # of a head, carried on from that of the head before it
BUCKET = Struct("<III")  # its first entry, its count, and their checksum, carried on from the head's and its number
ENTRY = Struct("<Q")  # a key's hash in the high half and a block in the low, sorted

BLOCK_TUPLES = 256
BUCKET_ENTRIES = 256  # on average
UNINDEXED_TUPLES = 4096  # so few are quicker to scan, and a small log needs no index at all
RUN_TUPLES = 1 << 18  # held at once while building
MOST_RUN_ENTRIES = 1 << 22  # which bounds the memory of a merge

COMMON = crc32(b"\xff")  # stands for the tuples that bear on every key. No key is spelled with these bytes.
NULL_KEY = crc32(b"\xfe")


class _Run(NamedTuple):
    position: int  # of its head
    start: int
    seal: bytes
    latest_time: int  # of any fact so far, which decides whether a key's deadline is overdue
    latest_offset: int
    buckets: int
    entries: int
    entries_checksum: int
    checksum: int

    @property
    def stop(self) -> int:
        return sealed_offset(self.seal)

    @property
    def buckets_at(self) -> int:
        return self.position + HEAD.size + CHECKSUM.size

    @property
    def entries_at(self) -> int:
        return self.buckets_at + self.buckets * BUCKET.size

    @property
    def end(self) -> int:
        return self.entries_at + self.entries * ENTRY.size


class _Damaged(Exception):
    """The file is not what was written, or is being rewritten."""


def hash_of(key: str | None) -> int:
    return NULL_KEY if key is None else crc32(key.encode(errors="surrogatepass"))


def common_offsets(view: LogView) -> list[int]:
    """Of the tuples that bear on every key: registrations, and the machine's own facts that have no key."""
    unkeyed = view.select(key=None)
    own = [fact_type for fact_type in unkeyed.count_types() if fact_type.startswith("nest.")]
    return sorted(each.offset for each in (*unkeyed.select(kind=REGISTRATIONS), *unkeyed.select(fact_type=own)))


def stretches_with(stored: StoredLog, hashes: Collection[int], stop: int) -> list[tuple[int, int]]:
    """Ascending stretches of offsets, outside which no tuple before `stop` has a key with one of these hashes."""
    blocks, covered, damaged = set[int](), stored.start, False
    if stop - covered > UNINDEXED_TUPLES:
        try:
            with open(stored.files.beside("index"), "rb", buffering=0) as file:
                blocks, covered = _look_up(stored, file.fileno(), hashes)
        except _Damaged:
            damaged = True
        except OSError:
            pass
    if stop - covered > UNINDEXED_TUPLES:
        # Where the folder is read-only or full, or another reader is at work, the rest is scanned.
        with suppress(OSError, UsageError, _Damaged):
            blocks, covered = _extend_and_look_up(stored, hashes, stop, anew=damaged)
    stretches: list[tuple[int, int]] = []
    for first, last in [
        *((at * BLOCK_TUPLES, min((at + 1) * BLOCK_TUPLES, covered)) for at in sorted(blocks)),
        (covered, stop),
    ]:
        first, last = max(first, stored.start), min(last, stop)
        if first < last:
            stretches.append((stretches.pop()[0] if stretches and stretches[-1][1] == first else first, last))
    return stretches


def _look_up(stored: StoredLog, descriptor: int, hashes: Collection[int]) -> tuple[set[int], int]:
    """The blocks, and the offset up to which they are all."""
    runs = _sound_runs(stored, descriptor)
    blocks = {block for run in runs for each in hashes for block in _blocks(descriptor, run, each)}
    if runs and COMMON in hashes:
        blocks.add(runs[-1].latest_offset // BLOCK_TUPLES)
    return blocks, runs[-1].stop if runs else stored.start


def _sound_runs(stored: StoredLog, descriptor: int) -> list[_Run]:
    runs: list[_Run] = []
    size, position, checksum = os.fstat(descriptor).st_size, 0, 0
    while len(head := os.pread(descriptor, HEAD.size + CHECKSUM.size, position)) == HEAD.size + CHECKSUM.size:
        format_, *members = HEAD.unpack_from(head)
        checksum = crc32(head[: HEAD.size], checksum)
        run = _Run._make((position, *members, checksum))
        if format_ != FORMAT or CHECKSUM.unpack_from(head, HEAD.size)[0] != checksum or run.end > size:
            break
        runs.append(run)
        position = run.end
    # Segments may have been put back; or so many archived that most of the index is of no use.
    if not runs or not runs[0].start <= stored.start <= (runs[0].start + runs[-1].stop) // 2:
        return []
    return runs if stored.holds(runs[-1].seal) else []


def _blocks(descriptor: int, run: _Run, key_hash: int) -> Iterable[int]:
    number = key_hash * run.buckets >> 32
    first, count, checksum = BUCKET.unpack(_read(descriptor, BUCKET.size, run.buckets_at + number * BUCKET.size))
    if first + count > run.entries:
        raise _Damaged
    packed = _read(descriptor, count * ENTRY.size, run.entries_at + first * ENTRY.size)
    if crc32(packed, run.checksum ^ number) != checksum:
        raise _Damaged
    entries = [entry for (entry,) in ENTRY.iter_unpack(packed)]
    low, high = bisect_left(entries, key_hash << 32), bisect_left(entries, key_hash + 1 << 32)
    return (entry & 0xFFFFFFFF for entry in entries[low:high])


def _read(descriptor: int, size: int, position: int) -> bytes:
    if len(data := os.pread(descriptor, size, position)) < size:
        raise _Damaged
    return data


def _extend_and_look_up(stored: StoredLog, hashes: Collection[int], stop: int, *, anew: bool) -> tuple[set[int], int]:
    descriptor = open_locked(stored.files.beside("index"), os.O_RDWR | os.O_CREAT, like=stored.files.anchor)
    try:
        try:
            _extend(stored, descriptor, [] if anew else _sound_runs(stored, descriptor), stop)
        except _Damaged:
            _extend(stored, descriptor, [], stop)
        return _look_up(stored, descriptor, hashes)
    finally:
        close_locked(descriptor)


def _extend(stored: StoredLog, descriptor: int, runs: list[_Run], stop: int) -> None:
    import numpy

    while (start := runs[-1].stop if runs else stored.start) < stop:
        last = min(start + RUN_TUPLES, stop)
        seal = stored.seal(last)  # before the reading, so that a change meanwhile breaks it
        log = stored.load_all_of(start, last)
        entries, latest = _entries(log), (runs[-1].latest_time, runs[-1].latest_offset) if runs else (NO_TIME, start)
        if (fact := log.latest_fact()) is not None and fact.at is not None:
            latest = max(latest, (fact.at, fact.offset))
        del log, fact
        if seal is None:
            return
        while runs and runs[-1].entries <= min(2 * len(entries), MOST_RUN_ENTRIES - len(entries)):
            run = runs.pop()
            packed = _read(descriptor, run.entries * ENTRY.size, run.entries_at)
            if crc32(packed) != run.entries_checksum:
                raise _Damaged
            start, entries = run.start, numpy.concatenate([numpy.frombuffer(packed, "<u8"), entries])
            entries.sort(kind="stable")  # which merges two sorted halves in one pass
        runs.append(_write_run(descriptor, runs[-1] if runs else None, start, seal, latest, entries))


def _entries(log: LogView) -> Array:
    import numpy

    columns = log.columns("offset", "key")
    hashes = numpy.array([*map(hash_of, columns.labels["key"]), NULL_KEY], "<u8")[columns["key"]]
    common = numpy.array([COMMON << 32 | offset // BLOCK_TUPLES for offset in common_offsets(log)], "<u8")
    entries = numpy.concatenate([hashes << 32 | (columns["offset"] // BLOCK_TUPLES).astype("<u8"), common])
    entries.sort()
    distinct: Array = entries[numpy.append(True, entries[1:] != entries[:-1])]
    return distinct


def _write_run(
    descriptor: int, previous: _Run | None, start: int, seal: bytes, latest: tuple[int, int], entries: Array
) -> _Run:
    import numpy

    buckets, packed = len(entries) // BUCKET_ENTRIES + 1, entries.astype("<u8", copy=False).data.cast("B")
    members = start, seal, *latest, buckets, len(entries), crc32(packed)
    head = HEAD.pack(FORMAT, *members)
    run = _Run(previous.end if previous else 0, *members, crc32(head, previous.checksum if previous else 0))
    edges = numpy.searchsorted((entries >> 32) * buckets >> 32, numpy.arange(buckets + 1, dtype="<u8")).tolist()
    directory = b"".join(
        BUCKET.pack(first, last - first, crc32(packed[first * ENTRY.size : last * ENTRY.size], run.checksum ^ number))
        for number, (first, last) in enumerate(pairwise(edges))
    )
    os.ftruncate(descriptor, run.position)
    os.lseek(descriptor, run.position, os.SEEK_SET)
    write_all(descriptor, head + CHECKSUM.pack(run.checksum) + directory)
    write_all(descriptor, packed)
    return run
