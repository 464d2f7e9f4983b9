"""What a source of facts holds. Its first bytes tell, and its name where they leave a doubt."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from enum import Enum, auto
from typing import IO, TYPE_CHECKING

from ..core_types import LineFormat
from ..errors import LogFormatError
from .blocks import Blocks, FileSpan, Source, Unreadable

if TYPE_CHECKING:
    from .tables import Table


class Content(Enum):
    LINES = auto()
    ARRAY = auto()
    CSV = auto()
    PARQUET = auto()


PARQUET_MAGIC = b"PAR1"
_OTHER_CONTENT = {
    b"PK\x03\x04": "a spreadsheet or a zip file",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"ARROW1": "an Arrow file",
    b"SQLite format 3": "a database",
}


def is_table(source: object) -> bool:
    """Whether it is a table in memory, such as a dataframe."""
    return hasattr(source, "__arrow_c_stream__")


def is_plain_lines(path: str, line_format: LineFormat) -> bool:
    """Whether a regular file is uncompressed JSON Lines, which can be cut into spans."""
    with Blocks(path) as blocks:
        return (
            _content_of(blocks, line_format) is Content.LINES and not blocks.packing and not is_log(blocks, line_format)
        )


def is_log(blocks: Blocks, line_format: LineFormat) -> bool:
    """Whether lines that were expected to be emissions begin as a log does: with the tuple at offset 0."""
    if line_format.has_records:
        return False
    first, ended, _ = blocks.head().lstrip().partition(b"\n")
    if not re.search(rb'"offset"\s*:\s*0', first):
        return not ended and bool(re.match(rb'\{\s*"kind"\s*:\s*"sys\.', first))  # its offset is further on
    import json

    try:
        return bool(json.loads(first).get("offset") == 0)
    except (ValueError, AttributeError, RecursionError):
        return False


@contextmanager
def opened(source: Source, line_format: LineFormat, scratch: str) -> Iterator[Blocks | Table]:
    """A table that is compressed, or comes down a pipe, is first copied to an unnamed file in the folder `scratch`."""
    with ExitStack() as stack:
        if is_table(source):
            from .tables import ArrowTable

            name = f"the {type(source).__name__}" + (f" of {line_format.fact_type}" if line_format.fact_type else "")
            yield stack.enter_context(closing(ArrowTable(source, name, line_format)))
            return
        blocks = stack.enter_context(Blocks(source))
        content = Content.LINES if isinstance(source, FileSpan) else _content_of(blocks, line_format)
        if content is Content.LINES:
            yield blocks
            return
        from .tables import ParquetTable
        from .text_tables import CsvTable, JsonArray

        file = blocks.file if blocks.is_as_stored else stack.enter_context(_copy_of(blocks, scratch))
        reader = {Content.ARRAY: JsonArray, Content.CSV: CsvTable, Content.PARQUET: ParquetTable}[content]
        yield stack.enter_context(closing(reader(file, blocks.name, line_format)))


def _content_of(blocks: Blocks, line_format: LineFormat) -> Content:
    try:
        head = blocks.head()
    except Unreadable as error:
        raise LogFormatError(blocks.name, 1, str(error)) from None
    if head.startswith(PARQUET_MAGIC):
        return Content.PARQUET
    if head.lstrip().startswith(b"{") or not head.strip():
        return Content.LINES
    for magic, what in _OTHER_CONTENT.items():
        if head.startswith(magic):
            raise LogFormatError(blocks.name, 0, f"this is {what}; save its rows as CSV or Parquet")
    suffix = os.path.splitext(re.sub(r"\.(gz|zstd?)$", "", blocks.name.lower()))[1]
    if suffix in (".csv", ".tsv"):
        return Content.CSV
    if suffix in (".jsonl", ".ndjson"):
        return Content.LINES
    if re.match(rb"\s*\[\s*([]{]|$)", head):
        return Content.ARRAY
    return Content.CSV if line_format.has_records and suffix != ".json" and b"\n{" not in head else Content.LINES


@contextmanager
def _copy_of(blocks: Blocks, scratch: str) -> Iterator[IO[bytes]]:
    from tempfile import TemporaryFile

    with TemporaryFile(dir=scratch) as copy:
        try:
            copy.writelines(blocks.chunks())
        except Unreadable as error:
            raise LogFormatError(blocks.name, 0, str(error)) from None
        copy.seek(0)
        yield copy
