"""What the membrane asks of a controller.

Only `claims` and `discharge` are needed. The membrane also looks for these:

`id`
    A name for messages.
`instructions: Collection[str] | None`
    The `service.request` instructions that it answers. Absent or None means all.
`is_async(intention) -> bool`
    Whether this discharge will return an awaitable. Absent, it is whether `discharge` is a
    coroutine function.
`blocking = False`
    A synchronous `discharge` never waits, so a session need not give it a thread.
`needs_log_identity = False`
    It never reads `LOG_IDENTITY`, so a settle need not set that.
`async aclose()`
    Called when a session closes.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from ..protocol import Emission, WaveTuple

SERVICE_REQUEST = "service.request"
INFERENCE_REQUEST = "inference.request"

# While a machine settles: how to get a name for its log that no other has, and that a resume keeps.
LOG_IDENTITY: ContextVar[Callable[[], str]] = ContextVar("log_identity")


class Controller(Protocol):
    @property
    def claims(self) -> Collection[str]:
        """The fact types that it discharges."""

    def discharge(self, intention: WaveTuple, /) -> Iterable[Emission] | Awaitable[Iterable[Emission]]:
        """Act on the world and return its answer. Expected failures are facts; an exception is a defect."""
