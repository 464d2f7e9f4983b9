"""What all the machines of a session share: the bound on discharges, the threads, the meter, and news of change."""

from __future__ import annotations

import asyncio
import sys
from types import EllipsisType
from weakref import WeakValueDictionary

from ..errors import UsageError
from ..runtime.scheduler import Seats
from .meter import Meter
from .meter import logger as logger
from .threads import Threads

DISK_THREADS = 16  # a machine uses one at a time


class Workers:
    def __init__(self, max_in_flight: int, discharge_timeout: float | None, meter: Meter) -> None:
        if max_in_flight < 1:
            raise ValueError(f"max_in_flight must be at least 1, not {max_in_flight}")
        if discharge_timeout is not None and not discharge_timeout > 0:
            raise ValueError(f"discharge_timeout must be more than 0 seconds, not {discharge_timeout}")
        self.seats = Seats(max_in_flight)
        self.discharge_timeout = discharge_timeout
        self.meter = meter
        self.closed = False
        self.recalled = False  # the drain was given up, so nothing new may start
        self.disk = Threads("nest-fast disk", DISK_THREADS)
        # Threads are made on demand, so no call queues behind a slow one. The seats bound their number.
        self.calls = Threads("nest-fast call", sys.maxsize)
        self._news: WeakValueDictionary[str | EllipsisType | None, asyncio.Event] = WeakValueDictionary()

    def next_news(self, topic: str | EllipsisType | None = ...) -> asyncio.Event:
        """An event that is set at the next change to one key's own machine, or to any machine."""
        return self._news.setdefault(topic, asyncio.Event())

    def announce(self, topic: str | EllipsisType | None = ...) -> None:
        if self._news:
            for each in (topic, ...):
                if event := self._news.pop(each, None):
                    event.set()

    def shut_down(self) -> None:
        self.closed = True
        self.calls.shut_down()
        self.disk.shut_down()
        for topic in list(self._news):
            self.announce(topic)


def closed_session() -> UsageError:
    return UsageError("the session is closed")


def not_taken() -> UsageError:
    return UsageError("the session closed before this call was taken; nothing was committed")
