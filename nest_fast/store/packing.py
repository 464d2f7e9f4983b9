"""Compressing full segments. The plain file goes only once the compressed one is durable, and counts until then."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from ..errors import UsageError
from ..io.files import remove, replacing, sync_folder
from ..io.locks import locked
from ..io.segments import draft_path, packed_path, plain_path
from ..io.threads import start_helper
from .frames import FRAME_BYTES, write_frames
from .segment import Segment

if TYPE_CHECKING:
    from .files import Files


class Packer:
    """Works behind a writer's back. A segment that it cannot compress stays plain, until the log is next opened."""

    def __init__(self, files: Files) -> None:
        self._folder = files.log
        self._starts: deque[int] = deque()
        self._changing = threading.Lock()
        self._thread: threading.Thread | None = None  # while it has work

    def put(self, start: int) -> None:
        with self._changing:
            self._starts.append(start)
            self._thread = self._thread or start_helper(self._work, "packer", daemon=True)

    def forget(self, start: int) -> None:
        """Remove what a crash left of an attempt on a segment that is to be carried on."""
        remove(packed_path(self._folder, start))
        remove(draft_path(self._folder, start))

    def finish(self) -> None:
        thread = self._thread
        self._work()
        if thread is not None:
            thread.join()

    def abandon(self) -> None:
        self._starts.clear()

    def _work(self) -> None:
        while (start := self._next()) is not None:
            with suppress(OSError, UsageError, MemoryError):
                pack(self._folder, start, self._folder)

    def _next(self) -> int | None:
        with self._changing:
            try:
                return self._starts.popleft()
            except IndexError:
                if self._thread is threading.current_thread():
                    self._thread = None
                return None


def pack(folder: str, start: int, destination: str, *, wait: float = 0) -> None:
    """Move a plain segment into a folder, compressed. If it is there no longer, that is a `FileNotFoundError`."""
    path = plain_path(folder, start)
    with locked(path, wait=wait):
        segment = Segment(path, start)
        with replacing(packed_path(destination, start), like=path, draft=draft_path(destination, start)) as descriptor:
            write_frames(descriptor, _pieces(segment))
            keep_time(descriptor, segment.status)
        if destination != folder:
            remove(packed_path(folder, start))
            remove(draft_path(folder, start))
        os.unlink(path)
        sync_folder(path)


def keep_time(descriptor: int, status: os.stat_result) -> None:
    """A segment's time says when its lines last changed, which seals rely on."""
    with suppress(PermissionError):
        os.utime(descriptor, ns=(status.st_atime_ns, status.st_mtime_ns))


def _pieces(segment: Segment) -> Iterator[tuple[int, bytes]]:
    position, size = 0, segment.size
    while position < size:
        stop = segment.line_at(min(position + FRAME_BYTES, size) - 1, position, size).stop
        yield segment.stop_before(position), segment.read(position, stop - position)
        position = stop
