"""What a slot of a deterministic clew holds once it has taken one more value (ruling 29)."""

from __future__ import annotations

from math import isfinite
from typing import Any

from ...limits import MAX_INTEGER, MIN_INTEGER
from ...rules import comparing
from ...rules.records import Rule
from ...rules.values import is_number
from ..json.comparing import scalar
from ..json.wire import spelled
from .matcher import Misfit, ordered


def reduced(rule: Rule, held: Any, value: Any) -> Any:
    """`held` is None for an empty slot, and `value` is not null."""
    reducer, field = rule.reducer, rule.field.name if rule.field else ""
    if reducer == "first":
        return value if held is None else held
    if reducer == "count":
        return (held or 0) + 1
    held, value = scalar(held), scalar(value)
    if not (is_number(value) or (reducer != "sum" and type(value) is str)):
        raise Misfit(comparing.irreducible(reducer, field, spelled(value)))
    if reducer == "sum":
        total = (0 if held is None else held) + value
        if not (isfinite(total) if isinstance(total, float) else MIN_INTEGER <= total <= MAX_INTEGER):
            raise Misfit(comparing.overflowing(field, spelled(value)))
        return total
    replaces = held is None or ordered(">" if reducer == "max" else "<", value, held)
    if replaces is None:
        raise Misfit(comparing.unordered(field, spelled(value), spelled(held)))
    return value if replaces else held
