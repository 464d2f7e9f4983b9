"""Tables that DuckDB reads from text: CSV with any usual separator, and a JSON array of records."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from tempfile import NamedTemporaryFile
from typing import IO, TYPE_CHECKING, Any

from ..core_types import LineFormat
from ..errors import LogFormatError
from ..limits import MAX_ROW_BYTES
from ..rules.cells import Reading, TableLayout, heading
from .extra import library
from .rejects import Reject
from .tables import BATCH_ROWS, Table, local_name, named_columns

if TYPE_CHECKING:
    import pyarrow as pa

    from ..protocol import Parser

TITLE_LINES = 100  # how far down a header may be
_QUOTING = """quote = '"', escape = '"', comment = ''"""
_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "not UTF-8 text; save the file as UTF-8, or convert it with `iconv -f WINDOWS-1252 -t UTF-8`"
_CAUSES = {
    "MISSING COLUMNS": "the line has fewer cells than the header's {width}",
    "TOO MANY COLUMNS": "the line has more cells than the header's {width}; a cell with a separator needs quotes",
    "UNQUOTED VALUE": "a quote opens a cell and does not close it; a quote within a quoted cell is written twice",
    "INVALID ENCODING": _NOT_UTF8,
    "LINE SIZE OVER MAXIMUM": f"the row is over the limit of {MAX_ROW_BYTES >> 20} MiB, or a quote is not closed",
}


class _TextTable(Table):
    def __init__(self, name: str, line_format: LineFormat) -> None:
        duckdb = library("duckdb", f"reading {name}")
        super().__init__(name, line_format)
        self._failures += (duckdb.Error,)
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self._database = duckdb.connect(config={**offline, "threads": 2, "async_threads": 0, "temp_directory": ""})
        self._database.execute("set enable_progress_bar = false")

    def _stream(self, query: str) -> Iterator[pa.RecordBatch]:
        batches: Iterator[pa.RecordBatch] = self._database.sql(query).to_arrow_reader(BATCH_ROWS)
        return batches

    def _failure_of(self, error: Exception) -> Exception:
        failure = super()._failure_of(error)
        if "Out of Memory" in str(failure):
            return MemoryError(str(failure))
        assert isinstance(failure, LogFormatError)
        return self._error(re.sub(r"/dev/fd/\d+", lambda _: self.name, failure.cause))

    def close(self) -> None:
        super().close()
        self._database.close()


class JsonArray(_TextTable):
    """DuckDB only finds where each record ends. Its text then goes the way of a line."""

    kind = "a JSON array"

    def __init__(self, file: IO[bytes], name: str, line_format: LineFormat) -> None:
        super().__init__(name, line_format)
        query = f"""select replace(coalesce(json::varchar, 'null'), chr(10), ' ') || chr(10)
            from read_json_objects('{local_name(file)}', format = 'array', maximum_object_size = {MAX_ROW_BYTES})"""
        file.seek(max(0, file.seek(0, io.SEEK_END) - 4096))
        if not file.read().rstrip().endswith(b"]"):  # DuckDB would take a comma for the end
            raise self._error(f"this cannot be read as {self.kind}: it does not end with `]`; is it cut short?")
        with self._explaining():
            self._batches = self._stream(query)

    def parse(self, parser: Parser, batch: pa.RecordBatch) -> None:
        _, ends, letters = batch.column(0).buffers()
        parser.parse(memoryview(letters)[: memoryview(ends).cast("B").cast("i")[len(batch)]])

    def reject(self, batch: pa.RecordBatch, row: int, rows_before: int, cause: str) -> Reject:
        return Reject(self.name, rows_before + row + 1, cause, batch.column(0)[row].as_py()[:-1])


class CsvTable(_TextTable):
    """Every cell is read as text. Nothing is learned from the rows, so a file that grows keeps its first facts."""

    unit = "line"
    kind = "CSV"

    def __init__(self, file: IO[bytes], name: str, line_format: LineFormat) -> None:
        needed = [".".join(path) for path in named_columns(name, line_format)]
        super().__init__(name, line_format)
        self._file = file
        self._places: Iterator[tuple[int, str]] | None = None
        self._placed = 0  # rows taken from `_places`
        with self._explaining():
            self._title_lines, self._separator, header = self._find_header(needed)
            self._layout = self._layout_of(header, line_format)
            columns = {f"c{index}": "varchar" for index in range(len(header))}
            # The header comes as the first row, and is passed over as it would be anywhere.
            self._batches = self._stream(
                f"""from read_csv('{local_name(file)}', auto_detect = false, header = false, {_QUOTING},
                    skip = {self._title_lines}, delim = chr({ord(self._separator)}), columns = {columns},
                    store_rejects = true, max_line_size = {MAX_ROW_BYTES}, buffer_size = {MAX_ROW_BYTES})"""
            )

    def _lines(self, start: int = 0) -> Iterator[str]:
        raw = io.BufferedReader(io.FileIO(self._file.fileno(), closefd=False))
        text = io.TextIOWrapper(raw, "utf-8", "surrogateescape", newline="")
        text.seek(0)
        return islice(iter(lambda: text.readline(MAX_ROW_BYTES), ""), start, None)

    def _find_header(self, needed: list[str]) -> tuple[int, str, tuple[str, ...]]:
        """It is the first line that has the columns which the user named. What is above it is a title."""
        lines = list(islice(self._lines(), TITLE_LINES))
        for number, line in enumerate(lines):
            if all(column in line for column in needed):
                separator, header = self._header_at(number, line)
                if set(needed) <= set(header):
                    if _UNDECODED.search("".join(header)):
                        raise LogFormatError(self.name, number + 1, _NOT_UTF8)
                    return number, separator, header
        number, line = max(enumerate(lines), key=lambda each: sum(name.lower() in each[1].lower() for name in needed))
        header = self._header_at(number, line)[1]
        raise self._lacks(next(column for column in needed if column not in header), header)

    def _header_at(self, number: int, line: str) -> tuple[str, tuple[str, ...]]:
        """DuckDB sees this line alone, because one bad row misleads it about a whole file."""
        with NamedTemporaryFile() as sample:
            sample.write(line.rstrip("\r\n").encode(errors="replace") + b"\n")
            sample.flush()
            query = f"select Delimiter from sniff_csv(?, all_varchar = true, strict_mode = false, {_QUOTING})"
            separator: str = self._database.execute(query, [local_name(sample)]).fetchall()[0][0]
        return separator, tuple(map(heading, next(_records(self._lines(number), separator), ())))

    def _layout_of(self, header: tuple[str, ...], line_format: LineFormat) -> TableLayout:
        names = tuple(name or f"column{index}" for index, name in enumerate(header))
        self._check_names(names)
        texts = [line_format.type_field, *line_format.key_fields]
        if "%" in (line_format.time_format or ""):
            texts.append(line_format.time_field)
        readings = {".".join(path): Reading.TEXT for path in texts if path}
        readings |= dict.fromkeys(line_format.text_fields, Reading.VERBATIM)
        by_column = tuple(readings.get(name, Reading.BY_LOOK) for name in names)
        return TableLayout(names, by_column, header, line_format.decimal, self._separator == ";")

    def reject(self, batch: pa.RecordBatch, row: int, rows_before: int, cause: str) -> Reject:
        self._places = self._places or self._places_of_rows()
        place = next(islice(self._places, rows_before + row - self._placed, None), None)
        self._placed = rows_before + row + 1
        if place is None:
            return super().reject(batch, row, rows_before + self._title_lines, cause)
        return Reject(self.name, place[0], cause, place[1])

    def _places_of_rows(self) -> Iterator[tuple[int, str]]:
        """The line and the text of each row. DuckDB does not say, so the file is read again once a row is bad."""
        taken: list[str] = []
        number, width = self._title_lines + 1, len(self._layout.names)
        for cells in _records((taken.append(line) or line for line in self._lines(number - 1)), self._separator):  # type: ignore[func-returns-value]
            text = "".join(taken)
            if max(len(cells), 1) >= width and not any(cells[width:]) and not _UNDECODED.search(text):
                yield number, text.rstrip("\r\n")
            number += len(taken)
            taken.clear()

    def unread(self) -> Iterator[Reject]:
        query = """select distinct on (line_byte_position) line_byte_position, error_type, csv_line, error_message
            from reject_errors order by line_byte_position"""
        lines, line, number, position = self._lines(), "", 0, 0
        with self._explaining():
            for batch in self._stream(query):
                for start, error_type, text, message in zip(*batch.to_pydict().values(), strict=True):
                    # DuckDB's own count of lines misses those within cells. Its place, from 1, may be a line early.
                    while (position <= start or not line.strip("\r\n")) and (line := next(lines, "")):
                        number, position = number + 1, position + len(line.encode(errors="surrogateescape"))
                    if text.strip(f" \t\r\n{self._separator}"):
                        cause = _CAUSES.get(error_type, "{message}")
                        cause = cause.format(width=len(self._layout.names), message=message)
                        yield Reject(self.name, number, cause, text.strip("\r\n"))

    def _failure_of(self, error: Exception) -> Exception:
        if "reached an invalid state" in str(error):
            return self._error("its line ends are mixed, or a carriage return is outside quotes; try `dos2unix`")
        return super()._failure_of(error)


def _records(lines: Iterator[str], separator: str) -> Iterator[Any]:
    try:
        yield from csv.reader(lines, delimiter=separator, skipinitialspace=True)
    except csv.Error:  # a cell is larger than this module takes
        return
