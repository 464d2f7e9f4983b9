"""The state of one key: whether it is closed, and then a blob for each cell. A key with neither has none."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

from ...limits import MAX_TIME
from ...rules.checkpoints import unrestored
from ...rules.values import plain_value
from ..engine.binds import Rendezvous
from ..engine.cells import KEY_TIME, Cell, Key, Owner
from ..engine.deadlines import KeyTime
from ..engine.knots import Knot, PythonKnot
from ..engine.setbacks import SETBACKS, list_setbacks, restore_setbacks, save_setbacks
from ..engine.topology import Topology
from ..engine.unit import Unit
from ..json.comparing import MISSING
from ..json.decoder import plain
from .codec import Restorer, Saver, require

UNCOLLECTED = ("uncollected", "")
TALLIES = {0: "absorbed", 4: "failed", 5: "late", 6: "late_answer"}  # by their numbers in a checkpoint


class CellSort(IntEnum):
    """What such a blob begins with."""

    OF_UNIT = 0
    PYTHON_CLEW = 1
    OF_CLOCK = 2
    OF_UNCOLLECTED = 3
    OF_SETBACKS = 4
    OF_TALLY = 5


def all_definitions(topology: Topology) -> list[Unit]:
    """In order of registration."""
    units = (*topology.knots.values(), *topology.descriptors.values())
    return sorted((each for unit in units for each in unit.definitions()), key=lambda each: each.offset)


def python_knots(topology: Topology) -> list[PythonKnot]:
    return [each for each in all_definitions(topology) if isinstance(each, PythonKnot) and not each.is_removed]


def save_key(topology: Topology, key: Key) -> bytes:
    cells, saver = topology.turn.cells, Saver()
    saver.number(key in cells.closed)
    for owner, cell in cells.by_key.get(key, {}).items():
        save_cell(owner, cell, inner := Saver())
        saver.blob(inner.saved)
    for knot in python_knots(topology):
        if key in knot.clews and (state := knot.clews[key].save()) is not None:
            inner = Saver()
            inner.number(CellSort.PYTHON_CLEW)
            inner.number(knot.offset)
            inner.value(plain_value(state))
            saver.blob(inner.saved)
    return bytes(saver.saved) if saver.saved != b"\0" else b""


def save_cell(owner: Owner, cell: Any, saver: Saver) -> None:
    if unit := cell.unit:
        saver.number(CellSort.OF_UNIT)
        saver.number(unit.offset)
        unit.save_cell(cell, saver)
    elif owner == KEY_TIME:
        saver.number(CellSort.OF_CLOCK)
        saver.time(cell.time)
    elif owner == SETBACKS:
        saver.number(CellSort.OF_SETBACKS)
        save_setbacks(cell, saver)
    elif owner == UNCOLLECTED:
        saver.number(CellSort.OF_UNCOLLECTED)
        saver.number(cell.since)
        saver.number(cell.tally)
    else:
        state, unit_id, *reason = owner
        saver.number(CellSort.OF_TALLY)
        saver.number(next(number for number, name in TALLIES.items() if name == state))
        saver.value(unit_id)
        saver.value("".join(reason))
        saver.number(cell.since)
        saver.number(cell.tally)


def restore_key(topology: Topology, units: dict[int, Unit], key: Key, restorer: Restorer) -> None:
    """From all that the restorer has left. `units` has them by the offsets of their registrations."""
    cells = topology.turn.cells
    if restorer.has_more and restorer.flag():
        cells.closed.add(key)
    while restorer.has_more:
        inner = restorer.inner()
        if restored := restore_cell(topology, units, key, inner):
            require(cells.open(key, *restored) is restored[1] and not inner.has_more)
    uncollected = cells.find(key, UNCOLLECTED)
    require(sum(each.is_uncollected for each in list_setbacks(cells, key)) <= (uncollected.tally if uncollected else 0))
    require(cells.find(key, KEY_TIME) or not cells.expiring(key))


def restore_cell(topology: Topology, units: dict[int, Unit], key: Key, restorer: Restorer) -> tuple[Owner, Cell] | None:
    sort = restorer.number(CellSort.OF_TALLY)
    if sort == CellSort.OF_CLOCK:
        time = restorer.time(MAX_TIME)
        require(topology.deadlines.afters and time is not None)
        return KEY_TIME, KeyTime(0, time or 0)
    if sort == CellSort.OF_SETBACKS:
        return (SETBACKS, restore_setbacks(restorer)) if restorer.has_more else None
    if sort >= CellSort.OF_UNCOLLECTED:
        return restore_tally(topology, sort, restorer)
    unit = units.get(restorer.offset())
    if unit is None or unit not in all_definitions(topology):  # it has been registered again since
        return None
    if type(unit) is Knot:  # an observer has no strategies
        return None
    if sort == CellSort.OF_UNIT:
        cell = unit.restore_cell(restorer)
        cell.unit, has_fired = unit, isinstance(cell, Rendezvous) and (cell.fired or cell.repeating)
        return None if unit.is_removed and not has_fired else (unit.owner, cell)
    require(isinstance(unit, PythonKnot))
    restore_python_clew(unit, key, restorer.value())
    return None


def restore_tally(topology: Topology, sort: int, restorer: Restorer) -> tuple[Owner, Cell]:
    owner: Owner = UNCOLLECTED
    if sort == CellSort.OF_TALLY:
        state, unit_id, reason = TALLIES.get(restorer.number(), ""), restorer.string(), restorer.string()
        require(unit_id in topology.descriptors if state == "absorbed" else state)
        owner = (state, unit_id) if state == "absorbed" else (state, unit_id, reason)
    cell = Cell(restorer.offset())
    cell.tally = restorer.number((1 << 32) - 1)
    require(cell.tally)
    return owner, cell


def restore_python_clew(knot: Any, key: Key, state: Any) -> None:
    require(state is not MISSING)
    try:
        clew = knot.new_clew()
        clew.restore(plain(state))
    except Exception as error:
        raise unrestored(knot.id, error) from error
    knot.clews[key] = clew
