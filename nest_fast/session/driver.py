"""One machine on a session's event loop. Every run happens there, so they come one at a time with no lock."""

from __future__ import annotations

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakSet

from ..controllers.protocol import GIVEN_UP, ON_RETRY
from ..controllers.publication import failure
from ..errors import Defect, UsageError
from ..rules.answers import INTENTIONS
from ..rules.defects import stopped
from ..rules.wording import counted
from ..runtime.faults import reported
from ..runtime.leftovers import abandoned, prepare_retry
from ..runtime.membrane import Discharge, failed
from ..runtime.scheduler import Carried, Flight, Scheduler
from ..runtime.single_key import keys_served, refuse_second_key
from ..runtime.status import Status
from ..store.checkpoints import not_saved
from ..store.excerpts import gathered
from .meter import Stopwatch
from .outcome import Outcome
from .syncing import Syncer, own_copy
from .workers import Workers, logger, not_taken

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..core_types import KeyState, OpenState
    from ..protocol import Log
    from ..runtime.machine import Machine
    from ..store.store import Store

# The caller's future, and the log's length and the key's open state before its facts.
Caller: TypeAlias = "tuple[asyncio.Future[Outcome], int, Sequence[OpenState]]"


class Driver(Scheduler):
    """Borrows a machine until its `take_back`. `changed` is called when its log grows or a discharge ends."""

    def __init__(self, machine: Machine, pipeline: Pipeline, workers: Workers, changed: Callable[[], None]) -> None:
        super().__init__(machine.lend(_in_a_session), workers.seats)
        self.machine = machine
        self.uncommitted: WeakSet[asyncio.Future[Outcome]] = WeakSet()  # of submissions that wait behind an expiry
        self._pipeline = pipeline
        self._engine = machine.engine
        self._store = machine.store
        self._log = machine.engine.log
        self._earlier: Log | None = None  # the tuples from before its start that some caller has yet to get
        self._workers = workers
        self._loop = asyncio.get_running_loop()
        self._syncer = Syncer(self._log, machine.store, workers, changed, self._roll)
        self._callers: dict[str | None, list[Caller]] = {}  # who wait for their key to rest
        self._faults = self._engine.faults
        self._has_unfold, self._has_binds = pipeline.has_unfold, bool(pipeline.instructions)
        self._watches: dict[Flight, Stopwatch] = {}
        self._served = keys_served(self._engine) if pipeline.has_unfold else []
        self.halted = workers.recalled
        if left := abandoned(self._membrane):
            logger.warning(
                "%s left unanswered, first on key %r, with effects that may or may not have happened. "
                "session.unanswered() lists them; retry(key) or fail(key, reason) decides on them",
                counted(len(left), "intention"),
                left[0].key,
            )
        self.sweep()

    @property
    def idle(self) -> bool:
        return not self._flights and not self._syncer.busy

    @property
    def disk_failed(self) -> bool:
        return self._store is not None and self._store.failure is not None

    def acknowledged(self) -> tuple[Log, int]:
        """The whole log, and the offset up to which it is stored."""
        return self.machine.log, self._syncer.acknowledged

    def status(self, key: str | None) -> Status:
        return Status(key, self._engine.state_of(key), self._log)

    def submit(
        self, facts: list[Any], key: str | None, at: int | None = None, settles: bool = True
    ) -> asyncio.Future[Outcome]:
        """Run the facts now. The future waits for the disk; and if it `settles`, first for their key to rest."""
        engine, store = self._engine, self._store
        if self._has_unfold or self.halted or engine.stopped or (store is not None and store.failure):
            self._admit(key)
        before = engine.state_of(key)[0] if self._has_binds else ()
        start = self._log.stop
        engine.run(facts, at)
        if self._has_unfold and facts and not self._served:
            self._served.append(key)
        future: asyncio.Future[Outcome] = asyncio.Future(loop=self._loop)
        if engine.pending or self._flights or self._faults or self._membrane.backlog:
            self._serve((future, start, before), key, settles)
        else:
            self._syncer.deliver(future, Outcome(key, engine.state_of(key), self._log, start, before))
        return future

    def retry(self, key: str | None, at: int | None, settles: bool) -> asyncio.Future[Outcome]:
        """With nothing to try, it does not wait for what is running."""
        self._admit(None, new=False)
        if facts := prepare_retry(self._membrane, key):
            return self.submit(facts, key, at, settles)
        return self._outcome_from(self._log.stop, key, settles=False)

    def fail(self, key: str | None, reason: str, settles: bool) -> asyncio.Future[Outcome]:
        """Answer each of the key's unanswered intentions with a failure, and give up those that are in flight."""
        self._admit(None, new=False)
        start, offsets = self._log.stop, self._engine.unanswered(key=key)
        flights = {flight.discharge[1].offset: flight for flight in self._flights.get(key, ())}
        for offset in offsets:
            self._engine.run(failure(self._log[offset], reason, in_doubt=True), self._time_of_answer(key))
            if flight := flights.get(offset):
                flight.withdrawn = True
                self._loop.call_soon(flight.task.cancel)
        return self._outcome_from(start, key, settles and bool(offsets))

    async def checkpoint(self, store: Store) -> None:
        """Write one of all that is now committed."""
        self._check_alive()
        checkpoints, stop = store.checkpoints, self._log.stop
        if not checkpoints.take(store.position):
            raise not_saved()
        await self._sync()
        while (thread := checkpoints.hurry(store.acknowledged)) and checkpoints.offset < stop:
            await asyncio.to_thread(thread.join)

    def _roll(self, store: Store) -> Log:
        """Between two syncs the store is this thread's, to see to its checkpoints."""
        with suppress(Defect):  # the disk has failed, which the next sync tells
            if store.roll():
                starts, old, self._log = self._starts(), self._log, self._engine.log
                logs = (old,) if self._earlier is None else (self._earlier, old)
                views = [log[min(starts.values()) :].select(key=list(starts)) for log in logs if starts]
                self._earlier = gathered(self.machine.core, views) if views else None
            store.tend()
        return self._log

    def _starts(self) -> dict[str | None, int]:
        """For each key on which callers wait, the first offset that one of them is to get."""
        return {key: min(start for _, start, _ in callers) for key, callers in self._callers.items() if callers}

    def _outcome(self, key: str | None, state: KeyState, start: int, before: Sequence[OpenState]) -> Outcome:
        if self._earlier is None or start >= self._log.start:
            return Outcome(key, state, self._log, start, before)
        views = (self._earlier[start:].select(key=key), self._log.select(key=key))
        return Outcome(key, state, self._log, start, before).with_tuples(gathered(self.machine.core, views)[:])

    def _outcome_from(self, start: int, key: str | None, settles: bool) -> asyncio.Future[Outcome]:
        future: asyncio.Future[Outcome] = self._loop.create_future()
        self._serve((future, start, self._engine.state_of(key)[0]), key, settles)
        return future

    def _serve(self, caller: Caller, key: str | None, settles: bool) -> None:
        """Start what a caller's facts have led to, and see to its answer."""
        self.sweep()
        if (settles and key in self._flights) or any(fault.key == key for fault in self._faults):
            self._callers.setdefault(key, []).append(caller)
        else:
            self._syncer.deliver(caller[0], self._outcome(key, self._engine.state_of(key), *caller[1:]))
        self._review(key)

    def _admit(self, key: str | None, new: bool = True) -> None:
        if self.halted:
            raise not_taken()
        self._check_alive()
        if self._has_unfold and new:
            refuse_second_key(self._pipeline, [*self._served, key])

    def _check_alive(self) -> None:
        if reason := self._engine.stopped or (self._store and self._store.failure):
            raise stopped(reason)

    async def _sync(self) -> None:
        on_disk = self._loop.create_future()
        self._syncer.deliver(on_disk, None)
        await on_disk

    async def _call(self, flight: Flight) -> Any:
        self._check_alive()
        claimed, seconds = flight.discharge[1], self._workers.discharge_timeout
        watch = self._watches[flight]
        watch.begin()
        ON_RETRY.set(partial(_tell_of_retry, self._loop, watch))
        call = self._call_on_a_thread if _needs_a_thread(flight.discharge) else super()._call
        if seconds is None:
            return await call(flight)
        try:
            async with asyncio.timeout(seconds) as limit:
                return await call(flight)
        except TimeoutError:
            if limit.expired() and claimed.fact_type in INTENTIONS:
                return failure(claimed, f"no answer within {seconds:g} seconds", in_doubt=True)
            raise

    async def _call_on_a_thread(self, flight: Flight) -> Any:
        """So a plain function answers as it finishes."""
        GIVEN_UP.set(given_up := threading.Event())
        flight.thread = self._workers.calls.run(partial(copy_context().run, _call_plainly, flight.discharge))
        try:
            answer = await asyncio.shield(flight.thread)
        except asyncio.CancelledError:
            given_up.set()
            raise
        return await answer if type(answer) is not list and isawaitable(answer) else answer

    def _time_of_answer(self, key: str | None) -> int | None:
        return None

    def _commit(self, flight: Flight, answer: Any) -> None:
        at, start = self._time_of_answer(flight.key), self._log.stop
        self._membrane.commit(flight.discharge, answer, at)
        types = self._log[start:].count_types()
        self._watches[flight].ending = (
            "failed" if "service.failed" in types or "inference.failed" in types else "answered"
        )

    def _started(self, flight: Flight) -> None:
        self._watches[flight] = Stopwatch(self._workers.meter, flight.service, flight.discharge[1])

    def _failed(self, flight: Flight, error: BaseException) -> None:
        self._watches[flight].ending = "defect"
        self._fail(flight.key, error if isinstance(error, Defect) else failed(flight.discharge, error))

    def _landed(self, flight: Flight) -> None:
        self._watches.pop(flight).end()
        self._go_on(flight.key)

    def _go_on(self, key: str | None) -> None:
        """A discharge on the key has ended."""
        self._review(key)

    def _fail(self, key: str | None, error: BaseException) -> None:
        callers = self._callers.pop(key, ())
        if all(future.done() for future, _, _ in callers):
            logger.error("a defect on key %r, for which no caller is waiting", key, exc_info=error)
        for future, _, _ in callers:
            self._syncer.deliver(future, own_copy(error))

    def _review(self, key: str | None) -> None:
        """Tell callers of the faults on their keys, and those of `key` if it has come to rest."""
        if faults := self._faults:
            self._workers.meter.faults += len(faults)
            by_key = defaultdict(list)
            for fault in faults:
                by_key[fault.key].append(fault)
            faults.clear()
            for faulty, own in by_key.items():
                self._fail(faulty, reported(own))
        if key not in self._flights and (callers := self._callers.pop(key, None)):
            state = self._engine.state_of(key)
            for future, start, before in callers:
                cut_short = UsageError(f"the session closed before key {key!r} came to rest") if self.halted else None
                self._syncer.deliver(future, cut_short or self._outcome(key, state, start, before))
        self._syncer.start()


def _tell_of_retry(loop: asyncio.AbstractEventLoop, watch: Stopwatch, *_: object) -> None:
    with suppress(RuntimeError):  # the loop has closed
        loop.call_soon_threadsafe(watch.count_retry)


def _call_plainly(discharge: Discharge) -> Any:
    _, claimed, controller = discharge
    try:
        answer = controller.discharge(claimed)
        return list(answer) if isinstance(answer, Iterator) else answer
    except BaseException as error:
        raise Carried(error) from None


def _needs_a_thread(discharge: Discharge) -> bool:
    _, claimed, controller = discharge
    is_async = getattr(controller, "is_async", None)
    asynchronous = is_async(claimed) if is_async else iscoroutinefunction(controller.discharge)
    return not asynchronous and getattr(controller, "blocking", True)


def _in_a_session() -> UsageError:
    return UsageError("the machine belongs to an open Session: submit to that, or close it first")
