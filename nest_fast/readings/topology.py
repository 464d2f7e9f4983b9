"""The knots and binds that a log registers, as far as its records tell."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from ..rules.envelope import DESCRIPTOR_DEFINED, KNOT_DEFINED
from ..rules.records import CLOSES_ID, EmitSpec, InvalidRecord, parse_descriptor, parse_knot
from ..rules.upgrades import UPGRADE, conclusion_of
from ..rules.vocabulary import member, text_member

if TYPE_CHECKING:
    from ..protocol import LogView, WaveTuple


class RegisteredKnot(NamedTuple):
    """A knot as last registered. Of a custom strategy or an invalid record, only the name is known."""

    id: str
    offset: int
    strategy: str
    sown_by: str | None  # the uid of the intention that sowed it
    collects: tuple[str, ...] = ()  # fact types
    through_world: bool = False
    accumulates: bool = False  # it appends, and never resets
    expires_as: str | None = None  # the fact type that an expired clew publishes
    is_removed: bool = False  # by an upgrade


class RegisteredBind(NamedTuple):
    """A descriptor as last registered."""

    id: str
    offset: int
    kind: str  # "emit", "operator" or "invalid"
    sown_by: str | None
    sockets: tuple[tuple[str | None, str], ...] = ()  # (scope name, knot), the activation first
    instruction: str | None = None
    writes: str | None = None  # of an unfold, the type of its head facts
    unfolds: bool = False
    on: str | None = None  # the knot of its activation
    fires: str = "once"
    until: float = inf  # the offset at which an upgrade replaced or removed it
    earlier: tuple[RegisteredBind, ...] = ()  # the definitions that upgrades replaced, oldest first

    @property
    def definitions(self) -> tuple[RegisteredBind, ...]:
        return (*self.earlier, self)

    def ended(self, offset: int) -> RegisteredBind:
        return self._replace(until=min(self.until, offset))


class RegisteredUnits(NamedTuple):
    knots: dict[str, RegisteredKnot]
    binds: dict[str, RegisteredBind]
    # (knot, fact type) -> the emit descriptors that publish the one as the other, or once did.
    routes: dict[tuple[str, str], list[str]]
    expiries: frozenset[tuple[str, str]] = (
        frozenset()
    )  # each knot with the fact type of its expiry, also an earlier one
    closes: tuple[tuple[int, frozenset[str]], ...] = ()  # the fact types that finish a key, from each offset on
    upgrades: tuple[int, ...] = ()  # the offset of each one's conclusion

    def merged(self, later: RegisteredUnits) -> RegisteredUnits:
        """With the units of another log. Of those that both have, ours are kept."""
        return RegisteredUnits(
            later.knots | self.knots,
            later.binds | self.binds,
            later.routes | self.routes,
            later.expiries | self.expiries,
            self.closes or later.closes,
            self.upgrades or later.upgrades,
        )

    def closing_types(self, offset: float = inf) -> frozenset[str]:
        return next((types for since, types in reversed(self.closes) if since < offset), frozenset())

    def publishers(
        self, knot: str | None, fact_type: str | None, count: int, offset_of: Callable[[int], int]
    ) -> Iterator[tuple[str, int, int]]:
        """Who made `count` publications: a bind, its share, and the index of the last that it may have made.

        They name their knot and not their descriptor, so twins share evenly what lies between two upgrades.
        """
        binds = self.routes.get((knot, fact_type), []) if knot is not None and fact_type is not None else []
        edges = [bisect_left(range(count), offset, key=offset_of) for offset in self.upgrades if binds[1:]]
        for start, stop in pairwise([0, *edges, count]):
            sharing = binds
            if edges and start < stop:
                sharing = [each for each in binds if self._publishes(each, knot, fact_type, offset_of(start))] or binds
            for turn, bind in enumerate(sharing[: stop - start]):
                yield bind, len(range(start + turn, stop, len(sharing))), stop - 1

    def _publishes(self, bind: str, knot: str | None, fact_type: str | None, offset: int) -> bool:
        in_force = (each for each in self.binds[bind].definitions if each.offset < offset < each.until)
        return any(each.sockets == ((None, knot),) and each.writes == fact_type for each in in_force)


def read_topology(log: LogView) -> RegisteredUnits:
    knots: dict[str, RegisteredKnot] = {}
    binds: dict[str, RegisteredBind] = {}
    routes: dict[tuple[str, str], list[str]] = {}
    expiries, upgrades = set(), []
    closes: list[tuple[int, frozenset[str]]] = []
    for record in log.select(kind=(KNOT_DEFINED, DESCRIPTOR_DEFINED)):
        is_upgrade = UPGRADE in record.payload
        if is_upgrade and (conclusion := conclusion_of(record.kind, record.payload.to_dict())):
            upgrades.append(record.offset)
            for kind, name in conclusion.removed:
                if kind == KNOT_DEFINED and name in knots:
                    knots[name] = knots[name]._replace(is_removed=True)
                elif kind == DESCRIPTOR_DEFINED and name in binds:
                    binds[name] = binds[name].ended(record.offset)
                elif (kind, name) == (DESCRIPTOR_DEFINED, CLOSES_ID):
                    closes.append((record.offset, frozenset()))
        elif record.kind == KNOT_DEFINED:
            knot = _read_knot(record)
            if is_upgrade and knot.id in knots:
                knot = knot._replace(collects=tuple(dict.fromkeys(knot.collects + knots[knot.id].collects)))
            knots[knot.id] = knot
            expiries.update([] if knot.expires_as is None else [(knot.id, knot.expires_as)])
        elif isinstance(bind := _read_bind(record), frozenset):
            closes.append((record.offset, bind))
        else:
            if is_upgrade and (last := binds.get(bind.id)):
                bind = bind._replace(earlier=(*last.earlier, last.ended(record.offset)._replace(earlier=())))
            binds[bind.id] = bind
            if bind.kind == "emit" and bind.writes is not None:
                publishers = routes.setdefault((bind.sockets[0][1], bind.writes), [])
                if bind.id not in publishers:
                    publishers.append(bind.id)
    return RegisteredUnits(knots, binds, routes, frozenset(expiries), tuple(closes), tuple(upgrades))


def _read_knot(registration: WaveTuple) -> RegisteredKnot:
    payload = registration.payload.to_dict()
    knot = RegisteredKnot(payload["id"], registration.offset, payload["strategy"], text_member(payload, "emittedBy"))
    with suppress(InvalidRecord):
        spec = parse_knot(payload)
        collects = tuple(dict.fromkeys(fact_type for rule in spec.rules for fact_type in rule.fact_types))
        through_world = spec.mode == "through_world"
        accumulates = not (spec.resets or through_world) and any(rule.reducer == "append" for rule in spec.rules)
        expires_as = spec.expiry.writes if spec.expiry else None
        return knot._replace(
            collects=collects, through_world=through_world, accumulates=accumulates, expires_as=expires_as
        )
    return knot


def _read_bind(registration: WaveTuple) -> RegisteredBind | frozenset[str]:
    """Or the types that close a key, whose record is a descriptor only in form."""
    payload = registration.payload.to_dict()
    bind = RegisteredBind(payload["id"], registration.offset, "invalid", text_member(payload, "emittedBy"))
    try:
        spec = parse_descriptor(payload)
    except InvalidRecord:
        return bind
    if isinstance(spec, EmitSpec) and (spec.closes or spec.id == CLOSES_ID):
        return frozenset(spec.closes)
    if isinstance(spec, EmitSpec):
        return bind._replace(kind="emit", sockets=((None, spec.knot),), writes=spec.writes)
    unfolds = member(spec.emit, "unfold") is not None
    return bind._replace(
        kind="operator",
        sockets=spec.demands if spec.on is None else ((spec.on_as, spec.on), *spec.demands),
        instruction=spec.instruction,
        writes=text_member(spec.emit, "unfold", "head", "writes") if unfolds else text_member(spec.emit, "writes"),
        unfolds=unfolds,
        on=spec.on,
        fires=spec.fires,
    )
