"""What only readings ask of an observer: all that is open, by cause; and which facts each knot wound."""

from array import array
from collections.abc import Iterable
from types import EllipsisType
from typing import Any

from ...core_types import NO_TIME, OpenGroup, OpenState, WoundFact
from ..json.decoder import plain
from ..log.tape import Row, Tape
from .binds import Rendezvous
from .cells import Key
from .knots import Clew, Knot
from .observer import Observer
from .survey import survey_of
from .world import WorldClew


def groups_of(observer: Observer, key: Key | EllipsisType, holdings: bool) -> list[OpenGroup]:
    found: dict[tuple[str, str, tuple[str, ...], str], list[OpenState]] = {}
    uncollected = [
        OpenState("uncollected", "", each, cell.since, (), "", cell.tally)
        for each in observer.turn.cells.by_key
        if key in (..., each) and (cell := observer.turn.cells.find(each, ("uncollected", "")))
    ]
    for entry in survey_of(observer, key, None).entries + sorted(uncollected, key=lambda entry: entry.since):
        if observer.tape.holds(entry.since):  # else it has been archived
            found.setdefault((entry.state, entry.unit, entry.lacks, entry.reason), []).append(entry)
    groups = [
        OpenGroup(
            *cause,
            since=array("q", [entry.since for entry in entries]),
            times=array("q", [entry.times for entry in entries]),
            deadlines=array("q", [NO_TIME if entry.deadline is None else entry.deadline for entry in entries]),
            holdings=[_holding_of(observer, entry) for entry in entries if holdings],
        )
        for cause, entries in found.items()
    ]
    return sorted(groups, key=lambda group: (list(group.since), group.unit, group.state, group.reason))


def _holding_of(observer: Observer, entry: OpenState) -> Any:
    sort = {"waiting": "knot", "stalled": "knot", "open_rendezvous": "descriptor"}.get(entry.state, entry.state)
    cell: Any = observer.turn.cells.find(entry.key, (sort, entry.unit))
    if isinstance(cell, Rendezvous):
        return plain(cell.scope)
    if isinstance(cell, WorldClew):
        return plain({"state": cell.state, "grade": cell.grade})
    return plain(cell.understanding()) if isinstance(cell, Clew) else None  # type: ignore[attr-defined]


def wound_facts_of(tape: Tape, offsets: Iterable[int]) -> list[WoundFact]:
    observer = Observer(tape)
    windings = []
    for offset in offsets:
        row = tape.row(offset)
        takers = [(knot, _wound_count(knot), _owed_count(knot, observer, row)) for knot in observer.knots.values()]
        observer.observe(offset, row)
        for knot, wound_before, owed_before in takers:
            is_ready = _owed_count(knot, observer, row) > owed_before
            cell = observer.turn.cells.find(row.key, ("owed" if is_ready else "knot", knot.id))
            if cell and _wound_count(knot) > wound_before:
                windings.append(WoundFact(offset, knot.id, cell.since, is_ready))
    return windings


def _wound_count(knot: Knot) -> int:
    return sum(count for each in knot.definitions() for (event, _), count in each.tallies.items() if event == "wound")


def _owed_count(knot: Knot, observer: Observer, row: Row) -> int:
    owed = observer.turn.cells.find(row.key, ("owed", knot.id))
    return owed.tally if owed else 0
