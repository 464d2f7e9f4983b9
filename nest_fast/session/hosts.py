"""Where a session finds a key's machine: one for all keys, or one for each in a folder."""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from ..errors import Defect, NestError
from ..io.reading import read_log
from .alarm import Agenda, Alarm, Clock
from .driver import Driver
from .key_folder import KeyFolder
from .timed_driver import TimedDriver
from .workers import DISK_THREADS, Workers, logger, not_taken

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Log
    from ..runtime.leftovers import Unanswered
    from ..runtime.machine import Machine


KEYS_A_TURN = 64  # whose deadlines pass before other tasks get a turn
RETRY_MS = 30_000  # before the deadline of a key whose log could not be opened is tried again


def _new_driver(
    machine: Machine, pipeline: Pipeline, workers: Workers, changed: Callable[[], None], clock: Clock | None
) -> Driver:
    if clock is None:
        return Driver(machine, pipeline, workers, changed)
    return TimedDriver(machine, pipeline, workers, changed, clock)


class OneMachine:
    """Every key shares the caller's machine, which stays open after the session."""

    def __init__(
        self, machine: Machine, pipeline: Pipeline, workers: Workers, unanswered: Unanswered | None, clock: Clock | None
    ) -> None:
        self.alarm: Alarm | None = None
        self._workers = workers
        try:
            machine.decide(unanswered)
            machine.run()  # what an interrupted call left undone
        except Defect as defect:
            if not defect.faults:
                raise
            logger.error("a defect for which no caller is waiting", exc_info=defect)
        machine.engine.count_open_keys()  # the first count looks at every key
        changed = self._changed if clock and clock.keeps_deadlines else workers.announce
        self.shared = _new_driver(machine, pipeline, workers, changed, clock)
        if clock and clock.keeps_deadlines:
            self.alarm = Alarm(clock, machine.engine.next_deadline, self._ring)

    @property
    def idle(self) -> bool:
        return self.shared.idle

    async def borrow(self, key: str | None) -> Driver:
        return self.shared

    def give_back(self, key: str | None) -> None:
        """The machine is never closed for being idle."""

    def holds(self, key: str | None) -> bool:
        return True

    async def acknowledged(self) -> tuple[Log, int]:
        return self.shared.acknowledged()

    def count_open_keys(self) -> int:
        return self.shared.machine.engine.count_open_keys()

    def count_overdue(self, now: int) -> int:
        return self.shared.machine.engine.count_deadlines(now)

    async def keys_with_work(self) -> list[str | None]:
        """One key for each machine that may have unanswered intentions."""
        return [None]

    async def pass_last_deadlines(self) -> None:
        if self.alarm:
            await self.alarm.finish()

    def recall(self) -> None:
        if self.alarm:
            self.alarm.cancel()
        self.shared.recall()

    async def close(self) -> None:
        self.shared.machine.take_back()

    def _changed(self) -> None:
        if self.alarm:
            self.alarm.review()
        self._workers.announce()

    async def _ring(self, now: int) -> None:
        for count, key in enumerate(self.shared.machine.engine.overdue_keys(now), 1):
            cast("TimedDriver", self.shared).catch_up(key, now)
            if not count % KEYS_A_TURN:
                await asyncio.sleep(0)


class _Slot:
    """One key's machine, from the moment it is wanted until it is told to close."""

    def __init__(self) -> None:
        self.users = 0
        self.opened: asyncio.Future[Driver] = asyncio.get_running_loop().create_future()
        self.driver: Driver | None = None
        self.retired = asyncio.Event()

    @property
    def idle(self) -> bool:
        return not self.users and self.driver is not None and self.driver.idle


class MachinePerKey:
    """Each key has its own machine and log, opened on demand and closed when idle or in the way."""

    shared = None

    def __init__(
        self,
        machine_class: type[Machine],
        path: str,
        options: dict[str, Any],
        max_open: int,
        idle_seconds: float,
        pipeline: Pipeline,
        workers: Workers,
        unanswered: Unanswered | None,
        clock: Clock | None,
    ) -> None:
        self._machine_class = machine_class
        self._folder = KeyFolder(path)
        self._options = options
        self._max_open = max_open
        self._idle_seconds = idle_seconds
        self._pipeline = pipeline
        self._workers = workers
        self._unanswered = unanswered
        self._slots: dict[str | None, _Slot] = {}
        self._timers: dict[str | None, asyncio.TimerHandle] = {}  # of the idle slots, the longest idle first
        self._keepers: dict[str | None, asyncio.Task[None]] = {}  # each key's latest, which outlives its slot
        self._seats = asyncio.Semaphore(max_open)
        self._clock = clock
        self._agenda = Agenda()
        self._due: deque[str | None] = deque()  # taken off it, and not yet woken
        self._waiting = self._folder.count_waiting()  # of the keys whose machine is closed, those with work open
        self.alarm = Alarm(clock, self._agenda.earliest, self._ring) if clock and clock.keeps_deadlines else None
        # `unanswered` is for what an earlier session left, once: opening a key again must repeat no effect.
        self._unrecovered = self._folder.marked()
        self._recovering = asyncio.create_task(self._recover())
        self._recovering.add_done_callback(lambda _: workers.announce())

    @property
    def idle(self) -> bool:
        return len(self._timers) == len(self._slots) and self._recovering.done()

    async def borrow(self, key: str | None) -> Driver:
        slot = self._slots.get(key)
        if slot is None:
            slot = self._slots[key] = _Slot()
            self._keepers[key] = asyncio.create_task(self._keep(key, slot, self._keepers.get(key)))
        slot.users += 1
        if timer := self._timers.pop(key, None):
            timer.cancel()
        self._make_room()
        try:
            return slot.driver or await asyncio.shield(slot.opened)
        except BaseException:
            slot.users -= 1
            self._review(key)
            raise

    def give_back(self, key: str | None) -> None:
        self._slots[key].users -= 1
        self._review(key)

    def holds(self, key: str | None) -> bool:
        """Whether the key has a log. Reading a key must not create one."""
        return key in self._slots or os.path.exists(self._folder.log_of(key))

    def count_open_keys(self) -> int:
        drivers = [slot.driver for slot in self._slots.values() if slot.driver]
        return self._waiting + sum(driver.machine.engine.count_open_keys() for driver in drivers)

    def count_overdue(self, now: int) -> int:
        """A key counts once, since a closed machine's later deadlines are not known."""
        return self._agenda.count_due(now) + len(self._due)

    async def keys_with_work(self) -> list[str | None]:
        return list({*self._slots, *await self._keys_in(self._folder.marked())})

    async def last_read(self, key: str | None) -> Log | None:
        """The key's log once the session is closed."""
        with suppress(FileNotFoundError):
            return await asyncio.to_thread(read_log, self._machine_class.core, self._folder.log_of(key))
        return None

    async def pass_last_deadlines(self) -> None:
        if self.alarm:
            await asyncio.wait([self._recovering])
            await self.alarm.finish()

    def recall(self) -> None:
        if self.alarm:
            self.alarm.cancel()
        self._recovering.cancel()
        for slot in self._slots.values():
            if slot.driver:
                slot.driver.recall()

    async def close(self) -> None:
        for key in list(self._slots):
            self._retire(key)
        if self._keepers:
            await asyncio.wait(self._keepers.values())

    async def _keys_in(self, logs: set[str]) -> list[str | None]:
        """The keys of marked logs. Those with nothing but deadlines go on the agenda instead, and stay closed."""
        keys = []
        for log in sorted(logs):
            try:
                if not (resting := await self._on_disk(self._folder.deadline_in, log)):
                    keys += await self._on_disk(self._folder.keys_in, self._machine_class.core, log)
                elif resting[0] not in self._slots and resting[0] not in self._agenda:
                    self._note_deadline(*resting)
            except (NestError, OSError) as error:
                logger.error("%s cannot be read", log, exc_info=error)
        return keys

    async def _recover(self) -> None:
        """Take up what was left on each key, without waiting for somebody to ask for it."""
        for key in await self._keys_in(set(self._unrecovered)):
            try:
                await self.borrow(key)
            except (NestError, OSError) as error:
                logger.error("the log of key %r cannot be resumed", key, exc_info=error)
            else:
                self.give_back(key)

    def _note_deadline(self, key: str | None, at: int | None) -> None:
        self._agenda.note(key, at)
        if self.alarm:
            self.alarm.review()

    async def _ring(self, now: int) -> None:
        self._due += self._agenda.take_due(now)
        await asyncio.gather(*(self._wake(now) for _ in range(min(DISK_THREADS, self._max_open))))

    async def _wake(self, now: int) -> None:
        while self._due:
            key = self._due.popleft()
            try:
                driver = cast("TimedDriver", await self.borrow(key))
                try:
                    driver.catch_up(key, now)
                finally:
                    self.give_back(key)
            except (NestError, OSError) as error:
                logger.error("the deadline of key %r cannot be kept", key, exc_info=error)
                self._note_deadline(key, now + RETRY_MS)

    async def _keep(self, key: str | None, slot: _Slot, previous: asyncio.Task[None] | None) -> None:
        """The whole life of one slot. Its predecessor holds the log's lock until it has closed."""
        try:
            if previous:
                await previous
            async with self._seats:
                if not slot.users or self._workers.recalled:  # opening would only make a log that nobody wants
                    raise not_taken()
                machine, was_waiting = await self._on_disk(self._open, key)
                self._waiting -= was_waiting
                slot.driver = _new_driver(
                    machine, self._pipeline, self._workers, partial(self._changed, key), self._clock
                )
                slot.opened.set_result(slot.driver)
                self._review(key)
                await slot.retired.wait()
                machine.take_back()
                await self._on_disk(self._close, key, machine)
        except Exception as error:
            if slot.opened.done():
                logger.error("the log of key %r was not closed cleanly", key, exc_info=error)
            else:
                del self._slots[key]
                if slot.users:
                    slot.opened.set_exception(error)
                self._workers.announce()
        finally:
            if self._keepers[key] is asyncio.current_task():
                del self._keepers[key]

    def _open(self, key: str | None) -> tuple[Machine, bool]:
        log = self._folder.log_of(key)
        self._folder.mark(log)
        unanswered = self._unanswered if log in self._unrecovered else "keep"
        machine = self._machine_class(self._pipeline, store=log, resume=True, unanswered=unanswered, **self._options)
        self._unrecovered.discard(log)
        return machine, self._folder.is_waiting(log)

    def _close(self, key: str | None, machine: Machine) -> None:
        with suppress(OSError):  # it only counts
            self._folder.note_waiting(self._folder.log_of(key), bool(machine.engine.count_open_keys()))
        has_work = not machine.settled or machine.engine.unanswered() or machine.engine.count_deadlines()
        if not has_work and not (machine.store and machine.store.failure):
            self._folder.unmark(self._folder.log_of(key))  # while we hold the lock, and all is synced
        machine.close()

    def _on_disk(self, work: Callable[..., Any], *arguments: object) -> asyncio.Future[Any]:
        return self._workers.disk.run(partial(work, *arguments))

    def _changed(self, key: str | None) -> None:
        self._review(key)
        self._workers.announce(key)

    def _review(self, key: str | None) -> None:
        slot = self._slots.get(key)
        if self.alarm and slot is not None and slot.driver is not None:
            self._note_deadline(key, slot.driver.machine.engine.next_deadline())
        if slot is not None and slot.idle and key not in self._timers:
            self._timers[key] = asyncio.get_running_loop().call_later(self._idle_seconds, self._retire, key)
            if slot.driver and slot.driver.disk_failed:  # the next call resumes it, however soon that comes
                self._retire(key)
            self._make_room()
            self._workers.announce()

    def _make_room(self) -> None:
        while len(self._slots) > self._max_open and self._timers:
            self._retire(next(iter(self._timers)))

    def _retire(self, key: str | None) -> None:
        self._timers.pop(key).cancel()
        slot = self._slots.pop(key)
        self._waiting += slot.driver.machine.engine.count_open_keys() if slot.driver else 0
        slot.retired.set()
