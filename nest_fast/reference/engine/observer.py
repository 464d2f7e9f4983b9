"""The registers that a log implies, whatever machine wrote it (ruling 19).

An observer runs the same units, but only reads the tape and calls no user's code. Where it would have wound
differently from the machine that wrote the log, it believes the log.
"""

from typing import Any

from ...rules.defects import Actor
from ...rules.envelope import KNOT_DEFINED, KNOT_READY
from ...rules.faults import unit_of
from ...rules.upgrades import UPGRADE
from ..json.values import text_member
from ..log.tape import Row, Tape
from .cells import Cell, CellState
from .census import Census
from .descriptors import Descriptor
from .guard import Cause, seed_cause
from .knots import Knot, Winding
from .topology import Topology
from .turn import Turn
from .world import WorldClew, WorldKnot


class Owed(Cell):
    """Readiness that a knot has found, and that the log has not yet shown."""

    reason = ""

    def describe(self) -> CellState:
        return "waiting", (), self.reason


class SilentTurn(Turn):
    def report(self, knot: Any, clew: Any, cause: Cause) -> None:
        owed = self.cells.open(self.row.key, ("owed", knot.id), Owed(clew.since))
        owed.unit = knot
        owed.since, owed.tally, owed.reason = (
            clew.since,
            owed.tally + 1,
            "condition" if knot.spec.mode == "deterministic" else "grade",
        )


class FollowedKnot(WorldKnot):
    """Its requests, their answers and its readiness are all on the log, so it only follows them."""

    def take(self, turn: Turn) -> bool:
        self.note_request(turn)
        return super().take(turn)

    def note_request(self, turn: Turn) -> None:
        if self.is_own(turn.row, "inference.request") and (uid := text_member(turn.row.data, "uid")) is not None:
            clew = self.hold_cell(turn)
            clew.retries += clew.failed
            clew.in_flight, clew.failed = uid, False
            clew.projections += 1

    def wind(self, turn: Turn, clew: WorldClew, winding: Winding) -> None:
        pass

    def retry(self, turn: Turn, clew: WorldClew) -> None:
        pass

    def conclude(self, turn: Turn, clew: WorldClew, on_own_answer: bool) -> None:
        pass


class Observer(Topology):
    world_knot = FollowedKnot

    def __init__(self, tape: Tape) -> None:
        super().__init__(tape, SilentTurn(0), {}, None)
        self.turn.look_ahead(tape)

    def refuse_registration(self, actor: Actor, error: Exception) -> None:
        """It may be of a strategy in Python, so it does replace any earlier unit."""
        self.install((Knot if actor.member == "knotId" else Descriptor)(str(actor.id)))

    def install(self, unit: Knot | Descriptor) -> None:
        if self.turn.row.kind == KNOT_DEFINED and unit.id in self.knots and UPGRADE not in self.turn.row.payload:
            self.turn.cells.close_all(("owed", unit.id))
        super().install(unit)

    def is_from_a_knot(self) -> bool:
        return self.turn.row.payload["knotId"] in self.knots

    def observe(self, offset: int, row: Row) -> None:
        self.turn.focus(offset, row, seed_cause())
        self.turn.attend()
        if row.kind == KNOT_READY and (knot := self.knots.get(row.payload["knotId"])):
            self._note_readiness(knot.holder(self.turn))
        for latest in self.knots.values() if self.turn.is_skipped else ():
            if isinstance(knot := latest.holder(self.turn), FollowedKnot) and not knot.is_removed:
                knot.note_request(self.turn)
        self.apply()
        for fault in self.turn.faults:  # the log was cut or stopped before it could show them
            failure: Any = fault.failure
            self.remark("failed", unit_of(failure), failure["dropped"])
        self.turn.faults.clear()
        self.turn.batch.clear()  # the log holds what was derived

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
            for sort, knot_id, *_ in list(held):
                if sort == "owed":
                    self.turn.cells.open(key, ("knot", knot_id), held.pop((sort, knot_id))).ready = False


def replayed(tape: Tape) -> Observer:
    rows, observer = tape.items(), Observer(tape)
    observer.census = Census(tape)
    start = tape.stand_in(observer) if tape.stand_in else 0
    for offset, row in rows:
        if offset >= start:
            observer.observe(offset, row)
    observer.finish_closing()
    observer.await_owed()
    return observer
