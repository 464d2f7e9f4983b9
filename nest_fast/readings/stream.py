"""A log file's lines, checked and filtered a block at a time, with none of it kept."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, cast

from ..core_types import LineFormat
from ..errors import LogFormatError
from ..io.blocks import GZIP_MAGIC, Blocks, Span, Unreadable
from ..io.reading import is_torn

if TYPE_CHECKING:
    from ..protocol import Core, LogView

POLL_SECONDS = 0.1


class LogStream:
    """Lines come in wire spelling, without their newlines. Those before a damaged line come before its error."""

    def __init__(self, core: Core, path: str, choose: Callable[[LogView], LogView], offsets: slice) -> None:
        self.torn_tail = b""
        self._core, self._path, self._choose, self._offsets = core, path, choose, offsets
        self._next_offset = 0
        self._lines = 0

    def read(self) -> Iterator[list[bytes]]:
        """The chosen lines of each block, up to the end of the file."""
        return self._read(self._path)

    def follow(self) -> Iterator[list[bytes]]:
        """As `read`, and then whatever is appended, until the last offset asked for."""
        if not _can_grow(self._path):
            yield from self.read()
            return
        taken, first, seen = 0, os.stat(self._path), None
        while not self._is_done():
            status = os.stat(self._path)
            if status.st_size < taken or not os.path.samestat(first, status):
                raise LogFormatError(self._path, self._lines + 1, "the file was cut or replaced while it was followed")
            if seen == (status.st_size, status.st_mtime_ns):
                time.sleep(POLL_SECONDS)
                continue
            seen = status.st_size, status.st_mtime_ns
            # A torn tail is read afresh each time: a resumed run cuts it off and writes another.
            yield from self._read(Span(self._path, taken, status.st_size))
            taken = status.st_size - len(self.torn_tail)

    def _is_done(self) -> bool:
        return self._offsets.stop is not None and self._next_offset >= self._offsets.stop

    def _read(self, source: str | Span) -> Iterator[list[bytes]]:
        self.torn_tail = b""
        spare = bytearray()
        with Blocks(source) as blocks:
            while not self._is_done():
                try:
                    block = blocks.take(spare)
                except Unreadable as error:
                    raise LogFormatError(blocks.name, self._lines + 1, str(error)) from None
                if not block:
                    return
                if block[-1] != ord("\n") and is_torn(bytes(block), alone=not self._lines):
                    self.torn_tail = bytes(block)
                    return
                spare = cast("bytearray", block.obj)
                loader = self._core.Loader(LineFormat(stamped=True), start=self._next_offset)
                parser = loader.parser()
                parser.parse(block)
                report, log = parser.commit(), loader.log()
                yield self._choose(log[self._offsets]).to_jsonl().split(b"\n")[:-1]
                self._next_offset = log.stop
                if report.faults and not self._is_done():
                    raise LogFormatError(blocks.name, self._lines + report.faults[0].line + 1, report.faults[0].cause)
                self._lines += report.lines


def _can_grow(path: str) -> bool:
    """A pipe is read to its end anyway, and a gzip file is whole or damaged."""
    if path == "-" or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(GZIP_MAGIC)) != GZIP_MAGIC
