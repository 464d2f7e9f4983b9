"""Stored values to plain Python values."""

from typing import Any

from .values import opened


def plain(value: Any) -> Any:
    """A deep copy that shares nothing with the log. A long decimal reads as its nearest float."""
    value = opened(value)
    if type(value) is dict:
        return {name: plain(member) for name, member in value.items()}
    if type(value) is list:
        return [plain(item) for item in value]
    return float(value) if isinstance(value, float) else value
