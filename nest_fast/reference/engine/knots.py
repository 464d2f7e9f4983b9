"""Knots (Volume 05): each keeps one clew per key, and a bundled one has none for a key that holds nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeVar

from ...core_types import OpenState
from ...rules import defects
from ...rules.envelope import checked_integration
from ...rules.records import KnotSpec, Rule
from ...rules.values import plain_value
from ..ingest.emissions import checked_rows
from ..json.decoder import plain
from ..json.values import measure, member, share, text_member
from ..log.handles import WaveTuple
from ..log.tape import Row
from .clews import DeterministicClew, LocalClew, Standing, WorldClew, accepting_rules, delta
from .turn import Turn

if TYPE_CHECKING:
    from ...protocol import Integrator, KnotExecutor, Strategy

Held = TypeVar("Held")
KeyFilter = str | EllipsisType | None


def lanes(by_key: Mapping[str | None, Held], key: KeyFilter) -> Iterable[tuple[str | None, Held]]:
    """What is held for `key`, or for every key if it is `...`."""
    if isinstance(key, EllipsisType):
        return by_key.items()
    return [(key, by_key[key])] if key in by_key else []


class Knot:
    """A knot that takes nothing and holds nothing."""

    def __init__(self, knot_id: str) -> None:
        self.id = knot_id
        self.label = defects.knot_label(knot_id)

    def take(self, turn: Turn) -> bool:
        """Offer it a fact, and say whether it collected it."""
        return False

    def open_states(self, key: KeyFilter) -> Iterator[OpenState]:
        return iter(())

    def _open_state(self, key: str | None, since: int, standing: Standing) -> OpenState:
        state, lacks, reason = standing
        return OpenState(state, self.id, key, since, lacks, reason, 1)


class LocalKnot(Knot):
    """A deterministic knot, or a semantic one that integrates locally."""

    def __init__(self, spec: KnotSpec, integrator: Integrator | None = None) -> None:
        super().__init__(spec.id)
        self.spec = spec
        self.clews: dict[str | None, DeterministicClew | LocalClew] = {}
        self._integrator = integrator if spec.mode == "local" else None

    def take(self, turn: Turn) -> bool:
        rules = accepting_rules(self.spec, turn.row)
        if not rules:
            return False
        key = turn.row.key
        if key not in self.clews:
            self.clews[key] = (LocalClew if self.spec.mode == "local" else DeterministicClew)(self.spec, turn.offset)
        clew = self.clews[key]
        for rule in rules:
            clew.wind(rule, turn.row.data)
        if self._integrator is not None and isinstance(clew, LocalClew):
            with turn.calling(self.label):
                clew.integration = checked_integration(self._integrator(clew.texts()))
        clew.waiting = True
        if clew.test():
            self._report(turn, clew)
            self._reset(key)
        return True

    def open_states(self, key: KeyFilter) -> Iterator[OpenState]:
        for lane, clew in lanes(self.clews, key):
            if clew.waiting:
                yield self._open_state(lane, clew.since, clew.standing())

    def _report(self, turn: Turn, clew: DeterministicClew | LocalClew) -> None:
        cause, understanding = turn.cause, clew.understanding()
        if self._integrator is not None:
            cause = cause.answered(measure(understanding["state"]).size)
        turn.derive_readiness(self.label, turn.step(cause, self.label), self.id, understanding)

    def _reset(self, key: str | None) -> None:
        self.clews[key].waiting = False
        if self.spec.resets:
            del self.clews[key]


class WorldKnot(Knot):
    """A semantic knot that winds through the world (Volume 05 §5.2)."""

    def __init__(self, spec: KnotSpec) -> None:
        super().__init__(spec.id)
        self.spec = spec
        self.clews: dict[str | None, WorldClew] = {}

    def take(self, turn: Turn) -> bool:
        row = turn.row
        if self._is_own(row, "inference.response"):  # an answer only, whatever the rules say (ruling 9)
            self._take_response(turn)
            return False
        if self._is_own(row, "inference.failed") and (clew := self._awaiting(row)):
            clew.failed = True
        rules = accepting_rules(self.spec, row)
        if rules:
            self._wind(turn, self._clew(turn), rules)
        return bool(rules)

    def open_states(self, key: KeyFilter) -> Iterator[OpenState]:
        for lane, clew in lanes(self.clews, key):
            if standing := clew.standing():
                yield self._open_state(lane, clew.since, standing)

    def _is_own(self, row: Row, fact_type: str) -> bool:
        return row.fact_type == fact_type and text_member(row.data, "knotId") == self.id

    def _awaiting(self, answer: Row) -> WorldClew | None:
        clew = self.clews.get(answer.key)
        return clew if clew is not None and clew.awaits(answer) else None

    def _clew(self, turn: Turn) -> WorldClew:
        if turn.row.key not in self.clews:
            self.clews[turn.row.key] = WorldClew(self.spec, turn.offset)
        return self.clews[turn.row.key]

    def _wind(self, turn: Turn, clew: WorldClew, rules: list[Rule]) -> None:
        clew.deltas += [delta(self.spec, rule, turn.row.data) for rule in rules]
        clew.delta_cause = turn.cause
        self._project(turn, clew)
        self._test(turn, clew, answered=False)

    def _take_response(self, turn: Turn) -> None:
        clew = self._awaiting(turn.row)
        if clew is None:  # a stale uid changes nothing, but the clew is tested (ruling 7)
            self._test(turn, self.clews.get(turn.row.key) or WorldClew(self.spec, turn.offset), answered=False)
            return
        clew.state = share(turn.row.data["state"])
        clew.adopt(member(turn.row.data, "grade"))
        self._project(turn, clew)
        self._test(turn, clew, answered=True)

    def _project(self, turn: Turn, clew: WorldClew) -> None:
        if clew.in_flight is not None or not clew.deltas or clew.budget_spent:
            return
        # A budget ends the laps within an episode, so only those that begin one are charged.
        cause = turn.step(clew.delta_cause, self.label, charge=self.spec.budget is None or clew.projections == 0)
        uid = f"{self.id}#{clew.projections + 1}"
        data = {"knotId": self.id, "uid": uid, "questions": self.spec.questions, "state": clew.state}
        lane = {} if self.spec.lane is None else {"lane": self.spec.lane}
        turn.derive_fact(self.label, cause, "inference.request", {**data, "deltas": clew.deltas, **lane})
        clew.project(uid)
        clew.deltas = []

    def _test(self, turn: Turn, clew: WorldClew, answered: bool) -> None:
        if clew.test():
            # An answer descends from the projection, which has taken this knot's step already.
            cause = turn.cause if answered else turn.step(turn.cause, self.label)
            turn.derive_readiness(self.label, cause, self.id, clew.understanding())
            self._reset(turn.row.key)

    def _reset(self, key: str | None) -> None:
        if self.spec.resets:
            self.clews.pop(key, None)


class PythonKnot(Knot):
    """A knot of a strategy that the user wrote (Volume 05 §8)."""

    def __init__(self, knot_id: str, strategy: Strategy, config: Any) -> None:
        super().__init__(knot_id)
        self._strategy = strategy
        self._config = config
        self._clews: dict[str | None, KnotExecutor] = {None: self._new_clew()}  # which probes the config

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
                turn.derive_readiness(self.label, cause.answered(measure(understanding).size), self.id, understanding)
        return True

    def _new_clew(self) -> KnotExecutor:
        return self._strategy(self.id, plain(self._config))
