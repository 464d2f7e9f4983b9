"""A file of results is what its name says."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from itertools import chain, islice
from typing import IO, TYPE_CHECKING, Any, Literal, NamedTuple

from ..errors import UsageError
from ..rules.values import spell
from .extra import library
from .files import is_device
from .writing import PART_BYTES, durable_file, write_lines, write_log

if TYPE_CHECKING:
    import pyarrow as pa

    from ..protocol import LogView, StrPath

ROW_GROUP_BYTES = 16 << 20
RECORDS_AT_ONCE = 8192

ColumnType = Literal["text", "integer", "time", "json"]  # a time is in milliseconds


class FileForm(Enum):
    LINES = "JSON Lines"
    ARRAY = "a JSON array"
    CSV = "CSV"
    TSV = "TSV"
    PARQUET = "Parquet"


_FORMS = {
    ".json": FileForm.ARRAY,
    ".csv": FileForm.CSV,
    ".tsv": FileForm.TSV,
    ".parquet": FileForm.PARQUET,
    ".pq": FileForm.PARQUET,
}
_PACKINGS = (".gz", ".zst", ".zstd")
# Names that promise something else. One that promises nothing, such as `out` or `run.log`, holds JSON Lines.
_NOT_WRITTEN = """.7z .arrow .arrows .avro .br .bz2 .cbor .db .duckdb .feather .h5 .hdf5 .htm .html .ipc .lz4 .msgpack
    .npy .npz .ods .orc .pdf .pickle .pkl .sql .sqlite .sqlite3 .tar .tgz .toml .xls .xlsx .xml .xz .yaml .yml .zip"""


class FileKind(NamedTuple):
    """What a name promises."""

    form: FileForm
    packing: str  # one of `_PACKINGS`, or empty

    @property
    def is_table(self) -> bool:
        return self.form not in (FileForm.LINES, FileForm.ARRAY)


PLAIN_LINES = FileKind(FileForm.LINES, "")


def check_name(path: StrPath) -> FileKind:
    """What a file of this name holds. It is a `UsageError` if that cannot be written."""
    stem, suffix = os.path.splitext(os.fspath(path).lower())
    packing = suffix if suffix in _PACKINGS else ""
    if packing:
        suffix = os.path.splitext(stem)[1]
    kind = FileKind(_FORMS.get(suffix, FileForm.LINES), packing)
    if suffix in _NOT_WRITTEN.split() or (packing and (kind.form is FileForm.PARQUET or suffix in _PACKINGS)):
        raise UsageError(
            f"{os.fspath(path)}: a {suffix}{packing} file cannot be written; "
            "name it .parquet, or .jsonl, .json, .csv or .tsv, which .gz or .zst may follow"
        )
    if kind.is_table:
        library("pyarrow", f"writing {kind.form.value}")
    return kind


def write_results(views: Iterable[LogView], path: StrPath, overwrite: bool = True) -> None:
    """Write the tuples of `views`, which may be gone through several times, as one file: whole and synced, or not."""
    path, kind = os.fspath(path), check_name(path)
    if kind.is_table:
        from .arrow import tabulated

        def write(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
            _write_table(schema, batches, path, overwrite)

        tabulated(views, write, lists=kind.form is FileForm.PARQUET, once=is_device(path))
    elif kind != PLAIN_LINES:
        _write_text((part.to_jsonl() for view in views for part in view.split(PART_BYTES)), path, overwrite)
    elif isinstance(views, list) and len(views) == 1:
        write_log(views[0], path, overwrite)
    else:
        with durable_file(path, overwrite) as descriptor:
            for view in views:
                write_lines(view, descriptor)


def write_records(
    records: Iterable[Mapping[str, Any]], columns: Mapping[str, ColumnType], path: StrPath, overwrite: bool = True
) -> None:
    """As `write_results`, for rows that are no tuples. A table holds a "json" column as JSON text."""
    path, rest = os.fspath(path), iter(records)
    groups = iter(lambda: list(islice(rest, RECORDS_AT_ONCE)), [])
    if not check_name(path).is_table:
        lines = ([spell({name: record.get(name) for name in columns}) + b"\n" for record in group] for group in groups)
        return _write_text(map(b"".join, lines), path, overwrite)

    import pyarrow as pa

    types = {"text": pa.string(), "json": pa.string(), "integer": pa.int64(), "time": pa.timestamp("ms", "UTC")}
    schema = pa.schema({name: types[column_type] for name, column_type in columns.items()})

    def cells(name: str, group: list[Mapping[str, Any]]) -> list[Any]:
        values = [record.get(name) for record in group]
        return [None if each is None else spell(each) for each in values] if columns[name] == "json" else values

    batches = (pa.record_batch([cells(name, group) for name in columns], schema) for group in groups)
    _write_table(schema, batches, path, overwrite)


@contextmanager
def _opened(path: str, overwrite: bool) -> Iterator[IO[bytes]]:
    packing = check_name(path).packing
    with durable_file(path, overwrite) as descriptor, open(descriptor, "wb", closefd=False) as file:
        if not packing:
            yield file
            return
        import gzip

        from .zstd import LEVEL, zstd

        packed: Any = gzip.GzipFile("", "wb", 1, file, 0) if packing == ".gz" else zstd.ZstdFile(file, "w", level=LEVEL)
        with packed:
            packed.write(b"")  # or an empty file would have no frame
            yield packed


def _write_text(blocks: Iterable[bytes], path: str, overwrite: bool) -> None:
    """Each block is one or more whole lines."""
    with _opened(path, overwrite) as file:
        if check_name(path).form is FileForm.LINES:
            return file.writelines(blocks)
        file.write(b"[")
        for number, block in enumerate(blocks):
            file.write((b",\n" if number else b"\n") + block[:-1].replace(b"\n", b",\n"))
        file.write(b"\n]\n")


def _write_table(schema: pa.Schema, batches: Iterator[pa.RecordBatch], path: str, overwrite: bool) -> None:
    form = check_name(path).form
    with _opened(path, overwrite) as file:
        if form is FileForm.PARQUET:
            return _write_parquet(schema, batches, file)
        from pyarrow import csv

        options = csv.WriteOptions(delimiter="," if form is FileForm.CSV else "\t")
        with csv.CSVWriter(file, schema, write_options=options) as writer:
            for batch in batches:
                writer.write_batch(batch)


def _write_parquet(schema: pa.Schema, batches: Iterator[pa.RecordBatch], file: IO[bytes]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    # Ids outgrow a dictionary sooner or later, and only columns that are in order let a reader skip by statistics.
    options = {"dictionary_pagesize_limit": 64 << 10, "write_statistics": ["offset", "at"]}
    with parquet.ParquetWriter(file, schema, **options) as writer:
        group, size = [], 0
        for batch in chain(batches, [None]):
            if batch is not None:
                group.append(batch)
                size += batch.get_total_buffer_size()
            if group and (batch is None or size >= ROW_GROUP_BYTES):
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
