"""What a unit sees while it takes one tuple, and where it puts what it derives."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ...limits import MAX_DEPTH, MAX_TUPLE_BYTES
from ...rules import defects
from ...rules.envelope import FACT, KNOT_READY
from ..json.values import measure, share
from ..json.wire import spelled
from ..log.tape import Row
from .cells import Cells
from .guard import Cause, LoopGuard

if TYPE_CHECKING:
    from .knots import LocalKnot

Batch = list[tuple[Row, Cause]]


def answers(rows: list[Row], cause: Cause) -> Batch:
    return [(row, cause.answered(row.payload_size)) for row in rows]


class Turn:
    def __init__(self, loop_limit: int) -> None:
        self.cells = Cells()
        self.guard = LoopGuard(loop_limit)

    def focus(self, offset: int, row: Row, cause: Cause) -> None:
        self.offset, self.row, self.cause = offset, row, cause
        self.batch: Batch = []

    def step(self, cause: Cause, label: str, charged: bool = True) -> Cause:
        return self.guard.step(cause, label, self.row.payload_size, charged)

    def attribute(self, label: str, rows: list[Row]) -> Cause:
        """Add what Python code returned to the batch, with its station as their cause."""
        cause = self.step(self.cause.through_world(), label)
        self.batch += answers(rows, cause)
        return cause

    def emit_fact(self, label: str, cause: Cause, fact_type: str, data: dict[str, Any]) -> None:
        self.emit(label, cause, FACT, {"factType": fact_type, "data": data})

    def emit_readiness(self, label: str, cause: Cause, knot_id: str, understanding: Any) -> None:
        self.emit(label, cause, KNOT_READY, {"knotId": knot_id, "understanding": share(understanding)})

    def emit(self, label: str, cause: Cause, kind: str, payload: dict[str, Any]) -> None:
        """Add a tuple on this turn's key to the batch, unless it could not be read back."""
        size, depth = measure(payload)
        if depth > MAX_DEPTH or len(spelled(self.row.key)) + size > MAX_TUPLE_BYTES:
            raise defects.oversized(label, self.offset, depth > MAX_DEPTH, cause.account.cycle)
        self.batch.append((Row(kind, self.row.key, payload, size), cause))

    def fail(self, unit: Any, reason: str) -> None:
        self.emit_fact(unit.label, self.cause, "nest.failed", {"reason": reason})

    def report(self, knot: LocalKnot, clew: Any, cause: Cause) -> None:
        """Derive the readiness of a clew."""
        self.emit_readiness(knot.label, self.step(cause, knot.label), knot.id, clew.understanding())

    @contextmanager
    def calling(self, label: str) -> Iterator[None]:
        """Around a user's code, whose failure is a defect."""
        try:
            yield
        except Exception as error:
            raise defects.callback_failed(label, self.offset, error) from error
