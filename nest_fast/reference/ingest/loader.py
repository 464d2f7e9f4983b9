"""Blocks of lines into a `Log` or a `Facts`."""

from __future__ import annotations

from collections import Counter

from ...core_types import BlockReport, LineFault, LineFormat
from ...rules.lines import BadLine, Undeclared, parse_line, wrong_offset
from ..json.wire import Row
from ..log.facts import Facts
from ..log.log import Log

# A row and the offset that its line states, or why the line gives none.
Parsed = tuple[Row, int | None] | BadLine | Undeclared


class Loader:
    """Builds one `Log` or one `Facts` from lines. It keeps all in memory, so `scratch` goes unused."""

    def __init__(self, line_format: LineFormat, scratch: str | None = None, lenient: bool = False) -> None:
        self._format = line_format
        self._lenient = lenient
        self._rows: list[Row] = []
        self._skipped: Counter[str] = Counter()
        self._expected_offset = 0

    def parser(self) -> Parser:
        return Parser(self)

    def log(self, torn_tail: bytes = b"") -> Log:
        return Log(self._rows[:], torn_tail)

    def facts(self) -> Facts:
        return Facts(self._rows, range(len(self._rows)), dict(self._skipped))

    def _parse(self, lines: list[bytes]) -> dict[int, Parsed]:
        parsed: dict[int, Parsed] = {}
        for number, line in enumerate(lines):
            try:
                if (read := parse_line(line, self._format)) is not None:
                    parsed[number] = Row.of(read[0]), read[1]
            except (BadLine, Undeclared) as unread:
                parsed[number] = unread.with_traceback(None)
                if isinstance(unread, BadLine) and not self._lenient:
                    break
        return parsed

    def _commit(self, parsed: dict[int, Parsed], newlines: int) -> BlockReport:
        faults: list[LineFault] = []
        skipped: Counter[str] = Counter()
        for number, outcome in parsed.items():
            if isinstance(outcome, Undeclared):
                skipped[outcome.fact_type] += 1
                continue
            if isinstance(outcome, BadLine):
                faults.append(LineFault(number, len(self._rows), outcome.offset, outcome.cause, kept=False))
                self._expected_offset += 1
                continue
            row, offset = outcome
            if offset is not None:
                if offset != self._expected_offset:
                    cause = wrong_offset(offset, self._expected_offset)
                    faults.append(LineFault(number, len(self._rows), offset, cause, kept=self._lenient))
                    if not self._lenient:
                        break
                self._expected_offset = offset + 1
            self._rows.append(row)
        self._skipped += skipped
        return BlockReport(newlines, faults, dict(skipped))


class Parser:
    """Turns blocks of lines into rows of its `Loader`. Each thread takes one of its own."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._parsed: dict[int, Parsed] = {}
        self._newlines = 0

    def parse(self, block: bytes | bytearray | memoryview) -> None:
        """Check whole lines, of which the last may lack its newline."""
        lines = bytes(block).split(b"\n")
        self._parsed, self._newlines = self._loader._parse(lines), len(lines) - 1

    def commit(self) -> BlockReport:
        """Append what `parse` just took. Commits go one at a time, in the order of the blocks."""
        report = self._loader._commit(self._parsed, self._newlines)
        self._parsed, self._newlines = {}, 0
        return report
