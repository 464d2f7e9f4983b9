"""What the membrane asks of a controller.

Only `claims` and `discharge` are needed. The membrane also looks for these:

`id`
    A name for messages.
`instructions: Collection[str] | None`
    The `service.request` instructions that it answers. Absent or None means all.
`is_async(intention) -> bool`
    Whether this discharge will return an awaitable. Absent, it is whether `discharge` is a
    coroutine function.
`is_repeatable(intention) -> bool`
    Whether it is safe to discharge twice, so that a resume may do that unasked. Absent means no.
`is_pure(intention) -> bool`
    Whether it has no effects, so that the intention need not be synced first. Absent means no.
`blocking = False`
    A synchronous `discharge` never waits, so a session need not give it a thread.
`needs_log_identity = False`
    It never reads `LOG_IDENTITY`, so a settle need not set that.
`async aclose()`
    Called when a machine or session closes, to release what it holds on the event loop.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from threading import Event

    from ..protocol import Emission, WaveTuple

# While a machine settles: how to get a name for its log that no other has, and that a resume keeps.
LOG_IDENTITY: ContextVar[Callable[[], str]] = ContextVar("log_identity")
# Where it is set, a controller calls it before each retry, with the error, on whatever thread it is on.
ON_RETRY: ContextVar[Callable[[WaveTuple, Exception], None]] = ContextVar("on_retry")
# For a discharge on a thread, which cannot be cancelled: set when its answer is no longer wanted.
GIVEN_UP: ContextVar[Event] = ContextVar("given_up")


class Controller(Protocol):
    @property
    def claims(self) -> Collection[str]:
        """The fact types that it discharges."""

    def discharge(self, intention: WaveTuple, /) -> Iterable[Emission] | Awaitable[Iterable[Emission]]:
        """Act on the world and return its answer. Expected failures are facts; an exception is a defect."""
