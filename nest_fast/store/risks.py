"""What a pipeline would mean for the work that is open on a log (ruling 37)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ..rules.envelope import DESCRIPTOR_DEFINED, KNOT_DEFINED
from ..rules.records import CLOSES_ID, EmitSpec, InvalidRecord, KnotSpec, OperatorSpec, parse_descriptor, parse_knot
from ..rules.upgrades import Holding, UnitId, takes_over, unit_id_of
from ..rules.values import read_exactly
from ..rules.vocabulary import INFERENCE_REQUEST, SERVICE_REQUEST, member, text_member
from ..rules.wording import counted
from .records import Changes, title

if TYPE_CHECKING:
    from ..protocol import WaveTuple

Spec = KnotSpec | EmitSpec | OperatorSpec | None  # None for a strategy in Python


class Needs(NamedTuple):
    """The intentions that work can still project, as a pipeline tells them."""

    instructions: tuple[str, ...] = ()
    winds_through_world: bool = False


class Work(NamedTuple):
    """Of a definition that the pipeline does not have, and that stays in charge of some keys."""

    unit: UnitId
    spec: Spec
    keys: int
    lacks: frozenset[str]


class Asked(NamedTuple):
    """What matters of an intention that awaits its answer."""

    fact_type: str | None
    service: dict[str, Any]  # its instruction and its `emit`


def asked_in(intentions: Iterable[WaveTuple]) -> list[Asked]:
    """Each kind once."""
    found: dict[tuple[str | None, str | None, bytes], None] = {}
    for each in intentions:
        instruction, emit = text_member(each.data, "instruction"), member(each.data, "emit")
        emit = emit.to_json() if hasattr(emit, "to_json") else b"null"
        found[each.fact_type, instruction, emit] = None
    return [Asked(sort, {"instruction": instruction, "emit": read_exactly(emit)}) for sort, instruction, emit in found]


class Outlook:
    def __init__(self, changes: Changes, holdings: list[Holding], asked: list[Asked]) -> None:
        self._changes, self._holdings = changes, holdings
        self._wanted = {unit: _spec_of(unit[0], payload) for unit, payload in changes.wanted.items()}
        self._before = {unit: _spec_of(unit[0], each.payload) for unit, each in changes.in_force.items()}
        self.work = [work for holding in holdings if (work := self._work_of(holding))]
        self._asks_world = any(each.fact_type == INFERENCE_REQUEST for each in asked)
        self._services: list[Any] = [each.service for each in asked if each.fact_type == SERVICE_REQUEST]
        for work in self.work:
            if isinstance(work.spec, OperatorSpec):
                self._services.append({"instruction": work.spec.instruction, "emit": work.spec.emit})

    def _work_of(self, holding: Holding) -> Work | None:
        unit, changes = unit_id_of(holding), self._changes
        is_current = holding.standing == "current"
        if unit in changes.removed or (is_current and unit in changes.wanted and unit not in changes.changed):
            return None
        spec, keys, lacks = _spec_of(holding.kind, holding.payload), holding.open, holding.lacks
        if isinstance(spec, OperatorSpec):
            if is_current and unit not in changes.wanted:  # an unfold sowed it, and it may be woken yet
                keys += holding.kept + (not holding.fired and not keys)
            elif holding.kept and not takes_over(spec, self._wanted.get(unit)):
                keys, lacks = keys + holding.kept, lacks | {spec.on_as}
        return Work(unit, spec, keys, lacks) if keys else None

    def needs(self) -> Needs:
        """Beyond the pipeline's own."""
        instructions, through_world = set(), self._asks_world
        for service in self._services:
            instructions.add(text_member(service, "instruction"))
            while unfold := member(service, "emit", "unfold"):
                through_world |= member(unfold, "knot", "config", "wind", "integrate") == "through_world"
                service = member(unfold, "close", "service")
                instructions.add(text_member(service, "instruction"))
        through_world |= any(
            isinstance(each.spec, KnotSpec) and each.spec.mode == "through_world" for each in self.work
        )
        pipeline = self._changes.pipeline
        return Needs(
            tuple(sorted(each for each in instructions if each is not None and each not in pipeline.instructions)),
            through_world and not pipeline.winds_through_world,
        )

    def has_deadlines(self) -> bool:
        return any(isinstance(each.spec, KnotSpec) and each.spec.expiry for each in self.work)

    def notes(self) -> Iterator[str]:
        for unit, spec, keys, _ in self.work:
            if unit in self._wanted:
                lasts = not spec.resets if isinstance(spec, KnotSpec) else False
                until = "they close, since it never resets" if lasts else "their open work has finished"
                yield f"{title(unit)} keeps an earlier definition on {counted(keys, 'key')}, until {until}"
        if kept := sum(each.kept for each in self._holdings if unit_id_of(each) in self._changes.changed):
            yield f"{counted(kept, 'scope')} of `fires: every` will pass to a new definition whose demands are met"

    def risks(self) -> list[str]:
        """Each way in which the upgrade would strand open work or could repeat an effect, in words."""
        found = (*self._dropped(), *self._starved(), *self._unheard(), *self._repeated())
        return list(dict.fromkeys(found))

    def _dropped(self) -> Iterator[str]:
        held: Counter[UnitId] = Counter()
        for holding in self._holdings:
            held[unit_id_of(holding)] += holding.open
        for unit in self._changes.removed:
            if held[unit]:
                yield f"{title(unit)} is removed, but has open work on {counted(held[unit], 'key')}"

    def _starved(self) -> Iterator[str]:
        """Open work that waits for what can no longer come."""
        sure = {*self._changes.pipeline.fact_types, *self._published()}
        coming = sure.union(*map(_collected, self._wanted.values()))  # a caller may give a machine any fact
        if not self._changes.pipeline.inputs:
            coming.update(*(_collected(work.spec) for work in self.work))
        coming -= {_written(spec) for spec in self._before.values()} - sure
        unchanged = [
            Work(unit, self._wanted[unit], each.open, each.lacks)
            for each in self._holdings
            if each.open and each.standing == "current" and (unit := unit_id_of(each)) in self._wanted
            if unit not in self._changes.changed
        ]
        for unit, spec, keys, lacks in (*self.work, *unchanged):
            lost: list[str] = []
            if isinstance(spec, KnotSpec):
                dead = [rule for rule in spec.rules if coming.isdisjoint(rule.fact_types)]
                dead = dead if len(dead) == len(spec.rules) else [rule for rule in dead if rule.slot in lacks]
                lost = [f"{rule.fact_types[0]!r}, which no input or unit writes any more" for rule in dead]
            elif isinstance(spec, OperatorSpec):
                awaited = [knot for name, knot in ((spec.on_as, spec.on), *spec.demands) if name in lacks]
                awaited += [spec.on] * (spec.fires == "until_success")
                removed = [knot for knot in awaited if (KNOT_DEFINED, knot) in self._changes.removed]
                lost = [f"knot {knot!r}, which is removed" for knot in removed]
            for what in lost:
                yield f"{title(unit)} has open work on {counted(keys, 'key')} that waits for {what}"

    def _published(self) -> set[str]:
        """The fact types that open work may yet write."""
        types = {_written(work.spec) for work in self.work}
        for service in self._services:
            unfold = member(service, "emit", "unfold")
            types |= {text_member(each, "writes") for each in (member(service, "emit"), member(unfold, "head"))}
            types.add(text_member(member(unfold, "close", "service", "emit"), "writes"))
        return {each for each in types if each is not None}

    def _unheard(self) -> Iterator[str]:
        """Open work that will write a type whose listeners have moved on to another."""
        for fact_type in sorted(self._published().difference(self._changes.pipeline.fact_types)):
            for unit, spec in self._before.items():
                if fact_type in _collected(spec) - _collected(self._wanted.get(unit)) and unit in self._wanted:
                    deaf = "`closes` no longer lists" if unit[1] == CLOSES_ID else f"{title(unit)} no longer collects"
                    yield f"open work may yet write {fact_type!r}, which {deaf}"

    def _repeated(self) -> Iterator[str]:
        """A bind that takes up an effect which another has given up is that one under a new name."""
        had: dict[UnitId, set[str]] = {}
        for _, kind, payload in self._changes.history:
            had.setdefault((kind, payload["id"]), set()).update(_effects(_spec_of(kind, payload)))
        fired = {unit_id_of(each): each.fired for each in self._holdings if each.fired}
        given_up = {unit: had.get(unit, set()) - _effects(self._wanted.get(unit)) for unit in fired}
        for unit, spec in self._wanted.items():
            for other, effects in given_up.items():
                if same := sorted(effects & _effects(spec) - had.get(unit, set())):
                    yield (
                        f"{title(unit)} takes over {same[0]} from {other[1]!r}, which has fired on "
                        f"{counted(fired[other], 'open key')}, and could do it again there"
                    )


def _spec_of(kind: str, payload: dict[str, Any]) -> Spec:
    try:
        return parse_descriptor(payload) if kind == DESCRIPTOR_DEFINED else parse_knot(payload)
    except InvalidRecord:
        return None


def _collected(spec: Spec) -> set[str]:
    if isinstance(spec, KnotSpec):
        return {fact_type for rule in spec.rules for fact_type in rule.fact_types}
    return set(spec.closes) if isinstance(spec, EmitSpec) else set()


def _written(spec: Spec) -> str | None:
    if isinstance(spec, KnotSpec):
        return spec.expiry.writes if spec.expiry else None
    return text_member(spec.emit, "writes") if isinstance(spec, OperatorSpec) else spec.writes if spec else None


def _effects(spec: Spec) -> set[str]:
    if not isinstance(spec, OperatorSpec):
        return set()
    writes = _written(spec)
    return {f"the instruction {spec.instruction!r}", *([f"writing {writes!r}"] if writes else [])}
