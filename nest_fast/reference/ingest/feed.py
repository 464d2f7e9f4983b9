"""Facts that have been checked, on their way onto one log."""

from collections import deque

from ..log.tape import Row


class Feed:
    def __init__(self, rows: list[Row]) -> None:
        self._rows = deque(rows)

    @property
    def remaining(self) -> int:
        return len(self._rows)
