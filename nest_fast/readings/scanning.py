"""Walking a log's columns a slice at a time, so that memory does not grow with the log."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .pairing import both

if TYPE_CHECKING:
    from ..core_types import Columns
    from ..protocol import LogView

SLICE_TUPLES = 1 << 18

Array = NDArray[Any]


def scan(view: LogView, *names: str) -> Iterator[Columns]:
    parts = (view[start : start + SLICE_TUPLES] for start in range(0, len(view), SLICE_TUPLES))
    for first in parts:
        if second := next(parts, None):
            yield from both(second, partial(first.columns, *names), partial(second.columns, *names))
        else:
            yield first.columns(*names)


def label_of(labels: Sequence[str], code: int) -> str | None:
    return None if code < 0 else labels[code]


def runs(codes: Array) -> tuple[Array, Array, Array]:
    """Group rows by code: the stable order that does it, and where in that order each group starts and stops."""
    order = np.argsort(codes, kind="stable")
    ordered = codes[order]
    edges = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if not len(order):
        return order, edges, edges
    return order, np.append(0, edges), np.append(edges, len(order))


def compact(codes: Array, bound: int) -> tuple[Array, Array]:
    """As `np.unique` with the inverse, but with no sort when the codes, all below `bound`, are few."""
    if bound > len(codes):
        return np.unique(codes, return_inverse=True)
    used = np.bincount(codes) > 0
    return np.flatnonzero(used), (np.cumsum(used) - 1).take(codes)


def distinct(values: Array, rows: Array, step: int = 4096) -> Iterator[int]:
    """The first of `rows` to have each value. A caller that stops early has paid for few of them."""
    seen: set[int] = set()
    for part in (rows[start : start + step] for start in range(0, len(rows), step)):
        for row in part[np.sort(np.unique(values[part], return_index=True)[1])].tolist():
            if values[row] not in seen:
                seen.add(values[row])
                yield row


def joined(parts: Sequence[Any]) -> Array:
    """Some sequences of offsets as one array."""
    return np.asarray(parts[0]) if len(parts) == 1 else np.concatenate([np.zeros(0, np.int64), *parts])


def widened(table: Array, size: int) -> Array:
    """`table` with room for `size` entries, the new ones zero."""
    if size <= len(table):
        return table
    wider = np.zeros(size, table.dtype)
    wider[: len(table)] = table
    return wider
