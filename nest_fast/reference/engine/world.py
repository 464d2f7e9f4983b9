"""The semantic strategy, winding through the world (Volume 05 §5.2)."""

from typing import Any

from ...rules.faults import NEVER
from ...rules.records import KnotSpec
from ...rules.values import is_number
from ..checkpoint.codec import Restorer, Saver, require
from ..json.comparing import MISSING
from ..json.values import member, share, text_member
from ..log.tape import Row
from .cells import CellState
from .guard import Cause
from .knots import Clew, Knot, Winding
from .semantic import delta, meets_threshold
from .turn import Turn


class WorldClew(Clew):
    def __init__(self, spec: KnotSpec, since: int) -> None:
        super().__init__(spec, since)
        self.state: Any = ""
        self.grade: int | float = 0
        self.queue: list[str] = []
        self.queue_cause: Cause | None = None  # of the delta that was queued last; None after a resume
        self.in_flight: str | None = None
        self.sent: list[str] = []  # the deltas of the last request
        self.failed = False
        self.projections = 0
        self.retries = 0  # among the projections; they spend no budget

    @property
    def budget_spent(self) -> bool:
        return self.spec.budget is not None and self.projections - self.retries >= self.spec.budget

    def awaits(self, answer: Row) -> bool:
        return self.in_flight is not None and text_member(answer.data, "uid") == self.in_flight

    def test(self) -> bool:
        return self.in_flight is None and meets_threshold(self.spec, self.grade)  # ruling 8

    def describe(self) -> CellState | None:
        if self.failed:
            return "stalled", (), "failed"
        if self.in_flight is not None:
            return "waiting", (), "in_flight"
        if self.test():
            return None
        return ("stalled", (), "budget") if self.budget_spent else ("waiting", (), "grade")

    def save(self, saver: Saver) -> None:
        saver.value(self.state)
        saver.value(self.grade)
        saver.chain(self.queue)
        saver.number(self.projections)
        saver.number(self.retries)
        saver.value(MISSING if self.in_flight is None else self.in_flight)
        if self.in_flight is not None:
            saver.chain(self.sent)
            saver.number(self.failed)

    def restore(self, restorer: Restorer) -> None:
        self.state, self.grade, self.queue = restorer.string(), restorer.value(), restorer.chain(of_strings=True)
        require(is_number(self.grade))
        self.projections = restorer.number(NEVER // 2)
        self.retries = restorer.number(self.projections)
        if (in_flight := restorer.value()) is not MISSING:
            self.in_flight, self.sent, self.failed = in_flight, restorer.chain(of_strings=True), restorer.flag()
            require(type(in_flight) is str and self.sent)


class WorldKnot(Knot):
    def new_cell(self, since: int) -> WorldClew:
        return WorldClew(self.spec, since)

    def take(self, turn: Turn) -> bool:
        row, clew = turn.row, self.find_cell(turn)
        if self.is_own(row, "inference.response"):  # an answer only, whatever the rules say (ruling 9)
            self.take_response(turn, clew or self.new_cell(turn.offset))
            return False
        if self.is_own(row, "inference.failed") and clew and clew.awaits(row):
            clew.failed = True
        accepted, windings = self.admit(turn)
        for winding in windings:
            self.wind(turn, self.hold_cell(turn), winding)
        if windings:
            self.conclude(turn, self.hold_cell(turn), on_own_answer=False)
        return accepted

    def is_own(self, row: Row, fact_type: str) -> bool:
        return row.fact_type == fact_type and text_member(row.data, "knotId") == self.id

    def wind(self, turn: Turn, clew: WorldClew, winding: Winding) -> None:
        clew.queue.append(delta(self.spec, winding, turn.row.data))
        clew.queue_cause = turn.cause

    def take_response(self, turn: Turn, clew: WorldClew) -> None:
        """A stale uid changes nothing, but the clew is tested (ruling 7)."""
        grade = member(turn.row.data, "grade")
        if awaited := clew.awaits(turn.row) and is_number(grade):
            clew.state, clew.grade = share(turn.row.data.get("state")), grade
            clew.in_flight, clew.failed, clew.ready = None, False, False
        self.conclude(turn, clew, awaited)

    def project(self, turn: Turn, clew: WorldClew) -> None:
        clew.sent, clew.queue = clew.queue, []
        # A budget bounds the projections of an episode, so only its first can be a lap that counts.
        charged = self.spec.budget is None or clew.projections == 0
        self.request(turn, clew, turn.step(clew.queue_cause or turn.cause, self.actor, charged))

    def retry(self, turn: Turn, clew: WorldClew) -> None:
        """Ask again what failed. Deltas that have come since wait for the answer, as they would have."""
        clew.failed = False
        clew.retries += 1
        self.request(turn, clew, turn.step(turn.cause, self.actor))

    def request(self, turn: Turn, clew: WorldClew, cause: Cause) -> None:
        clew.projections += 1
        clew.in_flight = f"{self.id}#{clew.projections}"
        data = {"knotId": self.id, "uid": clew.in_flight, "questions": self.spec.questions, "state": clew.state}
        data |= {"deltas": clew.sent} | ({} if self.spec.lane is None else {"lane": self.spec.lane})
        turn.emit_fact(self, cause, "inference.request", data)

    def conclude(self, turn: Turn, clew: WorldClew, on_own_answer: bool) -> None:
        """Project what is queued if that may be, and test."""
        if clew.in_flight is None and clew.queue and not clew.budget_spent:
            self.project(turn, clew)
        elif clew.test() and not (self.spec.edge and clew.ready):
            # An answer descends from the projection, which has taken this knot's step already.
            cause = turn.cause if on_own_answer else turn.step(turn.cause, self.actor)
            turn.emit_readiness(self, cause, {"state": clew.state, "grade": clew.grade})
            self.reset(turn, clew)

    def may_rest(self, cell: WorldClew) -> bool:
        return super().may_rest(cell) and not cell.queue
