"""What all the machines of a session share: the bound on discharges, the threads, and news of change."""

from __future__ import annotations

import asyncio
import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from types import EllipsisType
from weakref import WeakValueDictionary

from ..errors import UsageError
from ..runtime.scheduler import Seats

DISK_THREADS = 16  # a machine uses one at a time

logger = logging.getLogger("nest_fast")


class Workers:
    def __init__(self, max_in_flight: int, discharge_timeout: float | None) -> None:
        self.seats = Seats(max_in_flight)
        self.discharge_timeout = discharge_timeout
        self.recalled = False  # the drain was given up, so nothing new may start
        self.disk = ThreadPoolExecutor(DISK_THREADS, "nest-fast disk")
        # Threads are made on demand, so no call queues behind a slow one. The seats bound their number.
        self.calls = ThreadPoolExecutor(sys.maxsize, "nest-fast call")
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
        # A thread cannot be stopped, so one whose call was given up is left to end by itself.
        self.calls.shutdown(wait=False, cancel_futures=True)
        self.disk.shutdown(wait=False)
        for topic in list(self._news):
            self.announce(topic)


def not_taken() -> UsageError:
    return UsageError("the session closed before this call was taken; nothing was committed")
