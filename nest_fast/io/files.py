"""What durability asks of a file system: whole writes, syncs, atomic replacement, locks and room."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..errors import UsageError

RESERVE_BYTES = 256 << 20  # left free on a disk; on a small one, a hundredth of it


@contextmanager
def replacing(path: str, *, draft: str | None = None, sync: bool = True) -> Iterator[int]:
    """A descriptor for the file's next content, which takes its place whole, in its mode, or not at all.

    A `draft` with a fixed name is for a file with one writer, who thereby clears what a crash left.
    """
    if draft is None:
        draft = os.path.join(os.path.dirname(path), f".nest-{os.urandom(8).hex()}.tmp")
    remove(draft)
    mode = stat.S_IMODE(os.stat(path).st_mode) if os.path.exists(path) else 0o666
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        yield descriptor
        if sync:
            sync_file(descriptor)
        os.replace(draft, path)
    except BaseException:
        remove(draft)
        raise
    finally:
        os.close(descriptor)
    if sync:
        sync_folder(path)


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, data[written:])


def sync_file(descriptor: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync stops at the drive's cache
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fdatasync(descriptor)


def sync_folder(path: str) -> None:
    """Make the name of a file durable."""
    descriptor = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems have nothing to sync for a folder
            raise
    finally:
        os.close(descriptor)


def lock(descriptor: int, path: str) -> None:
    """Become the file's one writer, until the descriptor is closed or the process ends."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UsageError(f"{path} is locked: another machine is writing it, and a log has one writer") from None


def is_device(path: str) -> bool:
    """Whether the path is a device or a pipe, which takes lines but holds no log."""
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    return stat.S_ISCHR(mode) or stat.S_ISFIFO(mode)


def room_in(folder: str) -> int:
    """The bytes that a log may still take there."""
    disk = os.statvfs(folder)
    if not disk.f_blocks:  # the file system does not say
        return 1 << 62
    reserve = min(RESERVE_BYTES, disk.f_blocks * disk.f_frsize // 100)
    return max(0, disk.f_bavail * disk.f_frsize - reserve)
