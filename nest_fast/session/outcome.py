"""What a submission comes back with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

if TYPE_CHECKING:
    from ..core_types import OpenState
    from ..protocol import LogView, WaveTuple


class Outcome(Sequence["WaveTuple"]):
    """A key's tuples from a submission until the key came to rest, and what was then left open on it."""

    __slots__ = ("_before", "_entries", "_span", "_tuples", "key")

    def __init__(self, key: str | None, span: LogView, entries: list[OpenState], before: Sequence[OpenState]) -> None:
        self.key = key
        self._span = span  # of every key
        self._tuples: LogView | None = None
        self._entries = entries
        self._before = before

    @property
    def tuples(self) -> LogView:
        if self._tuples is None:
            self._tuples = self._span.select(key=self.key)
        return self._tuples

    @property
    def stalled(self) -> list[OpenState]:
        """Clews that cannot go on: their intention failed, or their budget is spent."""
        return self._in_state("stalled")

    @property
    def absorbed(self) -> list[OpenState]:
        """Binds that had already fired on this key, and so did nothing with this submission's readiness."""
        earlier = {entry.unit: entry.times for entry in self._before if entry.state == "absorbed"}
        return [
            entry._replace(times=times)
            for entry in self._in_state("absorbed")
            if (times := entry.times - earlier.get(entry.unit, 0)) > 0
        ]

    @property
    def waiting(self) -> list[OpenState]:
        """Clews that hold facts but are not ready."""
        return self._in_state("waiting")

    @property
    def open_rendezvous(self) -> list[OpenState]:
        """Binds that have gathered part of their scope."""
        return self._in_state("open_rendezvous")

    def select(self, **filters: Any) -> LogView:
        return self.tuples.select(**filters)

    def _in_state(self, state: str) -> list[OpenState]:
        return [entry for entry in self._entries if entry.state == state]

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
        notes = [f"{entry.state} {entry.unit!r}" for entry in (*self.stalled, *self.absorbed)]
        return f"<Outcome of key {self.key!r}: {', '.join([f'{len(self)} tuples', *notes])}>"
