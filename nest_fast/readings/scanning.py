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


def slices(view: LogView) -> Iterator[LogView]:
    return (view[start : start + SLICE_TUPLES] for start in range(0, len(view), SLICE_TUPLES))


def scan(view: LogView, *names: str) -> Iterator[Columns]:
    parts = slices(view)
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


def distinct(values: Array, step: int = 4096) -> Iterator[int]:
    """Each value once, in order of appearance. A caller that stops early has paid for few of them."""
    seen: set[int] = set()
    for start in range(0, len(values), step):
        fresh = [value for value in dict.fromkeys(values[start : start + step].tolist()) if value not in seen]
        seen.update(fresh)
        yield from fresh


def widened(table: Array, size: int) -> Array:
    """`table` with room for `size` entries, the new ones zero."""
    if size <= len(table):
        return table
    wider = np.zeros(size, table.dtype)
    wider[: len(table)] = table
    return wider
