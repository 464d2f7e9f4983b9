"""Bind descriptors (Volume 06), which committed readiness wakes: what all share, and those that emit."""

from __future__ import annotations

from typing import Any

from ...rules.records import EmitSpec
from ..checkpoint.codec import Restorer, Saver
from .knots import LocalKnot
from .turn import Turn
from .unit import Unit


class Descriptor(Unit):
    """By itself, one that nothing wakes: what an observer makes of a registration that it cannot follow."""

    def __init__(self, descriptor_id: str) -> None:
        super().__init__("descriptor", descriptor_id)
        self.intentions = 0  # carried on by whatever replaces it (ruling 12)
        self.woken = False  # of a bind; an upgrade carries it on

    def in_charge(self, turn: Turn, knot_id: str) -> Descriptor:
        """The definition that is to act on the readiness in hand."""
        cell = turn.cells.find(turn.row.key, self.owner)
        return cell.unit if cell and not cell.unit.is_removed and cell.is_open() else self

    def execute(self, turn: Turn, knot_id: str, understanding: Any) -> None:
        """Act on the readiness in hand."""

    def fail_with(self, turn: Turn, reason: str, dropped: str, source: str) -> None:
        """`source` is the knot whose readiness was too much. If it never resets, each later one would be too."""
        knot, more = turn.knots[source].holder(turn) if source in turn.knots else None, {}
        if isinstance(knot, LocalKnot) and not knot.spec.resets and knot.find_cell(turn):
            turn.spoiled.append(knot)
            more["clewOf"] = source
        turn.fail_as(self.actor, reason, dropped, None, more)

    def save(self, saver: Saver) -> None:
        saver.number(self.intentions)
        saver.number(self.woken)

    def restore(self, restorer: Restorer) -> None:
        self.intentions, self.woken = restorer.number(), restorer.flag()


class EmitDescriptor(Descriptor):
    spec: EmitSpec

    def execute(self, turn: Turn, knot_id: str, understanding: Any) -> None:
        if knot_id == self.spec.knot:
            data = {"triggeredBy": [knot_id], "understanding": understanding}
            turn.emit_fact(self, turn.cause, self.spec.writes, data)

    def refuse(self, turn: Turn, reason: str, too_deep: bool) -> None:
        self.fail_with(turn, reason, "publication", self.spec.knot)
