"""Which input facts lie behind each tuple of one key. The log does not say, so the cursor's path is followed again."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

from ..core_types import KINDS, WoundFact
from ..rules.envelope import KNOT_READY
from ..rules.vocabulary import BIND_REJECTED, PROTOCOL_PREFIXES, SERVICE_REQUEST
from .topology import RegisteredBind, RegisteredUnits

if TYPE_CHECKING:
    from ..protocol import LogView

ENDS = 5  # of a long series, this many are kept at each end


class Origins(NamedTuple):
    offsets: tuple[int, ...] = ()  # the first and the last few
    more: bool = False  # others lie between them


def origins(tuples: LogView, windings: Iterable[WoundFact], topology: RegisteredUnits) -> dict[int, Origins]:
    """The inputs behind each of a key's `tuples`, by offset."""
    wound = defaultdict(list)
    for winding in windings:
        wound[winding.offset].append(winding)
    columns = tuples.columns("offset", "kind", "fact_type", "knot", "bind", "uid")
    texts = (map([*columns.labels[name], None].__getitem__, columns[name].tolist()) for name in list(columns)[2:])
    binds, ready, none = _Binds(topology), KINDS.index(KNOT_READY), Origins()
    episodes: dict[str | None, Origins] = {}  # by knot
    owed: defaultdict[str | None, deque[Origins]] = defaultdict(deque)  # readiness that is still to be logged
    asked: dict[str | None, Origins] = {}  # by the uid of a request
    behind = {}
    for offset, kind, fact_type, knot, bind, uid in zip(
        columns["offset"].tolist(), columns["kind"].tolist(), *texts, strict=True
    ):
        if kind == ready:
            inputs = owed[knot].popleft() if owed[knot] else episodes.get(knot, none)
            binds.wake(offset, knot, inputs)
        elif fact_type in (SERVICE_REQUEST, BIND_REJECTED):
            inputs = asked[uid] = binds.fired(bind)
        elif (knot, fact_type) in topology.routes:
            inputs = binds.fired((knot, fact_type))
        elif knot is not None:
            inputs = episodes.get(knot, none)
        elif uid is not None:
            inputs = asked.get(uid, none)
        else:
            inputs = none if fact_type is None or fact_type.startswith(PROTOCOL_PREFIXES) else Origins((offset,))
        behind[offset] = inputs
        for _, winder, since, is_ready in wound.get(offset, ()):
            episodes[winder] = inputs if since == offset else _union(episodes.get(winder, none), inputs)
            if is_ready:
                owed[winder].append(episodes[winder])
    return behind


class _Binds:
    """What each firing was made of, from when the cursor reached its readiness until its tuple is met."""

    def __init__(self, topology: RegisteredUnits) -> None:
        self._woken_by: defaultdict[str | None, list[RegisteredBind]] = defaultdict(list)
        for bind in (each for latest in topology.binds.values() for each in latest.definitions):
            for knot in {knot for _, knot in bind.sockets}:
                self._woken_by[knot].append(bind)
        self._scopes: defaultdict[str, dict[str | None, Origins]] = defaultdict(dict)
        self._firings: defaultdict[object, deque[Origins]] = defaultdict(deque)
        self._last: dict[object, Origins] = {}
        self._holders: dict[str, RegisteredBind] = {}  # the definition that a rendezvous began under

    def wake(self, offset: int, knot: str | None, inputs: Origins) -> None:
        for bind in self._woken_by.get(knot, ()):
            holder = self._holders.get(bind.id)
            if holder is not bind and (holder or not bind.offset < offset < bind.until):
                continue
            if bind.kind == "emit":  # whose publication names its knot and its type, but not itself
                self._firings[knot, bind.writes].append(inputs)
                continue
            scope, firings = self._scopes[bind.id], self._firings[bind.id]
            has_fired = all(needed in scope for _, needed in bind.sockets)
            scope[knot] = inputs
            self._holders[bind.id] = bind
            if bind.fires == "every" and all(needed in scope for _, needed in bind.sockets):
                del self._holders[bind.id]
            if has_fired and (bind.fires == "once" or (bind.fires == "every" and bind.on not in (None, knot))):
                continue
            if bind.fires == "until_success" and bind.id in self._last:
                firings.clear()  # the next attempt takes the latest scope
            if all(needed in scope for _, needed in bind.sockets):
                firings.append(reduce(_union, scope.values()))

    def fired(self, source: object) -> Origins:
        """With no firing in waiting, it is the last one tried again."""
        if firings := self._firings.get(source):
            self._last[source] = firings.popleft()
        return self._last.get(source, Origins())


def _union(ours: Origins, theirs: Origins) -> Origins:
    offsets = sorted({*ours.offsets, *theirs.offsets})
    more = ours.more or theirs.more or len(offsets) > 2 * ENDS
    del offsets[ENDS:-ENDS]
    return Origins(tuple(offsets), more)
