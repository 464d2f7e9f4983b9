"""Moving away the full segments that a checkpoint covers. It takes no writer's lock, so a machine may be running.

A segment is durable in the archive before it leaves the log, and the oldest goes first, so there is never a gap.
"""

from __future__ import annotations

import errno
import os
from bisect import bisect_left
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from ..errors import Defect, UsageError
from ..io.files import remove, replacing, sync_folder, write_all
from ..io.locks import locked
from ..io.segments import ARCHIVE_MARKER, MARKER, draft_path, open_segment, packed_path, segment_starts
from .checkpoint import keep_stand_in, stand_in
from .deliveries import unfinished_from
from .excerpts import EARLIER_RECORDS, earlier_records, gathered
from .identity import stamped_identity
from .index import common_offsets
from .packing import keep_time, pack
from .segment import Segment
from .stored import StoredLog

if TYPE_CHECKING:
    from ..protocol import Core, StrPath
    from .store import Store

FORMAT = "nest-fast archive 1"
COPY_BYTES = 1 << 20
WAIT_SECONDS = 3600  # for the compression of a segment, or for another archiving


class Archived(NamedTuple):
    """What one call moved: the tuples from `start` up to `stop`, where the log now starts."""

    segments: int
    start: int
    stop: int


def archive(core: Core, path: StrPath, to: StrPath) -> Archived:
    stored, destination = StoredLog(core, path), os.path.abspath(to)
    files = stored.files
    if not files.segmented:
        raise UsageError(
            f"{stored.name} is one file, and only segments are archived: "
            "convert it first, by resuming it with segments=True (--resume --segments)"
        )
    if not os.path.exists(files.anchor):
        raise UsageError(f"{stored.name} is not a machine's folder of segments: it has no file named {MARKER!r}")
    if os.path.commonpath([files.real, os.path.realpath(destination)]) == files.real:
        raise UsageError(f"an archive goes outside the log's own folder, and {os.fspath(to)} is not")
    identity = files.read_sidecar().get("logId") or stamped_identity(files.anchor)
    marker = f"{FORMAT} of log {identity}\n".encode()
    _check_destination(destination, marker)
    try:
        with locked(files.beside(".archiving"), os.O_CREAT, wait=WAIT_SECONDS):
            covered = keep_stand_in(stored, identity)
            if (needed := unfinished_from(files.sources)) is not None:  # a later command needs nothing covered
                covered = min(covered, needed)
            stored.refresh()
            # The segment with the checkpoint's last line stays, since the checkpoint is tied to it.
            *starts, stop = [start for start in stored.starts if start < covered] or [stored.start]
            if starts:
                _prepare(stored, destination, marker, stop)
            for start in starts:
                _move(files.log, start, destination)
    except OSError as error:
        raise Defect(
            f"cannot archive {stored.name} in {os.fspath(to)}: {error.strerror or error}. "
            "Nothing is lost, and the same call carries on"
        ) from error
    return Archived(len(starts), min(starts, default=stop), stop)


def segmented(store: Store | None) -> Store:
    """A machine's store, if it can be archived."""
    if store is None or not store.files.segmented:
        raise UsageError("only segments are archived: give the machine a store, with segments=True")
    return store


def _check_destination(folder: str, marker: bytes) -> None:
    """Other things may be there, as on a mounted disk, but no other log."""
    try:
        with open(os.path.join(folder, ARCHIVE_MARKER), "rb") as file:
            is_ours = file.read(len(marker) + 1) == marker
    except FileNotFoundError:
        is_ours = not os.path.isdir(folder) or not (segment_starts(folder) or MARKER in os.listdir(folder))
    if not is_ours:
        raise UsageError(f"{folder} holds another log or its archive: give each log an archive folder of its own")


def _prepare(stored: StoredLog, destination: str, marker: bytes, stop: int) -> None:
    """Keep for readings the registrations before `stop`, and what began the work that is still open.

    Finding them also checks every line that is to go.
    """
    checkpoint = stand_in(stored)
    opening = sorted(checkpoint.open_offsets(stored.core) if checkpoint else ())
    records, with_open_work = [], []
    for page in chain([gathered(stored.core, [earlier_records(stored)])], stored.pages(stored.start, stop)):
        common, own = common_offsets(page), opening[bisect_left(opening, page.start) : bisect_left(opening, page.stop)]
        held = {each.offset for each in page}.intersection(own) if page.start < stored.start else own
        records.append(page.take(common).to_jsonl())
        with_open_work.append(page.take(sorted({*common, *held})).to_jsonl())
    os.makedirs(destination, exist_ok=True)
    sync_folder(destination)
    for folder, name, content in [
        (destination, ARCHIVE_MARKER, marker),
        (destination, EARLIER_RECORDS, b"".join(records)),
        (stored.files.log, EARLIER_RECORDS, b"".join(with_open_work)),
    ]:
        path, draft = os.path.join(folder, name), os.path.join(folder, f".{name}.tmp")
        with replacing(path, like=stored.files.anchor, draft=draft) as descriptor:
            write_all(descriptor, content)


def _move(folder: str, start: int, destination: str) -> None:
    source, target = packed_path(folder, start), packed_path(destination, start)
    if os.path.exists(target):  # left by a crash, or copied back
        _check_same(folder, start, target)
    with suppress(FileNotFoundError):
        return pack(folder, start, destination, wait=WAIT_SECONDS)
    try:
        os.rename(source, target)
        sync_folder(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with open(source, "rb") as file, replacing(target, like=source, draft=draft_path(destination, start)) as copy:
            while block := file.read(COPY_BYTES):
                write_all(copy, block)
            keep_time(copy, os.fstat(file.fileno()))
    remove(source)  # also if the two were links to one file, which a rename leaves alone
    sync_folder(source)


def _check_same(folder: str, start: int, target: str) -> None:
    ours, theirs = open_segment(folder, start, lambda path: Segment(path, start)), Segment(target, start)
    positions = range(0, max(ours.size, theirs.size), COPY_BYTES)
    if any(ours.read(at, COPY_BYTES) != theirs.read(at, COPY_BYTES) for at in positions):
        raise UsageError(f"{target} holds other tuples than the segment that was to go there, and is left as it is")
