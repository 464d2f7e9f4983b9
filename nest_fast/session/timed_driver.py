"""A driver that stamps facts and answers from a clock, and settles each expiry before its key goes on (ruling 32)."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from .driver import Driver
from .syncing import own_copy
from .workers import Workers, not_taken

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Seeds
    from ..runtime.machine import Machine
    from ..runtime.scheduler import Flight
    from .alarm import Clock
    from .outcome import Outcome


class _Queued(NamedTuple):
    """A submission that is checked and stamped, but not yet committed."""

    seeds: Seeds
    at: int
    future: asyncio.Future[Outcome]
    start: int  # where the log stopped when it came
    settles: bool


class _CatchUp:
    """One key on its way to a time."""

    def __init__(self, goal: int) -> None:
        self.goal = goal
        self.flights: set[Flight] = set()  # that the last expiry led to
        self.queue: deque[_Queued] = deque()


class TimedDriver(Driver):
    def __init__(
        self, machine: Machine, pipeline: Pipeline, workers: Workers, changed: Callable[[], None], clock: Clock
    ) -> None:
        self._clock = clock
        self._behind: dict[str | None, _CatchUp] = {}
        super().__init__(machine, pipeline, workers, changed)
        for key, flights in self._flights.items() if self._engine.has_deadlines else ():
            self._behind[key] = _CatchUp(clock.now())  # what an earlier run left may be part of an expiry
            self._behind[key].flights.update(flights)

    def submit(
        self, facts: list[Any], key: str | None, at: int | None = None, settles: bool = True
    ) -> asyncio.Future[Outcome]:
        now = self._clock.now() if at is None else at
        if key not in self._behind and not self._is_due(key, now):
            return super().submit(facts, key, now, settles)
        self._admit(key)
        queued = _Queued(self._engine.stage_run(facts, now), now, self._loop.create_future(), self._log.stop, settles)
        self.uncommitted.add(queued.future)
        self._behind.setdefault(key, _CatchUp(now)).queue.append(queued)
        self._go_on(key)
        return queued.future

    def catch_up(self, key: str | None, now: int) -> None:
        """Pass the key's deadlines up to now, unless they must wait their turn.

        One that falls due while an earlier expiry is still being answered does not wait: it may be that call's limit.
        """
        self._check_alive()
        if not self._must_wait(key) and self._is_due(key, now):
            self._behind[key] = _CatchUp(now)
            self._go_on(key)

    def _starts(self) -> dict[str | None, int]:
        queued = {key: behind.queue[0].start for key, behind in self._behind.items() if behind.queue}
        return queued | super()._starts()

    def _is_due(self, key: str | None, now: int) -> bool:
        return (at := self._engine.next_deadline(key)) is not None and at <= now

    def _must_wait(self, key: str | None) -> bool:
        behind = self._behind.get(key)
        return behind is not None and (bool(behind.queue) or self._is_due(key, behind.goal))

    def _go_on(self, key: str | None) -> None:
        if (behind := self._behind.get(key)) is None:
            return self._review(key)
        try:
            while not behind.flights and self._step(key, behind):
                pass
        except Exception as error:
            self._fail(key, error)
            while behind.queue:
                self._syncer.deliver(behind.queue.popleft().future, own_copy(error))
        if not behind.flights:
            del self._behind[key]
        self._review(key)

    def _step(self, key: str | None, behind: _CatchUp) -> bool:
        """Pass one deadline or take one submission. Returns whether there was either."""
        if behind.queue and (self.halted or behind.queue[0].future.done()):
            self._syncer.deliver(behind.queue.popleft().future, not_taken())
            return True
        self._check_alive()
        if not self.halted and self._engine.pass_deadline(key, behind.queue[0].at if behind.queue else behind.goal):
            self.sweep()
            return True
        if not behind.queue:
            return False
        queued, before = behind.queue[0], self._engine.state_of(key)[0]
        while queued.seeds.remaining:
            self._engine.run_part(queued.seeds)
        self.uncommitted.discard(behind.queue.popleft().future)
        self._serve((queued.future, queued.start, before), key, queued.settles)
        behind.flights.clear()  # those are the submission's own
        return True

    def _time_of_answer(self, key: str | None) -> int | None:
        """While its key has earlier business, an answer has the time of its intention, so that it passes none."""
        now = self._clock.now()
        if not self.halted:
            self.catch_up(key, now)
        return None if self._must_wait(key) else now

    def _started(self, flight: Flight) -> None:
        super()._started(flight)
        if behind := self._behind.get(flight.key):
            behind.flights.add(flight)

    def _landed(self, flight: Flight) -> None:
        if behind := self._behind.get(flight.key):
            behind.flights.discard(flight)
        super()._landed(flight)
