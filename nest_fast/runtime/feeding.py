"""A `feed` in progress: checked facts going onto the log a slice at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..protocol import Engine, Feed, Record
    from ..store.store import Store

FeedProgress = Callable[[int, int], object]  # (facts done, facts in all)

FEED_SLICE = 16_384  # facts between two reports of progress, and two handovers to the store
MOST_FAULTS = 100  # so many keys failing means a wrong pipeline or input, and not a few bad facts


class Feeding:
    def __init__(self, engine: Engine, feed: Feed, store: Store | None, progress: FeedProgress | None) -> None:
        self.feed = feed
        self._total = self.feed.remaining
        self._engine = engine
        self._store = store
        self._progress = progress

    def advance(self) -> bool:
        """Commit facts up to the next claim, and say whether any could go."""
        engine, feed = self._engine, self.feed
        if not feed.remaining or len(engine.faults) >= MOST_FAULTS or not engine.advance(feed, FEED_SLICE):
            return False
        if self._store is not None:
            self._store.write_behind()
        if self._progress is not None:
            self._progress(self._total - feed.remaining, self._total)
        return True

    def note_shortfall(self, error: BaseException, done: str) -> None:
        if left := self.feed.remaining:
            error.add_note(f"{self._total - left:,} of {self._total:,} {done}")
            error.unfed = Unfed(self.feed)  # type: ignore[attr-defined]


class Unfed:
    """The facts that a feed did not reach. They are made into objects only if someone asks."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed

    def __iter__(self) -> Iterator[Record]:
        return iter(self._feed.rest())

    def __reduce__(self) -> tuple[Any, ...]:
        return list, ([each.to_dict() for each in self],)
