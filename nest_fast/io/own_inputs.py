"""Which facts of a log came from outside, as opposed to being published on it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..rules.envelope import DESCRIPTOR_DEFINED, KNOT_DEFINED, KNOT_READY
from ..rules.upgrades import UPGRADE
from ..rules.values import ArrayHandle
from ..rules.vocabulary import CLOCK, KEY_FAILED, RESERVED_NAMESPACES, SERVICE_FAILED, SERVICE_REQUEST
from .writing import PART_BYTES

if TYPE_CHECKING:
    from ..protocol import Core, Log, LogView, Record

    Payload = Mapping[str, Any] | Record


class InputLines:
    """The facts that a whole log was fed, as a binary file of emissions.

    A type that the log also publishes is looked into only if it is `declared`.
    """

    def __init__(self, core: Core, log: Log, declared: Collection[str] | None, name: str) -> None:
        self.name = name
        registrations = [each.payload for kind in (KNOT_DEFINED, DESCRIPTOR_DEFINED) for each in log.select(kind=kind)]
        derived = _published_types(registrations)
        derived = set() if declared is None else derived.difference(declared)
        types = [each for each in log.count_types() if each not in derived and not each.startswith(RESERVED_NAMESPACES)]
        self._parts = map(core.lines_without_offsets, own_inputs(core, log[:], types, registrations).split(PART_BYTES))
        self._lines = memoryview(b"")

    def readinto(self, buffer: memoryview) -> int:
        lines = self._lines or memoryview(next(self._parts, b""))
        count = min(len(lines), len(buffer))
        buffer[:count], self._lines = lines[:count], lines[count:]
        return count


def _published_types(registrations: Iterable[Payload]) -> set[str]:
    """Those that the payloads of these registrations write."""
    return {fact_type for payload in registrations for fact_type in _written(payload)}


def own_inputs(core: Core, view: LogView, fact_types: Collection[str], registrations: Collection[Payload]) -> LogView:
    """The facts of these types that were fed. `view` is consecutive tuples, and begins where a wave did."""
    within = (each.payload for each in view.select(kind=(KNOT_DEFINED, DESCRIPTOR_DEFINED)) if UPGRADE in each.payload)
    if _published_types([*registrations, *within]).isdisjoint(fact_types):
        return view.select(fact_type=fact_types)
    earlier = registrations if view and view[0].offset else ()
    return core.chosen(view, bytes(_came_from_outside(view, fact_types, earlier)))


def _came_from_outside(view: LogView, fact_types: Collection[str], registrations: Iterable[Payload]) -> Iterator[bool]:
    """Seeds enter only at quiescence, so a fact that the log still owes is the one that it was waiting for."""
    emitted_on: defaultdict[str, dict[str, str]] = defaultdict(dict)  # knot -> descriptor -> fact type
    owed: Counter[str] = Counter()
    asked: set[tuple[str | None, str]] = set()  # intentions with no publication yet
    sown = None  # the intention whose unfold is arriving
    expiring = False

    def register(payload: Payload) -> None:
        if UPGRADE in payload:
            lists: Any = payload[UPGRADE]
            for name in lists.get("removedDescriptors", ()) if isinstance(lists, Mapping) else [payload["id"]]:
                for descriptors in emitted_on.values() if "strategy" not in payload else ():
                    descriptors.pop(name, None)
        if "subscribesTo" in payload:
            emitted_on[payload["subscribesTo"]][payload["id"]] = payload["actionConfig"]["writes"]

    for payload in registrations:
        register(payload)
    for tuple_ in view:
        data, fact_type, fed = tuple_.data, tuple_.fact_type, False
        if data is None or fact_type is None:
            if tuple_.kind == KNOT_READY:
                owed.update(emitted_on[tuple_.payload["knotId"]].values())
            elif tuple_.kind == DESCRIPTOR_DEFINED:
                register(tuple_.payload)
                sown = tuple_.payload.get("emittedBy")
        elif fact_type == SERVICE_REQUEST:
            asked.add((tuple_.key, str(data.get("uid"))))
        elif fact_type == CLOCK:
            expiring = True
        elif fact_type == KEY_FAILED:
            owed.clear()  # the rest of its wave may have been dropped
        elif owed[fact_type]:
            owed[fact_type] -= 1
        elif "bindId" in data and (intention := (tuple_.key, str(data.get("uid")))) in asked:
            if not fact_type.startswith(("service.", "nest.")) or fact_type == SERVICE_FAILED:
                asked.remove(intention)
        elif not (sown and data.get("emittedBy") == sown) and not (expiring and "lacks" in data and "knotId" in data):
            fed = fact_type in fact_types
            if fed:
                sown, expiring = None, False
        yield fed


def _written(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, member in value.items():
            yield from [member] if name == "writes" and isinstance(member, str) else _written(member)
    elif isinstance(value, list | tuple | ArrayHandle):
        for item in value:
            yield from _written(item)
