"""What a log will cost to keep: its size compressed, and its size after more days."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..errors import UsageError
from .scanning import Array, runs

if TYPE_CHECKING:
    from ..protocol import Log

SAMPLE_BYTES = 1 << 20  # twice the window of the level that segments use
MOST_SAMPLES = 12
STRAY_SHARE = 0.001  # of the tuples, at either end of time: a wrong date must not stretch the calendar
LEAST_DAYS = 4
STEADY = 0.8  # days that follow a rising line with a lower correlation are extended at their mean
WEEK = 7


class SparseTable(NamedTuple):
    """A sparse table of tuples and bytes, by a day or a length of the log, and by series. A cell may recur."""

    place: Array
    series: Array
    tuples: Array
    bytes: Array


def compressed_size(log: Log, lengths: Sequence[int], sizes: Sequence[int]) -> int:
    """An estimate from samples spread evenly over the bytes, of which `log[:][:length]` has `size`, for each pair."""
    from ..io.zstd import LEVEL, zstd

    total, tuples = sizes[-1], log[:]
    count = min(MOST_SAMPLES, 1 + total // (16 * SAMPLE_BYTES))
    ratios = []
    for start in np.interp((np.arange(count) + 0.5) * total / count - SAMPLE_BYTES / 2, sizes, lengths):
        first, length = min(int(start), len(tuples) - 1), 1
        while first + length < len(tuples) and tuples[first : first + length].wire_size < SAMPLE_BYTES:
            length *= 2
        sample = tuples[first : first + length].split(SAMPLE_BYTES)[0].to_jsonl()
        ratios.append(len(zstd.compress(sample, LEVEL)) / len(sample))
    return round(total * sum(ratios) / count)


def project(cells: SparseTable, days: float, lengthening: Container[int]) -> tuple[int, dict[int, int]]:
    """The log's first day, and the bytes of each series once the log covers `days` from then.

    The tuples a day, and the size of a tuple in the series that are `lengthening`, each go on as in the later half
    of the log: in whole weeks if it has them, and without its last day, which may not be over.
    """
    if not len(cells.place):
        raise UsageError("a projection needs times, and no fact on this log has one; run with --time-field")
    by_day = np.argsort(cells.place, kind="stable")
    shares = np.cumsum(cells.tuples[by_day]) / cells.tuples.sum()
    first, last = cells.place[by_day[np.searchsorted(shares, [STRAY_SHARE, 1 - STRAY_SHARE])]].tolist()
    if last - first + 1 < LEAST_DAYS:
        raise UsageError(f"a projection needs a log that covers {LEAST_DAYS} days, and this covers {last - first + 1}")
    width = (last - first + 1) // 2
    width -= width % WEEK if width > WEEK else 0
    ahead = max(first + days - last, 0)
    future = width - 0.5 + (np.arange(100) + 0.5) * ahead / 100  # in days from the start of the window
    projected = {}
    order, starts, stops = runs(cells.series)
    for rows in map(order.__getitem__, map(slice, starts, stops)):
        day, series, tuples, sizes = (column[rows] for column in cells)
        recent = (day >= last - width) & (day < last)
        counts, totals = (np.bincount(day[recent] - last + width, each[recent], width) for each in (tuples, sizes))
        to_come = 0.0
        if len(busy := np.flatnonzero(counts)):
            rate = _line(np.arange(width), counts, future) if width >= WEEK else None
            size = _line(busy, totals[busy] / counts[busy], future) if series[0] in lengthening else None
            rate = counts.mean() if rate is None else rate
            to_come = ahead * np.mean(rate * (totals.sum() / counts.sum() if size is None else size))
        projected[int(series[0])] = round(sizes[day < min(last, first + days)].sum() + to_come)
    return first, projected


def _line(days: Array, values: Array, future: Array) -> Array | None:
    """The values on `future` days, if they rise steadily."""
    across, up = days - days.mean(), values - values.mean()
    if (across * up).sum() <= STEADY * np.sqrt((across**2).sum() * (up**2).sum()):
        return None
    return np.asarray(values.mean() + (future - days.mean()) * (across * up).sum() / (across**2).sum())
