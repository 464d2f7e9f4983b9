"""Tuples to Arrow arrays."""

from __future__ import annotations

from copy import deepcopy
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from ...limits import MAX_COLUMN_MEMBERS
from ...rules.shapes import EXACT_IN_FLOAT, WRAPPERS, Seen, Shape, Storage
from ...rules.values import plain_value, spell

if TYPE_CHECKING:
    import pyarrow as pa

    from ...protocol import LogView, WaveTuple


class Tabulator:
    """Makes Arrow arrays of one shape."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape

    def widened(self, view: LogView) -> Shape:
        """Its shape, with room for these tuples too."""
        shape = deepcopy(self._shape)
        for tuple_ in view:
            _widen(shape, _row_of(tuple_))
        return shape

    def array(self, view: LogView) -> pa.StructArray | None:
        """The tuples as an Arrow array of structs; or None, if they do not fit the shape."""
        rows = [_row_of(tuple_) for tuple_ in view]
        if not all(_fits(self._shape, row) for row in rows):
            return None
        return _array(self._shape, rows)


def _row_of(tuple_: WaveTuple) -> dict[str, Any]:
    row: dict[str, Any] = {"key": tuple_.key, "offset": tuple_.offset}
    if tuple_.data is not None:
        row |= {"at": tuple_.at, "fact_type": tuple_.fact_type}
        row["data"] = _unwrapped(plain_value(tuple_.data))
    return row


def _unwrapped(data: dict[str, Any]) -> dict[str, Any]:
    names = tuple(data)
    name = WRAPPERS.get(names[:-1] if names[-1:] == ("emittedBy",) else names)
    if name is None:
        return data
    return data[name] if type(data[name]) is dict else {name: data[name]}


def _sort_of(value: Any) -> Seen:
    if type(value) is int:
        sort = Seen.INTEGER | (Seen.WIDE if abs(value) > EXACT_IN_FLOAT else 0)
        return sort | (Seen.NEGATIVE if value < 0 else Seen.UNSIGNED if value >= 1 << 63 else 0)
    if type(value) is dict:
        return Seen.OBJECT if value else Seen.EMPTY
    if isinstance(value, float):
        return Seen.FLOAT
    return {bool: Seen.BOOLEAN, str: Seen.STRING, list: Seen.ARRAY}.get(type(value), Seen(0))


def _widen(shape: Shape, value: Any) -> None:
    shape.seen |= _sort_of(value)
    if type(value) is list:
        shape.items = shape.items or Shape()
        for item in value:
            _widen(shape.items, item)
    elif type(value) is dict:
        for name, member in value.items():
            _widen(shape.members.setdefault(name, Shape()), member)
        if len(shape.members) > MAX_COLUMN_MEMBERS:
            shape.seen |= Seen.MAP


def _fits(shape: Shape, value: Any) -> bool:
    if _sort_of(value) & ~shape.room:
        return False
    if value is not None and shape.storage is Storage.LIST:
        return all(_fits(shape.items or Shape(), item) for item in value)
    if value is not None and shape.storage is Storage.STRUCT:
        return all(name in shape.members and _fits(shape.members[name], member) for name, member in value.items())
    return True


def _array(shape: Shape, values: list[Any]) -> pa.Array:
    import pyarrow as pa

    nulls = pa.array([value is None for value in values], pa.bool_())
    match shape.storage:
        case Storage.JSON:
            values = [None if value is None else spell(value).decode() for value in values]
        case Storage.LIST:
            ends = pa.array(accumulate((len(value or ()) for value in values), initial=0), pa.int32())
            items = _array(shape.items or Shape(), [item for value in values for item in value or ()])
            return pa.ListArray.from_arrays(ends, items, mask=nulls)
        case Storage.STRUCT:
            members = [_array(part, [(row or {}).get(name) for row in values]) for name, part in shape.members.items()]
            return pa.StructArray.from_arrays(members, list(shape.members), mask=nulls)
    return pa.array(values, shape.arrow_type())
