"""What both cores leave to Python when they compare and reduce values: rare cases, and the words of a fault.

Values arrive in their wire spelling.
"""

from __future__ import annotations

from typing import Any

from ..limits import MAX_INTEGER, MIN_INTEGER
from .values import quote

_SHOWN_BYTES = 80


def identity(spelling: bytes) -> Any:
    """One value, with one spelling, for all the objects or arrays that `distinct` takes to be the same."""
    import json

    def number(text: str) -> float:
        return int(value) if (value := float(text)).is_integer() and MIN_INTEGER <= value <= MAX_INTEGER else value

    def in_order(members: list[tuple[str, Any]]) -> dict[str, Any]:
        return dict(sorted(members))

    return json.loads(spelling, parse_float=number, object_pairs_hook=in_order)


def unordered(field: str, value: bytes, other: bytes, other_field: str | None = None) -> str:
    against = _shown(other) if other_field is None else f"{quote(other_field)}, which is {_shown(other)}"
    return (
        f"{quote(field)} is {_shown(value)}, and cannot be ordered with {against}: "
        "numbers order with numbers, and text with text"
    )


def irreducible(reducer: str, field: str, value: bytes) -> str:
    takes = "numbers" if reducer == "sum" else "numbers or text"
    return f"{quote(field)} is {_shown(value)}, but {reducer} takes {takes}"


def overflowing(field: str, value: bytes) -> str:
    return f"{quote(field)} is {_shown(value)}, which takes its sum past what 64 bits hold"


def _shown(spelling: bytes) -> str:
    return spelling[:_SHOWN_BYTES].decode(errors="ignore") + ("..." if len(spelling) > _SHOWN_BYTES else "")
