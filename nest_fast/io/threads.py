"""Threads that only speed work up, so that their caller can do without them."""

from __future__ import annotations

import mmap
import os
import resource
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeVar

from ..errors import UsageError

Item = TypeVar("Item")
Made = TypeVar("Made")

THREADS_VARIABLE = "NEST_FAST_THREADS"
MOST_THREADS = 16  # more would only queue for the parts of the work that go in turn
CAP_BYTES_PER_THREAD = 128 << 20  # stacks and buffers count against `ulimit -d`, and must stay a small part of it
CONTROL_GROUPS, OWN_GROUPS = "/sys/fs/cgroup", "/proc/self/cgroup"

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


def usable_threads() -> int:
    """How many threads may share one piece of work."""
    if asked := os.environ.get(THREADS_VARIABLE):
        if not (asked.isascii() and asked.isdigit() and len(asked) < 4 and int(asked)):
            raise UsageError(f"{THREADS_VARIABLE} must be a whole number from 1 to 999, not {asked!r}")
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cap, _ = resource.getrlimit(resource.RLIMIT_DATA)
    affordable = MOST_THREADS if cap == resource.RLIM_INFINITY else max(2, cap // CAP_BYTES_PER_THREAD)
    return min(cores, affordable, MOST_THREADS, _quota(CONTROL_GROUPS, OWN_GROUPS))


def spread(function: Callable[[Item], Made], items: Sequence[Item], name: str) -> list[Made]:
    """`map`, on several threads, for a function that releases the GIL and has no effect."""
    made: dict[int, Made] = {}
    places = iter(range(len(items)))

    def help_out() -> None:
        with suppress(Exception):  # the caller tries that item again, and meets the error too
            for at in places:
                made[at] = function(items[at])

    helpers = [start_helper(help_out, name) for _ in range(min(len(items), usable_threads()) - 1 if items[1:] else 0)]
    help_out()
    for helper in filter(None, helpers):
        helper.join()
    return [made[at] if at in made else function(item) for at, item in enumerate(items)]


@cache
def _quota(root: str, own_groups: str) -> int:
    """The cores' worth of time that a container allows, rounded up."""
    cores = [MOST_THREADS]
    for folder in _groups_of(root, own_groups):
        for names in ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"):  # versions 2 and 1
            with suppress(OSError, ValueError):  # no limit is "max", or -1
                allowed, period = (int(word) for name in names for word in _text(f"{folder}/{name}").split())
                cores += [-(-allowed // period)] if allowed > 0 else []
    return min(cores)


def _groups_of(root: str, own_groups: str) -> Iterator[str]:
    """The folders of this process's control group for the processor, and of all that hold it."""
    with suppress(OSError):
        for line in _text(own_groups).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                steps = path.rstrip("/").split("/")
                for depth in range(len(steps)):
                    yield os.path.join(root, "cpu" if controllers else "", *steps[: depth + 1])


def _text(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())
