"""One file of a log's lines, read anywhere. Every line states its offset, so bisection needs no index."""

from __future__ import annotations

import os
from bisect import bisect_right
from codecs import BOM_UTF8
from typing import NamedTuple

from ..errors import LogFormatError
from ..io.blocks import BLOCK_BYTES, MAGIC_BYTES, Blocks, Extent, Unreadable, packing_of
from ..io.files import write_all
from ..io.reading import default_scratch
from ..limits import MAX_LINE_BYTES
from ..rules.lines import is_too_deep_to_decode
from .frames import Frames, read_frames

PROBE_BYTES = 512  # on each side of a position, to find its line


class StoredLine(NamedTuple):
    start: int
    stop: int
    text: bytes

    @property
    def is_blank(self) -> bool:
        return not self.text.removeprefix(BOM_UTF8).strip()


class Segment:
    """Positions count the bytes of its lines, however they are stored. A one-file log is a single segment."""

    _descriptor = -1

    def __init__(self, path: str, start: int) -> None:
        self.path, self.start = path, start
        self._descriptor = os.open(path, os.O_RDONLY)
        self._opened = os.fstat(self._descriptor)
        self._frames: Frames | None = None
        self._frame = -1, b""  # the last that was unpacked
        self.is_plain = not packing_of(os.pread(self._descriptor, MAGIC_BYTES, 0))
        if not self.is_plain:
            self._frames = read_frames(self._descriptor)
            if self._frames is None:
                self._unpack_whole()

    def __del__(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    @property
    def size(self) -> int:
        return self._frames.unpacked[-1] if self._frames else os.fstat(self._descriptor).st_size

    @property
    def status(self) -> os.stat_result:
        return os.fstat(self._descriptor) if self.is_plain else self._opened

    def read(self, position: int, size: int) -> bytes:
        if self._frames is None:
            return os.pread(self._descriptor, size, position)
        buffer = bytearray(max(0, min(size, self.size - position)))
        try:
            self.read_into(memoryview(buffer), position)
        except Unreadable as error:
            raise LogFormatError(self.path, self._line_of_frame(position), str(error)) from None
        return bytes(buffer)

    def read_into(self, view: memoryview, position: int) -> int:
        if (frames := self._frames) is None:
            return os.preadv(self._descriptor, [view], position)
        filled = 0
        while filled < len(view) and position + filled < frames.unpacked[-1]:
            number = bisect_right(frames.unpacked, position + filled) - 1
            skipped = position + filled - frames.unpacked[number]
            piece = memoryview(self._unpacked(frames, number))[skipped : skipped + len(view) - filled]
            view[filled : filled + len(piece)] = piece
            filled += len(piece)
        return filled

    def extent(self, start: int, stop: int) -> Extent:
        return Extent(self.path, self.read_into, start, stop)

    def find(self, offset: int) -> int:
        """Where the lines before `offset` end. A damaged line that is met on the way counts as a later one."""
        if offset <= self.start:
            return 0
        low, high = 0, self.size
        if self._frames:
            number = max(0, bisect_right(self._frames.offsets, offset - 1) - 1)
            low, high = self._frames.unpacked[number : number + 2]
        while low < high:
            line = probed = self.line_at((low + high) // 2, low, high)
            while line.is_blank and line.start < line.stop < high:
                line = self.line_at(line.stop, line.stop, high)
            stated = stated_offset(line.text)
            low, high = (line.stop, high) if stated is not None and stated < offset else (low, probed.start)
        return low

    def stop_before(self, position: int) -> int:
        """The offset after that of the last sound line before a position."""
        while position:
            line = self.line_at(position - 1, 0, position)
            if (stated := stated_offset(line.text)) is not None:
                return stated + 1
            position = line.start
        return self.start

    def line_at(self, position: int, low: int, high: int) -> StoredLine:
        """The line that holds a byte, within bounds that no line crosses; or part of one that is past the limit."""
        reach = PROBE_BYTES
        while True:
            first, last = max(low, position - reach), min(high, position + reach)
            text = self.read(first, last - first)
            start, stop = text.rfind(b"\n", 0, position - first) + 1, text.find(b"\n", position - first) + 1
            if ((start or first == low) and (stop or last == high)) or reach > MAX_LINE_BYTES:
                return StoredLine(first + start, first + (stop or len(text)), text[start : stop or None])
            reach *= 4

    def _unpacked(self, frames: Frames, number: int) -> bytes:
        from ..io.zstd import zstd

        held, lines = self._frame
        if held != number:
            start, stop = frames.packed[number : number + 2]
            size = frames.unpacked[number + 1] - frames.unpacked[number]
            unpacker = zstd.ZstdDecompressor()
            try:
                lines = unpacker.decompress(os.pread(self._descriptor, stop - start, start), size + 1)
            except zstd.ZstdError as error:
                raise Unreadable(f"the zstd data is damaged ({error})") from None
            if len(lines) != size or not unpacker.eof:
                raise Unreadable("the zstd data is damaged (a frame has the wrong size)")
            self._frame = number, lines
        return lines

    def _line_of_frame(self, position: int) -> int:
        assert self._frames is not None
        return self._frames.offsets[bisect_right(self._frames.unpacked, position) - 1] - self.start + 1

    def _unpack_whole(self) -> None:
        """With no table of frames there is no way into the middle, so read from a nameless copy."""
        from tempfile import TemporaryFile

        spare, lines = bytearray(BLOCK_BYTES), 0
        with Blocks(self.path) as blocks, TemporaryFile(dir=default_scratch()) as copy:
            try:
                while block := bytes(blocks.take(spare)):
                    write_all(copy.fileno(), block)
                    lines += block.count(b"\n")
            except Unreadable as error:
                raise LogFormatError(self.path, lines + 1, str(error)) from None
            os.dup2(copy.fileno(), self._descriptor, inheritable=False)


def stated_offset(line: bytes) -> int | None:
    """None for a line that is blank, torn or damaged."""
    digits = line[-32:].rpartition(b',"offset":')
    if digits[1] and digits[2].endswith(b"}\n") and digits[2][:-2].isdigit():  # as we write it
        return int(digits[2][:-2])
    import json

    try:
        offset = None if is_too_deep_to_decode(line) else json.loads(line, parse_int=_whole)["offset"]
    except (ValueError, LookupError, TypeError):
        return None
    return offset if type(offset) is int and 0 <= offset < 1 << 62 else None


def _whole(digits: str) -> int:
    return int(digits) if len(digits) < 20 else -1
