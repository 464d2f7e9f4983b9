"""The storage of one log: a row for each offset."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ...rules.envelope import FACT
from ...rules.times import time_in
from ..json.wire import spelled


class Row(NamedTuple):
    """A checked emission."""

    kind: str
    key: str | None
    payload: dict[str, Any]
    payload_size: int

    @classmethod
    def of(cls, checked: Mapping[str, Any]) -> Row:
        return cls(checked["kind"], checked["key"], checked["payload"], len(spelled(checked["payload"])))

    @property
    def fact_type(self) -> str | None:
        return self.payload["factType"] if self.kind == FACT else None

    @property
    def data(self) -> dict[str, Any]:
        """The data of a fact."""
        data: dict[str, Any] = self.payload["data"]
        return data

    @property
    def at(self) -> int | None:
        """The time of a fact that has one."""
        return time_in(self.payload) if self.kind == FACT else None

    def stamped(self, at: int) -> Row:
        """This row with a time, if it is a fact that lacks one."""
        if self.kind != FACT or "at" in self.payload:
            return self
        return self._replace(payload={**self.payload, "at": at}, payload_size=self.payload_size + len(f',"at":{at}'))

    def envelope(self, offset: int | None = None) -> dict[str, Any]:
        emission = {"kind": self.kind, "key": self.key, "payload": self.payload}
        return emission if offset is None else {**emission, "offset": offset}

    def line_size(self, offset: int | None = None) -> int:
        """The bytes of its line, newline included."""
        frame = {**self.envelope(offset), "payload": None}
        return len(spelled(frame)) - len("null") + self.payload_size + len("\n")


class Tape:
    def __init__(self, base: int = 0) -> None:
        self.base = base  # the first offset
        self.has_engine = False
        self.has_gaps = False  # it is an excerpt of a log, complete and with no engine
        self._offsets: list[int] = []  # of an excerpt's rows
        self._rows: list[Row] = []
        self.kept: dict[int, Row] = {}  # before `base`: registrations and open intentions, from a checkpoint
        self.stand_in: Callable[[Any], int] | None = None  # of an excerpt: restores an observer, and says from where

    @property
    def offsets(self) -> Sequence[int]:
        return self._offsets if self.has_gaps else range(self.base, self.length)

    @property
    def length(self) -> int:
        """The offset after the last row."""
        return self._offsets[-1] + 1 if self.has_gaps else self.base + len(self._rows)

    def row(self, offset: int) -> Row:
        if offset < self.base:
            return self.kept[offset]
        return self._rows[bisect_left(self._offsets, offset) if self.has_gaps else offset - self.base]

    def holds(self, offset: int) -> bool:
        if not self.base <= offset < self.length:
            return offset in self.kept
        return self.offsets[bisect_left(self.offsets, offset)] == offset

    def spread(self, offsets: list[int]) -> None:
        """Give its rows these offsets."""
        self.base, self._offsets, self.has_gaps, self.has_engine = offsets[0], offsets, True, True

    def publish(self, rows: list[Row]) -> None:
        self._rows += rows  # at once, so that no reader sees part of a batch

    def items(self) -> Iterable[tuple[int, Row]]:
        """Each offset and its row, as they are now."""
        return zip(self.offsets, self._rows[:], strict=False)
