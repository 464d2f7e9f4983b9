"""What a run has shown about a pipeline's rules, which no review of the document could."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..rules.envelope import KNOT_DEFINED
from ..rules.records import InvalidRecord, Rule, parse_knot
from ..rules.wording import counted

if TYPE_CHECKING:
    from ..core_types import RuleCounts


def rule_notes(records: Iterable[dict[str, Any]], counts: RuleCounts) -> list[str]:
    """`counts` is what `engine.rule_counts()` gives, or the sum of that over several machines."""
    notes: dict[str, None] = {}
    for payload in (record["payload"] for record in records if record["kind"] == KNOT_DEFINED):
        with suppress(InvalidRecord):  # a strategy in Python matches for itself
            for number, rule in enumerate(parse_knot(payload).rules):
                place = f"slot {rule.slot!r} of knot {payload['id']!r}"
                notes.update((f"{place}: {note}", None) for note in _notes(payload["id"], number, rule, counts))
    return list(notes)


def _notes(knot: str, number: int, rule: Rule, counts: RuleCounts) -> Iterator[str]:
    for field in (clause.field.name for clause in rule.where if clause.wanted or clause.operator != "exists"):
        missed = sum(counts["missed", fact_type, field] for fact_type in rule.fact_types)
        if missed and not any(counts["seen", fact_type, field] for fact_type in rule.fact_types):
            yield f"the 'where' field {field!r} was in none of {counted(missed, 'fact')} of its type"
    if rule.field and (lacking := counts["lacking", knot, number]) and lacking == counts["wound", knot, number]:
        yield f"the field {rule.field.name!r} was in none of the {counted(lacking, 'fact')} that it matched"
    if rule.distinct and (unidentified := counts["unidentified", knot, number]):
        yield f"passed over {counted(unidentified, 'fact')} with no {rule.distinct.name!r} to tell them apart by"
    if overwritten := counts["overwritten", knot, number]:
        yield f"a later fact overwrote {counted(overwritten, 'value')}; 'reduce: append' would keep each"
