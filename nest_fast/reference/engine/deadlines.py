"""Time is per key (ruling 32).

Any fact with a time expires the clews that are due on its key, and then moves the key's time. So replays and
observers need nothing but the log. The engine sees to it that this fact is a `nest.clock`, seeded for each deadline.
"""

from __future__ import annotations

from typing import Any

from ...core_types import NO_TIME
from ...rules import defects
from ...rules.envelope import FACT, fact
from ...rules.vocabulary import CLOCK
from ..json.values import share
from ..log.tape import Row
from .cells import KEY_TIME, Cell, Key
from .turn import Turn


class KeyTime(Cell):
    def __init__(self, since: int, time: int) -> None:
        super().__init__(since)
        self.time = time  # the latest that the key has seen
        self.goal: int | None = None  # the time that it was last being brought to, which matters only during that call
        self.laps = 0  # clock facts on the way there


class Deadlines:
    """The times and deadlines of keys, which are kept only once a knot with `expire` has been registered."""

    def __init__(self, turn: Turn) -> None:
        self.afters: list[int] = []  # of each such knot so far
        self.latest = NO_TIME  # the time of any key
        self._turn = turn
        self._cells = turn.cells

    def next_on(self, key: Key) -> int | None:
        return min((clew.deadline for clew in self._cells.expiring(key)), default=None)

    def take(self) -> bool:
        """Bring the key to the time of the fact in hand. Returns whether knots are to wind it."""
        row = self._turn.row
        if not self.afters or row.at is None:
            return True
        self._expire_due(row.at)
        held = self._cells.open(row.key, KEY_TIME, KeyTime(self._turn.offset, row.at))
        held.time = max(held.time, row.at)
        self.latest = max(self.latest, row.at)
        return row.fact_type != CLOCK

    def clock(self, key: Key, goal: int | None, most_laps: int) -> Row | None:
        """The clock fact of the key's next deadline, if that is no later than `goal`.

        After `most_laps` on the way to one goal, windows are starting each other, and the clock jumps to the goal.
        """
        if goal is None or (at := self.next_on(key)) is None or at > goal:
            return None
        held = self._cells.find(key, KEY_TIME)
        held.laps, held.goal = held.laps + 1 if held.goal == goal else 1, goal
        mark = {"runaway": True} if held.laps > most_laps + len(self.afters) else {}
        at = goal if mark else at
        return Row.of(fact(CLOCK, {"knotIds": [clew.spec.id for clew in self._list_due(key, at)], **mark}, key, at=at))

    def list_keys(self, until: int) -> list[Key]:
        """Those with a deadline up to a time, by their earliest and then by the age of its episode."""
        found = [(clew.deadline, clew.since, key) for key in self._cells.by_key for clew in self._list_due(key, until)]
        return list(dict.fromkeys(key for _, _, key in sorted(found)))

    def _list_due(self, key: Key, at: int) -> list[Any]:
        """The key's clews with a deadline up to a time, in order; ties go in the order of the knots."""
        due = [clew for clew in self._cells.expiring(key) if clew.deadline <= at]
        return sorted(due, key=lambda clew: (clew.deadline, list(self._turn.knots).index(clew.spec.id)))

    def _expire_due(self, at: int) -> None:
        turn = self._turn
        due = self._list_due(turn.row.key, at)
        if due and turn.row.fact_type == CLOCK and "runaway" in turn.row.data:
            turn.fail(turn.knots[due[0].spec.id], defects.RUNAWAY_WINDOW, "episodes")
        for clew in due:
            self._expire(clew)

    def _expire(self, clew: Any) -> None:
        turn, knot = self._turn, clew.unit
        data = {"knotId": knot.id, "understanding": share(clew.understanding()), "lacks": list(clew.lacks())}
        turn.emit(knot, turn.cause, FACT, {"factType": clew.spec.expiry.writes, "data": data}, clew.deadline)
        turn.spoiled.clear()  # if that was too large, the clew goes all the same
        knot.drop(turn)
