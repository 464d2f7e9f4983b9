"""The bytes of a stored log, in one file or in a folder of segments, by offset."""

from __future__ import annotations

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from struct import Struct
from typing import TYPE_CHECKING
from zlib import crc32

from ..errors import LogFormatError, UsageError
from ..io.blocks import Blocks, Extent, is_packed
from ..io.reading import STAMPED, default_scratch, pour_log
from ..io.segments import open_segment, segment_starts, start_in
from .files import Files
from .segment import Segment

if TYPE_CHECKING:
    from ..core_types import LineFault
    from ..protocol import Core, Log, StrPath

PAGE_TUPLES = 1 << 16  # held at once by a pass over the log

# The offset; the size and the time of the segment that holds the line before it; the first offset that
# is checked; and the checksums of that segment's samples, and of the small segments before it.
SEAL = Struct("<QQqQII")
SEAL_BYTES = SEAL.size
WHOLLY_CHECKED_BYTES = 1 << 20  # of more, a seal has samples
WHOLLY_CHECKED_SEGMENTS = 64
SAMPLES, SAMPLE_BYTES, LAST_SAMPLE_BYTES = 8, 4 << 10, 64 << 10


class StoredLog:
    """It takes no lock, and may be read while it is written, compressed and archived."""

    def __init__(self, core: Core, path: StrPath) -> None:
        self.core = core
        self.files = Files.of(path)
        self.name = os.fspath(path)
        self.starts: list[int] = []  # of its segments
        self._last: Segment | None = None  # that was opened; one file stays open, whatever becomes of its name
        if not self.files.segmented:
            self.starts = [start_in(os.path.basename(self.name)) or 0]
            self._last = Segment(self.name, self.starts[0])
        self.refresh()

    def refresh(self) -> None:
        """Take note of the segments that have come and gone."""
        if self.files.segmented:
            self.starts, self._last = segment_starts(self.files.log), None

    @property
    def start(self) -> int:
        """The first offset, which is past 0 once segments have been archived."""
        return self.starts[0] if self.starts else 0

    @property
    def stop(self) -> int:
        """The offset after the last whole line."""
        for start in reversed(self.starts):
            if size := (segment := self.segment(start)).size:
                return segment.stop_before(size)
        return self.start

    def segment(self, start: int) -> Segment:
        segment = self._last
        if segment is None or segment.start != start:
            segment = self._last = open_segment(self.files.log, start, lambda path: Segment(path, start))
        return segment

    def extents(self, start: int, stop: int | None = None) -> Iterator[Extent]:
        """The lines from one offset up to another, or to the end of the bytes."""
        starts = self.starts
        if start < self.start:
            raise IndexError(f"log index out of range: this log starts at offset {self.start}")
        last = len(starts) if stop is None else bisect_left(starts, stop) if stop > start else 0
        for number in range(max(0, bisect_right(starts, start) - 1), last):
            segment = self.segment(starts[number])
            size = end = segment.size
            if stop is not None and number == last - 1:
                end = segment.find(stop)
                if segment.stop_before(end) != stop:
                    end = size  # for the reader to meet what is wrong
            yield segment.extent(min(segment.find(start), end), end)

    def load(
        self,
        start: int | None = None,
        stop: int | None = None,
        *,
        scratch: str | None = None,
        faults: list[LineFault] | None = None,
    ) -> Log:
        """Read and check the tuples from `start` to `stop`, or as far as they go. `faults` is as for `read_log`."""
        start = self.start if start is None else start
        loader, torn_tail = self.core.Loader(STAMPED, scratch or default_scratch(), faults is not None, start), b""
        for extent in self.extents(start, stop):
            torn_tail = pour_log(loader, Blocks(extent), faults)
        return loader.log(torn_tail)

    def load_from(self, start: int) -> Log:
        """All that is left from an offset on."""
        return self.load(max(start, self.start))

    def load_all_of(self, start: int, stop: int) -> Log:
        """As `load`, for tuples that are known to have been stored."""
        log = self.load(start, stop)
        self.check_reached(log.stop, stop)
        return log

    def check_reached(self, reached: int, stop: int) -> None:
        if reached < stop:
            raise LogFormatError(self.name, reached + 1, f"the tuple at offset {reached} is no longer there")

    def pages(self, start: int, stop: int) -> Iterator[Log]:
        return (self.load_all_of(at, min(at + PAGE_TUPLES, stop)) for at in range(start, stop, PAGE_TUPLES))

    def seal(self, offset: int) -> bytes | None:
        """What tells the bytes before an offset from others, in constant time. None if its last line is not here."""
        self.refresh()
        if (sampled := self._sampled(offset)) is None:
            return None
        segment, checksum = sampled
        size, time = segment.size, segment.status.st_mtime_ns
        first, room = segment.start, WHOLLY_CHECKED_BYTES - size
        for start in reversed(self._starts_before(segment)[-WHOLLY_CHECKED_SEGMENTS:]):
            if room < 0 or (room := room - self.segment(start).size) < 0:
                break
            first = start
        return SEAL.pack(offset, size, time, first, checksum, self._checksum_before(segment, first))

    def holds(self, seal: bytes, *, times: bool = True) -> bool:
        """Whether these are the bytes that were sealed. They may since have been added to, compressed or converted.

        Samples miss most edits, so a file that has changed without growing does not count, unless `times` is off.
        """
        self.refresh()
        offset, size, time, first, checksum, checksum_before = SEAL.unpack(seal)
        if (sampled := self._sampled(offset)) is None or sampled[1] != checksum:
            return False
        segment = sampled[0]
        if first >= self.start and self._checksum_before(segment, first) != checksum_before:
            return False
        if not times or (first == 0 and size <= WHOLLY_CHECKED_BYTES):
            return True
        if segment.size == size and segment.status.st_mtime_ns != time:
            return False
        return all(self._time_of(start) <= time for start in self._starts_before(segment))

    def _sampled(self, offset: int) -> tuple[Segment, int] | None:
        if offset <= self.start or not self.starts:
            return None
        segment = self.segment(self.starts[bisect_left(self.starts, offset) - 1])
        end = segment.find(offset)
        if segment.stop_before(end) != offset:
            return None
        samples = [(0, end)]
        if end > WHOLLY_CHECKED_BYTES:
            samples = [(end * number // SAMPLES, SAMPLE_BYTES) for number in range(SAMPLES)]
            samples.append((end - LAST_SAMPLE_BYTES, LAST_SAMPLE_BYTES))
        checksum = crc32(b"%d" % end)
        for position, size in samples:
            checksum = crc32(segment.read(position, size), checksum)
        return segment, checksum

    def _checksum_before(self, segment: Segment, first: int) -> int:
        checksum = 0
        for start in self._starts_before(segment):
            if start >= first:
                checksum = crc32(self.segment(start).read(0, WHOLLY_CHECKED_BYTES), checksum)
        return checksum

    def _starts_before(self, segment: Segment) -> list[int]:
        return self.starts[: bisect_left(self.starts, segment.start)]

    def _time_of(self, start: int) -> int:
        try:
            return open_segment(self.files.log, start, os.stat).st_mtime_ns
        except UsageError:
            return 0  # it has just been archived


def stored_at(core: Core, path: str) -> StoredLog | None:
    """None for what is best read from start to end: a pipe, or a file that was compressed in one piece."""
    is_segment = start_in(os.path.basename(path)) is not None
    if path != "-" and (Files.of(path).segmented or (os.path.isfile(path) and (is_segment or not is_packed(path)))):
        return StoredLog(core, path)
    return None


def sealed_offset(seal: bytes) -> int:
    return int(SEAL.unpack(seal)[0])
