"""Some rows of a tape: what a log, its views and facts have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Generic, NoReturn, Self, TypeVar, cast, overload

from ...core_types import KINDS
from ...rules.indexing import index_in, indexes_from, wanted_keys, wanted_kinds, wanted_types
from ..json.wire import spelled
from .tape import Row, Tape

Item = TypeVar("Item")


class Rows(ABC, Generic[Item]):
    """An immutable sequence of tuples or emissions. It equals any list or view of equal items."""

    __slots__ = ("_chosen", "_tape")
    _is_stamped = True  # its items are tuples, with offsets, rather than emissions

    def __init__(self, tape: Tape, chosen: Sequence[int] | None = None) -> None:
        self._tape = tape
        self._chosen = chosen  # None for the whole tape, however it grows

    @property
    def _offsets(self) -> Sequence[int]:
        return self._tape.offsets if self._chosen is None else self._chosen

    @property
    def _first_index(self) -> int:
        return self._tape.base if self._chosen is None else 0

    @abstractmethod
    def _item(self, offset: int) -> Item: ...

    @abstractmethod
    def _part(self, chosen: Sequence[int]) -> Any: ...

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Item]:
        return map(self._item, self._offsets)

    def __reversed__(self) -> Iterator[Item]:
        return iter(self[::-1])

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Any:
        if self._tape.has_gaps and self._chosen is None:
            return self._across_gaps(index)
        offsets, first = self._offsets, self._first_index
        try:
            chosen = range(first + len(offsets))[index]
        except IndexError:
            raise IndexError("log index out of range") from None
        if isinstance(chosen, range):
            return self._part(indexes_from(first, chosen) if first else offsets[cast("slice", index)])
        if chosen < first:
            if self._tape.holds(chosen):
                return self._item(chosen)
            raise IndexError(f"log index out of range: this log starts at offset {first}")
        return self._item(offsets[chosen - first])

    def _across_gaps(self, index: int | slice) -> Any:
        wanted = range(self._tape.length)[index]
        if isinstance(wanted, range):
            return self._part([at for at in self._offsets[:: 1 if wanted.step > 0 else -1] if at in wanted])
        if not self._tape.holds(wanted):
            raise IndexError("log index out of range")
        return self._item(wanted)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (list, Rows)):
            return NotImplemented
        return len(self) == len(other) and all(ours == theirs for ours, theirs in zip(self, other, strict=False))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} {'tuples' if self._is_stamped else 'emissions'}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be pickled: write it to a file, or pickle a list of its items")

    def index(self, value: object, start: int = 0, stop: int | None = None) -> int:
        return index_in(cast("Sequence[Item]", self), self._first_index, value, start, stop)

    def count(self, value: object) -> int:
        return sum(item == value for item in self)

    @property
    def wire_size(self) -> int:
        return sum(map(self._line_size, self._offsets))

    def select(self, *, kind: object = None, fact_type: object = None, key: object = ...) -> Self:
        kinds = KINDS if kind is None else wanted_kinds(kind)
        types = None if fact_type is None else set(wanted_types(fact_type))
        keys = None if key is ... else set(wanted_keys(key))

        def passes(row: Row) -> bool:
            return row.kind in kinds and (keys is None or row.key in keys) and (types is None or row.fact_type in types)

        selection: Self = self._part([offset for offset in self._offsets if passes(self._tape.row(offset))])
        return selection

    def count_types(self) -> dict[str, int]:
        types = (self._tape.row(offset).fact_type for offset in self._offsets)
        return dict(Counter(fact_type for fact_type in types if fact_type is not None))

    def split(self, max_bytes: int) -> list[Self]:
        offsets = self._offsets
        parts = []
        start = filled = 0
        for index, size in enumerate(map(self._line_size, offsets)):
            if index > start and filled + size > max_bytes:
                parts.append(offsets[start:index])
                start, filled = index, 0
            filled += size
        return [self._part(part) for part in (*parts, offsets[start:]) if part]

    def spell_into(self, buffer: bytearray) -> int:
        lines = self.to_jsonl()
        buffer[: len(lines)] = lines
        return len(lines)

    def to_jsonl(self) -> bytes:
        """All its lines."""
        return b"".join(spelled(self._tape.row(at).envelope(self._stated(at))) + b"\n" for at in self._offsets)

    def _line_size(self, offset: int) -> int:
        return self._tape.row(offset).line_size(self._stated(offset))

    def _stated(self, offset: int) -> int | None:
        return offset if self._is_stamped else None
