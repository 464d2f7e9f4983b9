"""`machine.log`, where the engine holds only the log's tail and the rest is read on demand."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NoReturn

from ..io.blocks import Blocks
from ..io.reading import STAMPED, default_scratch, pour_log
from ..rules.indexing import index_in, indexes_from, wanted_keys
from .excerpts import copy_into, gathered, pages_with
from .index import BLOCK_TUPLES
from .stored import PAGE_TUPLES, StoredLog

if TYPE_CHECKING:
    from ..protocol import Log, LogView, StrPath, WaveTuple


class WholeLog:
    """A `Log`. What it returns is the core's own, and keeps only its own tuples in memory."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, stored: Callable[[], StoredLog], tail: Callable[[], Log]) -> None:
        """`tail` gives the engine's log as it is now. `stored` has all before that, and is opened if there is any."""
        self._open, self._tail = stored, tail
        self._block: Log | None = None  # the last that was read for a single tuple

    @cached_property
    def _stored(self) -> StoredLog:
        return self._open()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._tail())

    @property
    def start(self) -> int:
        return self._start(self._tail())

    @property
    def stop(self) -> int:
        return self._tail().stop

    @property
    def nbytes(self) -> int:
        return self._tail().nbytes

    @property
    def torn_tail(self) -> bytes:
        return self._tail().torn_tail

    @property
    def wire_size(self) -> int:
        return sum(page.wire_size for page in self._pages())

    def __len__(self) -> int:
        return self.stop - self.start

    def __iter__(self) -> Iterator[WaveTuple]:
        return chain.from_iterable(self._pages())

    def __reversed__(self) -> Iterator[WaveTuple]:
        stops = range(self.stop, self.start, -PAGE_TUPLES)
        return chain.from_iterable(self[max(0, stop - PAGE_TUPLES) : stop][::-1] for stop in stops)

    def __getitem__(self, index: int | slice) -> Any:
        tail = self._tail()
        if not isinstance(index, slice):
            offset = operator.index(index)
            offset += tail.stop if offset < 0 else 0
            if offset < 0:
                raise IndexError("log index out of range")
            if offset < tail.start:
                with suppress(IndexError):  # it keeps some from before its start
                    return tail[offset]
            return (tail if offset >= tail.start else self._block_of(offset, tail))[offset]
        offsets = range(tail.stop)[index]
        if offsets.step == 1 and offsets.start >= tail.start:
            return tail[offsets.start : offsets.stop]
        offsets = indexes_from(self._start(tail), offsets)
        if not offsets:
            return tail[:0]
        return self._loaded(tail, offsets.start, offsets.stop)[:] if offsets.step == 1 else self.take(offsets)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list) and not hasattr(other, "select"):
            return NotImplemented
        items: Any = other
        return len(self) == len(items) and all(map(operator.eq, self, items))

    def __repr__(self) -> str:
        return f"<Log of {len(self)} tuples>"

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError("a Log cannot be pickled: write it to a file, or pickle a list of its items")

    def __getattr__(self, name: str) -> Any:
        """The rest of a log's methods, such as `columns` and `survey`, need all of it."""
        if name.startswith("_") or not hasattr(self._tail(), name):
            raise AttributeError(f"'Log' object has no attribute {name!r}")
        return lambda *arguments, **options: getattr(self.loaded(), name)(*arguments, **options)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.loaded().__arrow_c_stream__(requested_schema)

    def loaded(self) -> Log:
        """All of it as it is now, in one log of the core's."""
        tail = self._tail()
        return self._loaded(tail, self._start(tail), tail.stop)

    def in_memory(self) -> Log | None:
        """The engine's own, as long as that is all of it."""
        return None if (tail := self._tail()).start else tail

    def parts(self) -> tuple[StoredLog, Log]:
        """What is on disk, and the tail that follows it."""
        self._stored.refresh()
        return self._stored, self._tail()

    def index(self, value: object, start: int = 0, stop: int | None = None) -> int:
        items: Any = self
        return index_in(items, self.start, value, start, stop)

    def count(self, value: object) -> int:
        return sum(each == value for each in self)

    def select(self, *, kind: Any = None, fact_type: Any = None, key: Any = ...) -> LogView:
        tail = self._tail()
        start = self._start(tail)
        kind, fact_type = (list(each) if isinstance(each, Iterator) else each for each in (kind, fact_type))
        key = key if key is ... else wanted_keys(key)
        latest = tail.select(kind=kind, fact_type=fact_type, key=key)
        if start == tail.start:
            return latest
        pages = self._stored.pages(start, tail.start) if key is ... else pages_with(self._stored, key, tail.start)
        earlier = (page.select(kind=kind, fact_type=fact_type, key=key) for page in pages)
        return gathered(self._stored.core, chain(earlier, [latest]))[:]

    def take(self, offsets: Iterable[int]) -> LogView:
        tail, wanted = self._tail(), list(map(operator.index, offsets))
        if min(wanted, default=tail.start) >= tail.start:
            return tail.take(wanted)
        if min(wanted) < 0:
            raise IndexError("log index out of range")
        blocks: dict[int, list[int]] = {}
        for offset in sorted(set(wanted)):
            blocks.setdefault(offset // BLOCK_TUPLES if offset < tail.start else -1, []).append(offset)
        views = ((tail if at < 0 else self._block_of(each[0], tail)).take(each) for at, each in blocks.items())
        return gathered(self._stored.core, views).take(wanted)

    def count_types(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for page in self._pages():
            counts.update(page.count_types())
        return dict(counts)

    def write(self, path: StrPath, *, overwrite: bool = False) -> None:
        from ..io.results import write_results

        if (log := self.in_memory()) is not None:
            return log.write(path, overwrite=overwrite)
        write_results(_Again(partial(self._pages, self._tail(), self.stop)), path, overwrite)

    def _start(self, tail: Log) -> int:
        if not tail.start:
            return 0
        self._stored.refresh()
        return min(self._stored.start, tail.start)

    def _pages(self, tail: Log | None = None, stop: int | None = None) -> Iterator[LogView]:
        tail = self._tail() if tail is None else tail
        return chain(self._stored.pages(self._start(tail), tail.start) if tail.start else (), [tail[:stop]])

    def _block_of(self, offset: int, tail: Log) -> Log:
        block = self._block
        if block is None or not block.start <= offset < block.stop:
            first, start = offset - offset % BLOCK_TUPLES, self._start(tail)
            if offset < start:
                raise IndexError(f"log index out of range: this log starts at offset {start}")
            block = self._block = self._stored.load_all_of(max(first, start), min(first + BLOCK_TUPLES, tail.start))
        return block

    def _loaded(self, tail: Log, start: int, stop: int) -> Log:
        if start >= tail.start:
            return tail
        if stop <= tail.start:
            return self._stored.load_all_of(start, stop)
        loader = self._stored.core.Loader(STAMPED, default_scratch(), start=start)
        for extent in self._stored.extents(start, tail.start):
            pour_log(loader, Blocks(extent))
        self._stored.check_reached(loader.stop, tail.start)
        copy_into(loader, tail[:stop])
        return loader.log()


class _Again:
    """Pages that are read afresh for each pass."""

    def __init__(self, pages: Callable[[], Iterator[LogView]]) -> None:
        self._pages = pages

    def __iter__(self) -> Iterator[LogView]:
        return self._pages()
