"""Discharges in flight on an event loop: what each waits for, how many run at once, and how they end.

A flight is one discharge as a task. It waits for its intention's sync, then for a seat, then for its
answer, and commits that. `Settling` runs flights for one call of a machine, and a session's `Driver` for good.
"""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from ..controllers.protocol import LOG_IDENTITY
from ..rules.vocabulary import SERVICE_REQUEST
from .membrane import Discharge, Membrane, failed, is_pure


class Seats:
    """The bound on discharges, which holds for each service by itself (ruling 38). Machines may share one."""

    def __init__(self, each: int) -> None:
        self.each = each
        self.wanted: Counter[str] = Counter()  # by flights that have not ended, seated or not
        self.of = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(each))


class Flight:
    __slots__ = ("begun", "discharge", "key", "land", "pure", "service", "task", "thread", "withdrawn")

    task: asyncio.Task[None]
    land: Callable[[asyncio.Task[None]], None]

    def __init__(self, discharge: Discharge, begun: bool) -> None:
        claimed: Any = discharge[1]
        self.discharge = discharge
        self.key: str | None = claimed.key
        self.pure = is_pure(discharge)
        self.service: str = claimed.fact_type
        if self.service == SERVICE_REQUEST:
            self.service = str(claimed.data.get("instruction"))
        self.begun = begun  # its controller has been called, so it may have had an effect
        self.withdrawn = False  # its intention has been answered for it
        self.thread: asyncio.Future[Any] | None = None  # it cannot be stopped, so it keeps the seat until it returns


class Scheduler(ABC):
    """Answers are committed as they arrive; or `in_order`, each key's in the order that they were claimed."""

    def __init__(self, membrane: Membrane, seats: Seats, *, in_order: bool = False) -> None:
        self.halted = False  # it starts nothing more
        self._recalled = False
        self._membrane = membrane
        self._seats = seats
        self._in_order = in_order
        self._flights: dict[str | None, dict[Flight, None]] = {}  # by key, oldest first

    def sweep(self) -> None:
        while not self.halted and (discharge := self._membrane.take()) is not None:
            self._start(discharge)

    def recall(self) -> None:
        """Cancel every flight. One that has begun stays unanswered, and the others are left for a later settle."""
        self.halted = self._recalled = True
        for flights in self._flights.values():
            for flight in flights:
                flight.task.get_loop().call_soon(flight.task.cancel)  # not at once, so that it gets to begin

    @abstractmethod
    async def _sync(self) -> None:
        """Return once all that is now committed is durable."""

    @abstractmethod
    def _started(self, flight: Flight) -> None:
        """A flight has been made, and is yet to run."""

    @abstractmethod
    def _failed(self, flight: Flight, error: BaseException) -> None:
        """A flight met a defect, or was interrupted."""

    @abstractmethod
    def _landed(self, flight: Flight) -> None:
        """A flight has ended, however. The key rests if it is no longer in `_flights`."""

    def _commit(self, flight: Flight, answer: Any) -> None:
        self._membrane.commit(flight.discharge, answer)

    async def _call(self, flight: Flight) -> Any:
        _, claimed, controller = flight.discharge
        answer = controller.discharge(claimed)
        return await answer if type(answer) is not list and isinstance(answer, Awaitable) else answer

    def _start(self, discharge: Discharge, answer: Awaitable[Any] | None = None) -> None:
        flight = Flight(discharge, begun=answer is not None)
        flight.land = partial(self._land, flight)
        on_key = self._flights.setdefault(flight.key, {})
        ahead = next(reversed(on_key)).task if self._in_order and on_key else None
        flight.task = asyncio.create_task(self._fly(flight, answer, ahead))
        flight.task.add_done_callback(flight.land)  # in case it is cancelled before it runs
        on_key[flight] = None
        self._membrane.in_flight[flight] = discharge
        self._seats.wanted[flight.service] += 1
        self._started(flight)

    async def _fly(self, flight: Flight, awaitable: Awaitable[Any] | None, ahead: asyncio.Task[None] | None) -> None:
        membrane, seats = self._membrane, self._seats.of[flight.service]
        try:
            if membrane.awaits_sync(flight.discharge):
                await self._sync()
            await seats.acquire()
            try:
                claim = flight.discharge[0]
                if not flight.begun and (self.halted or flight.withdrawn or (claim is not None and claim.dropped)):
                    return
                answer = await self._answer(flight, awaitable)
            finally:
                if flight.thread is None or flight.thread.done():
                    seats.release()
                else:
                    flight.thread.add_done_callback(lambda _: seats.release())
            try:
                if ahead is not None and not ahead.done():
                    await asyncio.wait([ahead])
            finally:  # an answer that has arrived is never dropped
                if not flight.withdrawn:
                    self._commit(flight, answer)
            self.sweep()
        except asyncio.CancelledError as error:
            if not self._recalled and not flight.withdrawn:
                self._failed(flight, failed(flight.discharge, error))
        except (Exception, KeyboardInterrupt, SystemExit) as error:  # an exit from a task would stop the loop itself
            if not flight.withdrawn:
                self._failed(flight, error)
        finally:
            if flight.task.get_loop().is_running():  # else the collector is closing it
                flight.task.remove_done_callback(flight.land)
                flight.land(flight.task)  # before any caller hears of its end

    async def _answer(self, flight: Flight, awaitable: Awaitable[Any] | None) -> Any:
        flight.begun = True
        LOG_IDENTITY.set(self._membrane.identity)
        try:
            return await (self._call(flight) if awaitable is None else awaitable)
        except Exception as error:
            cause = error.args[0] if isinstance(error, Carried) else error
            raise failed(flight.discharge, cause) from cause

    def _land(self, flight: Flight, _: asyncio.Task[None]) -> None:
        key = flight.key
        del flight.task, flight.land, self._membrane.in_flight[flight], self._flights[key][flight]
        if not self._flights[key]:
            del self._flights[key]
        self._seats.wanted[flight.service] -= 1
        if self.halted and not flight.begun and not flight.withdrawn:
            self._membrane.backlog.append(flight.discharge)
        self._landed(flight)


class Carried(Exception):
    """Carries an exception out of a thread, since a future cannot hold every kind, such as StopIteration."""
