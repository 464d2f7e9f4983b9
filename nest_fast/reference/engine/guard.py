"""The stop for runaway waves: where a tuple came from, and what its laps have cost (docs/limits.md).

The guard only keeps the accounts: the engine stops a wave that is overspent, between two tuples.
"""

from __future__ import annotations

from typing import NamedTuple

from ... import limits
from ...rules.defects import Actor


class Account:
    """Of one wave, however it fans out."""

    def __init__(self) -> None:
        self.spent = self.laps = 0
        self.stopped_at = 0  # the log's length when the wave was last stopped; claims before that are dropped
        self.stations: tuple[Actor, ...] = ()  # of the latest lap, or all that led to the latest echo
        self.was_echo = False


class Cause(NamedTuple):
    """Where a tuple stands in its wave."""

    account: Account
    origin: int | None  # the latest tuple before it that no bundled unit derived; None if that is itself
    path: tuple[Actor, ...]  # the stations that led to it, none twice
    answer_size: int  # of the last thing that Python code or a controller said since the last lap, or 0

    def through_world(self) -> Cause:
        """Python code or a controller is having a say, of which the size is not yet known."""
        return self._replace(answer_size=max(self.answer_size, 1))

    def answered(self, payload_size: int) -> Cause:
        """Of a tuple that Python code or a controller gave."""
        return self._replace(origin=None, answer_size=payload_size)


def seed_cause() -> Cause:
    return Cause(Account(), None, (), 0)


class LoopGuard:
    def __init__(self, limit: int) -> None:
        self.limit = min(limit, 1 << 56)
        self.widest = max(limit, limits.DEFAULT_LOOP_LIMIT) * limits.WIDEST_FACTOR
        self.overspent: set[Account] = set()
        self.start_batch()

    def step(self, cause: Cause, station: Actor, payload_size: int, charged: bool = True) -> Cause:
        """The cause of what a station derives from a tuple of this cause and size."""
        if station not in cause.path:
            return cause._replace(path=(*cause.path, station))
        start = cause.path.index(station)
        if charged:
            cost = limits.WORLD_LAP_COST if cause.answer_size else limits.CLOSED_LAP_COST
            cost += max(payload_size, cause.answer_size) // limits.LAP_BYTES_PER_COST
            self.charge(cause.account, cause.path[start:], cost, is_echo=False)
        return cause._replace(path=cause.path[: start + 1], answer_size=0 if charged else cause.answer_size)

    def charge(self, account: Account, stations: tuple[Actor, ...], cost: int, is_echo: bool) -> None:
        account.spent += cost
        account.laps += 1
        account.stations, account.was_echo = stations, is_echo
        past_share, past_laps = account.spent > self.limit // limits.FREE_SHARE, account.laps > limits.FREE_LAPS
        self.batch_spent += cost if past_share else 0
        self.batch_laps += past_laps
        if (
            account.spent > self.limit
            or (past_share and self.batch_spent > self.limit * limits.BATCH_FACTOR)
            or (past_laps and self.batch_laps > self.limit * limits.BATCH_LAPS_FACTOR)
        ):
            self.overspent.add(account)

    def start_batch(self) -> None:
        self.batch_spent: int = 0
        self.batch_laps: int = 0
