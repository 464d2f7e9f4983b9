"""A limit on concurrent work that holds across event loops and threads."""

from __future__ import annotations

import asyncio
import threading
import time
from collections import deque
from concurrent.futures import Future


class Turnstile:
    """A fair semaphore. `asyncio.Semaphore` belongs to one loop, and a controller may serve many."""

    def __init__(self, places: int) -> None:
        self._free = places
        self._waiting: deque[Future[None]] = deque()
        self._lock = threading.Lock()
        self._held_until = 0.0

    def hold(self, seconds: float) -> None:
        """Make everyone wait in `until_open` for at least this long."""
        with self._lock:
            self._held_until = max(self._held_until, time.monotonic() + seconds)

    async def until_open(self) -> None:
        while (seconds := self._held_until - time.monotonic()) > 0:
            await asyncio.sleep(seconds)

    async def __aenter__(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            turn: Future[None] = Future()
            self._waiting.append(turn)
        try:
            await asyncio.wrap_future(turn)
        except BaseException:
            if not turn.cancel():  # the place was handed over just as the wait was given up
                self._leave()
            raise

    async def __aexit__(self, *exception: object) -> None:
        self._leave()

    def _leave(self) -> None:
        with self._lock:
            while self._waiting:
                turn = self._waiting.popleft()
                if turn.set_running_or_notify_cancel():
                    break
            else:
                self._free += 1
                return
        turn.set_result(None)
