"""One call of a machine, from its first awaitable until it has settled (Volume 08 §3)."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from .membrane import Launch, Membrane
from .scheduler import Flight, Scheduler, Seats


class Settling(Scheduler):
    def __init__(self, membrane: Membrane, max_in_flight: int) -> None:
        super().__init__(membrane, Seats(max_in_flight))
        self._errors: list[BaseException] = []
        self._changed = asyncio.Event()

    async def settle(self, launch: Launch, advance: Callable[[], bool] | None = None) -> None:
        """`advance` commits more facts, and says whether there were any."""
        self._start(*launch)
        try:
            self.sweep()
            await self._drive(advance)
        except BaseException as error:
            self._stop(error)
        while self._flights:  # no task is left behind, however often the caller is cancelled
            try:
                await self._drive(None)
            except asyncio.CancelledError as error:
                self._stop(error)
        if self._errors:
            first, *others = self._errors
            for other in others[:5]:
                first.add_note(f"Also: {other}")
            raise first

    async def _drive(self, advance: Callable[[], bool] | None) -> None:
        seats, store = self._seats, self._membrane.store
        while True:
            while advance and not self.halted and max(seats.wanted.values()) < seats.each and advance():
                self.sweep()
                await asyncio.sleep(0)
            if not self._flights:
                return
            if store is not None and not self.halted:
                store.flush()  # the answers so far are safe however long the others take
            self._changed.clear()
            await self._changed.wait()

    async def _sync(self) -> None:
        if self._membrane.store is not None:
            self._membrane.store.flush()

    def _failed(self, flight: Flight, error: BaseException) -> None:
        self._stop(error)

    def _landed(self, key: str | None) -> None:
        self._changed.set()

    def _stop(self, error: BaseException) -> None:
        """A defect cancels no other discharge (ruling 24). An interruption cancels them all."""
        self.halted = True
        if isinstance(error, Exception):
            self._errors.append(error)
        else:
            self._errors.insert(0, error)
            self.recall()
