"""The topology (Volume 02 §5): it registers units from the log, and hands them their tuples."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from ...rules import defects
from ...rules.envelope import FACT, KNOT_DEFINED, REGISTRATIONS
from ...rules.faults import FAILED, is_failure, unit_of
from ...rules.records import EmitSpec, InvalidRecord, KnotSpec
from ..json.decoder import plain
from ..json.values import share
from ..log.tape import Tape
from .deadlines import Deadlines
from .descriptors import Descriptor, EmitDescriptor, OperatorBind
from .deterministic import DeterministicKnot
from .dispatch import Routes
from .knots import Knot, PythonKnot
from .registrar import Built, Registrar
from .semantic import SemanticKnot
from .turn import Turn
from .world import WorldKnot

if TYPE_CHECKING:
    from ...protocol import Integrator, Strategy


class Topology:
    world_knot: type[WorldKnot] = WorldKnot

    def __init__(
        self, tape: Tape, turn: Turn, strategies: Mapping[str, Strategy], integrator: Integrator | None
    ) -> None:
        self.tape, self.turn = tape, turn
        self.registrar = Registrar(strategies)
        turn.admit = self.registrar.admit
        self.knots: dict[str, Knot] = turn.knots
        self.descriptors: dict[str, Descriptor] = turn.descriptors  # in order of first registration
        self._subscribers: list[Descriptor] = []  # the same, in order of the latest (ruling 12)
        self.routes = Routes()
        self.deadlines = Deadlines(turn)
        self.refused: set[str] = set()  # the knots whose registration failed
        self._integrator = integrator

    def apply(self) -> None:
        """Take the tuple in hand."""
        row = self.turn.row
        if row.kind in REGISTRATIONS:
            self._register()
        elif (row.fact_type == FAILED and not self._take_failure()) or self.turn.is_skipped:
            return
        elif row.kind == FACT:
            self._dispatch_fact()
        else:
            self._dispatch_readiness()

    def _take_failure(self) -> bool:
        """Returns whether knots may collect it. If they could collect all, failures might never end."""
        turn, failure = self.turn, plain(self.turn.row.data)
        if len(turn.row.payload) > 2 or not is_failure(failure, turn.offset):
            return True
        turn.is_failure = True
        self.remark("failed", unit_of(failure), failure["dropped"])
        if failure["dropped"] == "wave":
            turn.is_skipped = True
        return bool(failure["offset"] < self.tape.base or self.tape.row(failure["offset"]).fact_type != FAILED)

    def remark(self, state: str, unit_id: str, reason: str) -> None:
        """Add one to a tally on the key in hand."""
        self.turn.cells.add_one(self.turn.row.key, (state, unit_id, reason), self.turn.offset)

    def _drop_spoiled(self) -> None:
        while self.turn.spoiled:
            self.turn.spoiled.pop().drop(self.turn)

    def _dispatch_fact(self) -> None:
        if not self.deadlines.take():
            return
        turn, collected = self.turn, False
        self.routes.look_for_fields(turn.row.fact_type, turn.row.data)
        for knot in self.knots.values():
            collected |= knot.obey(turn) if turn.failures.due else knot.take(turn)
            self._drop_spoiled()
        if turn.row.fact_type == "service.failed" and not collected:
            turn.cells.add_one(turn.row.key, ("uncollected", ""), turn.offset)

    def _dispatch_readiness(self) -> None:
        knot_id, understanding = self.turn.row.payload["knotId"], share(self.turn.row.payload["understanding"])
        for descriptor in self._subscribers:
            descriptor.execute(self.turn, knot_id, understanding)
            self._drop_spoiled()

    def _register(self) -> None:
        turn, is_knot = self.turn, self.turn.row.kind == KNOT_DEFINED
        actor = (defects.knot if is_knot else defects.descriptor)(turn.row.payload["id"])
        if turn.emit_failures(turn.failures.take(actor, "registration")):
            return
        try:
            built = self.registrar.take(turn.row)
        except InvalidRecord as error:
            self.refuse_registration(actor, error)
        else:
            self.install(self._new_unit(built))

    def refuse_registration(self, actor: defects.Actor, error: Exception) -> None:
        """Only a log of an earlier version can hold one that is invalid."""
        if actor.member == "knotId":
            self.refused.add(str(actor.id))
        self.turn.fail_as(actor, f"invalid registration: {error}", "registration", error.__cause__, {})

    def install(self, unit: Knot | Descriptor) -> None:
        """Give a unit its place. A knot's is that of any it replaces (ruling 11); a descriptor goes last."""
        unit.record, self.turn.before_rings = self.turn.row.payload, None
        self.turn.echoes.pop(unit.actor, None)
        if unit.id in (self.knots if isinstance(unit, Knot) else self.descriptors):
            self.turn.cells.close_all(unit.owner)
        if isinstance(unit, Knot):
            self.knots[unit.id] = unit
            return
        if replaced := self.descriptors.get(unit.id):
            unit.intentions = replaced.intentions
            self._subscribers.remove(replaced)
        self.descriptors[unit.id] = unit
        self._subscribers.append(unit)

    def _new_unit(self, built: Built) -> Knot | Descriptor:
        unit: Any
        if isinstance(built, PythonKnot):
            return built
        if isinstance(built, KnotSpec):
            local_knot = SemanticKnot if built.mode == "local" else DeterministicKnot
            unit = (self.world_knot if built.mode == "through_world" else local_knot)(built.id)
            for rule in built.rules:
                self.routes.add_rule(rule)
            if built.expiry:
                self.deadlines.afters.append(built.expiry.after_ms)
        else:
            unit = (EmitDescriptor if isinstance(built, EmitSpec) else OperatorBind)(built.id)
        unit.spec = built
        if isinstance(unit, SemanticKnot):
            unit.integrator = self._integrator
        return cast("Knot | Descriptor", unit)
