"""A log file's lines, checked and filtered a block at a time, with none of it kept."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, cast

from ..core_types import LineFault, LineFormat
from ..errors import LogFormatError
from ..io.blocks import GZIP_MAGIC, Blocks, Span, Unreadable
from ..io.reading import is_torn
from ..rules.lines import wrong_offset

if TYPE_CHECKING:
    from ..protocol import Core, Log, LogView

POLL_SECONDS = 0.1


class LogStream:
    """Lines come in wire spelling, without their newlines. Those before a damaged line come before its error."""

    def __init__(self, core: Core, path: str, choose: Callable[[LogView], LogView], offsets: slice) -> None:
        self.torn_tail = b""
        self._core, self._path, self._choose, self._offsets = core, path, choose, offsets
        self._tuples = 0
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
        return self._offsets.stop is not None and self._tuples >= self._offsets.stop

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
                log, lines, fault = self._load(block)
                yield self._chosen_lines(log if fault is None else log[: fault.position])
                self._tuples += len(log) if fault is None else fault.position
                if fault and not self._is_done():
                    raise LogFormatError(blocks.name, self._lines + fault.line + 1, fault.cause)
                self._lines += lines

    def _load(self, block: memoryview) -> tuple[Log, int, LineFault | None]:
        """A block as a log of its own, the count of its newlines, and its first fault."""
        loader = self._core.Loader(LineFormat(stamped=True), None, True)
        parser = loader.parser()
        parser.parse(block)
        lines, faults, _ = parser.commit()
        log = loader.log()
        # The loader expects offset 0 of the first tuple, so it complains exactly when another is stated.
        opening = faults[0] if faults and faults[0].position == 0 else None
        if opening and not opening.kept:
            return log, lines, opening
        stated = opening.offset or 0 if opening else 0
        if log and stated != self._tuples:
            line = opening.line if opening else bytes(block).partition(b"{")[0].count(b"\n")
            return log, lines, LineFault(line, 0, stated, wrong_offset(stated, self._tuples), True)
        return log, lines, next((fault for fault in faults if fault is not opening), None)

    def _chosen_lines(self, tuples: LogView) -> list[bytes]:
        base = self._tuples
        start, stop, _ = self._offsets.indices(base + len(tuples))
        lines = self._choose(tuples[max(start - base, 0) : max(stop - base, 0)]).to_jsonl().split(b"\n")[:-1]
        if not base:
            return lines
        # A block's own log counts from 0, and the offset is the last member of a line.
        cut = (line.rpartition(b":") for line in lines)
        return [b"%b:%d}" % (head, int(position[:-1]) + base) for head, _, position in cut]


def _can_grow(path: str) -> bool:
    """A pipe is read to its end anyway, and a gzip file is whole or damaged."""
    if path == "-" or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(GZIP_MAGIC)) != GZIP_MAGIC
