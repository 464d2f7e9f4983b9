"""Carrying a log on: telling its seeds from its derived tuples, and checking those against the machine."""

from collections import deque

from ...rules import defects
from ...rules.envelope import KNOT_READY, check_protocol
from ...rules.values import Refusal
from ..json.values import text_member
from ..json.wire import spelled
from ..log.tape import Row
from .binds import OperatorBind
from .guard import Cause, seed_cause
from .topology import Topology
from .world import WorldKnot


class History:
    def __init__(self, topology: Topology) -> None:
        self.owed: deque[tuple[Row, Cause]] = deque()  # derived, but not yet seen on the log
        self.asked: dict[int | None, Cause] = {}  # the open intentions, whose answers carry their waves on
        self._topology = topology
        self._deriving = False  # this run's seeds, which come before all that it derives, are over

    def check(self, offset: int, row: Row, answers: int | None) -> Cause:
        """The cause of the next tuple, which `answers` the intention at that offset, if any."""
        cause = self.asked.pop(answers).answered(row.payload_size) if answers in self.asked else seed_cause()
        found, derived = spelled(row.envelope()), spelled(self.owed[0][0].envelope()) if self.owed else None
        if found == derived:
            _, cause = self.owed.popleft()
        elif (self._deriving and self.owed) or self._looks_derived(row) or not self._is_emittable(row):
            raise defects.not_reproduced(offset, found, derived, self._topology.turn.faults)
        self._deriving = found == derived
        return cause

    def _is_emittable(self, row: Row) -> bool:
        """A file may hold what no engine would take."""
        try:
            check_protocol(row.envelope())
        except Refusal:
            return False
        return True

    def _looks_derived(self, row: Row) -> bool:
        """Whether it speaks for a registered unit, as only that unit should."""
        knots, descriptors = self._topology.knots, self._topology.descriptors
        if row.fact_type == "inference.request":
            knot_id = text_member(row.data, "knotId")
            return knot_id is not None and isinstance(knots.get(knot_id), WorldKnot)
        if row.fact_type in ("service.request", "bind.rejected"):
            bind_id = text_member(row.data, "bindId")
            return bind_id is not None and isinstance(descriptors.get(bind_id), OperatorBind)
        refused = self._topology.refused  # the log goes on with a knot whose strategy was not given
        return row.kind == KNOT_READY and (row.payload["knotId"] in knots or row.payload["knotId"] in refused)
