"""What all the machines of a session share: the bound on discharges, the threads, and news of change."""

from __future__ import annotations

import asyncio
import logging
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from types import EllipsisType
from typing import Any
from weakref import WeakValueDictionary

from ..errors import UsageError

DISK_THREADS = 16  # a machine uses one at a time

logger = logging.getLogger("nest_fast")


class Workers:
    def __init__(self, max_in_flight: int, discharge_timeout: float | None) -> None:
        self.discharge_timeout = discharge_timeout
        self.recalled = False
        self.seats = asyncio.Semaphore(max_in_flight)  # one submission may claim more than there is room for
        self.disk = ThreadPoolExecutor(DISK_THREADS, "nest-fast disk")
        # Threads are made on demand, so no call queues behind a slow one. The room bounds their number.
        self._calls = ThreadPoolExecutor(sys.maxsize, "nest-fast call")
        self._room = max_in_flight
        self._room_made = asyncio.Event()
        self._turnstile = asyncio.Lock()
        self._queued = 0
        self._news: WeakValueDictionary[str | EllipsisType | None, asyncio.Event] = WeakValueDictionary()

    @property
    def crowded(self) -> bool:
        return self._room <= 0 or self._queued > 0

    async def admit(self) -> None:
        """Wait, in order of arrival, until fewer discharges are outstanding than the bound."""
        self._queued += 1
        try:
            async with self._turnstile:
                while self._room <= 0 and not self.recalled:
                    self._room_made.clear()
                    await self._room_made.wait()
        finally:
            self._queued -= 1

    def claimed(self) -> None:
        self._room -= 1

    def finished(self) -> None:
        self._room += 1
        self._room_made.set()

    async def call(self, work: Callable[[], Any]) -> Any:
        """Run `work` on a thread. That cannot be stopped, so a call that is given up takes room until it returns."""
        loop = asyncio.get_running_loop()

        def returned(_: object) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self.finished)

        running = self._calls.submit(copy_context().run, work)
        try:
            return await asyncio.wrap_future(running)
        except asyncio.CancelledError:
            self.claimed()
            running.add_done_callback(returned)
            raise

    def recall(self) -> None:
        """Give up the drain: nothing new may start, and those who wait for room are let through to be refused."""
        self.recalled = True
        self._room_made.set()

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
        self._calls.shutdown(wait=False, cancel_futures=True)
        self.disk.shutdown(wait=False)
        for topic in list(self._news):
            self.announce(topic)


def not_taken() -> UsageError:
    return UsageError("the session closed before this call was taken; nothing was committed")
