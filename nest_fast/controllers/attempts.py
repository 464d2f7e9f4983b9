"""Calling a hosted function under its timeout, and again after a failure."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from logging import getLogger
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import TYPE_CHECKING, Any

from ..errors import ServiceError
from ..rules.messages import excerpt
from .protocol import GIVEN_UP
from .publication import InDoubt
from .retries import Backoff

if TYPE_CHECKING:
    from ..protocol import WaveTuple
    from .hosted import Policy

FIRST_PAUSE_SECONDS = 0.1
# HTTP and database clients quote an address in their errors, with any password or key that is in it.
_SECRETS_OF_URL = re.compile(r"(?<=://)[^\s/]+(?=@)|(?<=\?)[\w.%-]++=[^\s'\"]+")


class _Overdue(TimeoutError):
    """An attempt outlasted its timeout, as opposed to a `TimeoutError` of the function's own."""

    def __init__(self, seconds: float | None) -> None:
        super().__init__(f"timeout after {seconds:g} seconds")


class Attempts:
    """One discharge of a function. `call` gives it a fresh copy of its scope each time."""

    def __init__(self, intention: WaveTuple, call: Callable[[], Any], policy: Policy) -> None:
        self._intention = intention
        self._call = call
        self._policy = policy
        self._backoff = Backoff(intention, policy.retries, FIRST_PAUSE_SECONDS)

    def run(self) -> Any:
        """The result of a plain function, with no event loop. If that is awaitable, go on with `run_async`."""
        timeout = self._policy.timeout
        while True:
            try:
                return self._call() if timeout is None else _within(timeout, self._call)
            except Exception as error:
                if (GIVEN_UP.get(None) or Event()).wait(self._pause_after(error)):
                    raise

    async def run_async(self, begun: Awaitable[Any] | None) -> Any:
        import asyncio

        while True:
            try:
                return await self._await(self._call() if begun is None else begun)
            except Exception as error:
                pause, begun = self._pause_after(error), None
                if (task := asyncio.current_task()) and task.cancelling():  # the function raised as it was cancelled
                    raise
            await asyncio.sleep(pause)

    async def _await(self, result: object) -> Any:
        import asyncio

        try:
            async with asyncio.timeout(self._policy.timeout) as limit:
                return await result if isinstance(result, Awaitable) else result
        except Exception as error:
            if limit.expired():
                raise _Overdue(self._policy.timeout) from error
            raise

    def _pause_after(self, error: Exception) -> float:
        """The seconds until the next attempt. If there is to be none, raise what ends the discharge."""
        overdue = isinstance(error, _Overdue)
        if isinstance(error, ServiceError) or not (overdue or self._policy.retries):
            raise error
        getLogger("nest_fast").info("an attempt at offset %d failed", self._intention.offset, exc_info=error)
        if (pause := self._backoff.pause_after(error)) is not None:
            return pause
        reason = str(error) if overdue else f"{type(error).__name__}: {error}".removesuffix(": ")
        attempts = f" ({self._backoff.failures} attempts)" if self._policy.retries else ""
        raise InDoubt(excerpt(_SECRETS_OF_URL.sub("[hidden]", reason)) + attempts) from error


def _within(seconds: float, call: Callable[[], Any]) -> Any:
    """A plain call cannot be stopped, so it gets a thread, which is left to end by itself and holds up no exit."""
    ended: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def work() -> None:
        try:
            ended.put((call(), None))
        except BaseException as error:
            ended.put((None, error))

    Thread(target=copy_context().run, args=(work,), name="nest-fast attempt", daemon=True).start()
    try:
        result, error = ended.get(timeout=seconds)
    except Empty:
        raise _Overdue(seconds) from None
    if error is not None:
        raise error
    return result
