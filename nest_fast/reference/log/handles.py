"""Read-only views of stored values and tuples. `protocol.py` says what each public name does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from ...rules.answers import plain_reply
from ...rules.envelope import FACT
from ...rules.values import ArrayHandle, ObjectHandle, json_form
from ..json.decoder import plain
from ..json.values import Prefix, opened
from ..json.wire import spelled
from .tape import Row


def _handle(value: Any) -> Any:
    if type(value) is Prefix:
        return Array(value.items, value.length)
    value = opened(value)
    if type(value) is dict:
        return Record(value)
    return Array(value, len(value)) if type(value) is list else plain(value)


class Record(ObjectHandle):
    """A read-only JSON object. Its objects and arrays are handles too, and it equals a plain dict."""

    __slots__ = ("_members",)

    def __init__(self, members: dict[str, Any]) -> None:
        self._members = members

    def __getitem__(self, name: str) -> Any:
        return _handle(self._members[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        return f"Record({self.to_dict()!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (json_form(self),)

    def to_dict(self) -> dict[str, Any]:
        return dict(plain(self._members))

    def to_json(self) -> bytes:
        return spelled(self._members)


class Array(ArrayHandle):
    """A read-only JSON array. It equals a list or a tuple of equal items."""

    __slots__ = ("_items", "_length")

    def __init__(self, items: list[Any], length: int) -> None:
        self._items = items  # may go on growing, past `length`
        self._length = length

    def __getitem__(self, index: int | slice) -> Any:
        try:
            chosen = range(self._length)[index]
        except IndexError:
            raise IndexError("array index out of range") from None
        if isinstance(chosen, range):
            return [_handle(self._items[position]) for position in chosen]
        return _handle(self._items[chosen])

    def __iter__(self) -> Iterator[Any]:
        return map(_handle, islice(self._items, self._length))

    def __len__(self) -> int:
        return self._length

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (list, tuple, ArrayHandle)):
            return NotImplemented
        return list(self) == list(other)

    def __repr__(self) -> str:
        return f"Array({self.to_list()!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Array, (json_form(self), self._length)

    def to_list(self) -> list[Any]:
        return list(plain(self._items[: self._length]))

    def to_json(self) -> bytes:
        return spelled(self._items[: self._length])


class WaveTuple:
    """One committed tuple."""

    __slots__ = ("_offset", "_row")

    def __init__(self, row: Row, offset: int) -> None:
        self._row = row
        self._offset = offset

    @property
    def offset(self) -> int:
        return self._offset

    @property
    def kind(self) -> str:
        return self._row.kind

    @property
    def key(self) -> str | None:
        return self._row.key

    @property
    def payload(self) -> Record:
        return Record(self._row.payload)

    @property
    def fact_type(self) -> str | None:
        return self._row.fact_type

    @property
    def data(self) -> Record | None:
        return Record(self._row.data) if self.kind == FACT else None

    @property
    def at(self) -> int | None:
        return self._row.at

    @property
    def wire_size(self) -> int:
        return self._row.line_size(self._offset)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, WaveTuple):
            return NotImplemented
        return self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.offset, self.kind, self.key))

    def __repr__(self) -> str:
        return "WaveTuple(offset={offset}, kind={kind!r}, key={key!r}, payload={payload!r})".format(**self.to_dict())

    def __reduce__(self) -> tuple[Any, ...]:
        return WaveTuple, (self._row._replace(payload=json_form(self.payload)), self._offset)

    def to_dict(self) -> dict[str, Any]:
        return Record(self._row.envelope(self._offset)).to_dict()

    def to_json(self) -> bytes:
        return spelled(self._row.envelope(self._offset))

    def reply(self, fact_type: str, members: Mapping[str, Any]) -> Record:
        return Record(plain_reply(self, fact_type, members))
