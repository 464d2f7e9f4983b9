"""Tuples into files: in order, with the disk's room checked first."""

from __future__ import annotations

import os
import stat
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import Defect, LogExistsError
from .files import is_device, replacing, room_in, write_all
from .locks import locked
from .threads import start_helper, usable_threads

if TYPE_CHECKING:
    from ..protocol import LogView, Rows, StrPath

PART_BYTES = 1 << 20  # small enough to be in the cache still when it is written
THREADED_BYTES = 4 * PART_BYTES  # less is done before a second thread would help

Write = Callable[[bytes | memoryview], object]  # takes whole lines


def write_log(view: LogView, path: StrPath, overwrite: bool) -> None:
    with durable_file(path, overwrite) as descriptor:
        target = os.path.realpath(path)
        if stat.S_ISREG(os.fstat(descriptor).st_mode) and view.wire_size > (room := room_in(os.path.dirname(target))):
            raise no_room(view, target, room)
        write_lines(view, descriptor)


@contextmanager
def durable_file(path: StrPath, overwrite: bool) -> Iterator[int]:
    """A descriptor for a whole file, synced at the end. A failure leaves no file behind, and an old one as it was."""
    path = os.fspath(path)
    if is_device(path):
        with open(path, "wb", buffering=0) as device:
            yield device.fileno()
        return
    taken = LogExistsError(path, "pass overwrite=True, or choose another path")
    if os.path.lexists(path) and not overwrite:
        raise taken
    path = os.path.realpath(path)
    with locked(path) if os.path.exists(path) else nullcontext(), replacing(path) as descriptor:
        yield descriptor
        if os.path.lexists(path) and not overwrite:  # it was made meanwhile
            raise taken


def write_lines(view: Rows[Any], descriptor: int) -> None:
    """Write the lines of a view of any size, in bounded memory."""
    spell_out(view, partial(write_all, descriptor), is_regular=stat.S_ISREG(os.fstat(descriptor).st_mode))


def spell_out(view: Rows[Any], write: Write, *, is_regular: bool) -> None:
    parts = view.split(PART_BYTES)
    # A pipe can block for ever, and only the main thread hears Ctrl-C.
    if len(parts) * PART_BYTES <= THREADED_BYTES or not is_regular:
        buffer = bytearray()
        for part in parts:
            _write_start(write, buffer, part.spell_into(buffer))
    else:
        writer = LineWriter(write)
        try:
            writer.put(parts)
            writer.finish()
        finally:
            writer.abandon()


class LineWriter:
    """Writes views to a regular file behind its caller's back. Its threads spell at once, and write in turn."""

    def __init__(self, write: Write) -> None:
        self.tuples = 0  # written so far, in whole parts
        self.size = 0  # their bytes
        self._write = write
        self._parts: deque[tuple[int, Rows[Any]]] = deque()  # each with the count of tuples before it
        self._queued = 0
        self._changed = threading.Condition()
        self._finishing = False
        self._abandoned = False
        self._failure: BaseException | None = None
        self._threads: list[threading.Thread] = []
        self._most_threads = usable_threads()

    def put(self, parts: Sequence[Rows[Any]]) -> None:
        """Queue the parts of a view, or raise what has already gone wrong."""
        if self._failure:
            raise self._failure
        with self._changed:
            for part in parts:
                self._parts.append((self._queued, part))
                self._queued += len(part)
            self._changed.notify_all()
        # With no thread, `finish` does the work.
        wanted = min(self._most_threads, max(1, len(self._parts)))
        while len(self._threads) < wanted and (thread := start_helper(self._work, "writer", daemon=True)):
            self._threads.append(thread)

    def finish(self) -> None:
        """Wait until all is written."""
        with self._changed:
            self._finishing = True
            self._changed.notify_all()
        self.wait()

    def wait(self) -> None:
        """As `finish`, but the threads stay for more."""
        if not self._threads:
            self._work(stays=False)
        with self._changed:
            self._changed.wait_for(lambda: self._abandoned or self.tuples == self._queued)
        if self._failure:
            raise self._failure

    def abandon(self) -> None:
        """Drop what is not yet written, and let the threads end."""
        with self._changed:
            self._abandoned = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self, stays: bool = True) -> None:
        buffer = bytearray()
        try:
            while True:
                with self._changed:
                    while stays and not (self._parts or self._finishing or self._abandoned):
                        self._changed.wait()
                    if self._abandoned or not self._parts:
                        return
                    turn, part = self._parts.popleft()
                size = part.spell_into(buffer)
                with self._changed:
                    while self.tuples != turn and not self._abandoned:
                        self._changed.wait()
                    if self._abandoned:
                        return
                _write_start(self._write, buffer, size)
                with self._changed:
                    self.tuples += len(part)
                    self.size += size
                    self._changed.notify_all()
        except BaseException as error:
            with self._changed:
                self._failure = self._failure or error
                self._abandoned = True
                self._changed.notify_all()


def _write_start(write: Write, buffer: bytearray, size: int) -> None:
    with memoryview(buffer) as whole, whole[:size] as lines:  # released, so that the buffer can grow again
        write(lines)


def no_room(view: LogView, path: str, room: int) -> Defect:
    """Say that `view` does not fit, and which knot made it so large."""
    import numpy

    message = f"not enough disk space for {path}: {view.wire_size:,} bytes are to be written, with room for {room:,}"
    columns = view.columns("knot", "wire_bytes")
    named = columns["knot"] >= 0
    if named.any():
        sizes = numpy.bincount(columns["knot"][named], columns["wire_bytes"][named])
        knot = columns.labels["knot"][int(sizes.argmax())]
        message += (
            f". The knot that writes most is {knot!r}, with {int(sizes.max()):,} bytes; "
            "under `reset: never`, each readiness spells out all that a knot has gathered"
        )
    return Defect(message)
