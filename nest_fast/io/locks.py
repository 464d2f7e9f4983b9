"""One writer for a file, until it closes the file or dies.

A lock belongs to an open file, which a forked child shares. So a child drops its share at once: else the workers
of a hosted function's process pool would hold a log after their parent had closed it, or had been killed.
"""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..errors import UsageError
from .files import open_like

POLL_SECONDS = 0.02  # a blocking `flock` could take no deadline, and would wait on a file that has been replaced

_held: set[int] = set()


def open_locked(path: str, flags: int, *, wait: float = 0, like: str | None = None) -> int:
    """A descriptor for `close_locked`. Wait up to `wait` seconds for the present holder to let go.

    On NFS an exclusive lock needs a descriptor that can write. One that cannot gets a shared lock, which bars writers.
    """
    deadline = time.monotonic() + wait
    kind = fcntl.LOCK_EX if flags & (os.O_WRONLY | os.O_RDWR) else fcntl.LOCK_SH
    while True:
        descriptor = open_like(path, flags, like)
        _held.add(descriptor)
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            # The holder before us may have replaced the file between our open and our lock.
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor
        except BlockingIOError:
            if time.monotonic() >= deadline:
                close_locked(descriptor)
                raise UsageError(f"{path} is locked: another machine is writing it, and a log has one writer") from None
        except BaseException:
            close_locked(descriptor)
            raise
        close_locked(descriptor)
        time.sleep(POLL_SECONDS)


def close_locked(descriptor: int) -> None:
    if descriptor in _held:
        with suppress(OSError):  # also for a child that was forked behind Python's back, and has kept its share
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        _held.discard(descriptor)
    os.close(descriptor)


@contextmanager
def locked(path: str, flags: int = 0, *, wait: float = 0) -> Iterator[None]:
    """Keep writers away from a file, as while it is replaced. It may be read-only."""
    try:
        descriptor = open_locked(path, os.O_WRONLY | flags, wait=wait)
    except PermissionError:
        descriptor = open_locked(path, os.O_RDONLY | flags, wait=wait)
    try:
        yield
    finally:
        close_locked(descriptor)


def _drop_in_child() -> None:
    """The numbers stay taken, since objects of the parent still have them, but a write to one now fails."""
    if _held:
        nothing = os.open(os.devnull, os.O_RDONLY)
        while _held:
            os.dup2(nothing, _held.pop(), inheritable=False)
        os.close(nothing)


os.register_at_fork(after_in_child=_drop_in_child)
