"""The deterministic strategy (Volume 05 §4): slots, and a condition on them."""

from typing import Any

from ...rules.records import TEXT_REDUCERS, KnotSpec, Rule
from ...rules.values import is_number
from ..checkpoint.codec import Restorer, Saver, require
from ..json.comparing import MISSING, is_null
from ..json.values import Dimensions, Prefix, measure, share
from .cells import CellState
from .conditions import evaluate, find_lacks
from .knots import Clew, LocalKnot, Winding


class DeterministicClew(Clew):
    def __init__(self, spec: KnotSpec, since: int) -> None:
        super().__init__(spec, since)
        self.slots: dict[str, Any] = {}  # an emptied slot keeps its place (ruling 6)

    def holds(self, rule: Rule) -> bool:
        return self.slots.get(rule.slot, MISSING) is not MISSING

    def wind(self, winding: Winding, data: dict[str, Any]) -> None:
        rule, value = winding.rule, share(winding.value)
        if rule.reducer == "append":
            self.slots[rule.slot] = _appended(self.slots.get(rule.slot), None if value is MISSING else value)
        elif rule.reducer == "latest" or value is not MISSING:
            self.slots[rule.slot] = value

    def test(self) -> bool:
        return evaluate(self.spec.condition, self.understanding())

    def understanding(self) -> dict[str, Any]:
        """The slots in the order of first touch, and then the reducers that are still empty."""
        filled = {slot: value for slot, value in self.slots.items() if value is not MISSING}
        for rule in self.spec.rules:
            if rule.reducer not in TEXT_REDUCERS:
                filled.setdefault(rule.slot, 0 if rule.reducer == "count" else None)
        return filled

    def lacks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(find_lacks(self.spec.condition, self.understanding(), self.slots)))

    def describe(self) -> CellState | None:
        return None if self.ready else ("waiting", self.lacks(), "condition")

    def save(self, saver: Saver) -> None:
        saver.number(len(self.slots))
        for slot, value in self.slots.items():
            saver.number(number := self.slot_names().index(slot))
            if self.spec.rules[number].reducer == "append":
                saver.chain(value.open())
            else:
                saver.value(value)

    def restore(self, restorer: Restorer) -> None:
        for _ in range(restorer.number()):
            rule = self.spec.rules[restorer.number(len(self.spec.rules) - 1)]
            require(rule.slot not in self.slots)
            if rule.reducer == "append":
                for item in restorer.chain(of_strings=False):
                    self.slots[rule.slot] = _appended(self.slots.get(rule.slot), share(item))
                require(rule.slot in self.slots)
                continue
            value = restorer.value()
            require(rule.reducer == "latest" or not is_null(value))
            is_ordered_text = rule.reducer in ("min", "max") and type(value) is str
            require(rule.reducer in ("latest", "first") or is_number(value) or is_ordered_text)
            self.slots[rule.slot] = share(value)


def _appended(slot: Prefix | None, value: Any) -> Prefix:
    """The slot with one more value. Earlier snapshots share its list, and see only their part of it."""
    items, before = ([], Dimensions(len("["), 1)) if slot is None else (slot.items, slot.extent)
    added = measure(value)
    items.append(value)
    return Prefix(items, Dimensions(before.size + added.size + len(","), max(before.depth, added.depth + 1)))


class DeterministicKnot(LocalKnot):
    def new_cell(self, since: int) -> DeterministicClew:
        return DeterministicClew(self.spec, since)
