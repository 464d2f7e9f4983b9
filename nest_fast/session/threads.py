"""Threads that work for an event loop.

A `ThreadPoolExecutor` takes no work once the main thread has returned, though a server's other threads still
submit, and it holds up the exit for a call that hangs. These are daemons, and have half its cost for each job.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeAlias

Done: TypeAlias = Callable[[Any, BaseException | None], object]  # takes a result, and the error if there was one
_Job: TypeAlias = "tuple[asyncio.AbstractEventLoop, Callable[[], Any], Done]"


class Threads:
    """Makes a thread whenever none is free, up to `most`. Only the loop's own thread may call it."""

    def __init__(self, name: str, most: int) -> None:
        self._name = name
        self._most = most
        self._count = 0
        self._busy = 0  # jobs whose end the loop has not yet seen
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()

    def start(self, work: Callable[[], Any], done: Done) -> None:
        """Call `work` on a thread, and then `done` on the loop."""
        loop = asyncio.get_running_loop()
        if self._count <= self._busy and self._count < self._most:
            try:
                Thread(target=self._serve, name=self._name, daemon=True).start()
                self._count += 1
            except RuntimeError as error:  # the system has no more, so the job waits for one of ours
                if not self._count:
                    loop.call_soon(done, None, error)
                    return
        self._busy += 1
        self._jobs.put((loop, work, done))

    def run(self, work: Callable[[], Any]) -> asyncio.Future[Any]:
        """The future of `work`. Cancelling it does not stop the thread."""
        future = asyncio.get_running_loop().create_future()

        def done(result: object, error: BaseException | None) -> None:
            if not future.done():
                future.set_result(result) if error is None else future.set_exception(error)

        self.start(work, done)
        return future

    def shut_down(self) -> None:
        """A thread cannot be stopped, so each ends by itself when its work does."""
        for _ in range(self._count):
            self._jobs.put(None)
        self._count = 0

    def _serve(self) -> None:
        while self._do(self._jobs.get()):
            pass

    def _do(self, job: _Job | None) -> bool:
        if job is None:
            return False
        loop, work, done = job
        try:
            ending: tuple[Any, BaseException | None] = work(), None
        except BaseException as error:
            ending = None, error
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(self._end, done, *ending)
        return True

    def _end(self, done: Done, result: object, error: BaseException | None) -> None:
        self._busy -= 1
        done(result, error)
