"""Group commit: all who wait for the disk share one sync, made on another thread."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import Defect
from ..rules.defects import in_words
from .outcome import Outcome

if TYPE_CHECKING:
    from ..protocol import Log
    from ..store.store import Store
    from .workers import Workers

Promise = tuple["asyncio.Future[Any]", Any]  # a future, and the result or exception that it will get


class Syncer:
    """`changed` is called whenever more of the log is acknowledged. With no store, that is at once.

    `roll` is called between two syncs, and returns the engine's log.
    """

    def __init__(
        self, log: Log, store: Store | None, workers: Workers, changed: Callable[[], None], roll: Callable[[Store], Log]
    ) -> None:
        self.busy = False
        self._log = log
        self._store = store
        self._workers = workers
        self._changed = changed
        self._roll = roll
        self._loop = asyncio.get_running_loop()
        self._promises: list[Promise] = []

    @property
    def acknowledged(self) -> int:
        return self._log.stop if self._store is None else self._store.acknowledged

    def deliver(self, future: asyncio.Future[Any], value: object) -> None:
        """Resolve `future` once all that is now committed is acknowledged."""
        self._promises.append((future, value))
        if not self.busy:
            self.start()

    def start(self) -> None:
        if self.busy:
            return
        if self._store is None or self._store.acknowledged == self._log.stop:
            _resolve(self._promises)
            self._promises.clear()
            self._changed()
        else:
            self.busy = True
            self._loop.call_soon(self._sync, self._store)  # not at once: the callers that are ready to run join it

    def _sync(self, store: Store) -> None:
        promises, self._promises = self._promises, []
        synced = partial(self._synced, store, promises, store.sync_seconds)
        self._workers.disk.start(partial(store.flush, self._log.stop), synced)

    def _synced(
        self, store: Store, promises: list[Promise], seconds_before: float, _: None, error: BaseException | None
    ) -> None:
        _resolve(promises if error is None else [(future, own_copy(error)) for future, _ in promises])
        self._workers.meter.note_sync(store.sync_seconds - seconds_before)
        self.busy = False
        if error is None:
            self._log = self._roll(store)
        if self._promises or (error is None and store.acknowledged < self._log.stop):
            self.start()
        self._changed()


def own_copy(error: BaseException) -> Defect:
    """One exception raised in many tasks would gather all their tracebacks."""
    defect = Defect(in_words(error))
    if isinstance(error, Defect):
        vars(defect).update(vars(error))
    defect.__cause__ = (error.__cause__ or error) if isinstance(error, Defect) else error
    return defect


def _resolve(promises: list[Promise]) -> None:
    for future, value in promises:
        if future.done():  # its caller was cancelled, or timed out
            continue
        if type(value) is Outcome or value is None:
            future.set_result(value)
        else:
            future.set_exception(value)
