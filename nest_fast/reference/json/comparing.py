"""Equality and order of values (rulings 5 and 28). Python compares integers with floats exactly, as they ask."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from ...rules.comparing import identity
from ...rules.values import is_number
from .values import Prefix, opened
from .wire import spelled

MISSING = object()


def scalar(value: Any) -> Any:
    """A value to compare: opened, unless it is a growing list, which would only take time."""
    return value if isinstance(value, Prefix) else opened(value)


def is_null(value: Any) -> bool:
    return value is None or value is MISSING


def have_order(ours: Any, theirs: Any) -> bool:
    return (is_number(ours) and is_number(theirs)) or (type(ours) is str and type(theirs) is str)


def is_equal(ours: Any, theirs: Any) -> bool:
    """A list, an object or a missing member equals nothing."""
    if have_order(ours, theirs):
        return bool(ours == theirs)
    return ours is theirs and (ours is None or type(ours) is bool)


def set_item(value: Any) -> Hashable:
    """What stands for a value in a set, which by itself would take true for 1."""
    return value if have_order(value, value) else spelled(identity(spelled(value)))
