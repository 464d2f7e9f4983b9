"""What durability asks of a file system: whole writes, syncs, atomic replacement and room."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

RESERVE_BYTES = 256 << 20  # left free on a disk; on a small one, a hundredth of it


@contextmanager
def replacing(path: str, *, like: str | None = None, draft: str | None = None, sync: bool = True) -> Iterator[int]:
    """A descriptor for the file's next content, which takes its place whole, or not at all.

    It has the access of `like`, or else of the file that it replaces.
    A `draft` with a fixed name is for a file with one writer, who thereby clears what a crash left.
    """
    if draft is None:
        draft = os.path.join(os.path.dirname(path), f".nest-{os.urandom(8).hex()}.tmp")
    remove(draft)
    descriptor = open_like(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, like or path)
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


def open_like(path: str, flags: int, like: str | None) -> int:
    """`os.open`. A file that is still empty is given the mode, group and owner of the file `like`, if there is one."""
    if like is None or not os.path.isfile(like):
        return os.open(path, flags, 0o666)
    model = os.stat(like)
    mode = model.st_mode & 0o777
    descriptor = os.open(path, flags, mode & stat.S_IRWXU)  # until its group is right
    made = os.fstat(descriptor)
    if not made.st_size:
        try:
            if made.st_gid != model.st_gid:
                os.fchown(descriptor, -1, model.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG
        with suppress(OSError):  # some file systems have no modes, and only the superuser may give a file away
            os.fchmod(descriptor, mode)
            if made.st_uid != model.st_uid:
                os.fchown(descriptor, model.st_uid, -1)
    return descriptor


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def read_members(path: str | os.PathLike[str], most_bytes: int = -1) -> dict[str, Any]:
    """Of a file that holds a JSON object; none if it is missing or damaged."""
    import json

    try:
        with open(path, "rb") as file:
            members = json.loads(file.read(most_bytes))
    except (FileNotFoundError, ValueError, RecursionError):
        return {}
    return members if isinstance(members, dict) else {}


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, data[written:])


def sync_file(descriptor: int) -> None:
    if not hasattr(fcntl, "F_FULLFSYNC"):
        return os.fdatasync(descriptor)
    try:
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # on macOS, fsync stops at the drive's cache
    except OSError as error:
        # Network and foreign file systems lack it. After a real failure, a second sync could falsely succeed.
        if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL, errno.ENOSYS):
            raise
        os.fsync(descriptor)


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
