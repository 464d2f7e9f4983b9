"""The topology (Volume 02 §5): it registers units, and hands them facts and readiness in that order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ...rules import defects
from ...rules.envelope import DESCRIPTOR_DEFINED, KNOT_DEFINED, KNOT_READY
from ...rules.records import EmitSpec, InvalidRecord, parse_descriptor, parse_knot
from ..json.values import share, text_member
from ..log.tape import Row
from .descriptors import EmitDescriptor, Ledger, OperatorBind
from .knots import Knot, LocalKnot, PythonKnot, WorldKnot
from .turn import Turn

if TYPE_CHECKING:
    from ...protocol import Integrator, Strategy


class Topology:
    def __init__(self, strategies: Mapping[str, Strategy], integrator: Integrator | None) -> None:
        self.knots: dict[str, Knot] = {}
        self.descriptors: dict[str, EmitDescriptor | OperatorBind] = {}
        self.ledgers: dict[str, Ledger] = {}
        self.uncollected: Counter[str | None] = Counter()  # `service.failed` facts, by key
        self._strategies = strategies
        self._integrator = integrator

    def apply(self, turn: Turn) -> None:
        row = turn.row
        try:
            if row.kind == KNOT_DEFINED:
                self.knots[row.payload["id"]] = self._new_knot(turn)  # in its old place, if it had one (ruling 11)
            elif row.kind == DESCRIPTOR_DEFINED:
                self._register_descriptor(row)
            elif row.kind == KNOT_READY:
                self._wake_descriptors(turn)
            else:
                self._offer_fact(turn)
        except InvalidRecord as error:
            raise defects.invalid_registration(turn.offset, str(error)) from None

    def looks_derived(self, row: Row) -> bool:
        """Whether a tuple speaks for a registered unit, in a way that only the unit should."""
        if row.kind == KNOT_READY:
            return row.payload["knotId"] in self.knots
        if row.fact_type == "inference.request":
            knot_id = text_member(row.data, "knotId")
            return knot_id is not None and isinstance(self.knots.get(knot_id), WorldKnot)
        if row.fact_type in ("service.request", "bind.rejected"):
            bind_id = text_member(row.data, "bindId")
            return bind_id is not None and isinstance(self.descriptors.get(bind_id), OperatorBind)
        return False

    def _new_knot(self, turn: Turn) -> Knot:
        record = turn.row.payload
        if record["strategy"] in self._strategies:
            try:
                return PythonKnot(record["id"], self._strategies[record["strategy"]], record["config"])
            except Exception as error:
                raise defects.invalid_registration(turn.offset, f"{type(error).__name__}: {error}") from error
        spec = parse_knot(record)
        return WorldKnot(spec) if spec.mode == "through_world" else LocalKnot(spec, self._integrator)

    def _register_descriptor(self, row: Row) -> None:
        bind_id = row.payload["id"]
        self.descriptors.pop(bind_id, None)  # so that the new one goes last (ruling 12)
        spec = parse_descriptor(row.payload)
        ledger = self.ledgers.setdefault(bind_id, Ledger(bind_id))
        self.descriptors[bind_id] = EmitDescriptor(spec) if isinstance(spec, EmitSpec) else OperatorBind(spec, ledger)

    def _wake_descriptors(self, turn: Turn) -> None:
        knot_id, understanding = turn.row.payload["knotId"], share(turn.row.payload["understanding"])
        for descriptor in self.descriptors.values():
            descriptor.wake(turn, knot_id, understanding)

    def _offer_fact(self, turn: Turn) -> None:
        collected = [knot.take(turn) for knot in self.knots.values()]
        if turn.row.fact_type == "service.failed" and not any(collected):
            self.uncollected[turn.row.key] += 1
