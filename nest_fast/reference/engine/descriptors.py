"""Descriptors (Volume 06), which committed readiness wakes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...core_types import OpenState
from ...rules import defects
from ...rules.records import EmitSpec, OperatorSpec, rejection
from ...rules.values import is_number
from ..json.decoder import plain
from ..json.values import member, share
from .knots import KeyFilter, lanes
from .turn import Turn


class EmitDescriptor:
    def __init__(self, spec: EmitSpec) -> None:
        self.spec = spec
        self.label = defects.descriptor_label(spec.id)

    def wake(self, turn: Turn, knot_id: str, understanding: Any) -> None:
        if knot_id == self.spec.knot:
            data = {"triggeredBy": [knot_id], "understanding": understanding}
            turn.derive_fact(self.label, turn.cause, self.spec.writes, data)


class Ledger:
    """What belongs to a descriptor's id, and so outlasts each registration of it (ruling 12)."""

    def __init__(self, bind_id: str) -> None:
        self.id = bind_id
        self.intentions = 0
        self._absorbed: dict[str | None, tuple[int, int]] = {}  # key -> the first offset, how many

    def absorb(self, key: str | None, offset: int) -> None:
        since, times = self._absorbed.get(key, (offset, 0))
        self._absorbed[key] = since, times + 1

    def open_states(self, key: KeyFilter) -> Iterator[OpenState]:
        for lane, (since, times) in lanes(self._absorbed, key):
            yield OpenState("absorbed", self.id, lane, since, (), "", times)


class Rendezvous:
    def __init__(self, since: int, activated: bool) -> None:
        self.since = since
        self.activated = activated
        self.scope: dict[str, Any] = {}
        self.fired = False


class OperatorBind:
    def __init__(self, spec: OperatorSpec, ledger: Ledger) -> None:
        self.spec = spec
        self.label = defects.descriptor_label(spec.id)
        self._ledger = ledger
        self._rendezvous: dict[str | None, Rendezvous] = {}

    @property
    def dormant(self) -> bool:
        return not self._rendezvous

    def wake(self, turn: Turn, knot_id: str, understanding: Any) -> None:
        """Volume 06 §4."""
        spec, key = self.spec, turn.row.key
        demanded_as = next((name for name, knot in spec.demands if knot == knot_id), None)  # ruling 13
        if knot_id != spec.on and demanded_as is None:
            return
        rendezvous = self._rendezvous.setdefault(key, Rendezvous(turn.offset, activated=spec.on is None))
        if rendezvous.fired:
            self._ledger.absorb(key, turn.offset)
            return
        if knot_id == spec.on:
            rendezvous.activated = True
            rendezvous.scope[spec.on_as] = understanding
        if demanded_as is not None:
            rendezvous.scope[demanded_as] = understanding
        if next(self._lacks(rendezvous), None) is None:
            rendezvous.fired = True
            turn.derive_fact(self.label, turn.cause, *self._judge(rendezvous.scope))

    def open_states(self, key: KeyFilter) -> Iterator[OpenState]:
        for lane, rendezvous in lanes(self._rendezvous, key):
            if not rendezvous.fired:
                lacks = tuple(dict.fromkeys(self._lacks(rendezvous)))
                yield OpenState("open_rendezvous", self.spec.id, lane, rendezvous.since, lacks, "", 1)

    def _lacks(self, rendezvous: Rendezvous) -> Iterator[str]:
        if not rendezvous.activated:
            yield self.spec.on_as
        yield from (name for name, _ in self.spec.demands if name not in rendezvous.scope)

    def _judge(self, scope: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """The type and data of the fact that a complete scope leads to."""
        spec = self.spec
        for name, min_grade in spec.gates:
            grade = member(scope.get(name), "grade", ...)
            if not is_number(grade) or grade < min_grade:
                reason = rejection(name, grade if grade is ... else plain(grade), min_grade)
                return "bind.rejected", {"bindId": spec.id, "reason": reason}
        self._ledger.intentions += 1
        uid = f"{spec.id}#{self._ledger.intentions}"
        request = {"bindId": spec.id, "uid": uid, "instruction": spec.instruction, "scope": share(scope)}
        schema = {} if spec.schema is None else {"schema": spec.schema}
        return "service.request", {**request, **schema, "emit": spec.emit}
