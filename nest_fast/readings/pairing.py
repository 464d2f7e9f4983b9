"""Two passes over a log at once. The core's passes release the GIL, so a second processor halves their time."""

from __future__ import annotations

from collections.abc import Callable, Sized
from typing import TypeVar

from ..io.threads import start_helper

First = TypeVar("First")
Second = TypeVar("Second")

PAIRED_TUPLES = 1 << 14  # fewer are read before a thread would help


def both(tuples: Sized, here: Callable[[], First], beside: Callable[[], Second]) -> tuple[First, Second]:
    """The results of two readings of `tuples`. Only the one made `here` hears Ctrl-C."""
    if len(tuples) < PAIRED_TUPLES:
        return here(), beside()
    # Not a Future: setting one takes memory, and whoever waits on one that could not be set waits for ever.
    second: Second | Exception = MemoryError()

    def read_beside() -> None:
        nonlocal second
        try:
            second = beside()
        except Exception as error:
            second = error

    helper = start_helper(read_beside, "reading")
    first = here()
    if helper is None:
        return first, beside()
    helper.join()
    if isinstance(second, Exception):
        raise second
    return first, second
