"""One machine on a session's event loop. Every run happens there, so they come one at a time with no lock."""

from __future__ import annotations

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from inspect import isawaitable, iscoroutinefunction
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakSet

from ..controllers.protocol import GIVEN_UP
from ..controllers.publication import failure
from ..errors import Defect, UsageError
from ..readings.wording import counted
from ..rules.answers import INTENTIONS
from ..rules.defects import stopped
from ..runtime.faults import reported
from ..runtime.membrane import Discharge, failed
from ..runtime.scheduler import Carried, Flight, Scheduler
from ..runtime.single_key import keys_served, refuse_second_key
from .outcome import Outcome
from .syncing import Syncer, own_copy
from .workers import Workers, logger, not_taken

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..core_types import OpenState
    from ..protocol import Log
    from ..runtime.machine import Machine

# The caller's future, and the log's length and the key's open state before its facts.
_Submission: TypeAlias = "tuple[asyncio.Future[Outcome], int, Sequence[OpenState]]"


class Driver(Scheduler):
    """Borrows a machine until its `take_back`. `changed` is called when its log grows or a discharge ends."""

    def __init__(self, machine: Machine, pipeline: Pipeline, workers: Workers, changed: Callable[[], None]) -> None:
        super().__init__(machine.lend(_in_a_session), workers.seats)
        self.machine = machine
        self.uncommitted: WeakSet[asyncio.Future[Outcome]] = WeakSet()  # of submissions that wait behind an expiry
        self._pipeline = pipeline
        self._engine = machine.engine
        self._store = machine.store
        self._log = machine.log
        self._workers = workers
        self._loop = asyncio.get_running_loop()
        self._syncer = Syncer(self._log, machine.store, workers.disk, changed)
        self._callers: dict[str | None, list[_Submission]] = {}  # who wait for their key to rest
        self._served = keys_served(self._log) if pipeline.has_unfold else []
        self.halted = workers.recalled
        if left := self._membrane.abandoned(None):
            logger.warning(
                "%s left unanswered, first on key %r, with effects that may or may not have happened. "
                'session.unanswered() lists them; unanswered="discharge" or "fail" decides on them',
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

    def submit(self, facts: list[Any], key: str | None, at: int | None = None) -> asyncio.Future[Outcome]:
        """Run the facts now. The future is resolved when their key rests and its tuples are acknowledged."""
        self._admit(key)
        engine = self._engine
        before = engine.survey(key=key).entries if self._pipeline.instructions else ()
        future: asyncio.Future[Outcome] = self._loop.create_future()
        new = engine.run(facts, at)
        if not self._served and facts:
            self._served.append(key)
        if engine.pending:
            self.sweep()
        if key in self._flights or engine.faults:
            self._callers.setdefault(key, []).append((future, self._log.stop - len(new), before))
            self._review(key)
        else:
            self._syncer.deliver(future, Outcome(key, new, engine.survey(key=key).entries, before))
        return future

    def _admit(self, key: str | None) -> None:
        if self.halted:
            raise not_taken()
        self._check_alive()
        if self._pipeline.has_unfold:
            refuse_second_key(self._pipeline, [*self._served, key])

    def _check_alive(self) -> None:
        if reason := self._engine.stopped or (self._store and self._store.failure):
            raise stopped(reason)

    async def _sync(self) -> None:
        on_disk = self._loop.create_future()
        self._syncer.deliver(on_disk, None)
        await on_disk

    async def _call(self, flight: Flight) -> Any:
        """A plain function gets a thread, so it answers as it finishes."""
        self._check_alive()
        claimed, seconds = flight.discharge[1], self._workers.discharge_timeout
        try:
            async with asyncio.timeout(seconds) as limit:
                if not _needs_a_thread(flight.discharge):
                    return await super()._call(flight)
                GIVEN_UP.set(given_up := threading.Event())
                flight.thread = self._workers.calls.submit(copy_context().run, _call_plainly, flight.discharge)
                try:
                    answer = await asyncio.wrap_future(flight.thread)
                except asyncio.CancelledError:
                    given_up.set()
                    raise
                return await answer if isawaitable(answer) else answer
        except TimeoutError:
            if limit.expired() and claimed.fact_type in INTENTIONS:
                return failure(claimed, f"no answer within {seconds:g} seconds", in_doubt=True)
            raise

    def _started(self, flight: Flight) -> None:
        """Its key's callers now wait for it, which `_flights` shows."""

    def _failed(self, flight: Flight, error: BaseException) -> None:
        self._fail(flight.key, error if isinstance(error, Defect) else failed(flight.discharge, error))

    def _landed(self, flight: Flight) -> None:
        self._review(flight.key)

    def _fail(self, key: str | None, error: BaseException) -> None:
        callers = self._callers.pop(key, ())
        if all(future.done() for future, _, _ in callers):
            logger.error("a defect on key %r, for which no caller is waiting", key, exc_info=error)
        for future, _, _ in callers:
            self._syncer.deliver(future, own_copy(error))

    def _review(self, key: str | None) -> None:
        """Tell callers of the faults on their keys, and those of `key` if it has come to rest."""
        if faults := self._engine.faults:
            by_key = defaultdict(list)
            for fault in faults:
                by_key[fault.key].append(fault)
            faults.clear()
            for faulty, own in by_key.items():
                self._fail(faulty, reported(own))
        if key not in self._flights and (callers := self._callers.pop(key, None)):
            entries = self._engine.survey(key=key).entries
            for future, start, before in callers:
                cut_short = UsageError(f"the session closed before key {key!r} came to rest") if self.halted else None
                self._syncer.deliver(future, cut_short or Outcome(key, self._log[start:], entries, before))
        self._syncer.start()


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
