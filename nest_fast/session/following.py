"""Reading a session's log as it grows. A reader is only a position in the log, so a slow one holds nothing up."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from types import EllipsisType
from typing import TYPE_CHECKING

from ..errors import UsageError

if TYPE_CHECKING:
    from ..protocol import Log, LogView, WaveTuple
    from .workers import Workers

SLICE = 256  # tuples that a reader takes before other tasks get a turn
WINDOW = 1 << 16  # tuples that it searches for its key in one turn


class Subscriber:
    """`read` gives the log and the offset up to which it is acknowledged, which grows with the news of `topic`."""

    def __init__(
        self,
        read: Callable[[], Awaitable[tuple[Log, int] | None]],
        workers: Workers,
        offset: int,
        topic: str | EllipsisType | None,
        key: str | EllipsisType | None,
    ) -> None:
        self._read = read
        self._workers = workers
        self._offset = offset
        self._topic = topic
        self._key = key

    async def next_view(self) -> LogView | None:
        """Wait for the log to go on, and give the reader's tuples in the next part of it. None after the close."""
        while True:
            news, closed = self._workers.next_news(self._topic), self._workers.closed
            if (view := self._next_part(await self._read())) is not None or closed:
                return view
            await news.wait()

    async def tuples(self) -> AsyncIterator[WaveTuple]:
        while (view := await self.next_view()) is not None:
            for count, tuple_ in enumerate(view, 1):
                yield tuple_
                if not count % SLICE:
                    await asyncio.sleep(0)
            view = tuple_ = None  # type: ignore[assignment]  # which would keep a closed machine's memory
            await asyncio.sleep(0)

    def _next_part(self, acknowledged: tuple[Log, int] | None) -> LogView | None:
        if acknowledged is None or self._offset >= acknowledged[1]:
            return None
        log, start = acknowledged[0], self._offset or acknowledged[0].start
        stop = min(start + WINDOW, acknowledged[1])
        if len(part := log[start:stop]) < stop - start:
            raise UsageError(f"offset {start:,} has been archived: the log now starts at offset {log.start:,}")
        self._offset = stop
        return part if self._key is ... else part.select(key=self._key)
