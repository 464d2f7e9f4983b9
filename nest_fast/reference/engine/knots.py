"""Knots (Volume 05): what all share, and strategies written in Python."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ...rules import defects
from ...rules.checkpoints import can_save
from ...rules.faults import NEVER
from ...rules.records import TEXT_REDUCERS, KnotSpec, Rule
from ...rules.values import plain_value
from ..checkpoint.codec import Restorer, Saver, require
from ..json.comparing import MISSING, is_null, scalar, set_item
from ..json.decoder import plain
from ..json.values import measure
from ..json.wire import spelled
from ..log.handles import WaveTuple
from .cells import Cell, Key
from .guard import Cause
from .matcher import Misfit, match_clauses, value_in
from .reducers import reduced
from .turn import Turn
from .unit import Unit

if TYPE_CHECKING:
    from ...protocol import KnotExecutor, Strategy


class Winding(NamedTuple):
    """What one rule is about to wind."""

    number: int
    rule: Rule
    value: Any  # what its field holds; but for a reducer of ruling 29, the slot's new value, or MISSING for no change
    identity: Hashable | None  # what `distinct` is to remember


class Clew(Cell):
    """The registers that a bundled knot keeps for one key (Volume 02 §4.3, §4.4)."""

    def __init__(self, spec: KnotSpec, since: int) -> None:
        super().__init__(since)
        self.spec = spec
        self.ready = False  # the last test passed
        self.met: dict[tuple[int, Hashable], None] = {}  # a rule's number, and a value of its `distinct`

    def save(self, saver: Saver) -> None:
        """The registers of the strategy."""

    def restore(self, restorer: Restorer) -> None:
        """The same."""

    def slot_names(self) -> list[str]:
        """A checkpoint has a slot's place in this list."""
        return list(dict.fromkeys(rule.slot for rule in self.spec.rules))


class Knot(Unit):
    """By itself, a knot that takes nothing: what an observer makes of a registration that it cannot follow."""

    spec: KnotSpec  # of a bundled strategy

    def __init__(self, knot_id: str) -> None:
        super().__init__("knot", knot_id)
        self.tallies: Counter[tuple[str, int]] = Counter()  # by what befell a fact, and rule; see RuleCounts

    def take(self, turn: Turn) -> bool:
        """Wind the fact in hand, and test. Returns whether any rule accepted it."""
        return False

    def obey(self, turn: Turn) -> bool:
        """In place of `take`, for a fact on which the log shows a failure. What dropped the clew is not tried again."""
        if not turn.emit_failures(turn.failures.take(self.actor, "clew")):
            return self.take(turn)
        self.drop(turn)
        return True

    def reset(self, turn: Turn, clew: Clew) -> None:
        """What follows readiness."""
        clew.ready, clew.deadline = True, None
        if self.spec.resets:
            turn.cells.close(turn.row.key, self.owner)

    def admit(self, turn: Turn) -> tuple[bool, list[Winding]]:
        """Whether any rule accepts the fact in hand, and what there is to wind.

        Nothing is wound before every rule has been tried, so a type fault leaves the clew as it was.
        """
        accepted, windings = False, []
        try:
            for number, rule in enumerate(self.spec.rules):
                if turn.row.fact_type in rule.fact_types and match_clauses(rule.where, turn.row.data):
                    accepted = True
                    windings += self.prepare(turn, self.find_cell(turn), number)
        except Misfit as misfit:
            turn.fail(self, str(misfit))
            return True, []
        for winding in windings:
            if winding.identity is not None:
                self.hold_cell(turn).met[winding.number, winding.identity] = None
        return accepted, windings

    def prepare(self, turn: Turn, clew: Any, number: int) -> list[Winding]:
        """The winding of a rule that accepts the fact, unless `distinct` passes it over."""
        rule, identity = self.spec.rules[number], None
        if rule.distinct is not None:
            if is_null(found := value_in(turn.row.data, rule.distinct)):
                self.tallies["unidentified", number] += 1
                return []
            identity = set_item(scalar(found))
            if clew is not None and (number, identity) in clew.met:
                return []
        value = value_in(turn.row.data, rule.field)
        self.tallies["wound", number] += 1
        self.tallies["lacking", number] += value is MISSING
        if rule.reducer in TEXT_REDUCERS:
            return [Winding(number, rule, value, identity)]
        if is_null(value):
            return [Winding(number, rule, MISSING, None)]
        held = None if clew is None else clew.slots.get(rule.slot)
        return [Winding(number, rule, reduced(rule, held, value), identity)]

    def save(self, saver: Saver) -> None:
        saver.number(not hasattr(self, "spec"))

    def restore(self, restorer: Restorer) -> None:
        require(restorer.flag() != hasattr(self, "spec"))  # else a strategy has been given or taken away

    def save_cell(self, cell: Clew, saver: Saver) -> None:
        saver.number(cell.since)
        saver.number(cell.ready)
        saver.time(cell.deadline)
        for number in self._with_distinct():
            saver.number(len(met := [identity for rule, identity in cell.met if rule == number]))
            for identity in met:
                saver.blob(identity if isinstance(identity, bytes) else spelled(identity))
        cell.save(saver)

    def restore_cell(self, restorer: Restorer) -> Cell:
        require(hasattr(self, "spec"))
        clew: Any = self.new_cell(restorer.offset())
        clew.ready, clew.deadline = restorer.flag(), restorer.time(NEVER // 2)
        require(clew.deadline is None or self.spec.expiry)
        for number in self._with_distinct():
            for identity in restorer.chain(of_strings=False):
                require(identity is not None)
                clew.met[number, set_item(identity)] = None
        clew.restore(restorer)
        return cast("Cell", clew)

    def _with_distinct(self) -> list[int]:
        return [number for number, rule in enumerate(self.spec.rules) if rule.distinct is not None]


class LocalKnot(Knot):
    """One whose clews reach readiness with no help from the world."""

    def take(self, turn: Turn) -> bool:
        accepted, windings = self.admit(turn)
        if not windings:
            return accepted
        clew = self.hold_cell(turn)
        if self.spec.expiry and clew.since == turn.offset and (time := turn.cells.time_on(turn.row.key)) is not None:
            clew.deadline = time + self.spec.expiry.after_ms
        for winding in windings:
            self.tallies["overwritten", winding.number] += winding.rule.reducer == "latest" and clew.holds(winding.rule)
            clew.wind(winding, turn.row.data)
        try:
            cause = self.test(turn, clew)
        except Misfit as misfit:
            turn.fail(self, str(misfit))
            return True
        if cause is None:
            clew.ready = False
        elif not (self.spec.edge and clew.ready):
            turn.report(self, clew, cause)
            self.reset(turn, clew)
        return True

    def test(self, turn: Turn, clew: Any) -> Cause | None:
        """If the clew is ready, the cause of that."""
        return turn.cause if clew.test() else None


class PythonKnot(Knot):
    """A knot of a strategy that the user wrote (Volume 05 §8)."""

    def __init__(self, knot_id: str, strategy: Strategy, config: Any) -> None:
        super().__init__(knot_id)
        self._strategy = strategy
        self._config = config
        self.clews: dict[Key, Any] = {None: self.new_clew()}  # which probes the config
        self.can_save = can_save(self.clews[None])
        self._batch_size = 0  # before it took the fact in hand

    def take(self, turn: Turn) -> bool:
        if turn.is_failure:
            return False
        fact, accepted, self._batch_size = WaveTuple(turn.row, turn.offset), False, len(turn.batch)
        try:
            if fact.key not in self.clews:
                self.clews[fact.key] = self.new_clew()
            clew = self.clews[fact.key]
            if not clew.matches(fact):
                return False
            accepted = True
            rows = turn.stage(clew.wind(fact))
            if ready := bool(clew.test()):
                understanding = plain_value(clew.understanding(), "$.payload.understanding", 1)
                clew.reset()
        except Exception as error:
            turn.fail(self, defects.raised(error), "clew" if accepted else "nothing", error)
            return accepted
        if ready:
            Knot.drop(self, turn)
        else:
            self.hold_cell(turn)  # which only shows an upgrade that an episode is open
        if rows or ready:
            cause = turn.attribute(self.actor, rows)
            if ready:
                turn.emit_readiness(self, cause._replace(answer_size=measure(understanding).size), understanding)
        return True

    def obey(self, turn: Turn) -> bool:
        return not turn.emit_failures(turn.failures.take(self.actor, "nothing")) and super().obey(turn)

    def drop(self, turn: Turn) -> None:
        self.clews.pop(turn.row.key, None)
        super().drop(turn)

    def refuse(self, turn: Turn, reason: str, too_deep: bool) -> None:
        del turn.batch[self._batch_size :]
        turn.fail(self, reason, "clew")

    def save_cell(self, cell: Cell, saver: Saver) -> None:
        """Its clew is saved apart, since there may be one with no episode open."""

    def restore_cell(self, restorer: Restorer) -> Cell:
        return Cell(0)

    def new_clew(self) -> KnotExecutor:
        return self._strategy(self.id, plain(self._config))
