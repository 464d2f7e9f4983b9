"""The registers that a log implies, whatever machine wrote it (ruling 19).

A replay emits nothing, has no limits and calls no user's code. Where it would have wound
differently from the machine that wrote the log, it believes the log.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from ...core_types import OpenState
from ...rules.records import InvalidRecord, KnotSpec, Rule, parse_knot
from ...rules.values import is_number
from ..json.values import member, text_member
from ..log.tape import Row
from .clews import DeterministicClew, LocalClew, WorldClew
from .guard import Cause, Loops, seed_cause
from .knots import KeyFilter, Knot, LocalKnot, WorldKnot, lanes
from .topology import Topology
from .turn import Turn


def replay(rows: Iterable[tuple[int, Row]]) -> Topology:
    topology, loops = _ReplayedTopology({}, None), Loops(None)
    for offset, row in rows:
        topology.apply(_SilentTurn(row, offset, seed_cause(), loops))
    return topology


class _SilentTurn(Turn):
    def derive(self, label: str, cause: Cause, kind: str, payload: dict[str, Any]) -> None:
        """The log holds what was derived."""


class _ReplayedTopology(Topology):
    def _new_knot(self, turn: Turn) -> Knot:
        try:
            spec = parse_knot(turn.row.payload)
        except InvalidRecord:
            return Knot(turn.row.payload["id"])
        return _FollowedKnot(spec) if spec.mode == "through_world" else _SimulatedKnot(spec)

    def _register_descriptor(self, row: Row) -> None:
        with suppress(InvalidRecord):
            super()._register_descriptor(row)

    def _wake_descriptors(self, turn: Turn) -> None:
        knot = self.knots.get(turn.row.payload["knotId"])
        if isinstance(knot, (_SimulatedKnot, _FollowedKnot)):
            knot.note_readiness(turn.row.key)
        super()._wake_descriptors(turn)


class _SimulatedKnot(LocalKnot):
    """It winds as ours would, and each readiness that it finds is owed until the log shows it."""

    def __init__(self, spec: KnotSpec) -> None:
        super().__init__(spec)
        self._owed: Counter[str | None] = Counter()
        self._last_since: dict[str | None, int] = {}  # of each key that is owed a readiness

    def note_readiness(self, key: str | None) -> None:
        if self._owed[key]:
            self._owed[key] -= 1
            if not self._owed[key]:
                del self._owed[key], self._last_since[key]
        elif key in self.clews:
            self._reset(key)

    def open_states(self, key: KeyFilter) -> Iterator[OpenState]:
        yield from (entry for entry in super().open_states(key) if entry.key not in self._owed)
        for lane, since in lanes(self._last_since, key):
            if clew := self.clews.get(lane):
                yield self._open_state(lane, clew.since, clew.standing())
            else:
                yield self._open_state(
                    lane, since, ("waiting", (), "grade" if self.spec.mode == "local" else "condition")
                )

    def _report(self, turn: Turn, clew: DeterministicClew | LocalClew) -> None:
        self._owed[turn.row.key] += 1
        self._last_since[turn.row.key] = clew.since


class _FollowedKnot(WorldKnot):
    """Its requests, their answers and its readiness are all on the log, so it only follows them."""

    def take(self, turn: Turn) -> bool:
        if self._is_own(turn.row, "inference.request") and (uid := text_member(turn.row.data, "uid")) is not None:
            self._clew(turn).project(uid)
        return super().take(turn)

    def note_readiness(self, key: str | None) -> None:
        self._reset(key)

    def _wind(self, turn: Turn, clew: WorldClew, rules: list[Rule]) -> None:
        """That the clew now exists is all there is to note."""

    def _take_response(self, turn: Turn) -> None:
        clew, grade = self._awaiting(turn.row), member(turn.row.data, "grade")
        if clew is not None and is_number(grade):
            clew.adopt(grade)
