"""Folding a log into counts, with offsets kept only for a few chosen keys."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from ..core_types import KINDS
from .scanning import Array, distinct, label_of, runs, scan, widened
from .vocabulary import KNOT_READY

if TYPE_CHECKING:
    from ..core_types import Columns
    from ..protocol import LogView

Group = tuple[str | None, ...]  # a label from each of some columns


class Run:
    """Some tuples in log order: how many, and the offsets of the first and the last few."""

    def __init__(self) -> None:
        self.count = 0
        self.offsets: list[int] = []

    def extend(self, offsets: Array, keep: int) -> None:
        self.count += len(offsets)
        self.offsets += offsets[:keep].tolist() + offsets[keep:][-keep:].tolist()
        del self.offsets[keep:-keep]


class Lanes:
    """The keys that get a closer look: those at the `favoured` offsets, then the first to appear."""

    def __init__(self, view: LogView, favoured: Sequence[int], limit: int | None) -> None:
        wanted = np.array(sorted(favoured), np.int64)
        entry_at: dict[int, int] = {}  # an entry is a key's code plus one, so that the null key has one
        earliest: dict[int, None] = {}
        seen: Array = np.zeros(1, bool)
        labels: Sequence[str] = ()
        for columns in scan(view, "offset", "kind", "key"):
            labels, offsets, entries = columns.labels["key"], columns["offset"], columns["key"] + 1
            here = wanted[(wanted >= offsets[0]) & (wanted <= offsets[-1])]
            entry_at.update(zip(here.tolist(), entries[np.searchsorted(offsets, here)].tolist(), strict=True))
            entries = entries[columns["kind"] >= KINDS.index(KNOT_READY)]  # a registration is on no lane
            seen = widened(seen, len(labels) + 1)
            if limit is None or len(earliest) < limit:
                earliest.update(dict.fromkeys(islice(distinct(entries[~seen[entries]]), limit)))
            seen[entries] = True
        chosen = list(dict.fromkeys([*(entry_at[offset] for offset in favoured), *earliest]))[:limit]
        self.total = int(np.count_nonzero(seen))
        self.keys = [label_of(labels, entry - 1) for entry in chosen]
        # One entry more than there are keys, for any that a running machine adds meanwhile.
        self._lane_of_entry = np.full(len(seen) + 1, -1, np.int32)
        self._lane_of_entry[chosen] = np.arange(len(chosen))

    def of(self, columns: Columns) -> Array:
        """The index in `keys` of each row's key, or -1."""
        return np.asarray(self._lane_of_entry.take(columns["key"] + 1, mode="clip"))


class Fold:
    """The tuples of a view, grouped by some columns: counted over all keys, and as a `Run` on each lane."""

    def __init__(self, view: LogView, lanes: Lanes, by: Sequence[str], keep: int) -> None:
        self.totals: Counter[Group] = Counter()
        self.lanes: list[dict[Group, Run]] = [{} for _ in lanes.keys]
        for columns in scan(view, "offset", "key", *by):
            codes, groups = _groups(columns, by)
            self.totals.update(dict(zip(groups, np.bincount(codes).tolist(), strict=True)))
            lane_of_row = lanes.of(columns)
            rows = np.flatnonzero(lane_of_row >= 0)
            order, starts, stops = runs(lane_of_row[rows].astype(np.int64) * len(groups) + codes[rows])
            rows = rows[order]
            offsets, heads = columns["offset"][rows], rows[starts]
            for lane, code, start, stop in _lists(lane_of_row[heads], codes[heads], starts, stops):
                self.lanes[lane].setdefault(groups[code], Run()).extend(offsets[start:stop], keep)


def _groups(columns: Columns, by: Sequence[str]) -> tuple[Array, list[Group]]:
    """A dense code for each row's labels in the columns `by`, and the labels of each code."""
    codes: Array = np.zeros(len(columns["offset"]), np.int64)
    groups: list[Group] = [()]
    for name in by:
        labels = columns.labels[name]
        width = len(labels) + 1
        present, codes = _compact(codes * width + columns[name] + 1, len(groups) * width)
        groups = [(*groups[code // width], label_of(labels, code % width - 1)) for code in present.tolist()]
    return codes, groups


def _compact(codes: Array, bound: int) -> tuple[Array, Array]:
    """As `np.unique` with the inverse, but with no sort when the codes are few."""
    if bound > len(codes):
        return np.unique(codes, return_inverse=True)
    used = np.bincount(codes) > 0
    return np.flatnonzero(used), (np.cumsum(used) - 1)[codes]


def _lists(*arrays: Array) -> Iterable[tuple[int, ...]]:
    return zip(*(array.tolist() for array in arrays), strict=True)
