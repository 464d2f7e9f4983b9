"""A file of lines that is written while its log still grows, so that writing overlaps propagation."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from .files import room_in, write_all
from .writing import PART_BYTES, LineWriter, durable_file, no_room

if TYPE_CHECKING:
    from ..protocol import Log


class Follower:
    """Writes a log's facts of some types, or else all its tuples, to a path or to a regular file that is open.

    A path gets its content at `finish`. An error that leaves the context before then leaves the path as it was.
    """

    def __init__(self, place: str | int, fact_types: Sequence[str]) -> None:
        self._fact_types = fact_types or None
        self._path = None if isinstance(place, int) else os.path.realpath(place)
        self._file = ExitStack()
        if isinstance(place, int):
            descriptor = self._file.enter_context(open(os.dup(place), "wb", buffering=0)).fileno()  # noqa: SIM115
        else:
            descriptor = self._file.enter_context(durable_file(place, overwrite=True))
        self._writer = LineWriter(partial(write_all, descriptor))
        self._file.callback(self._writer.abandon)
        self._stop = 0  # the offset up to which tuples have gone to the writer
        self._size = 0  # of their lines

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._file.__exit__(*error)

    def follow(self, log: Log) -> None:
        """Start writing what the log has gained."""
        view = log[self._stop :].select(fact_type=self._fact_types) if self._fact_types else log[self._stop :]
        parts = view.split(PART_BYTES)
        size = self._size + sum(part.wire_size for part in parts)
        if self._path and size - self._writer.size > (room := room_in(os.path.dirname(self._path))):
            raise no_room(view, self._path, room)
        self._writer.put(parts)
        self._stop, self._size = log.stop, size

    def catch_up(self, log: Log) -> None:
        """Wait until all of it is written, so that it may be dropped."""
        self.follow(log)
        self._writer.wait()

    def finish(self, log: Log) -> None:
        self.follow(log)
        self._writer.finish()
        self._file.close()
