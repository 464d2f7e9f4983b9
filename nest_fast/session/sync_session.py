"""A session for programs without an event loop, such as Flask and Django."""

from __future__ import annotations

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from ..errors import UsageError
from .following import Subscriber
from .workers import closed_session

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import StrPath, WaveTuple
    from ..runtime.machine import Machine
    from ..runtime.status import Status
    from ..store.archive import Archived
    from .meter import Stats
    from .outcome import Outcome
    from .session import Session, Wait

Result = TypeVar("Result")

EXIT_SECONDS = 5.0  # that the interpreter's exit waits for the discharges of a session that was never closed


class SyncSession:
    """A `Session` on a thread of its own, with the same calls and options. Any thread may call it, and waits."""

    machine_class: ClassVar[type[Machine]]

    def __init__(self, machine: Machine, **options: Any) -> None:
        self._start(self._session_class()(machine, **options))

    @classmethod
    def per_key(cls, pipeline: Pipeline, folder: StrPath, **options: Any) -> Self:
        """As `Session.per_key`."""
        session = cls.__new__(cls)
        session._start(cls._session_class().per_key(pipeline, folder, **options))
        return session

    def submit(
        self, values: Mapping[str, Any], key: Any = ..., *, timeout: float | None = None, wait: Wait = "settled"
    ) -> Outcome:
        return self._call(partial(self._session.submit, values, key, timeout=timeout, wait=wait))

    def status(self, key: str | None) -> Status:
        return self._call(partial(self._session.status, key))

    def retry(self, key: str | None, *, timeout: float | None = None, wait: Wait = "settled") -> Outcome:
        return self._call(partial(self._session.retry, key, timeout=timeout, wait=wait))

    def fail(self, key: str | None, reason: str, *, timeout: float | None = None, wait: Wait = "settled") -> Outcome:
        return self._call(partial(self._session.fail, key, reason, timeout=timeout, wait=wait))

    def unanswered(self, key: str | EllipsisType | None = ...) -> list[WaveTuple]:
        return self._call(partial(self._session.unanswered, key))

    def archive(self, to: StrPath) -> Archived:
        return self._call(partial(self._session.archive, to))

    def stats(self) -> Stats:
        if threading.current_thread() is self._thread:
            return self._session.stats()
        return self._call(self._session._stats, always=True)

    def follow(self, offset: int = 0, *, key: str | EllipsisType | None = ...) -> Iterator[WaveTuple]:
        """As `Session.follow`. The caller's own thread goes through the tuples."""

        async def begin() -> Subscriber:
            return self._session._follower(offset, key)

        def tuples(follower: Subscriber) -> Iterator[WaveTuple]:
            while (view := self._call(follower.next_view, always=True)) is not None:
                yield from view

        return tuples(self._call(begin))

    def close(self, timeout: float | None = None) -> None:
        """As `Session.close`. In a forked child it does nothing."""
        if os.getpid() != self._process:
            return
        try:
            if self._serving:
                self._call(partial(self._close, timeout), always=True)
        except KeyboardInterrupt:
            self._call(partial(self._close, 0), always=True)
            raise
        finally:
            if self._closed.is_set() and threading.current_thread() is not self._thread:
                self._thread.join()
                atexit.unregister(self._close_at_exit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        interrupted = error is not None and not isinstance(error, Exception)
        self.close(0 if interrupted else None)

    @classmethod
    def _session_class(cls) -> type[Session]:
        session_class: type[Session] = sys.modules[cls.machine_class.__module__].Session
        return session_class

    def _start(self, session: Session) -> None:
        self.pipeline = session.pipeline
        self._session = session
        self._process = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._closed = asyncio.Event()
        self._gate = threading.Lock()  # so that no call is handed to a loop that will not take it
        self._serving = True
        self._calls: set[asyncio.Task[None]] = set()
        self._thread = threading.Thread(target=self._run, name="nest-fast session", daemon=True)
        self._thread.start()
        atexit.register(self._close_at_exit)
        try:
            self._call(session.__aenter__)
        except BaseException:
            self.close(0)
            raise

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        await self._closed.wait()
        with self._gate:
            self._serving = False
        await asyncio.sleep(0)  # the calls that were handed over become tasks
        if self._calls:
            await asyncio.wait(self._calls)

    async def _close(self, timeout: float | None) -> None:
        if not self._closed.is_set():
            try:
                await self._session.close(timeout)
            finally:
                self._closed.set()

    def _close_at_exit(self) -> None:
        self.close(EXIT_SECONDS)

    def _call(self, work: Callable[[], Awaitable[Result]], *, always: bool = False) -> Result:
        """Wait for `work` on the session's loop. What is `always` possible does without it once it has gone."""
        if os.getpid() != self._process:
            raise UsageError(
                "this SyncSession was made before the process forked, and a log has one writer. Make the machine "
                "and its session in the worker (with gunicorn: no --preload, --workers 1, and --threads for more)"
            )
        if threading.current_thread() is self._thread:
            raise UsageError(
                "an async function or a callback of a SyncSession cannot call it: it would wait for itself"
            )
        ended: Future[Result] = Future()
        with self._gate:
            if serving := self._serving:
                self._loop.call_soon_threadsafe(self._begin, work, ended)
        if not serving:
            if not always:
                raise closed_session()
            self._thread.join()
            elsewhere = threading.Thread(target=asyncio.run, args=(_report(work, ended),))  # the caller may have a loop
            elsewhere.start()
        return ended.result()

    def _begin(self, work: Callable[[], Awaitable[Result]], ended: Future[Result]) -> None:
        task = self._loop.create_task(_report(work, ended))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)


async def _report(work: Callable[[], Awaitable[Result]], ended: Future[Result]) -> None:
    try:
        ended.set_result(await work())
    except BaseException as error:
        ended.set_exception(error)
