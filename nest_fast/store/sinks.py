"""Where a store's lines go: the end of one file, or of the last segment in a folder.

A position counts bytes from the start of the file that was last when the sink was made.
"""

from __future__ import annotations

import os
import threading

from ..io.files import is_device, sync_file, sync_folder, write_all
from ..io.locks import close_locked, open_locked
from ..io.segments import packed_path, plain_path, segment_starts
from .files import Files

SEGMENT_BYTES = 32 << 20
# A close compresses a last segment this large. A smaller one is carried on, so that short runs make few files.
PACKED_AT_CLOSE_BYTES = 1 << 20


class FileSink:
    def __init__(self, descriptor: int, files: Files) -> None:
        """Take over the locked descriptor of the log's anchor."""
        self.anchor = descriptor
        self.is_regular = not is_device(files.log)
        self._files = files
        self._opened = os.fstat(descriptor)

    @property
    def has_full_segments(self) -> bool:
        return self._files.segmented and len(segment_starts(self._files.log)) > 1

    def begin(self) -> int:
        """Get ready to write, and return the position of the end."""
        return self._opened.st_size

    def write(self, lines: bytes | memoryview) -> None:
        write_all(self.anchor, lines)

    def seek(self, position: int) -> None:
        """Go back, to write the same bytes again."""
        if self.is_regular:
            os.lseek(self.anchor, position, os.SEEK_SET)

    def sync(self) -> None:
        sync_file(self.anchor)

    def cut(self, position: int) -> None:
        _cut(self.anchor, position)

    def in_place(self, position: int) -> bool:
        """Whether the path still names our file, whole. If not, the files beside it may be another log's."""
        return self.is_regular and _names(self._files.anchor, self._opened, position)

    def finish(self) -> None:
        """All is written and synced, and nothing more will be."""

    def release(self) -> None:
        descriptor, self.anchor = self.anchor, -1
        if descriptor >= 0:
            close_locked(descriptor)


class SegmentSink(FileSink):
    """Only the last segment can be torn, since each is synced before the next is made."""

    def __init__(self, descriptor: int, files: Files, segment_bytes: int) -> None:
        from .packing import Packer

        super().__init__(descriptor, files)
        self._segment_bytes = segment_bytes
        self._packer = Packer(files)
        self._changing = threading.Lock()  # lines may be written behind the back of the thread that calls `in_place`
        self._descriptor = -1  # of the last segment, which is locked against compression; none if it is compressed
        self._start = 0  # its first offset
        self._base = self._position = 0  # `_base` is the position of its first byte

    def begin(self) -> int:
        folder = self._files.log
        *full, last = segment_starts(folder) or [0]
        if os.path.exists(plain_path(folder, last)) or not os.path.exists(packed_path(folder, last)):
            self._open(last)
            self._packer.forget(last)
        for start in full:
            if os.path.exists(plain_path(folder, start)):
                self._packer.put(start)
        return os.fstat(self._descriptor).st_size if self._descriptor >= 0 else 0

    def write(self, lines: bytes | memoryview) -> None:
        rest = memoryview(lines)
        with self._changing:
            while rest:
                if self._position < self._base:  # written again after an interruption, and sealed already
                    size = min(len(rest), self._base - self._position)
                elif size := self._fitting(rest):
                    write_all(self._descriptor, rest[:size])
                else:
                    self._roll(rest)
                self._position, rest = self._position + size, rest[size:]

    def seek(self, position: int) -> None:
        self._position = position
        if self._descriptor >= 0:
            os.lseek(self._descriptor, max(0, position - self._base), os.SEEK_SET)

    def sync(self) -> None:
        if self._descriptor >= 0:
            sync_file(self._descriptor)

    def cut(self, position: int) -> None:
        if self._descriptor >= 0:
            _cut(self._descriptor, max(0, position - self._base))

    def in_place(self, position: int) -> bool:
        with self._changing:
            if self._descriptor < 0:
                return super().in_place(0)
            return _names(plain_path(self._files.log, self._start), os.fstat(self._descriptor), position - self._base)

    def finish(self) -> None:
        if self._descriptor >= 0 and os.fstat(self._descriptor).st_size >= PACKED_AT_CLOSE_BYTES:
            self._close_last()
            self._packer.put(self._start)
        self._packer.finish()

    def release(self) -> None:
        self._packer.abandon()
        self._close_last()
        super().release()

    def _fitting(self, lines: memoryview) -> int:
        """The bytes of as many lines as the last segment has room for. An empty one takes any one line."""
        used = self._position - self._base
        room = self._segment_bytes - used
        if self._descriptor < 0:
            return 0
        if len(lines) <= room:
            return len(lines)
        return bytes(lines[: max(room, 0)]).rfind(b"\n") + 1 or (0 if used else len(_first_line(lines)))

    def _roll(self, lines: memoryview) -> None:
        from .segment import stated_offset

        start, full, full_start = stated_offset(_first_line(lines)), self._descriptor, self._start
        assert start is not None
        self.sync()
        self._open(start)
        if full >= 0:
            close_locked(full)
            self._packer.put(full_start)

    def _open(self, start: int) -> None:
        path = plain_path(self._files.log, start)
        descriptor = open_locked(path, os.O_WRONLY | os.O_CREAT, wait=60, like=self._files.anchor)
        try:
            sync_folder(path)
        except BaseException:
            close_locked(descriptor)
            raise
        self._descriptor, self._start, self._base = descriptor, start, self._position

    def _close_last(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            close_locked(descriptor)


def check_segment_bytes(size: object) -> None:
    if size is not None and (type(size) is not int or size < 1):
        raise ValueError(f"segment_bytes must be a whole number of bytes, 1 or more, not {size!r}")


def _first_line(lines: memoryview) -> bytes:
    size = 1024
    while not (end := (text := bytes(lines[:size])).find(b"\n") + 1) and size < len(lines):
        size *= 4
    return text[:end]


def _cut(descriptor: int, size: int) -> None:
    if size < os.fstat(descriptor).st_size:
        os.ftruncate(descriptor, size)
    sync_file(descriptor)


def _names(path: str, opened: os.stat_result, size: int) -> bool:
    try:
        named = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return os.path.samestat(named, opened) and named.st_size >= size
