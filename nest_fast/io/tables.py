"""Sources that come in batches of rows: Arrow streams and Parquet files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

from ..core_types import LineFormat
from ..errors import LogFormatError, UsageError
from ..rules.cells import Reading, TableLayout, row_line
from ..rules.values import quote, quote_some
from .extra import library
from .rejects import Reject

if TYPE_CHECKING:
    import pyarrow as pa

    from ..protocol import Parser

BATCH_ROWS = 16384
BATCH_BYTES = 2 << 20
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")  # the positions of the rows before a filter or a sort


class Table:
    """The rows of one source, in order. A subclass opens it, and sets `_batches` and `_layout`."""

    unit = "row"  # what the number in a message counts
    kind = "a table"
    is_steady = True  # any thread may take from it, and never waits for long
    _batches: Iterator[pa.RecordBatch]
    _layout: TableLayout

    def __init__(self, name: str, line_format: LineFormat) -> None:
        self.name, self.line_format = name, line_format
        self._failures: tuple[type[Exception], ...] = (library("pyarrow", f"reading {name}").ArrowException, OSError)

    def take(self) -> pa.RecordBatch | None:
        with self._explaining():
            return next(self._batches, None)

    def size_of(self, batch: pa.RecordBatch) -> int:
        """About the bytes of its rows as lines."""
        return max(int(batch.nbytes), 16 * len(batch) * batch.num_columns)

    def parse(self, parser: Parser, batch: pa.RecordBatch) -> None:
        parser.parse_rows(batch, self._layout)

    def reject(self, batch: pa.RecordBatch, row: int, rows_before: int, cause: str) -> Reject:
        """A bad row of `batch`. They are asked for in order."""
        text = row_line(batch, row, self._layout, strict=False) or b""
        return Reject(self.name, rows_before + row + 1, cause, text.decode())

    def unread(self) -> Iterator[Reject]:
        """What could not be made into rows at all. It is known only when all have been taken."""
        return iter(())

    def close(self) -> None:
        self._batches = iter(())

    def _error(self, cause: str) -> LogFormatError:
        return LogFormatError(self.name, 0, cause)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except self._failures as error:
            raise self._failure_of(error) from None

    def _failure_of(self, error: Exception) -> Exception:
        cause = "; ".join(str(each).partition("\n")[0] for each in error.args)
        return self._error(f"this cannot be read as {self.kind}: {cause}")

    def _check_names(self, names: Sequence[str], within: str = "") -> None:
        seen: set[str] = set()
        for name in names:
            if name in seen:
                raise self._error(f"two columns are named {quote(within + name)}; rename one")
            seen.add(name)

    def _lacks(self, column: str, names: Sequence[str]) -> LogFormatError:
        listed = quote_some(names)
        return self._error(f"there is no column {quote(column)} for the type, key or time; its columns are {listed}")


def named_columns(name: str, line_format: LineFormat) -> list[tuple[str, ...]]:
    """The paths to the type, the keys and the time."""
    if not line_format.has_records:
        raise UsageError(
            f"{name} has rows, not emissions: name the columns of their type and key with --type-field and "
            "--key-field (type_field= and key_field=), or give it as the source of one input"
        )
    return [path for path in (line_format.type_field, *line_format.key_fields, line_format.time_field) if path]


class ArrowTable(Table):
    """Any object with `__arrow_c_stream__`."""

    def __init__(self, source: Any, name: str, line_format: LineFormat) -> None:
        super().__init__(name, line_format)
        paths = named_columns(name, line_format)
        with self._explaining():
            schema, batches = self._open(source)
        kept = [index for index, name in enumerate(schema.names) if not _PANDAS_INDEX.fullmatch(name)]
        names = tuple(schema.names[index] for index in kept)
        self._check_fields(list(schema), "")
        for path in paths:
            if path[0] not in names and ".".join(path) not in names:
                raise self._lacks(".".join(path), names)
        time_field = ".".join(line_format.time_field or ())
        if time_field in names and str(schema.field(time_field).type).startswith("date"):
            self.line_format = line_format._replace(time_format=None)  # which is meant for other sources
        self._layout = TableLayout(names, (Reading.BY_TYPE,) * len(names))
        self._batches = (part for batch in batches for part in _parts_of(batch.select(kept)))

    def _open(self, source: Any) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        import pyarrow as pa

        self.is_steady = isinstance(source, Sized)  # a mere stream may run its caller's code, or wait on a server
        reader = pa.RecordBatchReader.from_stream(source)
        return reader.schema, reader

    def _check_fields(self, fields: list[pa.Field], within: str) -> None:
        self._check_names([field.name for field in fields], within)
        for field in fields:
            self._check_fields(list(map(field.type.field, range(field.type.num_fields))), f"{within}{field.name}.")


class ParquetTable(ArrowTable):
    def _open(self, source: IO[bytes]) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        import pyarrow as pa
        from pyarrow import parquet

        # With a buffer, a row group is not read whole.
        file = parquet.ParquetFile(
            pa.OSFile(local_name(source)), buffer_size=256 << 10, pre_buffer=False, page_checksum_verification=True
        )
        size = sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups))
        return file.schema_arrow, file.iter_batches(_rows_at_once(file.metadata.num_rows, size), use_threads=False)


def local_name(file: IO[bytes]) -> str:
    """A name for an open file, which no library can take for a URL, a pattern or a partition."""
    return f"/dev/fd/{file.fileno()}"


def _rows_at_once(rows: int, size: int) -> int:
    return max(1, min(BATCH_ROWS, rows * BATCH_BYTES // max(size, 1)))


def _parts_of(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    step = _rows_at_once(len(batch), batch.get_total_buffer_size()) if len(batch) > BATCH_ROWS else BATCH_ROWS
    return (batch.slice(start, step) for start in range(0, len(batch), step))
