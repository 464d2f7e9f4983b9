"""Some tuples of a stored log, with the rest left on disk."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING

from ..io.blocks import Blocks
from ..io.reading import STAMPED, default_scratch, pour_log
from ..io.writing import PART_BYTES
from .index import COMMON, common_offsets, hash_of, stretches_with

if TYPE_CHECKING:
    from ..protocol import Core, Loader, Log, LogView
    from .stored import StoredLog

EARLIER_RECORDS = "records"  # the file with what readings need of the segments that were archived


def pages_with(stored: StoredLog, keys: Collection[str | None], stop: int, *, common: bool = False) -> Iterator[Log]:
    """Pages that hold all the tuples of these keys before `stop`, and few others."""
    hashes = {*map(hash_of, keys), *[COMMON] * common}
    return (page for stretch in stretches_with(stored, hashes, stop) for page in stored.pages(*stretch))


def excerpt_of_key(stored: StoredLog, key: str | None, later: Log | None = None) -> Log:
    """All that a reading of one key needs: its tuples, the registrations and the latest time. `later` is the tail."""
    if later is None:
        later = stored.load(stored.stop)  # little or nothing, but it shows a torn or damaged end

    def needed(page: Log) -> LogView:
        own, common = page.select(key=key), common_offsets(page)
        if (latest := page.latest_fact()) is not None:
            common.append(latest.offset)
        return page.take(sorted({*common, *(each.offset for each in own)})) if common else own

    pages = chain(pages_with(stored, [key], later.start, common=True), [later])
    return on_stand_in(
        stored, gathered(stored.core, chain([earlier_records(stored)], map(needed, pages)), later.torn_tail)
    )


def with_earlier_records(stored: StoredLog, later: Log | None = None) -> Log:
    """What is left of an archived log, after the registrations without which a reading could make nothing of it."""
    loader = stored.core.Loader(STAMPED, default_scratch(), gaps=True)
    copy_into(loader, earlier_records(stored))
    for page in stored.pages(stored.start, stop := stored.stop if later is None else later.start):
        copy_into(loader, page)
    later = stored.load(stop) if later is None else later
    copy_into(loader, later[:])
    return on_stand_in(stored, loader.log(later.torn_tail))


def on_stand_in(stored: StoredLog, excerpt: Log) -> Log:
    """Let its surveys know what was open, fired or closed before the part of an archived log that is left."""
    if stored.start and stored.files.segmented:
        from .checkpoint import stand_in

        if (checkpoint := stand_in(stored)) is not None:
            checkpoint.put_under(stored.core, excerpt)
    return excerpt


def earlier_records(stored: StoredLog) -> LogView:
    loader = stored.core.Loader(STAMPED, gaps=True)
    if stored.start and stored.files.segmented:
        with suppress(FileNotFoundError):
            pour_log(loader, Blocks(stored.files.beside(EARLIER_RECORDS)))
    return loader.log()[: stored.start]


def gathered(core: Core, views: Iterable[LogView], torn_tail: bytes = b"") -> Log:
    """The tuples of some views, whose offsets ascend, as one log with gaps."""
    loader = core.Loader(STAMPED, default_scratch(), gaps=True)
    for view in views:
        copy_into(loader, view)
    return loader.log(torn_tail)


def copy_into(loader: Loader, view: LogView) -> None:
    if parts := view.split(PART_BYTES):
        parser = loader.parser()
        for part in parts:
            parser.parse(part.to_jsonl())
            faults = parser.commit().faults
            assert not faults, faults
