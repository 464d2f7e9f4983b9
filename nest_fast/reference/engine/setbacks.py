"""The service requests that failed and have had no new attempt, with all that one needs (ruling 36)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...limits import MAX_TIME
from ...rules.failures import REPEATS, may_have_worked
from ..checkpoint.codec import Restorer, Saver, require
from ..json.decoder import plain
from ..json.values import share, text_member
from ..log.tape import Row
from .cells import Cell, Cells, Key

SETBACKS = ("setbacks", "")  # the owner of that cell


@dataclass(eq=False)
class Setback:
    offset: int  # of the `service.failed`
    reason: str
    in_doubt: bool  # the call may have worked
    is_uncollected: bool  # it counts in the key's tally of those
    request: dict[str, Any]  # the data of what failed
    request_offset: int
    request_time: int | None
    is_final: bool = False  # its key has closed since

    @classmethod
    def of(cls, offset: int, failure: Row, request_offset: int, request: Row, is_uncollected: bool) -> Setback:
        reason, in_doubt = text_member(failure.data, "reason") or "", may_have_worked(plain(failure.data))
        return cls(offset, reason, in_doubt, is_uncollected, request.data, request_offset, request.at)

    @property
    def bind_id(self) -> str | None:
        return text_member(self.request, "bindId")

    def heritage(self) -> dict[str, Any]:
        """What a new attempt adds to its data, so as to have the same idempotency key."""
        if not self.in_doubt:
            return {}
        time = {} if self.request_time is None else {"at": self.request_time}
        first = {"data": share(self.request), **time, "offset": self.request_offset}
        return {REPEATS: self.request.get(REPEATS, first)}


class Setbacks(Cell):
    """Of one key, oldest first."""

    def __init__(self, since: int) -> None:
        super().__init__(since)
        self.all: list[Setback] = []


def list_setbacks(cells: Cells, key: Key) -> list[Setback]:
    held = cells.find(key, SETBACKS)
    return list(held.all) if held else []


def add_setback(cells: Cells, key: Key, setback: Setback) -> None:
    cells.open(key, SETBACKS, Setbacks(setback.offset)).all.append(setback)


def remove_setback(cells: Cells, key: Key, setback: Setback) -> None:
    cells.find(key, SETBACKS).all.remove(setback)
    if not list_setbacks(cells, key):
        cells.close(key, SETBACKS)
    if setback.is_uncollected:
        cells.take_off(key, ("uncollected", ""), 1)


def end_setbacks(cells: Cells, key: Key) -> None:
    """A key that has closed is not tried again. What no knot collected stays to be seen."""
    for setback in list_setbacks(cells, key):
        setback.is_final = True
        if not setback.is_uncollected:
            remove_setback(cells, key, setback)


def save_setbacks(held: Setbacks, saver: Saver) -> None:
    for setback in held.all:
        saver.number(setback.offset)
        saver.value(setback.reason)
        saver.value(setback.request)
        saver.number(setback.request_offset)
        saver.time(setback.request_time)
        saver.number(setback.in_doubt | setback.is_uncollected << 1 | setback.is_final << 2)


def restore_setbacks(restorer: Restorer) -> Setbacks:
    held = Setbacks(0)
    while restorer.has_more:
        offset, reason = restorer.offset(), restorer.string()
        request, asked, time = restorer.value(), restorer.offset(), restorer.time(MAX_TIME)
        flags = restorer.number(7)
        require(type(request) is dict)
        in_doubt, is_uncollected, is_final = bool(flags & 1), bool(flags & 2), bool(flags & 4)
        held.all.append(Setback(offset, reason, in_doubt, is_uncollected, request, asked, time, is_final))
    return held
