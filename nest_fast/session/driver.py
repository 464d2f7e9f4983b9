"""One machine on the event loop. Every run happens there, so they come one at a time with no lock."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, TypeAlias

from ..controllers.protocol import LOG_IDENTITY
from ..controllers.publication import failure
from ..errors import Defect, UsageError
from ..rules.answers import INTENTIONS
from ..rules.defects import stopped
from ..runtime.membrane import Discharge, Membrane, failed
from ..runtime.single_key import keys_served, refuse_second_key
from .outcome import Outcome
from .syncing import Syncer, own_copy
from .workers import Workers, logger, not_taken

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..core_types import OpenState
    from ..protocol import LogView
    from ..runtime.machine import Machine


# The caller's future, and the log's length and the key's open state before its facts.
_Submission: TypeAlias = "tuple[asyncio.Future[Outcome], int, Sequence[OpenState]]"


class _Lane:
    """A key with discharges in flight, and the callers who wait for it to rest."""

    __slots__ = ("flights", "submissions")

    def __init__(self) -> None:
        self.flights = 0
        self.submissions: list[_Submission] = []


class Driver:
    """Borrows a machine until `release`. `changed` is called when its log grows or a discharge ends."""

    def __init__(self, machine: Machine, pipeline: Pipeline, workers: Workers, changed: Callable[[], None]) -> None:
        self.release = machine.lend(_in_a_session)
        self.machine = machine
        self._pipeline = pipeline
        self._engine = machine.engine
        self._membrane = machine.membrane
        self._store = machine.store
        self._log = machine.log
        self._workers = workers
        self._loop = asyncio.get_running_loop()
        self._syncer = Syncer(self._log, machine.store, workers.disk, changed)
        self._lanes: dict[str | None, _Lane] = {}
        self._flights: dict[asyncio.Task[None], Discharge] = {}
        self._unstarted: set[asyncio.Task[None]] = set()
        self._served = keys_served(self._log) if pipeline.has_unfold else []
        self._sweep()

    @property
    def idle(self) -> bool:
        return not self._flights and not self._syncer.busy

    @property
    def disk_failed(self) -> bool:
        return self._store is not None and self._store.failure is not None

    def acknowledged(self) -> LogView:
        return self._log[: self._syncer.acknowledged]

    def submit(self, facts: list[Any], key: str | None) -> asyncio.Future[Outcome]:
        """Run the facts now. The future is resolved when their key rests and its tuples are acknowledged."""
        if self._workers.recalled:
            raise not_taken()
        self._check_alive()
        engine, pipeline = self._engine, self._pipeline
        if pipeline.has_unfold:
            refuse_second_key(pipeline, [*self._served, key])
        before = engine.survey(key=key).entries if pipeline.instructions else ()
        future: asyncio.Future[Outcome] = self._loop.create_future()
        try:
            new = engine.run(facts)
        except Defect as defect:  # the history up to it is kept
            self._syncer.deliver(future, defect)
            return future
        if not self._served and facts:
            self._served.append(key)
        if engine.pending:
            self._sweep()
        if key in self._lanes:
            self._lanes[key].submissions.append((future, len(self._log) - len(new), before))
            self._syncer.start()
        else:
            self._syncer.deliver(future, Outcome(key, new, engine.survey(key=key).entries, before))
        return future

    def recall(self) -> None:
        for task in self._flights:
            task.cancel()

    def _check_alive(self) -> None:
        store = self._store
        if reason := self._engine.stopped or (store and store.failure):
            raise stopped(reason)

    def _rest(self, key: str | None, submissions: list[_Submission]) -> None:
        entries = self._engine.survey(key=key).entries
        for future, start, before in submissions:
            self._syncer.deliver(future, Outcome(key, self._log[start:], entries, before))

    def _sweep(self) -> None:
        membrane = self._membrane
        if membrane is None or self._workers.recalled or self._engine.stopped:
            return
        while (discharge := membrane.take()) is not None:
            self._lanes.setdefault(discharge[1].key, _Lane()).flights += 1
            self._workers.claimed()
            membrane.in_flight += 1
            task = self._loop.create_task(self._fly(membrane, discharge))
            self._flights[task] = discharge
            self._unstarted.add(task)
            task.add_done_callback(lambda task: self._land(membrane, task))

    async def _fly(self, membrane: Membrane, discharge: Discharge) -> None:
        if discharge[1].offset >= self._syncer.acknowledged:
            on_disk = self._loop.create_future()
            self._syncer.deliver(on_disk, None)
            await on_disk
        async with self._workers.seats:
            self._check_alive()
            self._unstarted.discard(asyncio.current_task())
            LOG_IDENTITY.set(membrane.identity)
            answer = await self._answer(discharge)
        self._check_alive()
        membrane.commit(discharge, answer)
        self._sweep()

    async def _answer(self, discharge: Discharge) -> Any:
        _, tuple_, controller = discharge
        limit = asyncio.timeout(self._workers.discharge_timeout)
        try:
            async with limit:
                if _needs_a_thread(discharge):
                    answer = await self._workers.call(partial(_call, discharge))
                else:
                    answer = controller.discharge(tuple_)
                return await answer if isinstance(answer, Awaitable) else answer
        except _Raised as raised:
            raise failed(discharge, raised.args[0]) from raised.args[0]
        except (Exception, SystemExit) as error:
            if limit.expired() and tuple_.fact_type in INTENTIONS:
                return failure(tuple_, f"no answer within {self._workers.discharge_timeout:g} seconds")
            raise failed(discharge, error) from error

    def _land(self, membrane: Membrane, task: asyncio.Task[None]) -> None:
        discharge = self._flights.pop(task)
        if task in self._unstarted:  # it had no effect, so a later settle may still start it
            self._unstarted.remove(task)
            membrane.backlog.append(discharge)
        membrane.in_flight -= 1
        self._workers.finished()
        key = discharge[1].key
        lane = self._lanes[key]
        lane.flights -= 1
        if self._workers.recalled and (task.cancelled() or not task.exception()):
            self._fail(lane, lambda: UsageError(f"the session closed before key {key!r} came to rest"))
        elif error := (failed(discharge, asyncio.CancelledError()) if task.cancelled() else task.exception()):
            if all(future.done() for future, _, _ in lane.submissions):
                logger.error("a defect on key %r, for which no caller is waiting", key, exc_info=error)
            self._fail(lane, lambda: own_copy(error))
        if not lane.flights:
            del self._lanes[key]
            if lane.submissions:
                self._rest(key, lane.submissions)
        self._syncer.start()

    def _fail(self, lane: _Lane, error: Callable[[], BaseException]) -> None:
        for future, _, _ in lane.submissions:
            self._syncer.deliver(future, error())
        lane.submissions.clear()


class _Raised(Exception):
    """Carries a controller's exception out of its thread. A future cannot hold every kind, such as StopIteration."""


def _call(discharge: Discharge) -> Any:
    _, tuple_, controller = discharge
    try:
        answer = controller.discharge(tuple_)
        return list(answer) if isinstance(answer, Iterator) else answer
    except BaseException as error:
        raise _Raised(error) from None


def _needs_a_thread(discharge: Discharge) -> bool:
    _, tuple_, controller = discharge
    is_async = getattr(controller, "is_async", None)
    asynchronous = is_async(tuple_) if is_async else iscoroutinefunction(controller.discharge)
    return not asynchronous and getattr(controller, "blocking", True)


def _in_a_session() -> UsageError:
    return UsageError("the machine belongs to an open Session: submit to that, or close it first")
