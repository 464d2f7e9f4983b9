"""Operator binds (Volume 06 §4), which fire once, every time, or until an attempt succeeds (ruling 31)."""

from typing import Any, cast

from ...rules.failures import RETRY
from ...rules.records import OperatorSpec, rejection
from ...rules.values import is_number
from ..checkpoint.codec import Restorer, Saver, require
from ..json.comparing import MISSING
from ..json.decoder import plain
from ..json.values import measure, member, share, text_member
from .cells import Cell, CellState, Key
from .descriptors import Descriptor
from .setbacks import Setback, list_setbacks, remove_setback
from .turn import Turn


class Rendezvous(Cell):
    def __init__(self, spec: OperatorSpec, since: int) -> None:
        super().__init__(since)
        self.spec = spec
        self.activated = spec.on is None
        self.scope: dict[str, Any] = {}
        self.fired = False  # the bind is done with this key
        self.repeating = False  # it has fired, and keeps its scope to fire again
        self.attempting = False  # it awaits the outcome of an attempt
        self.uid: str | None = None  # of that attempt, unless a gate rejected it
        self.waiting = 0  # readiness that came meanwhile
        self.waiting_since = 0  # the offset of the first

    def lacks(self) -> tuple[str, ...]:
        demanded = [name for name, _ in self.spec.demands if name not in self.scope]
        return tuple(dict.fromkeys(demanded if self.activated else [self.spec.on_as, *demanded]))

    def is_open(self) -> bool:
        """It is gathering, or has yet to succeed."""
        return not (self.fired or (self.repeating and self.spec.fires == "every"))

    def describe(self) -> CellState | None:
        return None if self.fired or self.repeating else ("open_rendezvous", self.lacks(), "")


class OperatorBind(Descriptor):
    spec: OperatorSpec

    def new_cell(self, since: int) -> Rendezvous:
        return Rendezvous(self.spec, since)

    def in_charge(self, turn: Turn, knot_id: str) -> Descriptor:
        earlier = turn.cells.find(turn.row.key, self.owner)
        if not earlier or earlier.unit is self or (earlier.is_open() and not earlier.unit.is_removed):
            return super().in_charge(turn, knot_id)
        if not (self.is_woken_by(knot_id) or (not earlier.unit.is_removed and earlier.unit.is_woken_by(knot_id))):
            return self
        return self if self.inherit(turn, earlier) else cast("Descriptor", earlier.unit)

    def is_woken_by(self, knot_id: str) -> bool:
        return knot_id == self.spec.on or knot_id in _demanded(self.spec)

    def inherit(self, turn: Turn, earlier: Rendezvous) -> bool:
        """Take over a key on which an earlier definition has fired, unless its scope lacks what this one demands."""
        if earlier.fired or earlier.unit.is_removed or self.spec.fires != "every":
            self.hold_cell(turn).fired = True
            return True
        sources = {earlier.spec.on: earlier.spec.on_as} | _demanded(earlier.spec)
        if any(sources.get(knot) not in earlier.scope for knot in _demanded(self.spec)):
            return False
        rendezvous = self.hold_cell(turn)
        rendezvous.scope = {name: earlier.scope[sources[knot]] for knot, name in _demanded(self.spec).items()}
        rendezvous.repeating = True
        return True

    def execute(self, turn: Turn, knot_id: str, understanding: Any) -> None:
        demanded_as = _demanded(self.spec).get(knot_id)
        if knot_id != self.spec.on and demanded_as is None:
            return
        rendezvous = self.hold_cell(turn)
        self.woken = True
        if rendezvous.fired:
            turn.cells.add_one(turn.row.key, ("absorbed", self.id), turn.offset)
            return
        if knot_id == self.spec.on:
            rendezvous.activated = True
            rendezvous.scope[self.spec.on_as] = understanding
        if demanded_as is not None:
            rendezvous.scope[demanded_as] = understanding
        if rendezvous.repeating and self.spec.on not in (None, knot_id):
            return
        if rendezvous.attempting:
            rendezvous.waiting_since = rendezvous.waiting_since if rendezvous.waiting else turn.offset
            rendezvous.waiting += 1
        else:
            self.fire(turn, rendezvous)

    def fire(self, turn: Turn, rendezvous: Rendezvous) -> None:
        """If its scope is whole."""
        if rendezvous.lacks():
            return
        reason = self.rejection(rendezvous)
        if not (self.project(turn, rendezvous) if reason is None else self.reject(turn, reason)):
            return
        rendezvous.fired, rendezvous.repeating = self.spec.fires == "once", self.spec.fires != "once"
        rendezvous.attempting = self.spec.fires == "until_success"
        rendezvous.uid = f"{self.id}#{turn.descriptors[self.id].intentions}" if reason is None else None

    def hear(self, turn: Turn, key: Key, role: str, uid: object) -> None:
        """The tuple in hand is an answer, or with no `uid` a `bind.rejected`. It may end the attempt on a key."""
        rendezvous = turn.cells.find(key, self.owner)
        if not (rendezvous and rendezvous.unit is self and rendezvous.attempting and rendezvous.uid == uid):
            return
        if uid is None and text_member(turn.row.data, "bindId") != self.id:
            return
        waiting, rendezvous.waiting, rendezvous.attempting = rendezvous.waiting, 0, False
        if role in ("publication", "stamped"):
            rendezvous.fired = True
            if waiting:
                turn.cells.open(key, ("absorbed", self.id), Cell(rendezvous.waiting_since)).tally += waiting
            return
        if waiting and not turn.is_skipped:
            self.fire(turn, rendezvous)

    def rejection(self, rendezvous: Rendezvous) -> str | None:
        """The verdict of the first gate that fails, if one does."""
        for name, min_grade in self.spec.gates:
            grade = member(rendezvous.scope.get(name), "grade", ...)
            if not is_number(grade) or grade < min_grade:
                return rejection(name, grade if grade is ... else plain(grade), min_grade)
        return None

    def reject(self, turn: Turn, reason: str) -> bool:
        return turn.emit_fact(self, turn.cause, "bind.rejected", {"bindId": self.id, "reason": reason})

    def project(self, turn: Turn, rendezvous: Rendezvous) -> bool:
        data = {"instruction": self.spec.instruction, "scope": share(dict(rendezvous.scope))}
        data |= ({} if self.spec.schema is None else {"schema": self.spec.schema}) | {"emit": self.spec.emit}
        setbacks = list_setbacks(turn.cells, turn.row.key) if self.spec.fires == "until_success" else []
        return self.request(turn, data, next((each for each in setbacks if each.bind_id == self.id), None))

    def retry(self, turn: Turn, setback: Setback) -> None:
        """Ask for the same again. Under `until_success` that is the next attempt, so none may be under way."""
        rendezvous = self.find_cell(turn) if self.spec.fires == "until_success" and not self.is_removed else None
        if rendezvous and rendezvous.attempting and rendezvous.uid is not None:
            return
        names = [name for name in ("instruction", "scope", "schema", "emit") if name in setback.request]
        is_emitted = self.request(turn, {name: setback.request[name] for name in names}, setback)
        if is_emitted and rendezvous and rendezvous.repeating and not rendezvous.fired:
            rendezvous.attempting, rendezvous.uid = True, f"{self.id}#{turn.descriptors[self.id].intentions}"

    def request(self, turn: Turn, data: dict[str, Any], setback: Setback | None) -> bool:
        """Project an intention, which takes the place of the `setback`."""
        data = {"bindId": self.id, "uid": f"{self.id}#{turn.descriptors[self.id].intentions + 1}", **data}
        if not turn.emit_fact(self, turn.cause, "service.request", data | (setback.heritage() if setback else {})):
            return False
        turn.descriptors[self.id].intentions += 1
        if setback:
            remove_setback(turn.cells, turn.row.key, setback)
        return True

    def refuse(self, turn: Turn, reason: str, too_deep: bool) -> None:
        """Unbind the largest or deepest part of the scope, and keep the rest."""
        if turn.row.fact_type == RETRY:
            return turn.fail(self, reason)
        rendezvous = self.find_cell(turn)
        names = [*_demanded(self.spec).items()]
        names += [] if self.spec.on is None else [(self.spec.on, self.spec.on_as)]
        parts = [(measure(rendezvous.scope[name]), knot, name) for knot, name in names]
        _, source, name = max((extent.depth if too_deep else extent.size, knot, name) for extent, knot, name in parts)
        del rendezvous.scope[name]
        if self.spec.on is not None and name == self.spec.on_as:
            rendezvous.activated = False
        if not rendezvous.scope and not rendezvous.repeating:
            turn.spoiled.append(self)
        self.fail_with(turn, reason, "scope", source)

    def may_rest(self, cell: Rendezvous) -> bool:
        return super().may_rest(cell) and not cell.attempting

    def save_cell(self, cell: Rendezvous, saver: Saver) -> None:
        saver.number(cell.fired)
        if cell.fired:
            return
        saver.number(cell.since)
        saver.number(cell.activated)
        saver.number(cell.repeating)
        saver.number(len(cell.scope))
        for name, value in cell.scope.items():
            saver.number(self._scope_names().index(name))
            saver.value(value)
        saver.number(cell.attempting)
        if cell.attempting:
            saver.value(MISSING if cell.uid is None else cell.uid)
            saver.number(cell.waiting)
            saver.number(cell.waiting_since if cell.waiting else 0)

    def restore_cell(self, restorer: Restorer) -> Rendezvous:
        cell, names = self.new_cell(0), self._scope_names()
        cell.fired = restorer.flag()
        if cell.fired:
            return cell
        cell.since, cell.activated = restorer.offset(), restorer.flag() or self.spec.on is None
        cell.repeating = restorer.flag(self.spec.fires != "once")
        for _ in range(restorer.number()):
            name, value = names[restorer.number(len(names) - 1)], restorer.value()
            require(name not in cell.scope and value is not MISSING)
            cell.scope[name] = share(value)
        require(self.spec.on is None or not cell.activated or self.spec.on_as in cell.scope)
        cell.attempting = restorer.flag(self.spec.fires == "until_success")
        if cell.attempting:
            uid, cell.waiting, cell.waiting_since = restorer.value(), restorer.number((1 << 32) - 1), restorer.offset()
            require(uid is MISSING or type(uid) is str)
            cell.uid = None if uid is MISSING else uid
        return cell

    def _scope_names(self) -> list[str]:
        """A checkpoint has a name's place in this list."""
        activation = [] if self.spec.on is None else [self.spec.on_as]
        return list(dict.fromkeys([*activation, *(name for name, _ in self.spec.demands)]))


def _demanded(spec: OperatorSpec) -> dict[str, str]:
    """The scope name of each knot. Only the first demand that names one is bound (ruling 13)."""
    names: dict[str, str] = {}
    for name, knot in spec.demands:
        names.setdefault(knot, name)
    return names
