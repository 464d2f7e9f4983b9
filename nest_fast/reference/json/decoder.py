"""Stored values to plain Python values."""

from typing import Any

import orjson

from .wire import spelled


def plain(value: Any) -> Any:
    """A deep copy that shares nothing with the log."""
    return orjson.loads(spelled(value))
