"""Blocks of lines to a log, or to facts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...core_types import BlockReport, LineFault, LineFormat
from ...rules.lines import BadLine, Undeclared, parse_line, wrong_offset
from ..log.facts import Facts
from ..log.log import Log
from ..log.tape import Row, Tape
from .tables import line_of_row

if TYPE_CHECKING:
    import pyarrow as pa

    from ...rules.cells import TableLayout


class Loader:
    """Builds one `Log` or one `Facts` from lines. It keeps all in memory, so `scratch` goes unused."""

    def __init__(
        self,
        line_format: LineFormat,
        scratch: str | None = None,
        lenient: bool = False,
        start: int = 0,
        gaps: bool = False,
    ) -> None:
        if gaps and (lenient or not line_format.stamped):
            raise ValueError("only the sound lines of a log may have gaps")
        self._offsets: list[int] | None = [] if gaps else None
        self._tape, self._expected_offset = Tape(start), start
        self._format, self._lenient = line_format, lenient
        self._skipped: Counter[str] = Counter()

    @property
    def stop(self) -> int:
        return self._tape.length

    def parser(self, line_format: LineFormat | None = None) -> Parser:
        return Parser(self, line_format or self._format)

    def log(self, torn_tail: bytes = b"") -> Log:
        if self._offsets:
            self._tape.spread(self._offsets)
        return Log(self._tape, torn_tail)

    def facts(self) -> Facts:
        return Facts(self._tape, range(self._tape.base, self._tape.length), dict(self._skipped))


class Parser:
    """Each thread takes one of its own."""

    def __init__(self, loader: Loader, line_format: LineFormat) -> None:
        self._loader, self._format = loader, line_format
        self._lines: Sequence[bytes | BadLine] = [b""]

    def parse(self, block: bytes | bytearray | memoryview) -> None:
        """Take whole lines, of which the last may lack its newline."""
        self._lines = bytes(block).split(b"\n")

    def parse_rows(self, batch: pa.RecordBatch, layout: TableLayout) -> None:
        """As `parse`, for an Arrow batch of plain records."""
        self._lines = [*(line_of_row(batch, row, layout) for row in range(len(batch))), b""]

    def commit(self) -> BlockReport:
        """Check and append what `parse` just took."""
        lines, self._lines = self._lines, [b""]
        faults: list[LineFault] = []
        skipped: Counter[str] = Counter()
        for number, line in enumerate(lines):
            try:
                faults += self._commit_line(number, line)
            except Undeclared as passed_over:
                skipped[passed_over.fact_type] += 1
            if faults and not self._loader._lenient:
                break
        self._loader._skipped += skipped
        return BlockReport(len(lines) - 1, faults, dict(skipped))

    def _commit_line(self, number: int, line: bytes | BadLine) -> list[LineFault]:
        loader, position, expected = self._loader, self._loader._tape.length, self._loader._expected_offset
        try:
            if isinstance(line, BadLine):
                raise line
            if (read := parse_line(line, self._format)) is None:
                return []
        except BadLine as bad:
            loader._expected_offset += 1
            return [LineFault(number, position, bad.offset, bad.cause, kept=False)]
        stated = expected if read[1] is None else read[1]
        if loader._offsets is not None and stated >= expected:
            loader._offsets.append(expected := stated)
        if stated == expected or loader._lenient:
            loader._tape.publish([Row.of(read[0])])
            loader._expected_offset = stated + 1
        if stated == expected:
            return []
        return [LineFault(number, position, stated, wrong_offset(stated, expected), kept=loader._lenient)]
