"""The names in a folder of segments. Only the segments match `*.jsonl*`, and they sort in the order of the log."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from ..errors import UsageError
from .blocks import Blocks, Source
from .files import remove, sync_file, sync_folder, write_all
from .locks import close_locked, open_locked

MARKER = "format"  # says what the folder is, and carries its writer's lock
ARCHIVE_MARKER = "archive"  # says whose segments a folder keeps
PLAIN, PACKED = ".jsonl", ".jsonl.zst"
DIGITS = 20
FORMAT = b"nest-fast segments 1\n"
CONVERTING = ".converting"  # ends the name of a folder that is to take the place of a one-file log

Opened = TypeVar("Opened")


def plain_path(folder: str, start: int) -> str:
    return os.path.join(folder, f"{start:0{DIGITS}}{PLAIN}")


def packed_path(folder: str, start: int) -> str:
    return os.path.join(folder, f"{start:0{DIGITS}}{PACKED}")


def draft_path(folder: str, start: int) -> str:
    return os.path.join(folder, f".{start:0{DIGITS}}.tmp")


def start_in(name: str) -> int | None:
    """The first offset of the segment with this file name, if it is that of a segment."""
    digits = name[:DIGITS]
    return int(digits) if name[DIGITS:] in (PLAIN, PACKED) and digits.isascii() and digits.isdigit() else None


def segment_starts(folder: str) -> list[int]:
    """A segment that is renamed during a listing can be missed, so list until nothing changes."""
    earlier, names = None, os.listdir(folder)
    while names != earlier:
        earlier, names = names, os.listdir(folder)
    return sorted({start for name in names if (start := start_in(name)) is not None})


def open_segment(folder: str, start: int, opener: Callable[[str], Opened]) -> Opened:
    """While a segment is both plain and compressed, the plain file counts."""
    for path_of in (plain_path, packed_path):
        with suppress(FileNotFoundError):
            return opener(path_of(folder, start))
    raise UsageError(f"{folder}: the segment from offset {start:,} was moved away while it was read")


def parts_of_log(source: Source) -> tuple[int, Iterable[Blocks]]:
    """The first offset of a file, a stream or a folder, and its lines. Each part is opened in its turn."""
    if not isinstance(source, str | os.PathLike) or source == "-":
        return 0, [Blocks(source)]
    path = os.fspath(source)
    finish_conversion(path)
    if not is_segment_folder(path):
        return start_in(os.path.basename(path)) or 0, [Blocks(path)]
    starts = segment_starts(path)
    return min(starts, default=0), (open_segment(path, start, Blocks) for start in starts)


def stored_bytes(path: str | os.PathLike[str]) -> int:
    """What the lines of a file, or of a folder of segments, take on disk."""
    if not os.path.isdir(path := os.fspath(path)):
        return os.path.getsize(path)
    return sum(open_segment(path, start, os.path.getsize) for start in segment_starts(path))


def finish_conversion(path: str) -> None:
    """If a log's file is gone, a folder that was made of it takes its name. Another process may be quicker."""
    if not os.path.exists(path) and os.path.exists(plain_path((path := os.path.realpath(path)) + CONVERTING, 0)):
        with suppress(FileNotFoundError):
            os.rename(path + CONVERTING, path)
        sync_folder(path)


def remove_segment(folder: str, start: int) -> None:
    for path_of in (draft_path, packed_path, plain_path):
        remove(path_of(folder, start))


def is_segment_folder(path: object) -> bool:
    if not isinstance(path, str | os.PathLike) or not os.path.isdir(path):
        return False
    return os.path.isfile(os.path.join(path, MARKER)) or any(start_in(name) is not None for name in os.listdir(path))


def open_marker(folder: str, *, wait: float = 0, like: str | None = None) -> int:
    """Become the folder's one writer."""
    path = os.path.join(folder, MARKER)
    descriptor = open_locked(path, os.O_RDWR | os.O_CREAT, wait=wait, like=like)
    try:
        found = os.pread(descriptor, 100, 0)
        if not FORMAT.startswith(found.rstrip(b"\0")):
            raise UsageError(f"{folder} is not a log that this version can write: {path} begins {found[:24]!r}")
        if found != FORMAT:
            write_all(descriptor, FORMAT)
            sync_file(descriptor)
    except BaseException:
        close_locked(descriptor)
        raise
    return descriptor
