"""The log and views of it, which are chosen positions in a list of rows."""

from __future__ import annotations

import gc
import sys
from abc import abstractmethod
from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar, overload

from ...core_types import KINDS, Columns, Correlation, Survey
from ...errors import UsageError
from ..engine.observer import replay
from ..engine.survey import survey
from ..json.wire import Row, spelled
from .columns import columns
from .correlation import correlate
from .handles import WaveTuple

if TYPE_CHECKING:
    from ...protocol import StrPath

Item = TypeVar("Item")


class Rows(Sequence[Item]):
    """An immutable sequence of tuples or emissions. It equals any list or view of equal items."""

    __slots__ = ("_chosen", "_rows")

    def __init__(self, rows: list[Row], chosen: Sequence[int] | None = None) -> None:
        self._rows = rows
        self._chosen = chosen

    @abstractmethod
    def _item(self, position: int) -> Item: ...

    @abstractmethod
    def _offset(self, position: int) -> int | None:
        """The offset that the line of this row states."""

    @abstractmethod
    def _part(self, chosen: Sequence[int]) -> Any: ...

    @property
    def _positions(self) -> Sequence[int]:
        return range(len(self._rows)) if self._chosen is None else self._chosen

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[Item]:
        return map(self._item, self._positions)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._part(self._positions[index])
        try:
            return self._item(self._positions[index])
        except IndexError:
            raise IndexError("log index out of range") from None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (list, Rows)):
            return NotImplemented
        return len(self) == len(other) and all(ours == theirs for ours, theirs in zip(self, other, strict=False))

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be pickled: write it to a file, or pickle a list of its items")

    @property
    def wire_size(self) -> int:
        """The bytes of all its lines, found without spelling them out."""
        return sum(map(self._line_size, self._positions))

    def select(
        self,
        *,
        kind: str | None = None,
        fact_type: str | Collection[str] | None = None,
        key: str | EllipsisType | None = ...,
    ) -> Self:
        """The items that pass every filter given. `key=None` is the null key."""
        if kind is not None and kind not in KINDS:
            raise ValueError(f"unknown kind {kind!r}")
        types = None if fact_type is None else {fact_type} if isinstance(fact_type, str) else set(fact_type)

        def passes(row: Row) -> bool:
            return kind in (None, row.kind) and key in (..., row.key) and (types is None or row.fact_type in types)

        selection: Self = self._part([position for position in self._positions if passes(self._rows[position])])
        return selection

    def count_types(self) -> dict[str, int]:
        """Facts by type, in order of first appearance."""
        types = (self._rows[position].fact_type for position in self._positions)
        return dict(Counter(fact_type for fact_type in types if fact_type is not None))

    def split(self, max_bytes: int) -> list[Self]:
        """Consecutive parts, each as long as fits in `max_bytes` of lines, and at least one item."""
        positions = self._positions
        parts = []
        start = filled = 0
        for index, size in enumerate(map(self._line_size, positions)):
            if index > start and filled + size > max_bytes:
                parts.append(positions[start:index])
                start, filled = index, 0
            filled += size
        return [self._part(part) for part in (*parts, positions[start:]) if part]

    def spell_into(self, buffer: bytearray) -> int:
        """Put the lines at the start of `buffer`, which grows if it must, and return their length."""
        lines = self.to_jsonl()
        buffer[: len(lines)] = lines
        return len(lines)

    def to_jsonl(self) -> bytes:
        """All its lines."""
        return b"".join(spelled(self._rows[at].envelope(self._offset(at))) + b"\n" for at in self._positions)

    def _line_size(self, position: int) -> int:
        return self._rows[position].line_size(self._offset(position))


class LogView(Rows[WaveTuple]):
    """Some tuples of a log, fixed when the view was made."""

    __slots__ = ()

    def _item(self, position: int) -> WaveTuple:
        return WaveTuple(self._rows[position], position)

    def _offset(self, position: int) -> int:
        return position

    def _part(self, chosen: Sequence[int]) -> LogView:
        return LogView(self._rows, chosen)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} tuples>"

    def columns(self, *names: str) -> Columns:
        """The named columns, or all. Key codes hold across a log; others follow first appearance here."""
        return columns(self._rows, self._positions, names)

    def write(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the lines to a file, which must not exist unless `overwrite` is set."""
        from ...io.writing import write_log

        write_log(self, path, overwrite)


class Log(LogView):
    """The whole log, which grows while its machine runs. Slices and selections are `LogView`s."""

    __slots__ = ("_has_engine", "_torn_tail")

    def __init__(self, rows: list[Row], torn_tail: bytes = b"") -> None:
        super().__init__(rows)
        self._torn_tail = torn_tail
        self._has_engine = False

    @property
    def nbytes(self) -> int:
        """Bytes in use: those of every distinct Python object that the log holds."""
        seen: set[int] = set()
        unseen: list[object] = [self._rows]
        total = 0
        while unseen:
            held = unseen.pop()
            if id(held) not in seen and not isinstance(held, type):
                seen.add(id(held))
                total += sys.getsizeof(held)
                unseen += gc.get_referents(held)
        return total

    @property
    def torn_tail(self) -> bytes:
        """The unfinished last line that `read_log` left out, if there was one."""
        return self._torn_tail

    def survey(self, *, key: str | EllipsisType | None = ..., limit: int | None = None) -> Survey:
        """Replay the log through its own topology. `limit` bounds the entries of each state."""
        return survey(replay(self._rows[:]), key, limit)

    def correlate(self, *, faults: bool = True, limit: int | None = None, pairs: bool = True) -> Correlation:
        """Join every intention to its terminal answer."""
        correlation = correlate(self._rows[:])
        if not pairs:
            correlation = correlation._replace(intentions=array("q"), terminals=array("q"))
        return correlation._replace(faults=correlation.faults[: limit if faults else 0])


def storage_of(log: Log) -> list[Row]:
    """The list behind a log, for its one engine to append to."""
    if log._has_engine:
        raise UsageError("this log already belongs to a machine")
    log._has_engine = True
    return log._rows
