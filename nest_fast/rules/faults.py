"""The data of `nest.failed` facts (ruling 22): how a fault is put on the log, and how a replay obeys it.

The data names the unit (`knotId`, `bindId`, `processor` or `controller`), and has the `offset` of the tuple that it
could not handle, the `reason`, and what was `dropped`. A descriptor's may add `clewOf`, a knot whose clew went too.
That of a wave adds `skipped`: the ranges of offsets, each [start, stop), that were committed but never propagated.
"""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Any

from ..errors import Defect
from .defects import Actor

NEVER = (1 << 63) - 1
TEXT_LIMIT = 2000  # characters of a reason or an id
Failure = dict[str, Any]

_DROPPED = {
    "nothing": "nothing else",
    "clew": "the clew",
    "publication": "the publication",
    "scope": "the part of the scope that was too much",
    "wave": "the rest of the wave",
    "registration": "the registration",
    "episodes": "the episodes that would have begun meanwhile",
}
_ACTORS = {"knotId": str, "bindId": str, "processor": int, "controller": str}


def is_failure(data: Any, offset: int) -> bool:
    """Whether the machine could have written this data at this offset. Older and foreign logs may use the type too."""
    member = next(iter(data), None)
    if member not in _ACTORS or type(data[member]) is not _ACTORS[member] or type(data.get("offset")) is not int:
        return False
    dropped, skipped = data.get("dropped"), data.get("skipped", [])
    return (
        0 <= data["offset"] < offset
        and type(data.get("reason")) is type(dropped) is str
        and dropped in _DROPPED
        and type(skipped) is list
        and all(type(span) is list and [*map(type, span)] == [int, int] for span in skipped)
        and all(data["offset"] <= start < stop <= offset for start, stop in skipped)
    )


def unit_of(failure: Failure) -> str:
    """The id of the knot or descriptor; else "processor 0", or the type that the controller claims."""
    member, name = next(iter(failure.items()))
    return f"processor {name}" if member == "processor" else str(name)


class Failures:
    """Those that a log shows ahead of the cursor, and those that arise now."""

    def __init__(self, faults: list[Defect]) -> None:
        self.due: list[Failure] = []  # what the log says of the tuple in hand, and has not been derived again
        self._faults = faults
        self._logged: dict[int, list[Failure]] = {}  # by the offset of the cause
        self._spans: list[tuple[int, int, bool]] = []  # a heap of those offsets, and of the ranges to skip
        self._last: tuple[object, ...] = ()

    @property
    def next_offset(self) -> int:
        """The first for which `attend` has anything to say."""
        return self._spans[0][0] if self._spans else NEVER

    def expect(self, offset: int, data: Any) -> None:
        """Note a `nest.failed` fact of the log, before the replay begins."""
        if is_failure(data, offset):
            self._logged.setdefault(data["offset"], []).append(data)
            heappush(self._spans, (data["offset"], data["offset"] + 1, False))
            self._skip(data)

    def attend(self, offset: int) -> bool:
        """Move on to a tuple. Returns whether it was dropped with its wave."""
        self.due = self._logged.pop(offset, [])
        while self._spans and self._spans[0][0] <= offset:
            _, stop, skips = self._spans[0]
            if skips and offset < stop:
                return True
            heappop(self._spans)
        return False

    def take(self, actor: Actor | None = None, dropped: str | None = None) -> list[Failure]:
        """Those that are due of one actor, or of all; but if `dropped` is given, none unless one dropped that."""
        name = None if actor is None else (actor.member, _fitted(actor.id))
        taken = [failure for failure in self.due if name in (None, next(iter(failure.items())))]
        if dropped is not None and all(failure["dropped"] != dropped for failure in taken):
            return []
        self.due = [failure for failure in self.due if failure not in taken]
        return taken

    def report(
        self, actor: Actor, key: str | None, offset: int, reason: str, dropped: str, error: Any, more: Failure
    ) -> Failure | None:
        """The data to commit for a fault, which is the log's own if it has it; None if it was just reported."""
        if self._last == (actor, offset, dropped):
            return None
        self._last = actor, offset, dropped
        name = actor.member, _fitted(actor.id)
        for failure in self.due:
            if next(iter(failure.items())) == name and failure["dropped"] == dropped:
                self.due.remove(failure)
                return failure
        failure = dict([name], offset=offset, reason=_fitted(reason), dropped=dropped, **more)
        self._skip(failure)
        lost = _DROPPED[dropped] + (f" and the clew of knot {more['clewOf']!r}" if "clewOf" in more else "")
        place = "the null key" if key is None else f"key {_fitted(key)!r}"
        defect = Defect(
            f"{_fitted(actor.label)} failed at offset {offset}: {failure['reason']}. "
            f"That leaves {place} unfinished, and drops {lost}"
        )
        defect.key, defect.offset, defect.failure, defect.__cause__ = key, offset, failure, error
        self._faults.append(defect)
        return failure

    def _skip(self, failure: Failure) -> None:
        for start, stop in failure.get("skipped", ()):
            heappush(self._spans, (start, stop, True))


def _fitted(text: Any) -> Any:
    """Text that a log can hold, whatever an exception said."""
    if type(text) is not str:
        return text
    return (text[:TEXT_LIMIT] + "..." * (len(text) > TEXT_LIMIT)).encode(errors="backslashreplace").decode()
