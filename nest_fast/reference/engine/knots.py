"""Knots (Volume 05): what all share, and strategies written in Python."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...rules.records import Clause, KnotSpec, Rule
from ...rules.values import plain_value
from ..ingest.emissions import checked_rows
from ..json.decoder import plain
from ..json.values import measure, member
from ..log.handles import WaveTuple
from ..log.tape import Row
from .cells import Cell, Key
from .guard import Cause
from .turn import Turn
from .unit import Unit

if TYPE_CHECKING:
    from ...protocol import KnotExecutor, Strategy

MISSING = object()


def accepting_rules(spec: KnotSpec, fact: Row) -> list[Rule]:
    fact_type = fact.fact_type
    return [
        rule
        for rule in spec.rules
        if rule.fact_type == fact_type and all(_holds(clause, fact.data) for clause in rule.where)
    ]


def _holds(clause: Clause, data: dict[str, Any]) -> bool:
    """Ruling 5."""
    found = member(data, clause.field, MISSING)
    comparable = type(found) not in (dict, list) and (type(found) is bool) == (type(clause.value) is bool)
    return (comparable and found == clause.value) == clause.equals


class Clew(Cell):
    """The registers that a bundled knot keeps for one key (Volume 02 §4.3, §4.4)."""

    def __init__(self, spec: KnotSpec, since: int) -> None:
        super().__init__(since)
        self.spec = spec
        self.ready = False  # the last test passed


class Knot(Unit):
    """By itself, a knot that takes nothing: what an observer makes of a registration that it cannot follow."""

    spec: KnotSpec  # of a bundled strategy

    def __init__(self, knot_id: str) -> None:
        super().__init__("knot", knot_id)

    def take(self, turn: Turn) -> bool:
        """Wind the fact in hand, and test. Returns whether any rule accepted it."""
        return False

    def reset(self, turn: Turn, clew: Clew) -> None:
        """What follows readiness."""
        clew.ready = True
        if self.spec.resets:
            turn.cells.close(turn.row.key, self.owner)


class LocalKnot(Knot):
    """One whose clews reach readiness with no help from the world."""

    def take(self, turn: Turn) -> bool:
        rules = accepting_rules(self.spec, turn.row)
        if not rules:
            return False
        clew = self.hold_cell(turn)
        for rule in rules:
            clew.wind(rule, turn.row.data)
        clew.ready = False
        if cause := self.test(turn, clew):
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
        self._clews: dict[Key, KnotExecutor] = {None: self._new_clew()}  # which probes the config

    def take(self, turn: Turn) -> bool:
        fact = WaveTuple(turn.row, turn.offset)
        with turn.calling(self.label):
            if fact.key not in self._clews:
                self._clews[fact.key] = self._new_clew()
            clew = self._clews[fact.key]
            if not clew.matches(fact):
                return False
            emissions = clew.wind(fact)
            rows = [] if emissions is None else checked_rows(emissions)
            if ready := bool(clew.test()):
                understanding = plain_value(clew.understanding(), "$.payload.understanding", 1)
                clew.reset()
        if rows or ready:
            cause = turn.attribute(self.label, rows)
            if ready:
                turn.emit_readiness(self.label, cause.answered(measure(understanding).size), self.id, understanding)
        return True

    def _new_clew(self) -> KnotExecutor:
        return self._strategy(self.id, plain(self._config))
