"""The registers that a bundled knot keeps for one key (Volume 02 §4.3, §4.4), and the rules that fill them."""

from __future__ import annotations

from typing import Any

from ...rules.demo_grade import grade_of, topics_in
from ...rules.records import Clause, KnotSpec, Rule
from ..json.values import Extent, Joined, Prefix, measure, member, share, text_member
from ..json.wire import spelled
from ..log.tape import Row
from .guard import seed_cause

_MISSING = object()
Standing = tuple[str, tuple[str, ...], str]  # the state, lacks and reason of an `OpenState`


def accepting_rules(spec: KnotSpec, fact: Row) -> list[Rule]:
    fact_type = fact.fact_type
    return [
        rule
        for rule in spec.rules
        if rule.fact_type == fact_type and all(_holds(clause, fact.data) for clause in rule.where)
    ]


def _holds(clause: Clause, data: dict[str, Any]) -> bool:
    """Ruling 5."""
    found = member(data, clause.field, _MISSING)
    comparable = type(found) not in (dict, list) and (type(found) is bool) == (type(clause.value) is bool)
    return (comparable and found == clause.value) == clause.equals


def delta(spec: KnotSpec, rule: Rule, data: dict[str, Any]) -> str:
    """The text that a semantic knot takes from a fact (Volume 05 §3, §5.4)."""
    text = None if rule.field is None else text_member(data, rule.field)
    if text is None:
        text = spelled(data).decode()
    return f"[{rule.slot}] {text}" if len(spec.rules) > 1 else text


def meets_threshold(spec: KnotSpec, grade: int | float) -> bool:
    return spec.evaluate and grade >= spec.threshold


class DeterministicClew:
    def __init__(self, spec: KnotSpec, since: int) -> None:
        self.spec = spec
        self.since = since
        self.waiting = True
        self._slots: dict[str, Any] = {}  # an emptied slot keeps its place (ruling 6)

    def wind(self, rule: Rule, data: dict[str, Any]) -> None:
        value = share(data if rule.field is None else data.get(rule.field, _MISSING))
        if rule.append:
            value = _appended(self._slots.get(rule.slot), None if value is _MISSING else value)
        self._slots[rule.slot] = value

    def test(self) -> bool:
        return all(self._present(slot) == wanted for slot, wanted in self.spec.condition)

    def understanding(self) -> dict[str, Any]:
        return {slot: value for slot, value in self._slots.items() if value is not _MISSING}

    def standing(self) -> Standing:
        lacks = tuple(slot for slot, wanted in self.spec.condition if wanted and not self._present(slot))
        return "waiting", lacks, "condition"

    def _present(self, slot: str) -> bool:
        value = self._slots.get(slot)
        return value is not None and value is not _MISSING


def _appended(slot: Prefix | None, value: Any) -> Prefix:
    """The slot with one more value. Earlier snapshots share its list, and see only their part of it."""
    items, before = ([], Extent(len("["), 1)) if slot is None else (slot.items, slot.extent)
    added = measure(value)
    items.append(value)
    return Prefix(items, Extent(before.size + added.size + len(","), max(before.depth, added.depth + 1)))


class _Summary:
    """What the default integrator needs to know of some texts."""

    def __init__(self, *texts: str) -> None:
        self.size = 0  # on the wire, each with one separator in place of its two quotes
        self.topics = 0
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        self.size += len(spelled(text)) - 1
        self.topics |= topics_in(text)


class _TextSlot:
    """The first text is held apart, because `latest` overwrites it and the rest only grow (refimpl 03 §4.3)."""

    def __init__(self, first: str) -> None:
        self.rest: list[str] = []
        self.of_rest = _Summary()
        self.overwrite(first)

    def overwrite(self, text: str) -> None:
        self.first = text
        self.of_first = _Summary(text)

    def append(self, text: str) -> None:
        self.rest.append(text)
        self.of_rest.add(text)


class LocalClew:
    """It grades by the default integrator (ruling 10), unless it is given another's result."""

    def __init__(self, spec: KnotSpec, since: int) -> None:
        self.spec = spec
        self.since = since
        self.waiting = True
        self.integration: tuple[str, int | float] | None = None
        self._slots: dict[str, _TextSlot] = {}

    def wind(self, rule: Rule, data: dict[str, Any]) -> None:
        text = delta(self.spec, rule, data)
        if rule.slot not in self._slots:
            self._slots[rule.slot] = _TextSlot(text)
        elif rule.append:
            self._slots[rule.slot].append(text)
        else:
            self._slots[rule.slot].overwrite(text)

    def texts(self) -> list[str]:
        return [text for slot in self._slots.values() for text in (slot.first, *slot.rest)]

    def test(self) -> bool:
        return meets_threshold(self.spec, self._grade())

    def understanding(self) -> dict[str, Any]:
        return {"state": self._state(), "grade": self._grade()}

    def standing(self) -> Standing:
        return "waiting", (), "grade"

    def _state(self) -> str | Joined:
        if self.integration is not None:
            return self.integration[0]
        slots = self._slots.values()
        size = 1 + sum(slot.of_first.size + slot.of_rest.size for slot in slots)
        return Joined(((slot.first, slot.rest) for slot in slots), size)

    def _grade(self) -> int | float:
        if self.integration is not None:
            return self.integration[1]
        topics = text_count = 0
        for slot in self._slots.values():
            topics |= slot.of_first.topics | slot.of_rest.topics
            text_count += 1 + len(slot.rest)
        return grade_of(topics, text_count)


class WorldClew:
    def __init__(self, spec: KnotSpec, since: int) -> None:
        self.spec = spec
        self.since = since
        self.state: Any = ""
        self.grade: int | float = 0
        self.deltas: list[str] = []
        self.delta_cause = seed_cause()  # of the delta that was queued last
        self.in_flight: str | None = None
        self.failed = False
        self.projections = 0

    @property
    def budget_spent(self) -> bool:
        return self.spec.budget is not None and self.projections >= self.spec.budget

    def awaits(self, answer: Row) -> bool:
        return self.in_flight is not None and text_member(answer.data, "uid") == self.in_flight

    def project(self, uid: str) -> None:
        self.projections += 1
        self.in_flight, self.failed = uid, False

    def adopt(self, grade: int | float) -> None:
        self.grade = grade
        self.in_flight, self.failed = None, False

    def test(self) -> bool:
        return self.in_flight is None and meets_threshold(self.spec, self.grade)  # ruling 8

    def understanding(self) -> dict[str, Any]:
        return {"state": self.state, "grade": self.grade}

    def standing(self) -> Standing | None:
        if self.failed:
            return "stalled", (), "failed"
        if self.in_flight is not None:
            return "waiting", (), "in_flight"
        if self.test():
            return None
        return ("stalled", (), "budget") if self.budget_spent else ("waiting", (), "grade")
