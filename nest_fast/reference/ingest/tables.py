"""The rows of a table to facts. Each is spelled as a record, and then goes the way that a line does."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...rules.cells import TableLayout, row_line
from ...rules.lines import BadLine

if TYPE_CHECKING:
    import pyarrow as pa


def line_of_row(batch: pa.RecordBatch, row: int, layout: TableLayout) -> bytes | BadLine:
    try:
        return row_line(batch, row, layout) or b""
    except BadLine as bad:
        return bad
