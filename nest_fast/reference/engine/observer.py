"""The registers that a log implies, whatever machine wrote it (ruling 19).

An observer runs the same units, but only reads the tape and calls no user's code. Where it would have wound
differently from the machine that wrote the log, it believes the log.
"""

from collections.abc import Iterable
from typing import Any

from ...rules.envelope import KNOT_DEFINED, KNOT_READY
from ..json.values import text_member
from ..log.tape import Row
from .cells import Cell, CellState
from .guard import Cause, seed_cause
from .knots import Knot, LocalKnot, Winding
from .topology import Topology
from .turn import Turn
from .world import WorldClew, WorldKnot


class Owed(Cell):
    """Readiness that a knot has found, and that the log has not yet shown."""

    reason = ""

    def describe(self) -> CellState:
        return "waiting", (), self.reason


class SilentTurn(Turn):
    def emit(self, label: str, cause: Cause, kind: str, payload: dict[str, Any]) -> None:
        """The log holds what was derived."""

    def report(self, knot: LocalKnot, clew: Any, cause: Cause) -> None:
        owed = self.cells.open(self.row.key, ("owed", knot.id), Owed(clew.since))
        owed.since, owed.tally, owed.reason = (
            clew.since,
            owed.tally + 1,
            "condition" if knot.spec.mode == "deterministic" else "grade",
        )


class FollowedKnot(WorldKnot):
    """Its requests, their answers and its readiness are all on the log, so it only follows them."""

    def take(self, turn: Turn) -> bool:
        if self.is_own(turn.row, "inference.request") and (uid := text_member(turn.row.data, "uid")) is not None:
            clew = self.hold_cell(turn)
            clew.in_flight, clew.failed = uid, False
            clew.projections += 1
        return super().take(turn)

    def wind(self, turn: Turn, clew: WorldClew, winding: Winding) -> None:
        pass

    def conclude(self, turn: Turn, clew: WorldClew, on_own_answer: bool) -> None:
        pass


class Observer(Topology):
    world_knot = FollowedKnot

    def refuse_registration(self, error: Exception) -> None:
        pass

    def observe(self, offset: int, row: Row) -> None:
        self.turn.focus(offset, row, seed_cause())
        if row.kind == KNOT_READY and (knot := self.knots.get(row.payload["knotId"])):
            self._note_readiness(knot)
        elif row.kind == KNOT_DEFINED and row.payload["id"] in self.knots:
            self.turn.cells.close_all(("owed", row.payload["id"]))
        self.apply()

    def _note_readiness(self, knot: Knot) -> None:
        if owed := self.turn.cells.find(self.turn.row.key, ("owed", knot.id)):
            owed.tally -= 1
            if not owed.tally:
                self.turn.cells.close(self.turn.row.key, ("owed", knot.id))
        elif clew := knot.find_cell(self.turn):
            knot.reset(self.turn, clew)

    def await_owed(self) -> None:
        """A knot whose readiness the log never showed is still waiting: in its clew, or else in an empty one."""
        for key, held in self.turn.cells.by_key.items():
            for sort, knot_id in list(held):
                if sort == "owed":
                    self.turn.cells.open(key, ("knot", knot_id), held.pop((sort, knot_id))).ready = False


def replayed(rows: Iterable[tuple[int, Row]]) -> Observer:
    observer = Observer(SilentTurn(0), {}, None)
    for offset, row in rows:
        observer.observe(offset, row)
    observer.await_owed()
    return observer
