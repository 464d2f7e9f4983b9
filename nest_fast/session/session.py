"""The entrance for a live service."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ..errors import SubmitTimeout, UsageError
from ..runtime.membrane import check_policy
from ..runtime.private_loop import close_controllers, inside_a_loop
from ..runtime.routing import unanswerable
from ..store.sinks import check_segment_bytes
from .alarm import Clock
from .hosts import MachinePerKey, OneMachine
from .inputs import check_key, checked_facts
from .key_folder import KeyFolder
from .workers import Workers

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..controllers.protocol import Controller
    from ..protocol import Log, StrPath, WaveTuple
    from ..runtime.machine import Machine
    from ..runtime.membrane import Unanswered
    from .driver import Driver
    from .outcome import Outcome

MAX_IN_FLIGHT = 1024
FOLLOW_SLICE = 256  # tuples that a reader takes before other tasks get a turn
FOLLOW_WINDOW = 1 << 16  # tuples that it searches for its key in one turn

Host = OneMachine | MachinePerKey


class Session:
    """Lets any number of tasks submit declared inputs, each waiting only for its own key.

    Each instruction has at most `max_in_flight` discharges at once, and its other intentions wait on the log.
    One with no answer after `discharge_timeout` seconds fails. `unanswered` is as for `Machine.resume`.
    If the pipeline has deadlines, or with `timestamps`, facts and answers get their time from `clock`, a function
    like `time.time`. Deadlines then pass by themselves.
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
    ) -> None:
        if getattr(machine, "pipeline", None) is None:
            raise UsageError(
                "a Session takes only declared inputs, so it needs a Machine that was made or resumed with "
                "a pipeline; for one machine a key, use Session.per_key(pipeline, folder)"
            )
        self._assemble(
            machine.pipeline,  # type: ignore[arg-type]
            partial(OneMachine, machine),
            machine.controllers,
            (machine.max_in_flight or MAX_IN_FLIGHT) if max_in_flight is None else max_in_flight,
            discharge_timeout,
            unanswered,
            clock,
            timestamps,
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
        **options: Any,
    ) -> Self:
        """A session that gives each key its own machine, stored in `folder`. `options` go to each machine."""
        if max_open < 1:
            raise ValueError(f"max_open must be at least 1, not {max_open}")
        if "store" in options:
            raise TypeError("per_key takes no store: each key's log is in the folder")
        controllers = options["controllers"] = tuple(controllers)
        check_segment_bytes(options.get("segment_bytes"))
        assembly = {name: value for name, value in options.items() if name not in ("segments", "segment_bytes")}
        cls.machine_class(pipeline, **assembly)  # a faulty assembly is refused now, and not at each key
        session = cls.__new__(cls)
        host = partial(MachinePerKey, cls.machine_class, os.path.abspath(folder), options, max_open, idle_seconds)
        session._assemble(pipeline, host, controllers, max_in_flight, discharge_timeout, unanswered, clock, timestamps)
        KeyFolder(folder)  # and so is a folder that cannot be made
        return session

    def _assemble(
        self,
        pipeline: Pipeline,
        host: Callable[[Pipeline, Workers, Unanswered | None, Clock | None], Host],
        controllers: tuple[Controller, ...],
        max_in_flight: int,
        discharge_timeout: float | None,
        unanswered: Unanswered | None,
        clock: Callable[[], float] | None,
        timestamps: bool,
    ) -> None:
        check_policy(unanswered)
        if max_in_flight < 1:
            raise ValueError(f"max_in_flight must be at least 1, not {max_in_flight}")
        if discharge_timeout is not None and not discharge_timeout > 0:
            raise ValueError(f"discharge_timeout must be more than 0 seconds, not {discharge_timeout}")
        if missing := unanswerable(pipeline, controllers):
            raise UsageError(
                f"pipeline {pipeline.id!r} can project intentions that no controller answers: {', '.join(missing)}. "
                "Pass controllers=[nest.FunctionHost({instruction: function})], with the names that the pipeline uses"
            )
        self.pipeline = pipeline
        self._controllers = controllers
        self._clock = Clock(clock) if timestamps or pipeline.has_deadlines else None
        self._workers = Workers(max_in_flight, discharge_timeout)
        self._make_host = partial(host, pipeline, self._workers, unanswered, self._clock)
        self._host: Host | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._borrowers = 0
        self._closing = False
        self._finishing: asyncio.Task[None] | None = None
        self._closed = False
        if pipeline.has_deadlines and inside_a_loop():  # they do not wait for the first call
            self._open_host()

    async def submit(self, values: Mapping[str, Any], key: Any = ..., *, timeout: float | None = None) -> Outcome:
        """Run declared inputs on `key`, and return its new tuples once it rests and they are stored.

        `key` must be given, though it may be None.
        Cancellation and `timeout` end only the wait: what was committed runs on.
        """
        host = self._open_host()
        facts = checked_facts(self.pipeline, values, key)
        if timeout is not None or host.shared is None:
            return await self._submit_within(timeout, host, facts, key)
        outcome = host.shared.submit(facts, key)
        if outcome.done():
            await asyncio.sleep(0)  # a caller that never has to wait must not starve the loop
        return await outcome

    async def _submit_within(self, timeout: float | None, host: Host, facts: list[Any], key: str | None) -> Outcome:
        """A submission that may have to wait for its machine, or has a time limit."""
        outcome, at = None, self._clock.now() if self._clock else None  # not the time when its machine is open
        try:
            async with asyncio.timeout(timeout) as limit, self._borrowed(host, key) as driver:
                outcome = driver.submit(facts, key, at)
                if outcome.done():
                    await asyncio.sleep(0)
                return await outcome
        except TimeoutError:
            if not limit.expired():
                raise
            if outcome is not None and outcome not in driver.uncommitted:
                raise SubmitTimeout(
                    f"key {key!r} did not rest in {timeout:g} s; its facts are committed", True
                ) from None
            why = "found no room in" if outcome is None else "was still settling an expiry after"
            raise SubmitTimeout(f"key {key!r} {why} {timeout:g} s; nothing was committed") from None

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

    def follow(self, offset: int = 0, *, key: str | EllipsisType | None = ...) -> AsyncIterator[WaveTuple]:
        """Every stored tuple from `offset` on, or one key's, until the session has closed.

        A reader is only a position in the log, so a slow one holds nothing up. With a machine for
        each key, name the key: the tuples are those of its own log, registrations included.
        """
        host = self._open_host()
        if offset < 0:
            raise ValueError(f"an offset is not negative, but this is {offset}")
        if key is not ...:
            check_key(key)
        elif isinstance(host, MachinePerKey):
            raise UsageError("each key has its own log in this session, so follow needs a key")
        return self._follow(host, offset, key)

    async def _follow(self, host: Host, offset: int, key: str | EllipsisType | None) -> AsyncIterator[WaveTuple]:
        topic, chosen = (key, ...) if isinstance(host, MachinePerKey) else (..., key)
        while True:
            news, closed = self._workers.next_news(topic), self._closed
            log, stop = await self._read(host, None if key is ... else key) or (None, 0)
            if log is not None:
                async for tuple_ in _in_turns(log, offset or log.start, stop, chosen):
                    yield tuple_
                offset = max(offset, stop)
            if closed:
                return
            del log  # which would keep a closed machine's memory
            await news.wait()

    async def _read(self, host: Host, key: str | None) -> tuple[Log, int] | None:
        if isinstance(host, OneMachine):
            return host.shared.acknowledged()
        if self._closed:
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
                found += [machine.log[offset] for offset in machine.engine.unanswered(key=key)]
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
            raise UsageError("the session is closed")
        loop = asyncio.get_running_loop()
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
            self._closed = True
            self._workers.shut_down()


async def _in_turns(log: Log, first: int, stop: int, key: str | EllipsisType | None) -> AsyncIterator[WaveTuple]:
    """One key's tuples, or all. However long the log, this neither holds up the loop nor lists them first."""
    for start in range(first, stop, FOLLOW_WINDOW):
        if start > first:
            await asyncio.sleep(0)
        window = log[start : min(start + FOLLOW_WINDOW, stop)]
        if len(window) < min(FOLLOW_WINDOW, stop - start):
            raise UsageError(f"offset {start:,} has been archived: the log now starts at offset {log.start:,}")
        for count, tuple_ in enumerate(window if key is ... else window.select(key=key), 1):
            yield tuple_
            if not count % FOLLOW_SLICE:
                await asyncio.sleep(0)
