"""The reference has no dispatch index. It only watches whether the fields of `where` clauses ever come."""

from collections import Counter
from typing import Any

from ...rules.conditions import Field
from ...rules.records import Rule
from ..json.comparing import MISSING
from .matcher import value_in


class Routes:
    def __init__(self) -> None:
        self.missed: Counter[tuple[str, Field]] = Counter()  # by fact type and field: facts before the first with it
        self.seen: set[tuple[str, Field]] = set()

    def add_rule(self, rule: Rule) -> None:
        self.missed.update({(fact_type, clause.field): 0 for fact_type in rule.fact_types for clause in rule.where})

    def look_for_fields(self, fact_type: str | None, data: dict[str, Any]) -> None:
        for watch in self.missed:
            if watch[0] != fact_type or watch in self.seen:
                continue
            if value_in(data, watch[1]) is MISSING:
                self.missed[watch] += 1
            else:
                self.seen.add(watch)
