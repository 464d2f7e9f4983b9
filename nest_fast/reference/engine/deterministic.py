"""The deterministic strategy (Volume 05 §4): slots, and a condition on them."""

from typing import Any

from ...rules.records import KnotSpec, Rule
from ..json.values import Extent, Prefix, measure, share
from .cells import CellState
from .knots import MISSING, Clew, LocalKnot


class DeterministicClew(Clew):
    def __init__(self, spec: KnotSpec, since: int) -> None:
        super().__init__(spec, since)
        self._slots: dict[str, Any] = {}  # an emptied slot keeps its place (ruling 6)

    def wind(self, rule: Rule, data: dict[str, Any]) -> None:
        value = share(data if rule.field is None else data.get(rule.field, MISSING))
        if rule.append:
            value = _appended(self._slots.get(rule.slot), None if value is MISSING else value)
        self._slots[rule.slot] = value

    def test(self) -> bool:
        return all(self._present(slot) == wanted for slot, wanted in self.spec.condition)

    def understanding(self) -> dict[str, Any]:
        return {slot: value for slot, value in self._slots.items() if value is not MISSING}

    def describe(self) -> CellState | None:
        lacks = tuple(slot for slot, wanted in self.spec.condition if wanted and not self._present(slot))
        return None if self.ready else ("waiting", lacks, "condition")

    def _present(self, slot: str) -> bool:
        value = self._slots.get(slot)
        return value is not None and value is not MISSING


def _appended(slot: Prefix | None, value: Any) -> Prefix:
    """The slot with one more value. Earlier snapshots share its list, and see only their part of it."""
    items, before = ([], Extent(len("["), 1)) if slot is None else (slot.items, slot.extent)
    added = measure(value)
    items.append(value)
    return Prefix(items, Extent(before.size + added.size + len(","), max(before.depth, added.depth + 1)))


class DeterministicKnot(LocalKnot):
    def new_cell(self, since: int) -> DeterministicClew:
        return DeterministicClew(self.spec, since)
