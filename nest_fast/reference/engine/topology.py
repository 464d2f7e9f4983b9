"""The topology (Volume 02 §5): it registers units from the log, and hands them their tuples."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, cast

from ...core_types import Survey
from ...rules import defects
from ...rules.envelope import FACT, KNOT_DEFINED, REGISTRATIONS
from ...rules.failures import RETRY
from ...rules.faults import is_failure, unit_of
from ...rules.records import CLOSES_ID, EmitSpec, InvalidRecord, KnotSpec
from ...rules.upgrades import UPGRADE, conclusion_of
from ...rules.vocabulary import KEY_FAILED
from ..json.decoder import plain
from ..json.values import member, share, text_member
from ..log.intentions import part_played
from ..log.tape import Row, Tape
from .binds import OperatorBind
from .cells import Key
from .census import Census
from .deadlines import Deadlines
from .descriptors import Descriptor, EmitDescriptor
from .deterministic import DeterministicKnot
from .dispatch import Routes
from .knots import Knot, PythonKnot
from .registrar import Built, Registrar
from .semantic import SemanticKnot
from .setbacks import Setback, add_setback, end_setbacks, list_setbacks
from .turn import Turn
from .upgrades import conclude_upgrade, expires
from .world import WorldKnot

if TYPE_CHECKING:
    from ...protocol import Integrator, Strategy


class Topology:
    world_knot: type[WorldKnot] = WorldKnot

    def __init__(
        self, tape: Tape, turn: Turn, strategies: Mapping[str, Strategy], integrator: Integrator | None
    ) -> None:
        self.tape, self.turn = tape, turn
        self.registrar = Registrar(strategies)
        turn.admit = self.registrar.admit
        self.knots: dict[str, Knot] = turn.knots
        self.descriptors: dict[str, Descriptor] = turn.descriptors  # in order of first registration
        self._subscribers: list[Descriptor] = []  # the same, in order of the latest (ruling 12)
        self.registrations: list[int] = []  # the offsets of all
        self.void: list[int] = []  # and of those among them that failed
        self.with_those_away: Callable[[Survey], Survey] = lambda survey: survey  # the keys at rest on disk
        self.routes = Routes()
        self.deadlines = Deadlines(turn)
        self.census: Census | None = None  # which knows the request of a failure; without it, none is kept
        self._closing: set[Key] = set()  # no knot winds on them, but readiness up to then is still on its way
        self.refused: set[str] = set()  # the knots whose registration failed
        self._integrator = integrator
        self.needs_times = False  # a knot has `expire`, and no upgrade has taken it away
        self.declarations: list[tuple[int, Row]] = []  # with their offsets; see `Declaration`

    def apply(self) -> None:
        """Take the tuple in hand."""
        row = self.turn.row
        if row.kind in REGISTRATIONS:
            self._hear_sown_record()
            self.register()
        elif row.fact_type == KEY_FAILED and not self._take_failure():
            return
        elif row.key in self.turn.cells.closed:
            self._take_late()
        elif self.turn.is_skipped:
            self._end_attempts(is_uncollected=False)
        elif row.kind == FACT:
            self._dispatch_fact()
        else:
            self._dispatch_readiness()

    def _take_failure(self) -> bool:
        """Returns whether knots may collect it. If they could collect all, failures might never end."""
        turn, failure = self.turn, plain(self.turn.row.data)
        if len(turn.row.payload) > 2 or not is_failure(failure, turn.offset):
            return True
        turn.is_failure = True
        self.remark("failed", unit_of(failure), failure["dropped"])
        if failure["dropped"] == "wave":
            turn.is_skipped = True
        return bool(failure["offset"] < self.tape.base or self.tape.row(failure["offset"]).fact_type != KEY_FAILED)

    def remark(self, state: str, unit_id: str, reason: str) -> None:
        """Add one to a tally on the key in hand."""
        self.turn.cells.add_one(self.turn.row.key, (state, unit_id, reason), self.turn.offset)

    def _take_late(self) -> None:
        """A tuple on a key that is closing or closed (ruling 33)."""
        turn, row = self.turn, self.turn.row
        if row.fact_type is None:
            if row.key in self._closing and not turn.is_skipped and self.is_from_a_knot():
                self._dispatch_readiness()
            return
        role, _ = part_played(row) or (None, None)
        if role == "answer" and row.fact_type != "inference.response":
            turn.cells.add_one(row.key, ("uncollected", ""), turn.offset)
            self._note_setback(is_uncollected=True)
        if row.fact_type == RETRY and not turn.is_skipped:
            self._retry()
        if role not in ("intention", "reasoning") and (role or not _is_machines_own(row.fact_type, row.data)):
            self.remark("late_answer" if role else "late", row.fact_type, "")
            turn.is_skipped = True

    def is_from_a_knot(self) -> bool:
        return self.turn.cause.origin != self.turn.offset

    def _close_key(self) -> None:
        self.turn.cells.closed.add(self.turn.row.key)
        self._closing.add(self.turn.row.key)
        end_setbacks(self.turn.cells, self.turn.row.key)
        for knot in self.knots.values():
            if isinstance(holder := knot.holder(self.turn), PythonKnot):
                holder.drop(self.turn)

    def finish_closing(self) -> None:
        """Between runs, when no readiness is on its way: give back all but what went wrong or came late."""
        while self._closing:
            key = self._closing.pop()
            for owner in list(self.turn.cells.by_key.get(key, ())):
                if owner[0] not in ("uncollected", "failed", "late", "late_answer", "setbacks"):
                    self.turn.cells.close(key, owner)

    def _persistent(self) -> list[OperatorBind]:
        binds = [
            each for latest in self._subscribers for each in latest.definitions() if isinstance(each, OperatorBind)
        ]
        return [bind for bind in binds if bind.spec.fires == "until_success" and not bind.is_removed]

    def _end_attempts(self, is_uncollected: bool) -> None:
        """Let the binds that fire until success hear of the fact in hand."""
        row = self.turn.row
        self._note_setback(is_uncollected)
        for bind in self._persistent():
            role, uid = part_played(row) or ("rejection" if row.fact_type == "bind.rejected" else "", None)
            if role in ("answer", "publication", "stamped", "rejection"):
                bind.hear(self.turn, row.key, role, uid)
                self._drop_spoiled()

    def _note_setback(self, is_uncollected: bool) -> None:
        turn = self.turn
        if turn.row.fact_type != "service.failed" or self.census is None:
            return
        self.census.reach(turn.offset + 1)
        if (asked := self.census.failed.pop(turn.offset, None)) is not None:
            setback = Setback.of(turn.offset, turn.row, asked, self.tape.row(asked), is_uncollected)
            add_setback(turn.cells, turn.row.key, setback)

    def _retry(self) -> None:
        """Have the owner of each failed intention on the key in hand project a new one: knots, and then binds."""
        turn = self.turn
        for latest in self.knots.values() if turn.row.key not in turn.cells.closed else ():
            knot = latest.holder(turn)
            if isinstance(knot, WorldKnot) and (clew := knot.find_cell(turn)) and clew.failed:
                knot.retry(turn, clew)
                self._drop_spoiled()
        for setback in list_setbacks(turn.cells, turn.row.key):
            if not setback.is_final and (bind := self.owner_of(setback)):
                bind.holder(turn).retry(turn, setback)

    def owner_of(self, setback: Setback) -> OperatorBind | None:
        """The latest definition that is a bind. Even a removed one may ask again for what failed."""
        latest = None if setback.bind_id is None else self.descriptors.get(setback.bind_id)
        return next((each for each in latest.definitions() if isinstance(each, OperatorBind)), None) if latest else None

    def _hear_sown_record(self) -> None:
        """It answers a request on whichever key has it. A machine with an unfold has only one."""
        for bind in self._persistent():
            if part := part_played(self.turn.row):
                for key in self.turn.cells.by_key.keys() - self.turn.cells.closed:
                    bind.hear(self.turn, key, *part)

    def _drop_spoiled(self) -> None:
        while self.turn.spoiled:
            self.turn.spoiled.pop().drop(self.turn)

    def _dispatch_fact(self) -> None:
        if not self.deadlines.take():
            return
        turn, collected = self.turn, False
        self.routes.look_for_fields(turn.row.fact_type, turn.row.data)
        for latest in self.knots.values():
            if not (knot := latest.holder(turn)).is_removed:
                collected |= knot.obey(turn) if turn.failures.due else knot.take(turn)
                self._drop_spoiled()
        if is_uncollected := turn.row.fact_type == "service.failed" and not collected:
            turn.cells.add_one(turn.row.key, ("uncollected", ""), turn.offset)
        self._end_attempts(is_uncollected)
        if turn.row.fact_type == RETRY:
            self._retry()
        closer = self.descriptors.get(CLOSES_ID)
        if isinstance(closer, EmitDescriptor) and not closer.is_removed and turn.row.fact_type in closer.spec.closes:
            self._close_key()

    def _dispatch_readiness(self) -> None:
        knot_id, understanding = self.turn.row.payload["knotId"], share(self.turn.row.payload["understanding"])
        for descriptor in self._subscribers:
            if not descriptor.is_removed:
                descriptor.in_charge(self.turn, knot_id).execute(self.turn, knot_id, understanding)
                self._drop_spoiled()

    def note_registration(self) -> None:
        turn = self.turn
        self.registrations.append(turn.offset)
        if turn.offset == len(self.declarations) or UPGRADE in turn.row.payload:
            self.declarations.append((turn.offset, turn.row))

    def register(self) -> None:
        turn, is_knot = self.turn, self.turn.row.kind == KNOT_DEFINED
        actor = (defects.knot if is_knot else defects.descriptor)(turn.row.payload["id"])
        self.note_registration()
        if turn.emit_failures(turn.failures.take(actor, "registration")):
            self.void.append(turn.offset)
            return
        if UPGRADE in turn.row.payload and (conclusion := conclusion_of(turn.row.kind, plain(turn.row.payload))):
            conclude_upgrade(turn, self._subscribers, conclusion)
            self.needs_times = any(map(expires, self.knots.values()))
            return
        try:
            built = self.registrar.take(turn.row)
        except InvalidRecord as error:
            self.void.append(turn.offset)
            self.refuse_registration(actor, error)
        else:
            self.install(self._new_unit(built))

    def refuse_registration(self, actor: defects.Actor, error: Exception) -> None:
        """Only a log of an earlier version can hold one that is invalid."""
        if actor.member == "knotId":
            self.refused.add(str(actor.id))
        self.turn.fail_as(actor, f"invalid registration: {error}", "registration", error.__cause__, {})

    def install(self, unit: Knot | Descriptor) -> None:
        """Give a unit its place. A knot's is that of any it replaces (ruling 11); a descriptor goes last."""
        unit.record, self.turn.before_rings = self.turn.row.payload, None
        unit.offset = self.turn.offset
        self.turn.echoes.pop(unit.actor, None)
        if UPGRADE in unit.record:
            unit.earlier = (self.knots if isinstance(unit, Knot) else self.descriptors).get(unit.id)
        elif unit.id in (self.knots if isinstance(unit, Knot) else self.descriptors):
            self.turn.cells.close_all(unit.owner)
        if isinstance(unit, Knot):
            self.needs_times |= expires(unit)
            self.knots[unit.id] = unit
            return
        if replaced := self.descriptors.get(unit.id):
            unit.intentions, unit.woken = replaced.intentions, replaced.woken and unit.earlier is not None
            self._subscribers.remove(replaced)
        self.descriptors[unit.id] = unit
        self._subscribers.append(unit)

    def _new_unit(self, built: Built) -> Knot | Descriptor:
        unit: Any
        if isinstance(built, PythonKnot):
            return built
        if isinstance(built, KnotSpec):
            local_knot = SemanticKnot if built.mode == "local" else DeterministicKnot
            unit = (self.world_knot if built.mode == "through_world" else local_knot)(built.id)
            for rule in built.rules:
                self.routes.add_rule(rule)
            if built.expiry:
                self.deadlines.afters.append(built.expiry.after_ms)
        else:
            unit = (EmitDescriptor if isinstance(built, EmitSpec) else OperatorBind)(built.id)
        unit.spec = built
        if isinstance(unit, SemanticKnot):
            unit.integrator = self._integrator
        return cast("Knot | Descriptor", unit)


def _is_machines_own(fact_type: str, data: dict[str, Any]) -> bool:
    """Whether a fact that is neither an intention nor an answer came from a unit, rather than from outside."""
    if fact_type == "bind.rejected" or fact_type.startswith("nest."):
        return True
    knots = member(data, "triggeredBy")
    first = plain(knots[0]) if type(knots) is list and knots else None
    return (type(first) is str or text_member(data, "knotId") is not None) and "understanding" in data
