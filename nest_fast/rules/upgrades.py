"""The records of an upgrade (ruling 37), and what the cores tell of the work that one must respect.

An upgrade is one batch: the registration of each new or changed unit, with the member `nest.upgrade`, and then a
conclusion, which orders the units and names those that are removed.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from .envelope import DESCRIPTOR_DEFINED, KNOT_DEFINED
from .records import OperatorSpec

UPGRADE = "nest.upgrade"  # that member, and the id of the conclusion

UnitId = tuple[str, str]  # the kind of its registration, and its id
_LISTS = {KNOT_DEFINED: ("knots", "removedKnots"), DESCRIPTOR_DEFINED: ("descriptors", "removedDescriptors")}


class Declaration(NamedTuple):
    """A registration that may be a pipeline's: one that its log opens with, or part of an upgrade."""

    offset: int
    kind: str
    payload: dict[str, Any]


class Holding(NamedTuple):
    """What one definition of a unit holds, counted in keys. Closed keys hold nothing."""

    kind: str
    payload: dict[str, Any]  # that registered it
    standing: str  # "current"; "earlier", if an upgrade has replaced it; or "removed"
    open: int  # clews, and rendezvous that are gathering or have yet to succeed
    kept: int  # scopes that have fired under `every`
    fired: int  # under any of its definitions; told by the last
    lacks: frozenset[str]  # the slots that any of the open ones waits for


class Conclusion(NamedTuple):
    order: list[UnitId]  # the pipeline's units from now on
    removed: list[UnitId]
    forced: bool = False

    def payload(self, pipeline_id: str) -> dict[str, Any]:
        """To a machine without ruling 37 it is a descriptor that nothing wakes."""
        lists: dict[str, Any] = {"pipeline": pipeline_id}
        for kind, names in _LISTS.items():
            for name, units in zip(names, (self.order, self.removed), strict=True):
                lists[name] = [unit_id for each, unit_id in units if each == kind]
        lists |= {"forced": True} if self.forced else {}
        return {"id": UPGRADE, "subscribesTo": UPGRADE, "actionConfig": {"writes": "nest.upgraded"}, UPGRADE: lists}


def unit_id_of(definition: Declaration | Holding) -> UnitId:
    return definition.kind, definition.payload["id"]


def conclusion_of(kind: str, payload: dict[str, Any]) -> Conclusion | None:
    """None for any other registration."""
    lists = payload.get(UPGRADE)
    if kind != DESCRIPTOR_DEFINED or payload["id"] != UPGRADE or type(lists) is not dict:
        return None

    def listed(column: int) -> list[UnitId]:
        columns = ((kind, lists.get(names[column])) for kind, names in _LISTS.items())
        units = ((kind, each) for kind, ids in columns if type(ids) is list for each in ids if type(each) is str)
        return list(dict.fromkeys(units))

    return Conclusion(listed(0), listed(1), lists.get("forced") is True)


def takes_over(earlier: OperatorSpec, later: object) -> bool:
    """Whether a scope that has fired under `every` passes to a later definition, since it has all that that needs."""
    if not isinstance(later, OperatorSpec) or later.fires != "every":
        return True  # as a bind that has fired
    return {knot for _, knot in later.demands} <= {earlier.on, *(knot for _, knot in earlier.demands)}
