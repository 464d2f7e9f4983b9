"""Choosing among the items of a log: by an index whose first value need not be 0, and by the filters of `select`."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..core_types import KINDS


def indexes_from(first: int, indexes: range) -> range:
    """Those of `indexes` that are not below `first`."""
    if indexes.step < 0:
        return range(indexes.start, max(indexes.stop, first - 1), indexes.step)
    return indexes[len(range(indexes.start, first, indexes.step)) :]


def index_in(items: Sequence[Any], first: int, value: object, start: int, stop: int | None) -> int:
    for index in indexes_from(first, range(first + len(items))[start:stop]):
        if items[index] == value:
            return index
    raise ValueError("it is not among these items")


def checked_key(key: object) -> str | None:
    """One key. Anything else would match nothing, and so pass for a key with nothing on it."""
    if key is None or isinstance(key, str):
        return key
    hint = f"; write {str(key)!r}" if type(key) is int and key.bit_length() <= 64 else ""
    raise TypeError(f"a key is a string or None, not {type(key).__name__}{hint}")


def wanted_keys(keys: object) -> list[str | None]:
    return [checked_key(key) for key in _each(keys)]


def wanted_types(fact_types: object) -> list[str]:
    wanted = _each(fact_types)
    for fact_type in wanted:
        if not isinstance(fact_type, str):
            raise TypeError(f"a fact type is a string, not {type(fact_type).__name__}")
    return wanted


def wanted_kinds(kinds: object) -> list[str]:
    wanted = _each(kinds)
    for kind in wanted:
        if not isinstance(kind, str) or kind not in KINDS:
            raise ValueError(f"unknown kind {kind!r}: expected one of {', '.join(KINDS)}; did you mean fact_type=?")
    return wanted


def _each(given: object) -> list[Any]:
    """A filter takes one value or several."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, (str, bytes, bytearray)) else [given]
