"""Files of lines, and tables, into a core's `Loader`: logs, and facts to be fed."""

from __future__ import annotations

import os
import sys
import threading
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, TYPE_CHECKING, Any, NamedTuple, cast

from ..core_types import BlockReport, LineFault, LineFormat
from ..errors import LogFormatError, UsageError
from ..rules.lines import is_too_deep_to_decode
from .blocks import BLOCK_BYTES, Blocks, FileSpan, Source, Unreadable
from .formats import is_log, is_table, opened
from .own_inputs import InputLines
from .rejects import Reject, Rejects, taking
from .segments import is_segment_folder, parts_of_log
from .threads import start_helper, usable_threads

if TYPE_CHECKING:
    from ..protocol import Core, Facts, Loader, Log, Parser
    from .tables import Table

STAMPED = LineFormat(stamped=True)
HELPER_BYTES = 2 * BLOCK_BYTES  # of a file, for each thread but the first: less is done before one would help


class Formatted(NamedTuple):
    """A source whose lines have a format of their own."""

    source: Source
    line_format: LineFormat


Sources = Source | Formatted | Iterable[Source | Formatted]


def read_log(core: Core, path: Source, *, scratch: str | None = None, faults: list[LineFault] | None = None) -> Log:
    """Read and check a file, or a folder of segments. A last line cut short is left out, as `torn_tail`.

    Given `faults`, add each bad line to it, counted from 1, and read on.
    """
    start, parts = parts_of_log(path)
    loader, torn_tail = core.Loader(STAMPED, scratch or default_scratch(), faults is not None, start), b""
    for part in parts:
        torn_tail = pour_log(loader, part, faults)
    return loader.log(torn_tail)


def pour_log(loader: Loader, blocks: Blocks, faults: list[LineFault] | None = None) -> bytes:
    """Add some lines of a log to a loader, close them, and return their torn tail."""
    with blocks:
        reading = _LineReading(blocks, STAMPED, faults=faults)
        reading.pour(loader)
    return reading.torn_tail


def read_facts(
    core: Core,
    sources: Sources,
    line_format: LineFormat,
    *,
    rejects: Rejects | None = None,
    counts: list[tuple[str, int]] | None = None,
) -> Facts:
    """Read and check the facts of a path, "-", a binary file or a table, or of several, in the order given.

    A bad line is a `LogFormatError`, unless it goes to `rejects`. `counts` gains each source's name and count of facts.
    """
    loader = core.Loader(line_format, default_scratch(), rejects is not None)
    with taking(rejects) as reject:
        for source, own_format in formatted(sources, line_format):
            start = loader.stop
            with _rows_of(core, source, own_format) as rows:
                _reading_of(rows, own_format, reject).pour(loader)
            if counts is not None:
                counts.append((rows.name, loader.stop - start))
    return loader.facts()


def read_pieces(
    core: Core,
    sources: Sources,
    line_format: LineFormat,
    piece_bytes: int,
    *,
    rejects: Rejects | None = None,
    shared: bool = False,
) -> Iterator[Facts]:
    """As `read_facts`, but about `piece_bytes` of lines at a time, and on this thread alone unless `shared`."""
    new_loader = partial(core.Loader, line_format, None, rejects is not None)
    loader, room = new_loader(), piece_bytes
    with taking(rejects) as reject:
        for source, own_format in formatted(sources, line_format):
            with _rows_of(core, source, own_format) as rows:
                reading = _reading_of(rows, own_format, reject)
                while not reading.ended:
                    room -= reading.pour(loader, room, shared=shared)
                    if room <= 0:
                        yield loader.facts()
                        loader, room = new_loader(), piece_bytes
    yield loader.facts()


def each_source(sources: Source | Iterable[Source]) -> list[Source]:
    lone = isinstance(sources, str | bytes | os.PathLike | FileSpan | Formatted) or hasattr(sources, "read")
    return [cast("Source", sources)] if lone or is_table(sources) else list(cast("Iterable[Source]", sources))


def formatted(sources: Sources, line_format: LineFormat) -> list[Formatted]:
    given = each_source(cast("Source", sources))
    return [each if isinstance(each, Formatted) else Formatted(each, line_format) for each in given]


def default_scratch() -> str:
    """A folder for what outgrows private memory. /tmp comes last, because it often is memory."""
    folders = (os.environ.get("TMPDIR"), "/var/tmp")
    return next((folder for folder in folders if folder and os.access(folder, os.W_OK | os.X_OK)), "/tmp")


@contextmanager
def _rows_of(core: Core, source: Source, line_format: LineFormat) -> Iterator[Blocks | Table]:
    """A stored log stands for the facts that it was fed."""

    def inputs_of(log: Log, name: str) -> Blocks:
        if log.start:
            raise UsageError(
                f"{name} lacks its tuples before offset {log.start:,}, so its inputs are not all there. "
                "If they were archived, move the archive's *.jsonl.zst back into its folder"
            )
        return Blocks(cast("IO[bytes]", InputLines(core, log, line_format.declared, f"the inputs of {name}")))

    if is_segment_folder(source):
        yield inputs_of(read_log(core, source), str(source))
        return
    with opened(source, line_format, default_scratch()) as rows:
        if isinstance(rows, Blocks) and not isinstance(source, FileSpan) and is_log(rows, line_format):
            loader = core.Loader(STAMPED, default_scratch())
            rows = inputs_of(loader.log(pour_log(loader, rows)), rows.name)
        yield rows


def _reading_of(rows: Blocks | Table, line_format: LineFormat, reject: Callable[[Reject], object] | None) -> _Reading:
    if isinstance(rows, Blocks):
        return _LineReading(rows, line_format, reject=reject)
    return _TableReading(rows, reject)


class _Reading(ABC):
    """One pass over a source. Threads take blocks in turn, parse at once, and commit in turn.

    A fault is raised only at its block's turn, so the first in the file is the one reported.
    """

    def __init__(self, line_format: LineFormat, reject: Callable[[Reject], object] | None, *, helpers: int) -> None:
        self.ended = False
        self._format = line_format
        self._reject = reject
        self._helpers = helpers  # the most that the source has work for
        self._spare = 0  # those that this pour may still start
        self._lines = 0  # in the blocks committed
        self._budget = 0  # bytes that this pour may still take
        self._taking = threading.Lock()
        self._taken = 0
        self._turn = threading.Condition()
        self._committed = 0
        self._failure: BaseException | None = None

    @abstractmethod
    def _take(self, last: Any) -> Any:
        """The next block, which may reuse this thread's `last`; or None at the end; or why it cannot be had."""

    @abstractmethod
    def _parse(self, parser: Parser, block: Any) -> None: ...

    @abstractmethod
    def _account(self, faults: list[LineFault], block: Any) -> None:
        """Raise or note the faults of the block that follows `_lines`. After the last comes None."""

    def pour(self, loader: Loader, most_bytes: int | None = None, *, shared: bool = True) -> int:
        """Load the rest of the source, or about `most_bytes` of it, and return the bytes taken."""
        self._budget = budget = most_bytes or sys.maxsize
        self._spare = min(self._helpers, usable_threads() - 1) if self._helpers and shared else 0
        helpers: list[threading.Thread | None] = []
        self._work(loader, helpers)
        for helper in helpers:  # which grows meanwhile
            if helper:
                helper.join()
        if self._failure:
            raise self._failure
        return budget - self._budget

    def _work(self, loader: Loader, helpers: list[threading.Thread | None]) -> None:
        """The first block starts one helper, and the second the rest. So a short source starts few."""
        block = None
        try:
            parser = loader.parser(self._format)
            while True:
                with self._taking:
                    if self.ended or self._failure or self._budget <= 0:
                        return
                    ticket, block = self._taken, self._take(block)
                    self._taken += 1
                    for _ in range(0 if self.ended else self._spare if helpers else min(1, self._spare)):
                        helpers.append(start_helper(partial(self._work, loader, helpers), "reader"))
                        self._spare -= 1
                if is_whole := block is not None and not isinstance(block, Exception):
                    self._parse(parser, block)
                with self._turn:
                    while self._committed != ticket and not self._failure:
                        self._turn.wait()
                    if self._failure:
                        return
                    report = parser.commit() if is_whole else BlockReport(0, [], {})
                    self._account(report.faults, block)
                    self._lines += report.lines
                    self._committed += 1
                    self._turn.notify_all()
        except BaseException as error:
            with self._turn:
                self._failure = self._failure or error
                self._turn.notify_all()


class _LineReading(_Reading):
    def __init__(
        self,
        blocks: Blocks,
        line_format: LineFormat,
        *,
        faults: list[LineFault] | None = None,
        reject: Callable[[Reject], object] | None = None,
    ) -> None:
        # Only the main thread hears Ctrl-C, so no other may wait on a pipe, whose size is None.
        super().__init__(line_format, reject, helpers=(blocks.size or 0) // HELPER_BYTES)
        self.torn_tail = b""
        self._blocks = blocks
        self._faults = faults

    def _take(self, last: memoryview | None) -> memoryview | Unreadable:
        try:
            block = self._blocks.take(bytearray() if last is None else cast("bytearray", last.obj))
        except Unreadable as error:
            self.ended = True
            return error
        self._budget -= len(block)
        self.ended = bytes(block[-1:]) != b"\n"
        if (
            self.ended
            and self._format.stamped
            and is_torn(bytes(block), alone=not (self._taken or self._blocks.is_midway))
        ):
            self.torn_tail = bytes(block)
            return block[:0]
        return block

    def _parse(self, parser: Parser, block: memoryview) -> None:
        parser.parse(block)

    def _account(self, faults: list[LineFault], block: memoryview | Unreadable) -> None:
        if isinstance(block, Unreadable):
            raise LogFormatError(self._blocks.name, self._line_number(0), str(block))
        if faults and self._reject is not None:
            lines = bytes(block).split(b"\n")
            for fault in faults:
                text = lines[fault.line].removesuffix(b"\r").decode(errors="backslashreplace")
                self._reject(Reject(self._blocks.name, self._line_number(fault.line), fault.cause, text))
        elif self._faults is not None:
            for fault in faults:  # one by one, for a list that keeps only so many
                self._faults.append(fault._replace(line=self._line_number(fault.line)))
        elif faults:
            raise LogFormatError(self._blocks.name, self._line_number(faults[0].line), faults[0].cause)

    def _line_number(self, line_in_block: int) -> int:
        return self._blocks.lines_before + self._lines + line_in_block + 1


class _TableReading(_Reading):
    def __init__(self, table: Table, reject: Callable[[Reject], object] | None) -> None:
        super().__init__(table.line_format, reject, helpers=sys.maxsize if table.is_steady else 0)
        self._table = table

    def _take(self, last: object) -> Any:
        batch = self._table.take()
        self.ended = batch is None
        self._budget -= 0 if batch is None else self._table.size_of(batch)
        return batch

    def _parse(self, parser: Parser, block: Any) -> None:
        self._table.parse(parser, block)

    def _account(self, faults: list[LineFault], block: Any) -> None:
        bad_rows = (self._table.reject(block, fault.line, self._lines, fault.cause) for fault in faults)
        for bad in self._table.unread() if block is None else bad_rows:
            if self._reject is None:
                raise LogFormatError(bad.file, bad.line, bad.cause, self._table.unit)
            self._reject(bad)


def is_torn(tail: bytes, *, alone: bool) -> bool:
    """Whether a last line with no newline stops before its JSON does."""
    text = tail.strip(b" \t\r")
    if not text:
        return False
    if alone and not text.startswith((b"{", b"\0")) and not BOM_UTF8.startswith(text):
        return False  # one line of something else is not an empty log
    import json

    if is_too_deep_to_decode(text):
        return False  # which the parser names
    try:
        json.loads(text.decode())
    except (json.JSONDecodeError, UnicodeDecodeError):
        return True
    except ValueError:
        pass  # an integer of thousands of digits, likewise
    return False
