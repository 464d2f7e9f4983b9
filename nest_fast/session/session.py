"""The entrance for a live service."""

from __future__ import annotations

import asyncio
import os
from asyncio import get_running_loop
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias

from ..errors import SubmitTimeout, UsageError
from ..runtime.leftovers import check_policy
from ..runtime.private_loop import close_controllers, inside_a_loop
from ..runtime.routing import unanswerable
from ..runtime.status import UNKNOWN, Status
from ..store.sinks import check_segment_bytes
from .alarm import Clock
from .deployment import deploy
from .following import Subscriber
from .hosts import MachinePerKey, OneMachine
from .inputs import Inputs, check_key
from .key_folder import KeyFolder
from .meter import Discharged, Meter, Stats
from .outcome import Outcome
from .workers import Workers, closed_session

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..controllers.protocol import Controller
    from ..protocol import Log, StrPath, WaveTuple
    from ..runtime.leftovers import Unanswered
    from ..runtime.machine import Machine
    from ..runtime.upgrading import Upgrade
    from ..store.archive import Archived
    from .driver import Driver

MAX_IN_FLIGHT = 1024
STATS_SECONDS = 30  # that another thread waits for the loop, which may stop meanwhile

Host = OneMachine | MachinePerKey
Wait = Literal["settled", "committed"]
Begin: TypeAlias = "Callable[[Driver, int | None], asyncio.Future[Outcome]]"  # takes the time of the call


class Session:
    """Lets any number of tasks submit declared inputs, each waiting only for its own key.

    Each instruction has at most `max_in_flight` discharges at once, and its other intentions wait on the log.
    One with no answer after `discharge_timeout` seconds fails. `unanswered` is as for `Machine.resume`.
    If the pipeline has deadlines, or with `timestamps`, facts and answers get their time from `clock`, a function
    like `time.time`. Deadlines then pass by themselves. `on_discharge` is told of each finished discharge.
    """

    machine_class: ClassVar[type[Machine]]

    def __init__(
        self,
        machine: Machine,
        *,
        max_in_flight: int | None = None,
        discharge_timeout: float | None = None,
        unanswered: Unanswered | None = None,
        clock: Callable[[], float] | None = None,
        timestamps: bool = False,
        on_discharge: Callable[[Discharged], object] | None = None,
    ) -> None:
        if getattr(machine, "pipeline", None) is None:
            raise UsageError(
                "a Session takes only declared inputs, so it needs a Machine that was made or resumed with "
                "a pipeline; for one machine a key, use Session.per_key(pipeline, folder)"
            )
        if max_in_flight is None:
            max_in_flight = machine.max_in_flight or MAX_IN_FLIGHT
        self._assemble(
            machine.pipeline,  # type: ignore[arg-type]
            partial(OneMachine, machine),
            machine.controllers,
            Workers(max_in_flight, discharge_timeout, Meter(on_discharge)),
            unanswered,
            clock,
            timestamps,
            machine.engine.count_deadlines() > 0,
        )

    @classmethod
    def per_key(
        cls,
        pipeline: Pipeline,
        folder: StrPath,
        *,
        controllers: Iterable[Controller] = (),
        max_open: int = 256,
        idle_seconds: float = 60.0,
        max_in_flight: int = MAX_IN_FLIGHT,
        discharge_timeout: float | None = None,
        unanswered: Unanswered | None = None,
        clock: Callable[[], float] | None = None,
        timestamps: bool = False,
        on_discharge: Callable[[Discharged], object] | None = None,
        upgrade: Upgrade = False,
        **options: Any,
    ) -> Self:
        """A session that gives each key its own machine, stored in `folder`. `options` go to each machine.

        `upgrade` reads every log to judge a changed pipeline, which each then takes when it is next opened.
        """
        if max_open < 1:
            raise ValueError(f"max_open must be at least 1, not {max_open}")
        if "store" in options:
            raise TypeError("per_key takes no store: each key's log is in the folder")
        controllers = options["controllers"] = tuple(controllers)
        check_segment_bytes(options.get("segment_bytes"))
        assembly = {name: value for name, value in options.items() if name not in ("segments", "segment_bytes")}
        cls.machine_class(pipeline, upgrade=upgrade, **assembly)  # a faulty assembly is refused now, not at each key
        _refuse_unanswerable(pipeline, controllers)
        KeyFolder(folder)  # and so is a folder that cannot be made
        deployment = deploy(cls.machine_class.core, os.fspath(folder), pipeline, upgrade, controllers)
        options["upgrade"] = deployment.upgrade
        session = cls.__new__(cls)
        host = partial(MachinePerKey, cls.machine_class, os.path.abspath(folder), options, max_open, idle_seconds)
        workers = Workers(max_in_flight, discharge_timeout, Meter(on_discharge))
        session._assemble(pipeline, host, controllers, workers, unanswered, clock, timestamps, deployment.has_deadlines)
        return session

    def _assemble(
        self,
        pipeline: Pipeline,
        host: Callable[[Pipeline, Workers, Unanswered | None, Clock | None], Host],
        controllers: tuple[Controller, ...],
        workers: Workers,
        unanswered: Unanswered | None,
        clock: Callable[[], float] | None,
        timestamps: bool,
        has_earlier_deadlines: bool,
    ) -> None:
        check_policy(unanswered)
        _refuse_unanswerable(pipeline, controllers)
        keeps_deadlines = pipeline.has_deadlines or has_earlier_deadlines
        self.pipeline = pipeline
        self._controllers = controllers
        self._clock = Clock(clock, keeps_deadlines) if timestamps or keeps_deadlines else None
        self._inputs = Inputs(pipeline)
        self._workers = workers
        self._make_host = partial(host, pipeline, self._workers, unanswered, self._clock)
        self._host: Host | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._borrowers = 0
        self._closing = False
        self._finishing: asyncio.Task[None] | None = None
        if keeps_deadlines and inside_a_loop():  # they do not wait for the first call
            self._open_host()

    async def submit(
        self, values: Mapping[str, Any], key: Any = ..., *, timeout: float | None = None, wait: Wait = "settled"
    ) -> Outcome:
        """Run declared inputs on `key`, and return its new tuples once it rests and they are stored.

        `key` must be given, though it may be None. With `wait="committed"`, return as soon as the inputs are stored.
        Cancellation and `timeout` end only the wait: what was committed runs on.
        """
        host = self._host
        if host is None or self._closing or get_running_loop() is not self._loop:
            host = self._open_host()
        facts = self._inputs.facts(values, key)
        settles = wait == "settled" or _settles(wait)
        if (driver := host.shared) is None or (timeout is not None and type(timeout) not in (int, float)):
            return await self._within(timeout, host, key, partial(_take, facts, key, settles))
        outcome = driver.submit(facts, key, None, settles)
        if outcome.done():
            await asyncio.sleep(0)  # a caller that never has to wait must not starve the loop
        elif timeout is not None:
            timer = outcome.get_loop().call_later(timeout, _give_up, outcome, driver, key, timeout)
            try:
                return await outcome
            finally:
                timer.cancel()
        return await outcome

    async def retry(self, key: str | None, *, timeout: float | None = None, wait: Wait = "settled") -> Outcome:
        """As `Machine.retry`, leaving alone what is running. It waits as `submit` does, if it finds work."""
        settles = _settles(wait)
        return await self._if_known(timeout, key, lambda driver, at: driver.retry(key, at, settles))

    async def fail(
        self, key: str | None, reason: str, *, timeout: float | None = None, wait: Wait = "settled"
    ) -> Outcome:
        """Answer the key's unanswered intentions with a failure, and wait as `submit` does.

        Those in flight are cancelled, and a later answer is dropped. Any of them may have had its effect.
        """
        if not isinstance(reason, str):
            raise TypeError(f"a reason is a string, not {type(reason).__name__}")
        settles = _settles(wait)
        return await self._if_known(timeout, key, lambda driver, _: driver.fail(key, reason, settles))

    async def status(self, key: str | None) -> Status:
        """What is open on a key now. An unknown key has nothing open, and stays unknown."""
        host = self._open_host()
        check_key(key)
        if host.shared is not None:
            return host.shared.status(key)
        if not host.holds(key):
            return Status(key, UNKNOWN, self.machine_class().log)
        async with self._borrowed(host, key) as driver:
            return driver.status(key)

    def stats(self) -> Stats:
        """What an operator watches. It may be called from any thread, and after the session has closed."""
        loop = self._loop
        if loop is None and inside_a_loop() and not self._closing:
            self._open_host()
        elif loop is not None and loop.is_running() and not (inside_a_loop() and get_running_loop() is loop):
            return asyncio.run_coroutine_threadsafe(self._stats(), loop).result(STATS_SECONDS)
        host, pipeline = self._host, self.pipeline
        return self._workers.meter.read(
            [*pipeline.instructions, *["inference.request"] * pipeline.winds_through_world],
            self._workers.seats.wanted,
            host.count_open_keys() if host else 0,
            host.count_overdue(self._clock.now()) if host and self._clock else 0,
        )

    async def _stats(self) -> Stats:
        return self.stats()

    async def _if_known(self, timeout: float | None, key: str | None, begin: Begin) -> Outcome:
        host = self._open_host()
        check_key(key)
        if host.holds(key):
            return await self._within(timeout, host, key, begin)
        return Outcome(key, UNKNOWN, self.machine_class().log, 0, ())

    async def _within(self, timeout: float | None, host: Host, key: str | None, begin: Begin) -> Outcome:
        """A call that may have to wait for its machine, or has a time limit."""
        outcome, at = None, self._clock.now() if self._clock else None  # not the time when its machine is open
        try:
            async with asyncio.timeout(timeout) as limit, self._borrowed(host, key) as driver:
                outcome = begin(driver, at)
                if outcome.done():
                    await asyncio.sleep(0)
                return await outcome
        except TimeoutError:
            if not limit.expired():
                raise
            raise _too_late(outcome, None if outcome is None else driver, key, timeout) from None

    @asynccontextmanager
    async def _borrowed(self, host: Host, key: str | None) -> AsyncIterator[Driver]:
        """The key's machine, which stays open meanwhile. A drain waits for every borrower."""
        self._borrowers += 1
        try:
            driver = await host.borrow(key)
            try:
                yield driver
            finally:
                host.give_back(key)
        finally:
            self._borrowers -= 1
            if self._closing and not self._borrowers:
                self._workers.announce()

    async def archive(self, to: StrPath) -> Archived:
        """Move the full segments that a checkpoint covers to the folder `to`, while submissions go on."""
        from ..store.archive import archive, segmented

        host = self._open_host()
        if isinstance(host, MachinePerKey):
            raise UsageError("each key has its own log in this session: give one of them to nest.archive")
        async with self._borrowed(host, None) as driver:
            store = segmented(driver.machine.store)
            await driver.checkpoint(store)
            return await asyncio.to_thread(archive, driver.machine.core, store.files.log, to)

    def follow(self, offset: int = 0, *, key: str | EllipsisType | None = ...) -> AsyncIterator[WaveTuple]:
        """Every stored tuple from `offset` on, or one key's, until the session has closed.

        A reader is only a position in the log, so a slow one holds nothing up. With a machine for
        each key, name the key: the tuples are those of its own log, registrations included.
        """
        return self._follower(offset, key).tuples()

    def _follower(self, offset: int, key: str | EllipsisType | None) -> Subscriber:
        host = self._open_host()
        if offset < 0:
            raise ValueError(f"an offset is not negative, but this is {offset}")
        if key is not ...:
            check_key(key)
        if isinstance(host, OneMachine):
            return Subscriber(host.acknowledged, self._workers, offset, ..., key)
        if key is ...:
            raise UsageError("each key has its own log in this session, so follow needs a key")
        return Subscriber(partial(self._read_own_log, host, key), self._workers, offset, key, ...)

    async def _read_own_log(self, host: MachinePerKey, key: str | None) -> tuple[Log, int] | None:
        if self._workers.closed:
            log = await host.last_read(key)
            return None if log is None else (log, log.stop)
        if self._finishing or not host.holds(key):
            return None
        try:
            async with self._borrowed(host, key) as driver:
                return driver.acknowledged()
        except UsageError:
            if self._finishing:  # the reader will be woken for its last read
                return None
            raise

    async def unanswered(self, key: str | EllipsisType | None = ...) -> list[WaveTuple]:
        """The intentions with no terminal answer, of one key or all, whether in flight or left by a crash or defect."""
        host = self._open_host()
        if key is not ...:
            check_key(key)
        found = []
        for each in await host.keys_with_work() if key is ... else [key] if host.holds(key) else []:
            async with self._borrowed(host, each) as driver:
                machine = driver.machine
                found += [machine.engine.log[offset] for offset in machine.engine.unanswered(key=key)]
        return found

    async def close(self, timeout: float | None = None) -> None:
        """Take no more submissions, and wait for all that are under way, and for the deadlines that are due.

        After `timeout` seconds, or if this is cancelled, discharges are cancelled and stay unanswered.
        """
        self._closing = True
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    if self._host:
                        await self._host.pass_last_deadlines()
                    await self._drained()
        finally:
            self._finishing = self._finishing or asyncio.create_task(self._finish())
            await asyncio.shield(self._finishing)

    async def __aenter__(self) -> Self:
        self._open_host()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        interrupted = error is not None and not isinstance(error, Exception)
        await self.close(0 if interrupted else None)

    def _open_host(self) -> Host:
        if self._closing:
            raise closed_session()
        loop = get_running_loop()
        if self._host is None:
            self._host, self._loop = self._make_host(), loop
        elif loop is not self._loop:
            raise UsageError("a session belongs to one event loop; from another, use asyncio.run_coroutine_threadsafe")
        return self._host

    async def _drained(self) -> None:
        while self._borrowers or (self._host and not self._host.idle):
            await self._workers.next_news().wait()

    async def _finish(self) -> None:
        self._workers.recalled = True
        try:
            if self._host:
                self._host.recall()
                await self._drained()
                await self._host.close()
                await close_controllers(self._controllers)
        finally:
            self._workers.shut_down()


def _take(facts: list[Any], key: str | None, settles: bool, driver: Driver, at: int | None) -> asyncio.Future[Outcome]:
    return driver.submit(facts, key, at, settles)


def _give_up(outcome: asyncio.Future[Outcome], driver: Driver, key: str | None, seconds: float) -> None:
    if not outcome.done():
        outcome.set_exception(_too_late(outcome, driver, key, seconds))


def _too_late(outcome: object, driver: Driver | None, key: str | None, seconds: float | None) -> SubmitTimeout:
    if driver is not None and outcome not in driver.uncommitted:
        return SubmitTimeout(f"key {key!r} did not rest in {seconds:g} s; its facts are committed", True)
    why = "found no room in" if driver is None else "was still settling an expiry after"
    return SubmitTimeout(f"key {key!r} {why} {seconds:g} s; nothing was committed")


def _settles(wait: object) -> bool:
    if wait not in ("settled", "committed"):
        raise ValueError(f"wait must be 'settled' or 'committed', not {wait!r}")
    return wait == "settled"


def _refuse_unanswerable(pipeline: Pipeline, controllers: tuple[Controller, ...]) -> None:
    if missing := unanswerable(pipeline, controllers):
        raise UsageError(
            f"pipeline {pipeline.id!r} can project intentions that no controller answers: {', '.join(missing)}. "
            "Pass controllers=[nest.FunctionHost({instruction: function})], with the names that the pipeline uses"
        )
