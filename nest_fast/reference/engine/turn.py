"""What a unit sees while it takes one tuple, and where it puts what it derives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from ...errors import Defect
from ...limits import FREE_ECHOES, MAX_DEPTH, MAX_TUPLE_BYTES
from ...rules import defects
from ...rules.answers import INTENTIONS
from ...rules.defects import Actor
from ...rules.envelope import FACT, KNOT_READY
from ...rules.faults import Failure, Failures
from ...rules.rings import knots_before_rings
from ...rules.vocabulary import KEY_FAILED
from ..ingest.emissions import rows_of
from ..json.decoder import plain
from ..json.values import measure, share
from ..json.wire import spelled
from ..log.tape import Row, Tape
from .cells import Cells
from .guard import Cause, LoopGuard

Batch = list[tuple[Row, Cause]]


class Deriver(Protocol):
    """A unit, as far as a turn knows it."""

    id: str
    actor: Actor
    record: dict[str, Any]

    def drop(self, turn: Turn) -> None: ...
    def refuse(self, turn: Turn, reason: str, too_deep: bool) -> None: ...


def answers(rows: list[Row], cause: Cause) -> Batch:
    return [(row, cause.answered(row.payload_size)) for row in rows]


class Turn:
    admit: Callable[[list[Row]], list[Row]]  # the registrar's

    def __init__(self, loop_limit: int) -> None:
        self.cells = Cells()
        self.guard = LoopGuard(loop_limit)
        self.knots: dict[str, Any] = {}  # the topology's
        self.descriptors: dict[str, Any] = {}
        self.before_rings: set[str] | None = None  # the knots that lead to one, once that is needed
        self.echoes: dict[Actor, tuple[int | None, int]] = {}  # each knot's last origin, and its echoes in a row
        self.faults: list[Defect] = []  # one for each that the log did not already show
        self.failures = Failures(self.faults)
        self.batch: Batch = []
        self.spoiled: list[Deriver] = []  # whose cells on the key in hand are to go, once the unit has returned

    def focus(self, offset: int, row: Row, cause: Cause) -> None:
        self.offset, self.row = offset, row
        self.cause = cause._replace(origin=offset) if cause.origin is None else cause

    def attend(self) -> None:
        """Find out what faults have decided about the tuple in hand."""
        self.is_failure = False  # it is a `nest.failed` fact, which no Python code is handed
        self.is_skipped = self.failures.attend(self.offset)  # dropped with its wave; or set if its key is closed

    def look_ahead(self, tape: Tape) -> None:
        """Before a replay, find the failures that it is to obey: each stands later than its cause."""
        for offset, row in tape.items():
            if row.fact_type == KEY_FAILED and len(row.payload) == 2:
                self.failures.expect(offset, plain(row.data))

    def step(self, cause: Cause, station: Actor, charged: bool = True) -> Cause:
        is_lap = station in cause.path
        cause = self.guard.step(cause, station, self.row.payload_size, charged)
        if station.member == "knotId":
            origin, echoes = self.echoes.get(station, (None, 0))
            echoes = echoes + 1 if origin == cause.origin else 0
            self.echoes[station] = cause.origin, echoes
            # One fact keeps reaching a knot by other branches. A ring that does so could fill memory before any lap.
            is_echo = echoes > FREE_ECHOES and charged and not is_lap
            if is_echo and (self._is_before_ring(station) or echoes > self.guard.widest):
                self.guard.charge(cause.account, cause.path, 1, is_echo=True)
        return cause

    def _is_before_ring(self, knot: Actor) -> bool:
        if self.before_rings is None:
            records = ([plain(unit.record) for unit in units.values()] for units in (self.knots, self.descriptors))
            self.before_rings = knots_before_rings(*records)
        return knot.id in self.before_rings

    def emit_fact(self, unit: Deriver, cause: Cause, fact_type: str, data: dict[str, Any]) -> bool:
        return self.emit(unit, cause, FACT, {"factType": fact_type, "data": data})

    def emit_readiness(self, knot: Deriver, cause: Cause, understanding: Any) -> bool:
        return self.emit(knot, cause, KNOT_READY, {"knotId": knot.id, "understanding": share(understanding)})

    def emit(self, unit: Deriver, cause: Cause, kind: str, payload: dict[str, Any], at: int | None = None) -> bool:
        """Add to the batch, on the key of the tuple in hand. Returns False, after a fault, if it is past a limit."""
        size, depth = measure(payload)
        if depth > MAX_DEPTH or not self._is_small_enough(size):
            ring = () if cause.account.was_echo else cause.account.stations
            unit.refuse(self, defects.oversized(depth > MAX_DEPTH, ring), depth > MAX_DEPTH)
            return False
        row = Row(kind, self.row.key, payload, size)
        if row.fact_type in INTENTIONS and at is None:
            at = self.cells.time_on(row.key)  # for its answer, also after a resume
        self.batch.append((row if at is None else row.stamped(at), cause))
        return True

    def _is_small_enough(self, payload_size: int) -> bool:
        return len(spelled(self.row.key)) + payload_size <= MAX_TUPLE_BYTES

    def report(self, knot: Deriver, clew: Any, cause: Cause) -> None:
        """Derive the readiness of a clew."""
        self.emit_readiness(knot, self.step(cause, knot.actor), clew.understanding())

    def fail(self, unit: Deriver, reason: str, dropped: str = "nothing", error: BaseException | None = None) -> None:
        """Commit `nest.failed` for a unit that cannot handle the tuple in hand. By default its clew is kept."""
        if dropped == "clew":
            self.spoiled.append(unit)
        self.fail_as(unit.actor, reason, dropped, error, {})

    def fail_as(self, actor: Actor, reason: str, dropped: str, error: BaseException | None, more: Failure) -> None:
        if failure := self.failures.report(actor, self.row.key, self.offset, reason, dropped, error, more):
            self.emit_failures([failure])

    def emit_failures(self, failures: list[Failure]) -> int:
        for failure in failures:
            payload = {"factType": KEY_FAILED, "data": failure}
            size = measure(payload).size
            key = self.row.key if self._is_small_enough(size) else None  # a key may be nearly as large as a tuple
            self.batch.append((Row(FACT, key, payload, size), self.cause))
        return len(failures)

    def stage(self, emissions: Any) -> list[Row]:
        """Check what Python code returned."""
        return [] if emissions is None else self.admit(rows_of(emissions))

    def attribute(self, station: Actor, rows: list[Row]) -> Cause:
        """Add what Python code returned to the batch, with its station as their cause."""
        cause = self.step(self.cause.through_world(), station)
        self.batch += answers(rows, cause)
        return cause
