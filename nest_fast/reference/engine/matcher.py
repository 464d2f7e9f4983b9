"""The one matcher (rulings 27 and 28): where a field leads, and whether a fact passes a rule's clauses."""

from __future__ import annotations

import operator
from typing import Any

from ...rules import comparing
from ...rules.conditions import Field
from ...rules.records import Clause
from ..json.comparing import MISSING, have_order, is_equal, is_null, scalar
from ..json.values import Shared
from ..json.wire import spelled

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Misfit(Exception):
    """A value has the wrong type. The one argument is the reason, in words."""


def value_in(record: Any, field: Field | None) -> Any:
    """The whole record for no field, and `MISSING` if the field leads nowhere."""
    if field is None:
        return record
    value = _member(record, field.name)
    if value is MISSING and field.path:
        value = record
        for step in field.path:
            value = _member(value, step)
    return value


def _member(record: Any, name: str) -> Any:
    members = record.value if isinstance(record, Shared) else record
    return members.get(name, MISSING) if type(members) is dict else MISSING


def ordered(order: str, ours: Any, theirs: Any) -> bool | None:
    """None if the two have no order, and neither is null."""
    if have_order(ours, theirs):
        return bool(_ORDERS[order](ours, theirs))
    return False if is_null(ours) or is_null(theirs) else None


def match_clauses(clauses: tuple[Clause, ...], data: dict[str, Any]) -> bool:
    return all(_outcome(clause, scalar(value_in(data, clause.field))) == clause.wanted for clause in clauses)


def _outcome(clause: Clause, value: Any) -> bool:
    if clause.operator == "exists":
        return value is not MISSING
    if clause.operator == "in":
        return any(is_equal(value, literal) for literal in clause.values)
    outcome = ordered(clause.operator, value, clause.values[0])
    if outcome is None:
        raise Misfit(comparing.unordered(clause.field.name, spelled(value), spelled(clause.values[0])))
    return outcome
