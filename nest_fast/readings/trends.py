"""Which knots outgrow their input: a line is fitted to the sizes of each clew's tuples, over the whole log."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core_types import KINDS, Columns
from ..rules.envelope import KNOT_READY
from ..rules.vocabulary import INFERENCE_REQUEST
from .scanning import Array, runs
from .topology import RegisteredKnot

TREND_TUPLES = 8  # fewer may only be slots that fill in turn, unless the knot is one that accumulates
STANDARD_ERRORS = 4  # a rise that is smaller is noise
SUPERLINEAR = 1.2  # the exponent from which a rise is reported ...
STEP_BYTES = 1.9  # ... or the rise for each tuple: the least item of a list takes 2, and a counter's digits far less
MERGED_ROWS = 1 << 20


class Trend(NamedTuple):
    """A knot whose bytes go as `n ** exponent` so far, where n counts its tuples on one key."""

    knot: str
    exponent: float
    cause: str


class ClewSizes:
    """Sums over the sizes of each clew's readiness tuples, and apart from them of its intentions, in one log."""

    def __init__(self) -> None:
        # For stretches of a clew's tuples: its code, their count, and sums of size, position * size and size ** 2.
        self._parts: list[Sequence[Array]] = []
        self._rows = self._merged_rows = 0

    def add(self, columns: Columns, knots: Array) -> None:
        """`knots` has a number for the knot of each row, which holds from slice to slice."""
        ready = columns["kind"] == KINDS.index(KNOT_READY)
        fact_types, chosen = list(columns.labels["fact_type"]), ready
        if INFERENCE_REQUEST in fact_types:
            chosen = ready | (columns["fact_type"] == fact_types.index(INFERENCE_REQUEST)) & (columns["knot"] >= 0)
        rows = np.flatnonzero(chosen)
        digits = np.searchsorted(10 ** np.arange(1, 19), columns["offset"][rows], side="right")
        sizes = (columns["wire_bytes"][rows] - digits).astype(np.float64)  # a longer offset is no trend
        codes = (columns["key"][rows].astype(np.int64) + 1) << 32 | knots[rows] << 1 | ready[rows]
        self._parts.append((codes, np.ones(len(rows)), sizes, np.zeros(len(rows)), sizes**2))
        self._rows += len(rows)
        if self._rows > max(MERGED_ROWS, 2 * self._merged_rows):  # so memory follows the clews, not the log
            self._parts = [self._merged(1)]
            self._rows = self._merged_rows = len(self._parts[0][0])

    def fits(self) -> Iterator[tuple[int, bool, Array]]:
        """For each series (a knot's number, doubled, plus one for readiness), its long and its short clews apart:

        their bytes, what twice the tuples would add beyond twice the bytes, its variance, and the sum of n².
        """
        if not self._parts:
            return
        codes, counts, totals, moments, squares = self._merged(2)
        spread = counts * (counts**2 - 1) / 12
        slopes = (moments - totals * (counts - 1) / 2) / spread
        noise = np.maximum(squares - totals**2 / counts - slopes**2 * spread, 0) / np.maximum(counts - 2, 1)
        terms = np.stack([totals, slopes * counts**2, counts**4 * noise / spread, counts**2], axis=1)
        groups = (codes & 0xFFFFFFFF) << 1 | (counts >= TREND_TUPLES)
        order, starts, _ = runs(groups)
        for group, sums in zip(groups[order[starts]].tolist(), np.add.reduceat(terms[order], starts), strict=True):
            yield group >> 1, bool(group & 1), sums

    def _merged(self, least: int) -> Sequence[Array]:
        """One row for each clew that has `least` tuples."""
        codes, *sums = map(np.concatenate, zip(*self._parts, strict=True))
        keys = codes >> 32
        rows = np.flatnonzero(np.bincount(keys, sums[0])[keys] >= least)  # which spares most logs the sort
        order, starts, stops = runs(codes[rows])
        rows = rows[order]
        counts, totals, moments, squares = (column[rows] for column in sums)
        before = np.cumsum(counts) - counts
        moments += totals * (before - np.repeat(before[starts], stops - starts))
        merged = [codes[rows[starts]], *(np.add.reduceat(each, starts) for each in (counts, totals, moments, squares))]
        return [column[merged[1] >= least] for column in merged]


class Trends:
    """The fits of all the clews of each knot, pooled, so that many keys with a short history show a trend too."""

    def __init__(self) -> None:
        self._sums: defaultdict[tuple[RegisteredKnot, int], Array] = defaultdict(lambda: np.zeros(4))

    def add(
        self, fits: Sequence[tuple[int, bool, Array]], names: Sequence[str], knots: Mapping[str, RegisteredKnot]
    ) -> None:
        for series, is_long, sums in fits:
            name = names[series >> 1]
            knot = knots.get(name, RegisteredKnot(name, 0, "", None))._replace(offset=0, sown_by=None)
            if is_long or knot.accumulates:
                self._sums[knot, series & 1] += sums

    def superlinear(self) -> list[Trend]:
        found = []
        for (knot, _), (total, excess, variance, weight) in self._sums.items():
            if excess > 0:
                exponent = float(np.log2(2 + excess / total))
                steep = exponent >= SUPERLINEAR or excess / weight >= STEP_BYTES
                if knot.accumulates or (steep and excess > STANDARD_ERRORS * np.sqrt(variance)):
                    found.append(Trend(knot.id, round(exponent, 2), _cause(knot)))
        steepest = {trend.knot: trend for trend in sorted(found, key=lambda trend: trend.exponent)}
        return sorted(steepest.values(), key=lambda trend: (-trend.exponent, trend.knot))


def _cause(knot: RegisteredKnot) -> str:
    if knot.accumulates:
        return "it appends under reset: never, so each readiness repeats all that came before"
    return "each intention carries a longer state" if knot.through_world else "what it collects keeps growing"
