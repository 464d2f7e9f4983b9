"""What a submission comes back with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

from ..runtime.status import Status

if TYPE_CHECKING:
    from ..core_types import KeyState, OpenState
    from ..protocol import Log, LogView, WaveTuple


class Outcome(Status, Sequence["WaveTuple"]):
    """A key's tuples from a submission until the key came to rest, and its status then."""

    __slots__ = ("_before", "_start", "_stop", "_tuples")

    def __init__(self, key: str | None, state: KeyState, log: Log, start: int, before: Sequence[OpenState]) -> None:
        self.key = key
        self._state = state
        self._log = log
        self._start = start
        self._stop = log.stop
        self._tuples: LogView | None = None
        self._before = before

    @property
    def tuples(self) -> LogView:
        if self._tuples is None:
            self._tuples = self._log[self._start : self._stop].select(key=self.key)
        return self._tuples

    def with_tuples(self, tuples: LogView) -> Outcome:
        """For one that began before its log did."""
        self._tuples = tuples
        return self

    @property
    def absorbed(self) -> list[OpenState]:
        """Binds that had already fired on this key, and so did nothing with this submission's readiness."""
        earlier = {entry.unit: entry.times for entry in self._before if entry.state == "absorbed"}
        return [
            entry._replace(times=times)
            for entry in self._in_state("absorbed")
            if (times := entry.times - earlier.get(entry.unit, 0)) > 0
        ]

    def select(self, **filters: Any) -> LogView:
        return self.tuples.select(**filters)

    __hash__ = object.__hash__

    def __len__(self) -> int:
        return len(self.tuples)

    def __iter__(self) -> Iterator[WaveTuple]:
        return iter(self.tuples)

    @overload
    def __getitem__(self, index: int) -> WaveTuple: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[WaveTuple]: ...
    def __getitem__(self, index: int | slice) -> Any:
        return self.tuples[index]

    def __repr__(self) -> str:
        notes = self._notes() + [f"absorbed {entry.unit!r}" for entry in self.absorbed]
        return f"<Outcome of key {self.key!r}: {', '.join([f'{len(self)} tuples', *notes])}>"
