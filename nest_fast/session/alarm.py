"""A session's clock, and the timer that keeps deadlines by it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from heapq import heapify, heappop, heappush

from ..rules.times import milliseconds
from .workers import logger

# The loop's timers follow neither a wall clock that is set nor one that a test moves, so a timer looks this often.
WALL_POLL_SECONDS = 0.25
OTHER_POLL_SECONDS = 0.005


class Clock:
    """`seconds` is a function like `time.time`, which is the default."""

    def __init__(self, seconds: Callable[[], float] | None, keeps_deadlines: bool) -> None:
        self.keeps_deadlines = keeps_deadlines  # or else it only stamps facts
        self._seconds = seconds
        self.poll_seconds = WALL_POLL_SECONDS if seconds in (None, time.time) else OTHER_POLL_SECONDS
        try:
            milliseconds(self.now())
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError("clock must be a function like time.time, which returns seconds since 1970") from error

    def now(self) -> int:
        return round((self._seconds or time.time)() * 1000)


class Alarm:
    """Awaits `ring` with the time, whenever the clock has reached `earliest()`. Call `review` if that may be sooner."""

    def __init__(
        self, clock: Clock, earliest: Callable[[], int | None], ring: Callable[[int], Awaitable[None]]
    ) -> None:
        self._clock = clock
        self._earliest = earliest
        self._ring = ring
        self._awaited: int | None = None  # the deadline that it sleeps for
        self._sooner = asyncio.Event()
        self._finishing = False
        self._task = asyncio.create_task(self._keep())

    def review(self) -> None:
        if (at := self._earliest()) is not None and (self._awaited is None or at < self._awaited):
            self._sooner.set()

    async def finish(self) -> None:
        """Ring once more if anything is due, and then no more."""
        self._finishing = True
        self._sooner.set()
        await asyncio.wait([self._task])

    def cancel(self) -> None:
        self._task.cancel()

    async def _keep(self) -> None:
        try:
            while True:
                is_last, now = self._finishing, self._clock.now()
                if (at := self._earliest()) is not None and at <= now:
                    await self._ring(now)
                if is_last:
                    return
                if not self._finishing:
                    await self._sleep(now)
        except Exception:
            logger.exception("deadlines are no longer kept")

    async def _sleep(self, rung: int) -> None:
        """A deadline that was rung for and is still there waits for its key, so it is only polled."""
        at = self._awaited = self._earliest()
        self._sooner.clear()
        if at is None:
            await self._sooner.wait()
            return
        seconds = self._clock.poll_seconds
        if at > rung:
            seconds = min(seconds, (at - self._clock.now()) / 1000)
        timer = asyncio.get_running_loop().call_later(seconds, self._sooner.set)
        try:
            await self._sooner.wait()
        finally:
            timer.cancel()


class Agenda:
    """The next deadline of each key that has a machine of its own, open or closed."""

    def __init__(self) -> None:
        self._times: dict[str | None, int] = {}
        self._heap: list[tuple[int, bool, str]] = []  # with entries that have been overtaken, until they are half

    def __contains__(self, key: str | None) -> bool:
        return key in self._times

    def note(self, key: str | None, at: int | None) -> None:
        if at is None:
            self._times.pop(key, None)
        elif self._times.get(key) != at:
            self._times[key] = at
            heappush(self._heap, (at, key is None, key or ""))
        if len(self._heap) > 2 * len(self._times) + 16:
            self._heap = [(time, each is None, each or "") for each, time in self._times.items()]
            heapify(self._heap)

    def earliest(self) -> int | None:
        while self._heap and self._times.get(self._first_key()) != self._heap[0][0]:
            heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def count_due(self, now: int) -> int:
        """In time for those that are, since no entry of a heap is earlier than its parent."""
        due, places = set(), [0]
        while places:
            if (place := places.pop()) < len(self._heap) and self._heap[place][0] <= now:
                at, is_null, text = self._heap[place]
                if self._times.get(key := None if is_null else text) == at:
                    due.add(key)
                places += 2 * place + 1, 2 * place + 2
        return len(due)

    def take_due(self, now: int) -> list[str | None]:
        due = []
        while (at := self.earliest()) is not None and at <= now:
            due.append(self._first_key())
            del self._times[due[-1]]
        return due

    def _first_key(self) -> str | None:
        _, is_null, key = self._heap[0]
        return None if is_null else key
