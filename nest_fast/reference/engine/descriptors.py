"""Bind descriptors (Volume 06), which committed readiness wakes."""

from typing import Any

from ...rules.records import EmitSpec, OperatorSpec, rejection
from ...rules.values import is_number
from ..json.decoder import plain
from ..json.values import measure, member, share
from .cells import Cell, CellState
from .knots import LocalKnot
from .turn import Turn
from .unit import Unit


class Descriptor(Unit):
    """By itself, one that nothing wakes: what an observer makes of a registration that it cannot follow."""

    def __init__(self, descriptor_id: str) -> None:
        super().__init__("descriptor", descriptor_id)
        self.intentions = 0  # carried on by whatever replaces it (ruling 12)

    def execute(self, turn: Turn, knot_id: str, understanding: Any) -> None:
        """Act on the readiness in hand."""

    def fail_with(self, turn: Turn, reason: str, dropped: str, source: str) -> None:
        """`source` is the knot whose readiness was too much. If it never resets, each later one would be too."""
        knot, more = turn.knots.get(source), {}
        if isinstance(knot, LocalKnot) and not knot.spec.resets and knot.find_cell(turn):
            turn.spoiled.append(knot)
            more["clewOf"] = source
        turn.fail_as(self.actor, reason, dropped, None, more)


class EmitDescriptor(Descriptor):
    spec: EmitSpec

    def execute(self, turn: Turn, knot_id: str, understanding: Any) -> None:
        if knot_id == self.spec.knot:
            data = {"triggeredBy": [knot_id], "understanding": understanding}
            turn.emit_fact(self, turn.cause, self.spec.writes, data)

    def refuse(self, turn: Turn, reason: str, too_deep: bool) -> None:
        self.fail_with(turn, reason, "publication", self.spec.knot)


class Rendezvous(Cell):
    def __init__(self, spec: OperatorSpec, since: int) -> None:
        super().__init__(since)
        self.spec = spec
        self.activated = spec.on is None
        self.scope: dict[str, Any] = {}
        self.fired = False

    def lacks(self) -> tuple[str, ...]:
        demanded = [name for name, _ in self.spec.demands if name not in self.scope]
        return tuple(dict.fromkeys(demanded if self.activated else [self.spec.on_as, *demanded]))

    def describe(self) -> CellState | None:
        return None if self.fired else ("open_rendezvous", self.lacks(), "")


class OperatorBind(Descriptor):
    spec: OperatorSpec
    woken = False

    def new_cell(self, since: int) -> Rendezvous:
        return Rendezvous(self.spec, since)

    def execute(self, turn: Turn, knot_id: str, understanding: Any) -> None:
        """Volume 06 §4."""
        demanded_as = next((name for name, knot in self.spec.demands if knot == knot_id), None)  # ruling 13
        if knot_id != self.spec.on and demanded_as is None:
            return
        rendezvous = self.hold_cell(turn)
        self.woken = True
        if rendezvous.fired:
            turn.cells.add_one(turn.row.key, ("absorbed", self.id), turn.offset)
            return
        if knot_id == self.spec.on:
            rendezvous.activated = True
            rendezvous.scope[self.spec.on_as] = understanding
        if demanded_as is not None:
            rendezvous.scope[demanded_as] = understanding
        if not rendezvous.lacks():
            rendezvous.fired = True
            if not self.reject(turn, rendezvous):
                self.project(turn, rendezvous)

    def reject(self, turn: Turn, rendezvous: Rendezvous) -> bool:
        """Publish the verdict of the first gate that fails, if one does."""
        for name, min_grade in self.spec.gates:
            grade = member(rendezvous.scope.get(name), "grade", ...)
            if not is_number(grade) or grade < min_grade:
                reason = rejection(name, grade if grade is ... else plain(grade), min_grade)
                turn.emit_fact(self, turn.cause, "bind.rejected", {"bindId": self.id, "reason": reason})
                return True
        return False

    def project(self, turn: Turn, rendezvous: Rendezvous) -> None:
        data: dict[str, Any] = {"bindId": self.id, "uid": f"{self.id}#{self.intentions + 1}"}
        data |= {"instruction": self.spec.instruction, "scope": share(rendezvous.scope)}
        data |= ({} if self.spec.schema is None else {"schema": self.spec.schema}) | {"emit": self.spec.emit}
        self.intentions += turn.emit_fact(self, turn.cause, "service.request", data)

    def refuse(self, turn: Turn, reason: str, too_deep: bool) -> None:
        scope = self.find_cell(turn).scope
        names = [*{knot: name for name, knot in reversed(self.spec.demands)}.items()]
        names += [] if self.spec.on is None else [(self.spec.on, self.spec.on_as)]
        extents = [(measure(scope[name]), knot) for knot, name in names]
        _, source = max((extent.depth if too_deep else extent.size, knot) for extent, knot in extents)
        turn.spoiled.append(self)
        self.fail_with(turn, reason, "rendezvous", source)
