"""Facts that have been checked, on their way onto one log."""

from collections import deque

from ...limits import FEED_WINDOW
from ...rules import defects
from ..log.handles import Record
from ..log.tape import Row


class Feed:
    def __init__(self, rows: list[Row], only_times: bool = False) -> None:
        self._rows = deque(rows)
        self._held: dict[str | None, deque[Row]] = {}  # the facts that wait on each key that is held
        self._released: dict[str | None, deque[Row]] = {}  # and on each that was, in the order that they go
        self._waiting = 0
        self._delayed: Row | None = None  # taken, but then a deadline came first
        self._only_times = only_times  # its rows are not to be committed

    @property
    def remaining(self) -> int:
        return len(self._rows) + self._waiting + (self._delayed is not None)

    def rest(self) -> list[Record]:
        waiting = (row for rows in (*self._held.values(), *self._released.values()) for row in rows)
        rows = [self._delayed, *waiting, *self._rows]
        return [Record(row.envelope()) for row in rows if row is not None and not self._only_times]

    def hold(self, key: str | None) -> None:
        self._held.setdefault(_checked(key), self._released.pop(key, deque()))
        if self._delayed is not None and self._delayed.key == key:
            self._held[key].appendleft(self._delayed)
            self._delayed, self._waiting = None, self._waiting + 1

    def release(self, key: str | None) -> None:
        if waiting := self._held.pop(_checked(key), None):
            self._released[key] = waiting

    def _take_next(self) -> Row | None:
        """The next fact that may go, if one may."""
        if (delayed := self._delayed) is not None:
            self._delayed = None
            return delayed
        for key, waiting in self._released.items():
            if len(waiting) == 1:
                del self._released[key]
            self._waiting -= 1
            return waiting.popleft()
        while self._rows and self._waiting < FEED_WINDOW:
            row = self._rows.popleft()
            if row.key not in self._held:
                return row
            self._held[row.key].append(row)
            self._waiting += 1
        return None


def _checked(key: object) -> str | None:
    if key is None or isinstance(key, str):
        return key
    raise defects.not_a_key(key)
