"""Settling with asynchronous discharges in flight (Volume 08 §3)."""

from __future__ import annotations

import asyncio
import contextvars
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from ..controllers.protocol import LOG_IDENTITY
from ..errors import Defect
from .membrane import Discharge, Launch, Membrane, failed

if TYPE_CHECKING:
    from ..controllers.protocol import Controller

GRACE_SECONDS = 1.0  # after a defect, how long the other discharges have to answer before they are cancelled


class Wave:
    """One call's discharges. Each reports its own end, so an answer costs the same however many are out."""

    def __init__(self, membrane: Membrane, max_in_flight: int) -> None:
        self._membrane = membrane
        self._max_in_flight = max_in_flight
        self._flights: dict[int, asyncio.Task[None]] = {}  # by the identity of the discharge
        self._errors: list[BaseException] = []
        self._landed = asyncio.Event()
        self._recalled = False

    async def settle(self, launch: Launch | None, advance: Callable[[], bool] | None) -> None:
        """Start `launch` and go on until settled. `advance` commits more facts, and says whether there were any."""
        token = LOG_IDENTITY.set(self._membrane.identity)
        try:
            if launch is not None:
                self._start(*launch)
            await self._drive(advance)
        except BaseException as error:
            await self._wind_down(error)
            raise
        finally:
            LOG_IDENTITY.reset(token)

    async def _drive(self, advance: Callable[[], bool] | None) -> None:
        membrane, flights = self._membrane, self._flights
        while True:
            if self._errors:
                raise self._errors.pop(0)
            self._landed.clear()
            while len(flights) < self._max_in_flight and (launch := membrane.settle()):
                self._start(*launch)
            if len(flights) < self._max_in_flight and advance is not None and advance():
                await asyncio.sleep(0)
            elif flights:
                if membrane.store is not None:
                    membrane.store.flush()  # the answers so far are safe however long the others take
                await self._landed.wait()
            else:
                return

    def _start(self, discharge: Discharge, awaitable: Awaitable[Any]) -> None:
        self._flights[id(discharge)] = asyncio.create_task(self._fly(discharge, awaitable))

    async def _fly(self, discharge: Discharge, awaitable: Awaitable[Any]) -> None:
        try:
            answer = await awaitable
            self._membrane.arrived.append((discharge, answer))
        except (KeyboardInterrupt, SystemExit) as error:  # out of a task, these would stop the loop itself
            self._errors.append(error)
        except BaseException as error:
            if not (self._recalled and isinstance(error, asyncio.CancelledError)):
                defect = failed(discharge, error)
                defect.__cause__ = error
                self._errors.append(defect)
        finally:
            del self._flights[id(discharge)]
            self._landed.set()

    async def _wind_down(self, error: BaseException) -> None:
        """Leave no task behind, and commit every answer that arrived. Start nothing new."""
        try:
            if self._flights:  # even with no grace, each task gets to begin
                grace = GRACE_SECONDS if isinstance(error, Exception) else 0
                await asyncio.wait(self._flights.values(), timeout=grace)
        finally:
            self._recalled = True
            for task in self._flights.values():
                task.cancel()
            try:
                if self._flights:
                    await asyncio.wait(self._flights.values())
            finally:
                self._commit_arrived()
                for other in self._errors[:5]:
                    error.add_note(f"Also: {other}")

    def _commit_arrived(self) -> None:
        membrane = self._membrane
        while membrane.arrived and not (membrane.store and membrane.store.failure):
            try:
                membrane.commit(*membrane.arrived.popleft())
            except Defect as defect:
                self._errors.append(defect)


class PrivateLoop:
    """The event loop of `settle` and `feed`. It lasts as long as its machine, as a controller's connections do."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._finalizer = weakref.finalize(self, self._runner.get_loop().close)

    def run(self, coroutine: Coroutine[Any, Any, None]) -> None:
        run = partial(self._runner.run, coroutine, context=contextvars.copy_context())
        self._where_no_loop_runs(run)

    def close(self, controllers: Iterable[Controller]) -> None:
        try:
            self.run(close_controllers(controllers))
        finally:
            self._where_no_loop_runs(self._runner.close)
            self._finalizer.detach()

    def _where_no_loop_runs(self, work: Callable[[], None]) -> None:
        """A thread runs one loop at a time, so a caller inside one (a notebook, say) waits for another thread."""
        if not _inside_a_loop():
            return work()
        loop = self._runner.get_loop()
        with ThreadPoolExecutor(1, "nest-fast loop") as thread:
            done = thread.submit(work)
            try:
                done.result()
            except BaseException:
                if not done.done():  # Ctrl-C
                    loop.call_soon_threadsafe(_cancel_all)
                raise


async def close_controllers(controllers: Iterable[Controller]) -> None:
    """Let controllers give up what they hold on the running loop."""
    for controller in controllers:
        if aclose := getattr(controller, "aclose", None):
            await aclose()


def _cancel_all() -> None:
    for task in asyncio.all_tasks():
        task.cancel()


def _inside_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
