"""The runs of the table of keys at rest: in memory, in their files, and being merged."""

from __future__ import annotations

import errno
import mmap
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from ..io.files import replacing, room_in, write_all
from ..rules.checkpoints import LOOSE
from .files import KEY_RUNS

if TYPE_CHECKING:
    from ..core_types import Run
    from ..protocol import Core
    from .files import Files

RUN_FORMAT = b"nest-fast keys 1\n"
BUCKET_BYTES = 192  # of entries, at most on average
DIRECTORY_BYTES = 16  # for each bucket
SLICE_BUCKETS = 4096  # merged at once
# A run is merged with newer ones that have a quarter of its bytes between them, so there are few; or if it is small.
MERGE_RATIO, SMALL_BYTES = 4, 256 << 10


class KeyRun(NamedTuple):
    data: bytes | memoryview
    bits: int = LOOSE
    salt: int = 0
    name: str | None = None  # of its file, among the log's


def cores_runs(runs: Sequence[KeyRun]) -> list[Run]:
    return [(run.data, run.bits, run.salt) for run in runs]


def open_run(files: Files, name: str, bits: int, salt: int, size: int) -> KeyRun:
    """Raises OSError or ValueError. Its buckets are checked as they are used."""
    with open(files.beside(name), "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if len(mapped) != len(RUN_FORMAT) + size or mapped[: len(RUN_FORMAT)] != RUN_FORMAT:
        raise ValueError(f"{name} is not the run that was saved")
    with suppress(OSError):
        mapped.madvise(mmap.MADV_RANDOM)
    return KeyRun(memoryview(mapped)[len(RUN_FORMAT) :], bits, salt, name)


def check_run(core: Core, secret: int, run: KeyRun) -> None:
    """Read all of it. Raises BadCheckpoint."""
    for _ in _slices(core, secret, [run], run.bits, run.salt, is_whole=False):
        pass


def indexed(core: Core, secret: int, run: KeyRun) -> KeyRun:
    """With a directory, in memory."""
    if run.bits != LOOSE:
        return run
    bits, salt = _bits_for([run]), new_secret()
    directory, body, _ = core.KeyTable(secret, cores_runs([run])).buckets(bits, salt, 0, 1 << bits, 0, False)
    return KeyRun(directory + body, bits, salt)


def to_merge(runs: Sequence[KeyRun]) -> tuple[int, int]:
    """How many of the newest are to become one file, and their bytes."""
    count = max((at + 1 for at, run in enumerate(runs) if run.name not in KEY_RUNS), default=0)
    size = sum(len(run.data) for run in runs[:count])
    while 0 < count < len(runs) and len(runs[count].data) <= max(MERGE_RATIO * size, SMALL_BYTES):
        size, count = size + len(runs[count].data), count + 1
    return count, size


def file_runs(core: Core, files: Files, secret: int, runs: Sequence[KeyRun]) -> list[KeyRun]:
    """The same table with every run in a file of the checkpoint's own. No file of `runs` is touched."""
    count, size = to_merge(runs)
    if not count:
        return list(runs)
    if room_in(files.folder) < 2 * size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    merged, older = [indexed(core, secret, run) for run in runs[:count]], runs[count:]
    name = next(name for name in KEY_RUNS if all(name != run.name for run in runs))
    bits, salt = _bits_for(merged), new_secret()
    with replacing(files.beside(name), like=files.anchor, draft=files.beside("checkpoint.tmp")) as descriptor:
        write_all(descriptor, RUN_FORMAT)
        directory_at, size = len(RUN_FORMAT), DIRECTORY_BYTES << bits
        for directory, body in _slices(core, secret, merged, bits, salt, is_whole=not older):
            for position, part in ((directory_at, directory), (len(RUN_FORMAT) + size, body)):
                os.lseek(descriptor, position, os.SEEK_SET)
                write_all(descriptor, part)
            directory_at, size = directory_at + len(directory), size + len(body)
    return [open_run(files, name, bits, salt, size), *older]


def new_secret() -> int:
    return int.from_bytes(os.urandom(8))


def _bits_for(runs: Sequence[KeyRun]) -> int:
    return (sum(len(run.data) for run in runs) // BUCKET_BYTES).bit_length()


def _slices(
    core: Core, secret: int, runs: Sequence[KeyRun], bits: int, salt: int, *, is_whole: bool
) -> Iterator[tuple[bytes, bytes]]:
    table, position = core.KeyTable(secret, cores_runs(runs)), 0
    for first in range(0, 1 << bits, SLICE_BUCKETS):
        stop = min(first + SLICE_BUCKETS, 1 << bits)
        directory, body, _ = table.buckets(bits, salt, first, stop, position, is_whole)
        position += len(body)
        yield directory, body
