"""What each key holds: a cell for each knot that is winding on it and each bind that is gathering."""

from __future__ import annotations

from types import EllipsisType
from typing import Any

Key = str | None
Owner = tuple[str, ...]  # a sort, such as "knot" or "absorbed"; the id of a unit; and for some tallies a reason
CellState = tuple[str, tuple[str, ...], str]  # the state, lacks and reason of an `OpenState`
KEY_TIME = ("time", "")  # the owner of the cell that holds a key's time


class Cell:
    def __init__(self, since: int) -> None:
        self.since = since
        self.unit: Any = None  # the definition that opened a clew or rendezvous
        self.deadline: int | None = None  # of a clew
        self.tally = 0  # of a cell that only counts

    def describe(self) -> CellState | None:
        """None if it is at rest."""
        return None


class Cells:
    def __init__(self) -> None:
        self.by_key: dict[Key, dict[Owner, Cell]] = {}
        self.closed: set[Key] = set()  # with those that are closing

    def find(self, key: Key, owner: Owner) -> Any:
        return self.by_key.get(key, {}).get(owner)

    def open(self, key: Key, owner: Owner, cell: Cell) -> Any:
        """The cell that is there, or else this one."""
        return self.by_key.setdefault(key, {}).setdefault(owner, cell)

    def close(self, key: Key, owner: Owner) -> None:
        if self.by_key.get(key, {}).pop(owner, None) and not self.by_key[key]:
            del self.by_key[key]

    def close_all(self, owner: Owner) -> None:
        for key in list(self.by_key):
            self.close(key, owner)

    def time_on(self, key: Key) -> int | None:
        held = self.find(key, KEY_TIME)
        return None if held is None else int(held.time)

    def expiring(self, key: Key | EllipsisType) -> list[Any]:
        """The clews with a deadline, of one key or of all."""
        held = self.by_key.values() if isinstance(key, EllipsisType) else [self.by_key.get(key, {})]
        return [cell for cells in held for cell in cells.values() if cell.deadline is not None]

    def add_one(self, key: Key, owner: Owner, offset: int) -> None:
        self.open(key, owner, Cell(offset)).tally += 1

    def take_off(self, key: Key, owner: Owner, count: int) -> None:
        """From a tally that has at least so many."""
        self.find(key, owner).tally -= count
        if not self.find(key, owner).tally:
            self.close(key, owner)
