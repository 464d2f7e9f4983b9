"""The trace digest (Volume 08 §8): on each key, the binds with their outcomes and the knots beneath them."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core_types import OpenState
from .folding import Fold, Lanes, Run
from .outcomes import Intentions, Outcome, Tact, preview
from .pairing import both
from .scanning import slices
from .summary import DEFAULT_LIMIT, Summary, Tally, summary_and_tally
from .topology import Bind, Topology, read_topology
from .vocabulary import (
    BIND_REJECTED,
    INFERENCE_REASONING,
    INFERENCE_REQUEST,
    KNOT_READY,
    SERVICE_FAILED,
    SERVICE_REASONING,
    SERVICE_REQUEST,
    number_member,
    require_whole_log,
    text_member,
)
from .wording import shorten

if TYPE_CHECKING:
    from types import EllipsisType

    from ..protocol import Log

DEFAULT_KEYS = 200
ENDS = 5  # of a long series of tacts or outcomes, this many are kept at each end
LISTED_OFFSETS = 4000  # shared among the lanes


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


class Socket(NamedTuple):
    name: str | None  # in the bind's scope; None under an emit descriptor
    knot: KnotDigest
    empty: bool  # an open rendezvous still lacks it


class BindDigest(NamedTuple):
    """One bind on one key."""

    id: str
    fired: int
    outcomes: list[Outcome]  # the first and the last few; only the last of an emit descriptor
    open_since: int | None  # the offset at which a rendezvous that is still open began
    absorbed: int
    sockets: list[Socket]

    @property
    def is_open(self) -> bool:
        return self.open_since is not None or any(outcome.kind == "pending" for outcome in self.outcomes)


class Lane(NamedTuple):
    """What happened on one key."""

    key: str | None
    tuples: int
    offsets: list[int]  # all of them, or as many of the first as of the last
    binds: list[BindDigest]  # open ones first, then the latest outcome first
    free_knots: list[KnotDigest]  # those that did something here and are beneath none of `binds`
    complete: bool  # False if so much is open in the log that this key's open states may be missing


class Digest(NamedTuple):
    summary: Summary
    topology: Topology
    facts: dict[str, int]  # by type
    readiness: dict[str, int]  # by knot
    outcomes: dict[str, dict[str, int]]  # by bind, then by the kind of outcome
    keys: int
    lanes: dict[str | None, Lane]  # up to the limit: keys with something open, then the first to appear


def digest(log: Log, *, key: str | EllipsisType | None = ..., limit: int | None = DEFAULT_KEYS) -> Digest:
    """Totals over the whole log, or over one key, and the lanes of up to `limit` keys."""
    require_whole_log(log, "digest")
    listed = DEFAULT_LIMIT if limit is not None and key is ... else None
    summary, tally = summary_and_tally(log, key, listed, pairs=True)
    lanes = Lanes(tally.lane, _favoured(summary, limit), limit)
    folded = _Folded(log, tally, lanes, summary)
    return Digest(
        summary=summary,
        topology=folded.topology,
        facts=tally.types,
        readiness={knot: count for (knot,), count in sorted(folded.readiness.totals.items()) if knot is not None},
        outcomes=folded.outcome_totals(),
        keys=lanes.total,
        lanes={lane_key: folded.lane(index, lane_key) for index, lane_key in enumerate(lanes.keys)},
    )


def _favoured(summary: Summary, limit: int | None) -> list[int]:
    """Offsets on the keys most worth a look. Keys that merely wait leave half the room to ordinary ones."""
    troubled = [mention.offset for mention in summary.unanswered_intentions + summary.failed]
    troubled += [entry.since for entry in summary.open if entry.state in ("stalled", "open_rendezvous")]
    waiting = {entry.key: entry.since for entry in summary.open if entry.state == "waiting"}
    return sorted(troubled) + list(waiting.values())[: None if limit is None else limit // 2]


class _Folded:
    """The folds of one log, and the digests that follow from them."""

    def __init__(self, log: Log, tally: Tally, lanes: Lanes, summary: Summary) -> None:
        self._log, self._tally = log, tally
        self._intentions = Intentions(log, tally.correlation)
        self.topology = read_topology(log)
        (self.readiness, self._tuples, self._unsuccessful), (self._knot_facts, self._bind_facts) = both(
            tally.lane,
            lambda: (*self._fold_tuples(lanes), self._unsuccessful_requests()),
            lambda: self._fold_facts(lanes),
        )
        self._states: dict[str | None, dict[tuple[str, str], OpenState]] = {key: {} for key in lanes.keys}
        for entry in summary.open:
            if entry.key in self._states:
                self._states[entry.key][entry.state, entry.unit] = entry
        self._listed_until = _listed_until(summary)

    def _fold_tuples(self, lanes: Lanes) -> tuple[Fold, Fold]:
        """Readiness by knot, and every tuple."""
        view, keep = self._tally.lane, max(ENDS, LISTED_OFFSETS // (2 * len(lanes.keys) or 1))
        return Fold(view.select(kind=KNOT_READY), lanes, ["knot"], 1), Fold(view, lanes, [], keep)

    def _fold_facts(self, lanes: Lanes) -> tuple[Fold, Fold]:
        """The facts that name a knot, and those that name a bind."""
        publications = (fact_type for _, fact_type in self.topology.routes)
        of_knots = self._tally.facts(INFERENCE_REQUEST, INFERENCE_REASONING, *publications)
        of_binds = self._tally.facts(SERVICE_REQUEST, SERVICE_REASONING, BIND_REJECTED)
        return Fold(of_knots, lanes, ["fact_type", "knot"], ENDS), Fold(of_binds, lanes, ["fact_type", "bind"], ENDS)

    def outcome_totals(self) -> dict[str, dict[str, int]]:
        totals: dict[str, Counter[str]] = {bind: Counter() for bind in self.topology.binds}
        for (fact_type, knot), count in self._knot_facts.totals.items():
            for bind, share in self._publishers(knot, fact_type, count):
                totals[bind]["published"] += share
        unsuccessful = self._unsuccessful
        for (fact_type, named), count in self._bind_facts.totals.items():
            if named is None:
                continue
            counts = totals.setdefault(named, Counter())
            if fact_type == BIND_REJECTED:
                counts["rejected"] += count
            elif fact_type == SERVICE_REQUEST:
                unfolds = named in self.topology.binds and self.topology.binds[named].unfolds
                counts["unfolded" if unfolds else "published"] += count - unsuccessful[named].total()
                counts.update(unsuccessful[named])
        return {bind: dict(sorted((+counts).items())) for bind, counts in totals.items()}

    def _unsuccessful_requests(self) -> defaultdict[str, Counter[str]]:
        """For each bind, how many of its requests are pending and how many failed."""
        found: defaultdict[str, Counter[str]] = defaultdict(Counter)
        failures = self._tally.facts(SERVICE_FAILED).columns("offset")["offset"]
        for requests in slices(self._tally.facts(SERVICE_REQUEST)):
            terminals = self._intentions.terminals_of(requests.columns("offset")["offset"])
            endings = {"pending": terminals < 0, "failed": np.isin(terminals, failures)}
            if any(rows.any() for rows in endings.values()):
                columns = requests.columns("bind")
                for kind, rows in endings.items():
                    counts = np.bincount(columns["bind"][rows] + 1)[1:].tolist()
                    for bind, count in zip(columns.labels["bind"], counts, strict=False):
                        found[bind][kind] += count
        return found

    def _publishers(self, knot: str | None, fact_type: str | None, count: int) -> list[tuple[str, int]]:
        """A publication names its knot and not its descriptor, so twin descriptors share theirs evenly."""
        binds = self.topology.routes.get((knot, fact_type), []) if knot is not None and fact_type is not None else []
        return [(bind, len(range(turn, count, len(binds)))) for turn, bind in enumerate(binds[:count])]

    def lane(self, index: int, key: str | None) -> Lane:
        states = self._states[key]
        outcomes, fired = self._lane_outcomes(index)
        gathering = [unit for state, unit in states if state in ("open_rendezvous", "absorbed")]
        binds = [
            self._bind(index, states, bind, fired[bind], outcomes.get(bind, []))
            for bind in dict.fromkeys([*outcomes, *gathering])
        ]
        binds.sort(key=lambda bind: (not bind.is_open, -max((o.offset for o in bind.outcomes), default=0), bind.id))
        active = {knot for (knot,) in self.readiness.lanes[index]}
        active.update(knot for fact_type, knot in self._knot_facts.lanes[index] if fact_type == INFERENCE_REQUEST)
        active.update(unit for state, unit in states if state in ("waiting", "stalled"))
        active.difference_update(socket.knot.id for bind in binds for socket in bind.sockets)
        free_knots = [self._knot(index, states, knot) for knot in sorted(knot for knot in active if knot is not None)]
        tuples = self._tuples.lanes[index][()]
        return Lane(key, tuples.count, tuples.offsets, binds, free_knots, tuples.offsets[-1] <= self._listed_until)

    def _lane_outcomes(self, index: int) -> tuple[dict[str, list[Outcome]], Counter[str]]:
        outcomes: dict[str, list[Outcome]] = {}
        fired: Counter[str] = Counter()
        for (fact_type, knot), run in self._knot_facts.lanes[index].items():
            for bind, share in self._publishers(knot, fact_type, run.count):
                fired[bind] += share
                outcomes.setdefault(bind, []).append(Outcome("published", run.offsets[-1], fact_type or ""))
        facts = self._bind_facts.lanes[index]
        for (fact_type, named), run in facts.items():
            if named is None or fact_type == SERVICE_REASONING:
                continue
            fired[named] += run.count
            reasoning = facts.get((SERVICE_REASONING, named), Run()).offsets
            outcomes.setdefault(named, []).extend(
                self._intentions.outcome(offset, reasoning)
                if fact_type == SERVICE_REQUEST
                else Outcome("rejected", offset, shorten(text_member(self._log[offset].data, "reason") or ""))
                for offset in run.offsets
            )
        return outcomes, fired

    def _bind(
        self, index: int, states: dict[tuple[str, str], OpenState], bind_id: str, fired: int, outcomes: list[Outcome]
    ) -> BindDigest:
        bind = self.topology.binds.get(bind_id, Bind(bind_id, -1, "invalid", None))
        rendezvous, absorbed = states.get(("open_rendezvous", bind_id)), states.get(("absorbed", bind_id))
        lacks = set(rendezvous.lacks if rendezvous else ())
        return BindDigest(
            id=bind_id,
            fired=fired,
            outcomes=sorted(outcomes, key=lambda outcome: outcome.offset),
            open_since=rendezvous.since if rendezvous else None,
            absorbed=absorbed.times if absorbed else 0,
            sockets=[Socket(name, self._knot(index, states, knot), name in lacks) for name, knot in bind.sockets],
        )

    def _knot(self, index: int, states: dict[tuple[str, str], OpenState], knot: str) -> KnotDigest:
        facts = self._knot_facts.lanes[index]
        ready = self.readiness.lanes[index].get((knot,), Run())
        requests, reasoning = (facts.get((name, knot), Run()) for name in (INFERENCE_REQUEST, INFERENCE_REASONING))
        last = self._log[ready.offsets[-1]] if ready.count else None
        return KnotDigest(
            id=knot,
            readiness=ready.count,
            last_ready=None if last is None else last.offset,
            grade=None if last is None else number_member(last.payload, "understanding", "grade"),
            understanding=None if last is None else preview(last, "understanding"),
            intentions=requests.count,
            tacts=[self._intentions.tact(offset, reasoning.offsets) for offset in requests.offsets],
            open=states.get(("stalled", knot)) or states.get(("waiting", knot)),
        )


def _listed_until(summary: Summary) -> float:
    """The offset up to which the summary lists everything that is open."""
    listed: Counter[str] = Counter()
    latest: dict[str, int] = {}
    for entry in summary.open:
        listed[entry.state] += entry.times
        latest[entry.state] = entry.since
    cut_short = (since for state, since in latest.items() if listed[state] < getattr(summary, state))
    return min(cut_short, default=float("inf"))
