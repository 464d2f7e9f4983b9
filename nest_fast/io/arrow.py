"""Views of a log as Arrow tables and streams."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar

from ..errors import UsageError
from ..limits import MAX_COLUMNS
from ..rules.shapes import Seen, Shape, Storage
from .extra import library
from .threads import usable_threads

if TYPE_CHECKING:
    import pyarrow as pa

    from ..protocol import LogView

PART_BYTES = 4 << 20  # of lines, for each batch
PART_CELLS = 1 << 20  # so that a wide and sparse table has short batches
PARTS_AHEAD = 8

Made = TypeVar("Made")


class _Misfit(Exception):
    """A later tuple needs a column that the first ones did not."""


def to_arrow(view: LogView) -> pa.Table:
    pa = library("pyarrow", "an Arrow table")
    return tabulated([view], lambda schema, batches: pa.Table.from_batches(batches, schema))


def arrow_stream(view: LogView, requested_schema: object) -> object:
    """Batches are made as they are taken, so the whole table is never held."""
    pa = library("pyarrow", "an Arrow stream")
    table = _Table([view], _shape_of(_parts([view])))
    return pa.RecordBatchReader.from_batches(table.schema, table.batches()).__arrow_c_stream__(requested_schema)


def tabulated(
    views: Iterable[LogView],
    consume: Callable[[pa.Schema, Iterator[pa.RecordBatch]], Made],
    *,
    lists: bool = True,
    once: bool = False,
) -> Made:
    """What `consume` makes of the views as one table. They are gone through several times.

    The first tuples nearly always show every column, so unless `once` is set, those are tried before all are
    looked at. If they fall short, `consume` is interrupted, and called again.
    """

    def attempt(parts: Iterable[LogView]) -> Made:
        shape = _shape_of(parts)
        table = _Table(views, shape if lists else shape.without_lists())
        return consume(table.schema, table.batches())

    try:
        return attempt(_parts(views) if once else islice(_parts(view[:2048] for view in views), 1))
    except _Misfit:
        return attempt(_parts(views))


def _parts(views: Iterable[LogView]) -> Iterator[LogView]:
    return chain.from_iterable(view.split(PART_BYTES) for view in views)


def _shape_of(parts: Iterable[LogView]) -> Shape:
    shape = Shape.of_no_tuples()
    for part in parts:
        shape = part.tabulator(shape).widened(part)
    return shape


class _Table:
    """The rows of some views, with the leaves of their data as columns."""

    def __init__(self, views: Iterable[LogView], shape: Shape) -> None:
        import pyarrow as pa

        self._views, self._shape = views, shape
        self._mine = threading.local()
        self._width = _width_of(shape)
        if self._width > MAX_COLUMNS:
            raise UsageError(f"these tuples make more than {MAX_COLUMNS:,} columns; select fewer, or write JSON Lines")

        self._paths: dict[str, tuple[str, ...]] = {"key": ("key",), "offset": ("offset",)}
        if shape.members["at"].seen:
            self._paths["at"] = ("at",)
        if len({fact_type for view in views for fact_type in view.count_types()}) > 1:
            self._paths["fact_type"] = ("fact_type",)
        if shape.members["data"].seen & ~Seen.EMPTY:
            self._add_leaves(shape.members["data"], ())
        self.schema = pa.RecordBatch.from_pydict(self._columns(pa.nulls(0, shape.arrow_type()))).schema

    def _add_leaves(self, shape: Shape, path: tuple[str, ...]) -> None:
        if shape.storage is Storage.STRUCT:
            for name, member in shape.members.items():
                self._add_leaves(member, (*path, name))
            return
        name = ".".join(path) if path else "data"
        while name in self._paths:
            name = f"data.{name}"
        self._paths[name] = ("data", *path)

    def _columns(self, rows: pa.StructArray) -> dict[str, pa.Array]:
        import pyarrow as pa

        columns = {}
        for name, path in self._paths.items():
            column = rows
            for step in path:
                column = column.field(column.type.get_field_index(step))
            columns[name] = column.view(pa.timestamp("ms", "UTC")) if path == ("at",) else column
        return columns

    def batches(self) -> Iterator[pa.RecordBatch]:
        rows = PART_CELLS // self._width
        parts = (part[at : at + rows] for part in _parts(self._views) for at in range(0, len(part), rows))
        first = list(islice(parts, 2))
        if len(first) < 2:
            yield from map(self._batch, first)
            return
        ahead: deque[Future[Any]] = deque()
        with ThreadPoolExecutor(min(usable_threads(), PARTS_AHEAD), "nest-fast table") as threads:
            for part in chain(first, parts):
                ahead.append(threads.submit(self._batch, part))
                if len(ahead) > PARTS_AHEAD:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()

    def _batch(self, part: LogView) -> pa.RecordBatch:
        import pyarrow as pa

        if not hasattr(self._mine, "tabulator"):
            self._mine.tabulator = part.tabulator(self._shape)
        rows = self._mine.tabulator.array(part)
        if rows is None:
            raise _Misfit
        return pa.RecordBatch.from_arrays(list(self._columns(rows).values()), schema=self.schema)


def _width_of(shape: Shape) -> int:
    if shape.storage is Storage.STRUCT:
        return sum(map(_width_of, shape.members.values()))
    return _width_of(shape.items) if shape.items and shape.storage is Storage.LIST else 1
