"""The seeds of one call, where a deadline may fall before or among them (ruling 32).

They go in as few runs as let every deadline pass first. Where a key's facts are cut depends on that key alone.
"""

from math import inf

from ...limits import BATCH_FACTOR, FREE_SHARE
from ...rules import defects
from ...rules.envelope import FACT, fact
from ...rules.failures import RETRY
from ...rules.vocabulary import CLOCK
from ..ingest.feed import Feed
from ..log.tape import Row
from .cells import Key
from .deadlines import Deadlines
from .turn import Turn


def lacks_time(row: Row) -> bool:
    """Whether it is an input with none. An answer or a retry that has none takes its key's."""
    if row.at is not None or row.kind != FACT or row.fact_type == RETRY:
        return False
    has_owner = "bindId" in row.data or "knotId" in row.data
    return not (has_owner and "uid" in row.data) and "emittedBy" not in row.data


def need_times(rows: list[Row]) -> None:
    for index, row in enumerate(rows):
        if lacks_time(row):
            raise defects.no_time(index)


class Seeds:
    def __init__(self, turn: Turn, deadlines: Deadlines, rows: list[Row]) -> None:
        self._turn = turn
        self._deadlines = deadlines
        self._rows = rows
        self._clock_count = 0
        self._behind = self._heads()  # those that may still have a deadline to pass

    @property
    def remaining(self) -> int:
        return len(self._rows)

    def _take_clocks(self) -> list[Row]:
        """One for each key that is behind."""
        limit = self._turn.guard.limit
        most_laps = limit if self._clock_count <= limit * BATCH_FACTOR else limit // FREE_SHARE
        due = [(head, clock) for head in self._behind if (clock := self._deadlines.clock(head.key, head.at, most_laps))]
        self._behind = [head for head, _ in due]
        self._clock_count += len(due)
        return [clock for _, clock in due]

    def _take_part(self) -> list[Row]:
        """The rows that come before any deadline that their keys have, or that they could set."""
        part: list[Row] = []
        rest: list[Row] = []
        horizons: dict[Key, float] = {}  # no deadline of the key can come before this
        waiting: set[Key] = set()
        for row in self._rows:
            if row.key in waiting or (row.at is not None and row.at >= horizons.get(row.key, inf)):
                waiting.add(row.key)
                rest.append(row)
            else:
                if horizons.get(row.key, inf) == inf:
                    horizons[row.key] = self._horizon_after(row)
                part.append(row)
        self._rows = rest
        self._behind = self._heads()
        return part

    def _horizon_after(self, row: Row) -> float:
        time = max((at for at in (self._turn.cells.time_on(row.key), row.at) if at is not None), default=inf)
        pending = self._deadlines.next_on(row.key)
        return min(time + min(self._deadlines.afters, default=inf), inf if pending is None else pending)

    def _heads(self) -> list[Row]:
        heads: dict[Key, Row] = {}
        for row in self._rows:
            heads.setdefault(row.key, row)
        return list(heads.values())


def new_goals(deadlines: Deadlines, until: int) -> Feed:
    """A feed of no fact, which brings each key that has a deadline due to this time."""
    return Feed([Row.of(fact(CLOCK, {}, key, at=until)) for key in deadlines.list_keys(until)], only_times=True)
