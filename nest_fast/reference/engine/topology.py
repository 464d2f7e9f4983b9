"""The topology (Volume 02 §5): it registers units from the log, and hands them their tuples."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ...rules import defects
from ...rules.envelope import FACT, KNOT_DEFINED, KNOT_READY
from ...rules.records import EmitSpec, InvalidRecord, parse_descriptor, parse_knot
from ...rules.values import read_exactly
from ..json.values import share
from ..json.wire import spelled
from .descriptors import Descriptor, EmitDescriptor, OperatorBind
from .deterministic import DeterministicKnot
from .dispatch import Routes
from .knots import Knot, PythonKnot
from .semantic import SemanticKnot
from .turn import Turn
from .world import WorldKnot

if TYPE_CHECKING:
    from ...protocol import Integrator, Strategy


class Topology:
    world_knot: type[WorldKnot] = WorldKnot

    def __init__(self, turn: Turn, strategies: Mapping[str, Strategy], integrator: Integrator | None) -> None:
        self.turn = turn
        self.knots: dict[str, Knot] = {}
        self.descriptors: dict[str, Descriptor] = {}  # in order of first registration
        self._subscribers: list[Descriptor] = []  # the same, in order of the latest (ruling 12)
        self.routes = Routes()
        self._strategies = strategies
        self._integrator = integrator

    def apply(self) -> None:
        """Take the tuple in hand."""
        row = self.turn.row
        if row.kind == FACT:
            self._dispatch_fact()
        elif row.kind == KNOT_READY:
            understanding = share(row.payload["understanding"])
            for descriptor in self._subscribers:
                descriptor.execute(self.turn, row.payload["knotId"], understanding)
        else:
            self._register(row.kind == KNOT_DEFINED, row.payload)

    def refuse_registration(self, error: Exception) -> None:
        raise defects.invalid_registration(self.turn.offset, str(error)) from error.__cause__

    def _dispatch_fact(self) -> None:
        self.routes.look_for_fields(self.turn.row.fact_type, self.turn.row.data)
        collected = [knot.take(self.turn) for knot in self.knots.values()]
        if self.turn.row.fact_type == "service.failed" and not any(collected):
            self.turn.cells.add_one(self.turn.row.key, ("uncollected", ""), self.turn.offset)

    def _register(self, is_knot: bool, record: dict[str, Any]) -> None:
        try:
            unit = self._new_knot(record) if is_knot else self._new_descriptor(record)
        except InvalidRecord as error:
            self.refuse_registration(error)
            unit = (Knot if is_knot else Descriptor)(record["id"])
        if unit.id in (self.knots if is_knot else self.descriptors):
            self.turn.cells.close_all(unit.owner)
        if isinstance(unit, Knot):
            self.knots[unit.id] = unit  # in its old place, if it had one (ruling 11)
            return
        if replaced := self.descriptors.get(unit.id):
            unit.intentions = replaced.intentions
            self._subscribers.remove(replaced)
        self.descriptors[unit.id] = unit
        self._subscribers.append(unit)

    def _new_knot(self, record: dict[str, Any]) -> Knot:
        if record["strategy"] in self._strategies:
            try:
                return PythonKnot(record["id"], self._strategies[record["strategy"]], record["config"])
            except Exception as error:
                raise InvalidRecord(f"{type(error).__name__}: {error}") from error
        spec = parse_knot(read_exactly(spelled(record)))
        local_knot = SemanticKnot if spec.mode == "local" else DeterministicKnot
        knot = (self.world_knot if spec.mode == "through_world" else local_knot)(spec.id)
        knot.spec = spec
        for rule in spec.rules:
            self.routes.add_rule(rule)
        if isinstance(knot, SemanticKnot):
            knot.integrator = self._integrator
        return knot

    def _new_descriptor(self, record: dict[str, Any]) -> Descriptor:
        spec: Any = parse_descriptor(read_exactly(spelled(record)))
        descriptor = EmitDescriptor(spec.id) if isinstance(spec, EmitSpec) else OperatorBind(spec.id)
        descriptor.spec = spec
        return descriptor
