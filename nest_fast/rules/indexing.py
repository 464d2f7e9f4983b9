"""Slicing and searching a sequence whose first index need not be 0, as a log's is its first offset."""

from collections.abc import Sequence
from typing import Any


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
