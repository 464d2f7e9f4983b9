"""The semantic strategy (Volume 05 §5): its deltas, and winding locally."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...rules import defects
from ...rules.demo_grade import grade_of, topics_in
from ...rules.envelope import checked_integration
from ...rules.records import KnotSpec, Rule
from ..checkpoint.codec import Restorer, Saver, require
from ..json.comparing import scalar
from ..json.values import Joined, measure
from ..json.wire import spelled
from .cells import CellState
from .guard import Cause
from .knots import Clew, LocalKnot, Winding
from .turn import Turn

if TYPE_CHECKING:
    from ...protocol import Integrator


def delta(spec: KnotSpec, winding: Winding, data: dict[str, Any]) -> str:
    """The text that a semantic knot takes from a fact (Volume 05 §3, §5.4)."""
    rule, text = winding.rule, scalar(winding.value)
    if type(text) is not str:
        text = spelled(data).decode()
    return f"[{rule.slot}] {text}" if len(spec.rules) > 1 else text


def meets_threshold(spec: KnotSpec, grade: int | float) -> bool:
    return spec.evaluate and grade >= spec.threshold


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


class SemanticClew(Clew):
    """It grades by the default integrator (ruling 10), unless it is given another's result."""

    def __init__(self, spec: KnotSpec, since: int) -> None:
        super().__init__(spec, since)
        self.integration: tuple[str, int | float] | None = None
        self._slots: dict[str, _TextSlot] = {}

    def holds(self, rule: Rule) -> bool:
        return rule.slot in self._slots

    def wind(self, winding: Winding, data: dict[str, Any]) -> None:
        rule, text = winding.rule, delta(self.spec, winding, data)
        if rule.slot not in self._slots:
            self._slots[rule.slot] = _TextSlot(text)
        elif rule.reducer == "append":
            self._slots[rule.slot].append(text)
        else:
            self._slots[rule.slot].overwrite(text)

    def texts(self) -> list[str]:
        return [text for slot in self._slots.values() for text in (slot.first, *slot.rest)]

    def test(self) -> bool:
        return meets_threshold(self.spec, self._grade())

    def understanding(self) -> dict[str, Any]:
        return {"state": self._state(), "grade": self._grade()}

    def describe(self) -> CellState | None:
        return None if self.ready else ("waiting", (), "grade")

    def save(self, saver: Saver) -> None:
        saver.number(len(self._slots))
        for name, slot in self._slots.items():
            saver.number(self.slot_names().index(name))
            saver.value(slot.first)
            saver.chain(slot.rest)

    def restore(self, restorer: Restorer) -> None:
        names = self.slot_names()
        for _ in range(restorer.number()):
            require((name := names[restorer.number(len(names) - 1)]) not in self._slots)
            self._slots[name] = _TextSlot(restorer.string())
            for text in restorer.chain(of_strings=True):
                self._slots[name].append(text)
        require(self._slots)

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


class SemanticKnot(LocalKnot):
    integrator: Integrator | None = None

    def new_cell(self, since: int) -> SemanticClew:
        return SemanticClew(self.spec, since)

    def test(self, turn: Turn, clew: SemanticClew) -> Cause | None:
        if self.integrator is None:
            return super().test(turn, clew)
        try:
            clew.integration = checked_integration(self.integrator(clew.texts()))
        except Exception as error:
            turn.fail(self, defects.raised(error), "clew", error)
            return None
        return turn.cause._replace(answer_size=measure(clew.integration[0]).size) if clew.test() else None
