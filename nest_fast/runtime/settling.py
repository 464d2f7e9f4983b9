"""One call of a machine, from its first awaitable until it has settled (Volume 08 §3)."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from .scheduler import Flight, Scheduler, Seats

if TYPE_CHECKING:
    from .feeding import Feeding
    from .membrane import Launch, Membrane


class Settling(Scheduler):
    """While `feeding`, each key gets the history that synchronous controllers would give it (ruling 23)."""

    def __init__(self, membrane: Membrane, max_in_flight: int, feeding: Feeding | None = None) -> None:
        super().__init__(membrane, Seats(max_in_flight), in_order=feeding is not None)
        self._feeding = feeding
        self._errors: list[BaseException] = []
        self._changed = asyncio.Event()
        self._had_effects = False  # since the last sync

    async def settle(self, launch: Launch) -> None:
        self._start(*launch)
        while self._flights:  # no task is left behind, however often the caller is cancelled
            try:
                await self._drive()
            except BaseException as error:
                self._stop(error)
        if self._errors:
            first, *others = self._errors
            for other in others[:5]:
                first.add_note(f"Also: {other}")
            raise first

    async def _drive(self) -> None:
        self.sweep()
        while True:
            while self._has_room() and self._feeding and self._feeding.advance():
                if not self._membrane.engine.pending:  # a whole slice went by
                    await asyncio.sleep(0)
                self.sweep()
            if not self._flights:
                return
            if self._had_effects and not self.halted:
                await self._sync()  # the answers so far are safe however long the others take
            self._changed.clear()
            await self._changed.wait()

    def _has_room(self) -> bool:
        """An intention that waited on the log would be in doubt after a crash, so facts wait instead."""
        return not self.halted and max(self._seats.wanted.values()) < self._seats.each

    async def _sync(self) -> None:
        self._had_effects = False
        if self._membrane.store is not None:
            self._membrane.store.flush()

    def _started(self, flight: Flight) -> None:
        if self._feeding:
            self._feeding.feed.hold(flight.key)

    def _failed(self, flight: Flight, error: BaseException) -> None:
        if not self._membrane.contains(flight.discharge, error):
            self._stop(error)

    def _landed(self, flight: Flight) -> None:
        self._had_effects |= not flight.pure
        if self._feeding and flight.key not in self._flights:
            self._feeding.feed.release(flight.key)
        self._changed.set()

    def _stop(self, error: BaseException) -> None:
        """A defect cancels no other discharge (ruling 24). An interruption cancels them all."""
        self.halted = True
        if isinstance(error, Exception):
            self._errors.append(error)
        else:
            self._errors.insert(0, error)
            self.recall()
