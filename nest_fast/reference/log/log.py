"""The log and its views. `protocol.py` says what each public name does."""

from __future__ import annotations

import gc
import sys
from array import array
from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING

from ...core_types import Columns, Correlation, OpenGroup, Survey, WoundFact
from ...errors import UsageError
from ...rules.upgrades import Holding
from ..engine.inspection import groups_of, wound_facts_of
from ..engine.observer import replayed
from ..engine.survey import survey_of
from ..engine.upgrades import holdings_of
from .arrow import Tabulator
from .columns import columns
from .correlation import correlate
from .handles import WaveTuple
from .rows import Rows
from .tape import Tape

if TYPE_CHECKING:
    import pyarrow as pa

    from ...protocol import StrPath
    from ...rules.shapes import Shape


class LogView(Rows[WaveTuple]):
    """Some tuples of a log, fixed when the view was made."""

    __slots__ = ()

    def _item(self, offset: int) -> WaveTuple:
        return WaveTuple(self._tape.row(offset), offset)

    def _part(self, chosen: Sequence[int]) -> LogView:
        return LogView(self._tape, chosen)

    def columns(self, *names: str) -> Columns:
        return columns(self._tape, self._offsets, names)

    def latest_fact(self) -> WaveTuple | None:
        return max((each for each in self if each.at is not None), key=lambda each: each.at or 0, default=None)

    def tabulator(self, shape: Shape) -> Tabulator:
        return Tabulator(shape)

    def to_arrow(self) -> pa.Table:
        from ...io.arrow import to_arrow

        return to_arrow(self[:])

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        from ...io.arrow import arrow_stream

        return arrow_stream(self[:], requested_schema)

    def write(self, path: StrPath, *, overwrite: bool = False) -> None:
        from ...io.results import write_results

        write_results([self[:]], path, overwrite)


@Sequence.register  # a view is not, because Polars would then take it for a list of objects and not for a table
class Log(LogView):
    """The whole log, which grows while its machine runs. It is indexed by offset."""

    __slots__ = ("_torn_tail",)

    def __init__(self, tape: Tape, torn_tail: bytes = b"") -> None:
        super().__init__(tape)
        self._torn_tail = torn_tail

    @property
    def start(self) -> int:
        return self._tape.base

    @property
    def stop(self) -> int:
        return self._tape.length

    @property
    def nbytes(self) -> int:
        """Bytes in use: those of every distinct Python object that the log holds."""
        seen: set[int] = set()
        unseen: list[object] = [self._tape]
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
        return self._torn_tail

    def take(self, offsets: Iterable[int]) -> LogView:
        wanted = array("q", offsets).tolist()
        if not all(map(self._tape.holds, wanted)):
            raise IndexError("log index out of range")
        return LogView(self._tape, wanted)

    def survey(self, *, key: str | EllipsisType | None = ..., limit: int | None = None) -> Survey:
        return survey_of(replayed(self._tape), key, limit)

    def inspect(
        self, *, key: str | EllipsisType | None = ..., limit: int | None = None, holdings: bool = False
    ) -> tuple[Survey, list[OpenGroup]]:
        observer = replayed(self._tape)
        return survey_of(observer, key, limit), groups_of(observer, key, holdings)

    def holdings(self) -> list[Holding]:
        return holdings_of(replayed(self._tape).turn)

    def wound_facts(self, offsets: Iterable[int]) -> list[WoundFact]:
        return wound_facts_of(self._tape, (each.offset for each in self.take(offsets)))

    def correlate(self, *, faults: bool = True, limit: int | None = None, pairs: bool = True) -> Correlation:
        """Join every intention to its terminal answer."""
        correlation = correlate(self._tape.items())
        if not pairs:
            correlation = correlation._replace(intentions=array("q"), terminals=array("q"))
        return correlation._replace(faults=correlation.faults[: limit if faults else 0])


def storage_of(log: Log) -> Tape:
    """The tape behind a log, for its one engine to append to."""
    if log._tape.has_engine:
        raise UsageError("this log already belongs to a machine")
    log._tape.has_engine = True
    return log._tape
