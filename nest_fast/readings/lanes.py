"""What happened on one key: its binds with their outcomes, and the knots beneath them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core_types import OpenGroup, OpenState, WoundFact
from ..rules.envelope import DESCRIPTOR_DEFINED, FACT, KNOT_DEFINED, KNOT_READY
from ..rules.vocabulary import (
    BIND_REJECTED,
    INFERENCE_REASONING,
    INFERENCE_REQUEST,
    KEY_FAILED,
    SERVICE_REASONING,
    SERVICE_REQUEST,
    number_member,
)
from .folding import ends, offsets_by
from .origins import ENDS, Origins, origins
from .outcomes import Exchanges, FiringEnd, Tact, preview, reason_of
from .scanning import Array, joined, runs, scan
from .summary import Mention, describe_state, mention_of
from .topology import RegisteredBind, RegisteredUnits

if TYPE_CHECKING:
    from ..protocol import Log

RETRACED_TUPLES = 500_000  # on all the lanes together, in the search for the inputs behind their outcomes
_NONE: Array = np.zeros(0, np.int64)


class KnotDigest(NamedTuple):
    """One knot on one key."""

    id: str
    readiness: int
    last_ready: int | None  # an offset
    grade: int | float | None  # of the last readiness
    understanding: str | None  # a preview of the last readiness
    intentions: int
    tacts: list[Tact]  # the first and the last few
    open: OpenState | None  # when its clew is waiting or stalled
    expired: int
    last_expiry: FiringEnd | None
    expiry_inputs: Origins | None  # behind that


class Socket(NamedTuple):
    name: str | None  # in the bind's scope; None under an emit descriptor
    knot: KnotDigest
    empty: bool  # an open rendezvous still lacks it


class BindDigest(NamedTuple):
    """One bind on one key."""

    id: str
    fired: int
    outcomes: list[FiringEnd]  # the first and the last few; only the last of an emit descriptor
    open_since: int | None  # the offset at which a rendezvous that is still open began
    absorbed: int
    sockets: list[Socket]
    inputs: Origins | None  # behind its last outcome; None on a key too long to retrace

    @property
    def is_open(self) -> bool:
        return _is_open(self.open_since is not None, self.outcomes)


class KeyDigest(NamedTuple):
    """What happened on one key."""

    key: str | None
    log: str | None  # its name, where several are read
    tuples: int
    offsets: list[int]  # all of them, or as many of the first as of the last
    flags: list[str]  # each open state, each unhappy last outcome, "expired" and "closed"
    binds: list[BindDigest]  # open ones first, then the latest outcome first
    free_knots: list[KnotDigest]  # those that did something here and are beneath no bind
    left_out: int  # binds and free knots, in a brief lane
    faults: list[Mention]  # the first and the last few `nest.failed` facts
    closed_by: Mention | None  # the fact that finished the key
    late: list[OpenState]  # the facts that came after it, by type


class LaneReader:
    """The lanes of some `keys` of one log. It opens the log when it needs it, so that several are not all held."""

    def __init__(
        self,
        opener: Callable[[], Log],
        label: str | None,
        topology: RegisteredUnits,
        intentions: Exchanges,
        groups: Sequence[OpenGroup],
        stop: int,
    ) -> None:
        self.keys: dict[str | None, int] = {}  # and an offset on each
        self.open, self.label, self.topology, self.intentions = opener, label, topology, intentions
        self._groups, self._stop = groups, stop

    def lane(self, key: str | None, listed: int, most: int | None) -> KeyDigest:
        offsets, windings = self._offsets[key], self._windings.get(key)
        behind = None if windings is None else origins(self.open().take(offsets), windings, self.topology)
        return _OneKey(self, offsets, self._states[key], behind).lane(key, listed, most)

    @cached_property
    def _offsets(self) -> dict[str | None, Array]:
        """Of the tuples on each key, in one pass over the log."""
        log, parts = self.open(), defaultdict(list)
        codes = log.take(self.keys.values()).columns("key")["key"]
        for columns in scan(log[: self._stop], "offset", "key"):
            rows = np.flatnonzero(np.isin(columns["key"], codes))
            order, starts, _ = runs(columns["key"][rows])
            for part in np.split(rows[order], starts[1:]) if len(rows) else ():
                parts[int(columns["key"][part[0]])].append(columns["offset"][part])
        return {key: joined(parts[code]) for key, code in zip(self.keys, codes.tolist(), strict=True)}

    @cached_property
    def _states(self) -> defaultdict[str | None, dict[tuple[str, str], OpenState]]:
        log, ours = self.open(), joined(list(self._offsets.values()))
        since = joined([group.since for group in self._groups])
        starts = np.cumsum([0, *(len(group.since) for group in self._groups)])
        rows = np.flatnonzero(np.isin(since, ours))
        states: defaultdict[str | None, dict[tuple[str, str], OpenState]] = defaultdict(dict)
        for row, number in zip(rows.tolist(), (np.searchsorted(starts, rows, "right") - 1).tolist(), strict=True):
            group, offset = self._groups[number], int(since[row])
            key, times = log[offset].key, group.times[row - starts[number]]
            entry = OpenState(
                group.state,
                group.unit,
                key,
                offset,
                group.lacks,
                group.reason,
                times,
                group.deadline_of(row - starts[number]),
            )
            states[key][group.state, group.unit] = entry
        return states

    @cached_property
    def _windings(self) -> dict[str | None, list[WoundFact]]:
        """A key's history depends on its own facts alone, so one replay of just these keys finds what they wound."""
        log, room = self.open(), RETRACED_TUPLES
        windings: dict[str | None, list[WoundFact]] = {}
        parts = [log.select(kind=kind).columns("offset")["offset"] for kind in (KNOT_DEFINED, DESCRIPTOR_DEFINED)]
        for key, offsets in self._offsets.items():
            if len(offsets) <= room:
                room -= len(offsets)
                windings[key] = []
                parts.append(offsets)
        for winding in log.wound_facts(np.unique(joined(parts))):
            windings[log[winding.offset].key].append(winding)
        return windings


class _OneKey:
    def __init__(
        self,
        reader: LaneReader,
        offsets: Array,
        states: dict[tuple[str, str], OpenState],
        behind: dict[int, Origins] | None,
    ) -> None:
        self._log, self._topology, self._intentions = reader.open(), reader.topology, reader.intentions
        self._label, self._offsets, self._states, self._behind = reader.label, offsets, states, behind
        tuples = self._log.take(offsets)
        self._readiness = offsets_by(tuples.select(kind=KNOT_READY), "knot")
        self._facts = offsets_by(tuples.select(kind=FACT), "fact_type", "knot", "bind")
        self._expiries = {
            knot: found for (name, knot, _), found in self._facts.items() if (knot, name) in self._topology.expiries
        }

    def lane(self, key: str | None, listed: int, most: int | None) -> KeyDigest:
        outcomes, fired = self._outcomes()
        gathering = [unit for state, unit in self._states if state in ("open_rendezvous", "absorbed")]

        def place(bind: str) -> tuple[bool, int, str]:
            is_open = _is_open(("open_rendezvous", bind) in self._states, outcomes[bind])
            return not is_open, -max((outcome.offset for outcome in outcomes[bind]), default=0), bind

        binds = sorted({*outcomes, *gathering}, key=place)
        active = {knot for (knot,) in self._readiness}
        active.update(knot for fact_type, knot, _ in self._facts if fact_type == INFERENCE_REQUEST)
        active.update(self._expiries)
        active.update(unit for state, unit in self._states if state in ("waiting", "stalled"))
        active.difference_update(knot for bind in binds for _, knot in self._registered(bind).sockets)
        free = sorted(knot for knot in active if knot is not None)
        shown, shown_free = binds[:most], free[: None if most is None else max(most - len(binds), 0)]
        flags = [each.kind for bind in binds for each in outcomes[bind] if each.kind == "pending"]
        flags += [max(outcomes[bind], key=lambda each: each.offset).kind for bind in binds if outcomes[bind]]
        flags += ["failed" if state == "uncollected" else state for state, _ in self._states]
        faults, closing = self._of_types({KEY_FAILED}), self._closing()
        flags += ["expired"] * bool(self._expiries) + ["closed"] * bool(closing)
        return KeyDigest(
            key=key,
            log=self._label,
            tuples=len(self._offsets),
            offsets=ends(self._offsets, max(ENDS, listed // 2)),
            flags=[flag for flag in dict.fromkeys(flags) if flag not in ("published", "unfolded", "absorbed")],
            binds=[self._bind(bind, fired[bind], outcomes[bind]) for bind in shown],
            free_knots=list(map(self._knot, shown_free)),
            left_out=len(binds) + len(free) - len(shown) - len(shown_free),
            faults=list(map(mention_of, self._log.take(ends(faults, ENDS)))) or self._unlogged_faults(),
            closed_by=closing,
            late=[entry for entry in self._states.values() if entry.state == "late"],
        )

    def _closing(self) -> Mention | None:
        ever = {name for _, types in self._topology.closes for name in types}
        facts = self._log.take(self._of_types(ever))
        return next((mention_of(f) for f in facts if f.fact_type in self._topology.closing_types(f.offset)), None)

    def _unlogged_faults(self) -> list[Mention]:
        """Version 0.1 stopped at a fault, and left no fact of it."""
        failed = (entry for entry in self._states.values() if entry.state == "failed")
        return [
            Mention(entry.since, entry.key, KEY_FAILED, entry.unit, None, describe_state(entry)) for entry in failed
        ]

    def _of_types(self, fact_types: Container[str | None]) -> Array:
        return np.sort(joined([offsets for (name, _, _), offsets in self._facts.items() if name in fact_types]))

    def _inputs(self, offset: int) -> Origins | None:
        return None if self._behind is None else self._behind.get(offset, Origins())

    def _outcomes(self) -> tuple[defaultdict[str, list[FiringEnd]], Counter[str]]:
        outcomes: defaultdict[str, list[FiringEnd]] = defaultdict(list)
        fired: Counter[str] = Counter()
        for (fact_type, knot, named), offsets in self._facts.items():
            lasts = {}
            for bind, share, last in self._topology.publishers(knot, fact_type, len(offsets), offsets.item):
                fired[bind] += share
                lasts[bind] = last
            for bind, last in lasts.items():
                outcomes[bind].append(FiringEnd("published", int(offsets[last]), fact_type or ""))
            if named is not None and fact_type in (SERVICE_REQUEST, BIND_REJECTED):
                fired[named] += len(offsets)
                reasoning = ends(self._facts.get((SERVICE_REASONING, None, named), _NONE), ENDS)
                outcomes[named] += [
                    self._intentions.outcome(self._log, offset, reasoning)
                    if fact_type == SERVICE_REQUEST
                    else FiringEnd("rejected", offset, reason_of(self._log[offset]))
                    for offset in ends(offsets, ENDS)
                ]
        return outcomes, fired

    def _registered(self, bind: str) -> RegisteredBind:
        """The first definition that this key woke, if that keeps the key; or else the latest."""
        latest = self._topology.binds.get(bind) or RegisteredBind(bind, -1, "invalid", None)
        if not latest.earlier:
            return latest
        woken = [
            each for each in latest.definitions if any(self._is_ready_under(each, knot) for _, knot in each.sockets)
        ]
        return next(
            (each for each in woken if each.kind == "operator" and each.fires != "every"), (woken or [latest])[-1]
        )

    def _is_ready_under(self, definition: RegisteredBind, knot: str) -> bool:
        ready = self._readiness.get((knot,), _NONE)
        return bool(((definition.offset < ready) & (ready < definition.until)).any())

    def _bind(self, bind: str, fired: int, outcomes: list[FiringEnd]) -> BindDigest:
        rendezvous, absorbed = self._states.get(("open_rendezvous", bind)), self._states.get(("absorbed", bind))
        lacks = set(rendezvous.lacks if rendezvous else ())
        outcomes = sorted(outcomes, key=lambda outcome: outcome.offset)
        last = (outcomes[-1].request or outcomes[-1].offset) if outcomes else -1
        return BindDigest(
            id=bind,
            fired=fired,
            outcomes=outcomes,
            open_since=rendezvous.since if rendezvous else None,
            absorbed=absorbed.times if absorbed else 0,
            sockets=[Socket(name, self._knot(knot), name in lacks) for name, knot in self._registered(bind).sockets],
            inputs=self._inputs(last),
        )

    def _knot(self, knot: str) -> KnotDigest:
        ready = self._readiness.get((knot,), _NONE)
        requests, reasoning = (
            self._facts.get((n, knot, None), _NONE) for n in (INFERENCE_REQUEST, INFERENCE_REASONING)
        )
        last = self._log[int(ready[-1])] if len(ready) else None
        expiries = self._expiries.get(knot, _NONE)
        expiry = self._log[int(expiries[-1])] if len(expiries) else None
        return KnotDigest(
            id=knot,
            readiness=len(ready),
            last_ready=None if last is None else last.offset,
            grade=None if last is None else number_member(last.payload, "understanding", "grade"),
            understanding=None if last is None else preview(last, "understanding"),
            intentions=len(requests),
            tacts=[self._intentions.tact(self._log, offset, ends(reasoning, ENDS)) for offset in ends(requests, ENDS)],
            open=self._states.get(("stalled", knot)) or self._states.get(("waiting", knot)),
            expired=len(expiries),
            last_expiry=None
            if expiry is None
            else FiringEnd("expired", expiry.offset, expiry.fact_type or "", result=preview(expiry, "data", "lacks")),
            expiry_inputs=self._inputs(-1 if expiry is None else expiry.offset),
        )


def _is_open(gathering: bool, outcomes: Sequence[FiringEnd]) -> bool:
    return gathering or any(outcome.kind == "pending" for outcome in outcomes)
