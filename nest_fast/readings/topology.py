"""The knots and binds that a log registers, as far as its records tell."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from ..rules.records import EmitSpec, InvalidRecord, parse_descriptor, parse_knot
from .vocabulary import DESCRIPTOR_DEFINED, KNOT_DEFINED, member, text_member

if TYPE_CHECKING:
    from ..protocol import LogView, WaveTuple


class Knot(NamedTuple):
    """A knot as last registered. Of a custom strategy or an invalid record, only the name is known."""

    id: str
    offset: int
    strategy: str
    sown_by: str | None  # the uid of the intention that sowed it
    collects: tuple[str, ...] = ()  # fact types
    through_world: bool = False
    resets: bool = True


class Bind(NamedTuple):
    """A descriptor as last registered."""

    id: str
    offset: int
    kind: str  # "emit", "operator" or "invalid"
    sown_by: str | None
    sockets: tuple[tuple[str | None, str], ...] = ()  # (scope name, knot), the activation first
    instruction: str | None = None
    writes: str | None = None  # of an unfold, the type of its head facts
    unfolds: bool = False


class Topology(NamedTuple):
    knots: dict[str, Knot]
    binds: dict[str, Bind]
    # (knot, fact type) -> the emit descriptors that publish the one as the other, or once did.
    routes: dict[tuple[str, str], list[str]]


def read_topology(log: LogView) -> Topology:
    knots = {knot.id: knot for knot in map(_read_knot, log.select(kind=KNOT_DEFINED))}
    binds: dict[str, Bind] = {}
    routes: dict[tuple[str, str], list[str]] = {}
    for bind in map(_read_bind, log.select(kind=DESCRIPTOR_DEFINED)):
        binds[bind.id] = bind
        if bind.kind == "emit" and bind.writes is not None:
            publishers = routes.setdefault((bind.sockets[0][1], bind.writes), [])
            if bind.id not in publishers:
                publishers.append(bind.id)
    return Topology(knots, binds, routes)


def _read_knot(registration: WaveTuple) -> Knot:
    payload = registration.payload.to_dict()
    knot = Knot(payload["id"], registration.offset, payload["strategy"], text_member(payload, "emittedBy"))
    with suppress(InvalidRecord):
        spec = parse_knot(payload)
        collects = tuple(dict.fromkeys(fact_type for rule in spec.rules for fact_type in rule.fact_types))
        return knot._replace(collects=collects, through_world=spec.mode == "through_world", resets=spec.resets)
    return knot


def _read_bind(registration: WaveTuple) -> Bind:
    payload = registration.payload.to_dict()
    bind = Bind(payload["id"], registration.offset, "invalid", text_member(payload, "emittedBy"))
    try:
        spec = parse_descriptor(payload)
    except InvalidRecord:
        return bind
    if isinstance(spec, EmitSpec):
        return bind._replace(kind="emit", sockets=((None, spec.knot),), writes=spec.writes)
    unfolds = member(spec.emit, "unfold") is not None
    return bind._replace(
        kind="operator",
        sockets=spec.demands if spec.on is None else ((spec.on_as, spec.on), *spec.demands),
        instruction=spec.instruction,
        writes=text_member(spec.emit, "unfold", "head", "writes") if unfolds else text_member(spec.emit, "writes"),
        unfolds=unfolds,
    )
