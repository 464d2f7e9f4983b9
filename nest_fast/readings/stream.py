"""A log's lines, checked and filtered a block at a time, with none of it kept."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from ..errors import LogFormatError, UsageError
from ..io.blocks import Blocks, Source, Unreadable
from ..io.reading import STAMPED, is_torn
from ..store.index import hash_of, stretches_with

if TYPE_CHECKING:
    from types import EllipsisType

    from ..protocol import Core, LogView
    from ..store.stored import StoredLog

POLL_SECONDS = 0.1


class LogStream:
    """Lines come in wire spelling, without their newlines. Those before a damaged line come before its error."""

    def __init__(
        self,
        core: Core,
        log: StoredLog | str,
        choose: Callable[[LogView], LogView],
        offsets: slice,
        key: str | EllipsisType | None = ...,
    ) -> None:
        """A path is read from start to end, as a pipe must be. `key` is the only one that `choose` wants."""
        self.torn_tail = b""
        self._core, self._log, self._choose, self._offsets, self._key = core, log, choose, offsets, key
        self._next_offset = 0

    def read(self) -> Iterator[list[bytes]]:
        """The chosen lines of each block, up to the end of the log."""
        stored = self._log
        if isinstance(stored, str):
            yield from self._read(stored)
            return
        end = stored.stop
        first = min(max(self._offsets.start, stored.start), end) if self._offsets.start else stored.start
        stretches = [(first, end)]
        if self._key is not ...:
            with suppress(LogFormatError):  # which the scan will meet in its place
                stretches = stretches_with(stored, [hash_of(self._key)], end)
            for start, stop in stretches:
                if stop > first:
                    yield from self._read_stretch(stored, max(start, first), stop)
            first = end
        yield from self._read_stretch(stored, first, None)

    def follow(self) -> Iterator[list[bytes]]:
        """As `read`, and then whatever is appended, until the last offset asked for."""
        yield from self.read()
        stored = self._log
        while not isinstance(stored, str) and not self._is_done():
            time.sleep(POLL_SECONDS)
            stored.refresh()
            is_replaced = not stored.files.segmented and not os.path.samestat(
                os.stat(stored.files.log), stored.segment(stored.start).status
            )
            if is_replaced or stored.stop < self._next_offset:
                cause = "the file was cut or replaced while it was followed"
                raise LogFormatError(stored.name, self._next_offset + 1, cause)
            if stored.start > self._next_offset:
                raise UsageError(f"{stored.name}: offset {self._next_offset:,} was archived before it could be shown")
            # A torn tail is read afresh each time: a resumed run cuts it off and writes another.
            yield from self._read_stretch(stored, self._next_offset, None)

    def _is_done(self) -> bool:
        return self._offsets.stop is not None and self._next_offset >= self._offsets.stop

    def _read_stretch(self, stored: StoredLog, start: int, stop: int | None) -> Iterator[list[bytes]]:
        self._next_offset = start
        for extent in stored.extents(start, stop):
            if self._is_done():
                return
            yield from self._read(extent)

    def _read(self, source: Source) -> Iterator[list[bytes]]:
        self.torn_tail = b""
        spare, lines = bytearray(), 0
        with Blocks(source) as blocks:
            while not self._is_done():
                try:
                    block = blocks.take(spare)
                except Unreadable as error:
                    raise LogFormatError(blocks.name, blocks.lines_before + lines + 1, str(error)) from None
                if not block:
                    return
                if block[-1] != ord("\n") and is_torn(bytes(block), alone=not (lines or blocks.is_midway)):
                    self.torn_tail = bytes(block)
                    return
                spare = cast("bytearray", block.obj)
                loader = self._core.Loader(STAMPED, start=self._next_offset)
                parser = loader.parser()
                parser.parse(block)
                report, log = parser.commit(), loader.log()
                yield self._choose(log[self._offsets]).to_jsonl().split(b"\n")[:-1]
                self._next_offset = log.stop
                if report.faults and not self._is_done():
                    fault = report.faults[0]
                    raise LogFormatError(blocks.name, blocks.lines_before + lines + fault.line + 1, fault.cause)
                lines += report.lines
