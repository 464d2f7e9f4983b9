"""The end of an upgrade (ruling 37), and what each definition holds, by which the next one is judged."""

from collections import Counter, defaultdict
from typing import Any

from ...rules.envelope import DESCRIPTOR_DEFINED, KNOT_DEFINED
from ...rules.upgrades import Conclusion, Holding, UnitId
from ..json.decoder import plain
from .binds import Rendezvous
from .descriptors import Descriptor
from .knots import Knot
from .turn import Turn
from .unit import Unit


def units_of(turn: Turn) -> dict[UnitId, Unit]:
    sorts = ((KNOT_DEFINED, turn.knots), (DESCRIPTOR_DEFINED, turn.descriptors))
    return {(kind, unit.id): unit for kind, units in sorts for unit in units.values()}


def expires(knot: Knot) -> bool:
    return hasattr(knot, "spec") and knot.spec.expiry is not None and not knot.is_removed


def conclude_upgrade(turn: Turn, subscribers: list[Descriptor], conclusion: Conclusion) -> None:
    units = units_of(turn)
    for unit in conclusion.removed:
        if unit in units:
            _remove(turn, units[unit])
    places = {units[unit]: place for place, unit in enumerate(conclusion.order) if unit in units}
    subscribers.sort(key=lambda unit: places.get(unit, len(conclusion.order)))
    for knot in sorted(turn.knots.values(), key=lambda unit: places.get(unit, len(conclusion.order))):
        turn.knots[knot.id] = turn.knots.pop(knot.id)


def _remove(turn: Turn, unit: Unit) -> None:
    """It keeps only the keys on which it has fired, in case it comes back."""
    for definition in unit.definitions():
        definition.is_removed = True
    for key in list(turn.cells.by_key):
        cell = turn.cells.find(key, unit.owner)
        if not (isinstance(cell, Rendezvous) and (cell.fired or cell.repeating)):
            turn.cells.close(key, unit.owner)
        if isinstance(unit, Knot):
            turn.cells.close(key, ("owed", unit.id))


def holdings_of(turn: Turn) -> list[Holding]:
    counts: Counter[tuple[Any, str]] = Counter()
    lacks: dict[Any, set[str]] = defaultdict(set)
    for key in turn.cells.by_key.keys() - turn.cells.closed:
        for (sort, *_), cell in turn.cells.by_key[key].items():
            if sort not in ("knot", "descriptor"):
                continue
            if isinstance(cell, Rendezvous) and (cell.fired or cell.repeating):
                counts[turn.descriptors[cell.unit.id], "fired"] += 1
            if cell.unit.is_removed:
                continue
            if not isinstance(cell, Rendezvous) or cell.is_open():
                counts[cell.unit, "open"] += 1
                lacks[cell.unit].update(state[1] if (state := cell.describe()) else ())
            elif not cell.fired:
                counts[cell.unit, "kept"] += 1
    return [
        Holding(
            kind,
            plain(each.record),
            "removed" if each.is_removed else "current" if each is unit else "earlier",
            counts[each, "open"],
            counts[each, "kept"],
            counts[each, "fired"],
            frozenset(lacks[each]),
        )
        for (kind, _), unit in sorted(units_of(turn).items())
        for each in unit.definitions()
        if each is unit or counts[each, "open"] or counts[each, "kept"]
    ]
