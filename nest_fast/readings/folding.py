"""Folding some tuples into groups, with no Python object for each tuple."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .scanning import Array, compact, joined, label_of, runs, scan

if TYPE_CHECKING:
    from ..core_types import Columns
    from ..protocol import LogView

Labels = tuple[str | None, ...]  # one from each of some columns


def count_by(view: LogView, *by: str) -> dict[Labels, int]:
    """How many tuples of a view have each combination of labels in the columns `by`."""
    counts: dict[Labels, int] = {}
    for columns in scan(view, *by):
        codes, groups = _groups(columns, by)
        for group, count in zip(groups, np.bincount(codes).tolist(), strict=True):
            counts[group] = counts.get(group, 0) + count
    return counts


def offsets_by(view: LogView, *by: str) -> dict[Labels, Array]:
    """As `count_by`, with the offsets of each group, and the groups in order of appearance."""
    parts: dict[Labels, list[Array]] = {}
    for columns in scan(view, "offset", *by):
        codes, groups = _groups(columns, by)
        order, starts, stops = runs(codes)
        offsets = columns["offset"][order]
        for group, start, stop in zip(groups, starts.tolist(), stops.tolist(), strict=True):
            parts.setdefault(group, []).append(offsets[start:stop])
    return {group: joined(each) for group, each in sorted(parts.items(), key=lambda item: item[1][0][0])}


def ends(offsets: Array, keep: int) -> list[int]:
    """The first `keep` and the last `keep`."""
    return [*offsets[:keep].tolist(), *offsets[keep:][-keep:].tolist()]


def _groups(columns: Columns, by: Sequence[str]) -> tuple[Array, list[Labels]]:
    """A dense code for each row's labels in the columns `by`, and the labels of each code."""
    codes: Array = np.zeros(len(columns[by[0]]), np.int64)
    groups: list[Labels] = [()]
    for name in by:
        labels = columns.labels[name]
        width = len(labels) + 1
        present, codes = compact(codes * width + columns[name] + 1, len(groups) * width)
        groups = [(*groups[code // width], label_of(labels, code % width - 1)) for code in present.tolist()]
    return codes, groups
