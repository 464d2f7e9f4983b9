"""The stop for runaway waves: where a tuple came from, and what its laps have cost (docs/limits.md)."""

from __future__ import annotations

from typing import NamedTuple

from ...limits import BATCH_FACTOR, CLOSED_LAP_COST, FREE_SHARE, LAP_BYTES_PER_COST, WORLD_LAP_COST
from ...rules import defects


class Account:
    """The cost of the laps that descend from one seed, however they fan out."""

    def __init__(self) -> None:
        self.spent = 0
        self.cycle: tuple[str, ...] = ()  # of the latest lap


class Cause(NamedTuple):
    path: tuple[str, ...]  # the labels of the units that led here, none twice
    account: Account
    answer_size: int  # of the last thing that Python code or a controller said since the last lap, or 0

    def through_world(self) -> Cause:
        """Python code or a controller is having a say, of which the size is not yet known."""
        return self.answered(max(self.answer_size, 1))

    def answered(self, size: int) -> Cause:
        return self._replace(answer_size=size)


def seed_cause() -> Cause:
    return Cause((), Account(), 0)


class LoopGuard:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.batch_spent = 0

    def step(self, cause: Cause, label: str, payload_size: int, charged: bool = True) -> Cause:
        """The cause of what the unit `label` derives from a tuple of this cause and size."""
        if label not in cause.path:
            return cause._replace(path=(*cause.path, label))
        start = cause.path.index(label)
        path = cause.path[: start + 1]
        if not charged:
            return cause._replace(path=path)
        account = cause.account
        account.cycle = cause.path[start:]
        cost = WORLD_LAP_COST if cause.answer_size else CLOSED_LAP_COST
        cost += max(payload_size, cause.answer_size) // LAP_BYTES_PER_COST
        account.spent += cost
        if account.spent > self.limit // FREE_SHARE:
            self.batch_spent += cost
        if account.spent > self.limit or self.batch_spent > self.limit * BATCH_FACTOR:
            raise defects.runaway(account.cycle, self.limit)
        return Cause(path, account, 0)
