"""Threads that only speed work up, so that their caller can do without them."""

from __future__ import annotations

import mmap
import threading
from collections.abc import Callable

# `Thread.start` waits for ever on a thread that runs out of memory while it starts, so none is started near a cap.
ROOM_BYTES = 16 << 20


def start_helper(work: Callable[[], object], name: str, *, daemon: bool = False) -> threading.Thread | None:
    """A running thread, or None if there is no room for one."""
    thread = threading.Thread(target=work, name=f"nest-fast {name}", daemon=daemon)
    try:
        mmap.mmap(-1, ROOM_BYTES, mmap.MAP_PRIVATE).close()
        thread.start()
    except (OSError, RuntimeError):
        return None
    return thread
