"""Where a log's bytes come from, and where they are heading. Only a few samples of it are spelled out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from ..core_types import KINDS, NO_TIME, Columns
from ..rules.vocabulary import PROTOCOL_PREFIXES, SERVICE_REQUEST
from . import GROWTH_KEYS
from .opening import Logs, Named, distinct_key
from .planning import SparseTable, compressed_size, project
from .scanning import Array, compact, label_of, scan, widened
from .topology import read_topology
from .trends import ClewSizes, Trend, Trends

if TYPE_CHECKING:
    from ..protocol import Log

Name = TypeVar("Name")

CURVE_POINTS = 300
CURVE_KNOTS = 4
DAY_MS = 86_400_000
INPUT, OTHER = 0, 1  # each tuple is in one series: these two, or else that of its knot


class Share(NamedTuple):
    tuples: int
    bytes: int


class Curve(NamedTuple):
    """The bytes so far, at some lengths of the log."""

    tuples: list[int]
    input: list[int]
    by_knot: dict[str, list[int]]  # the heaviest few
    other: list[int]


class Projection(NamedTuple):
    """The bytes of the log once it covers `days` from its first day."""

    days: float
    first_day: str
    wire_bytes: int
    compressed_bytes: int  # at the ratio that it has now
    input: int
    by_knot: dict[str, int]
    other: int


@dataclass(frozen=True)
class Growth:
    """Bytes are those of the lines on disk. Each table but `by_day` has its largest share first."""

    tuples: int
    wire_bytes: int
    compressed_bytes: int  # as segments would hold it; an estimate
    arena_bytes: int = field(compare=False)  # depends on the core, and on how the log came into memory
    input: Share  # facts that name no knot, bind or intention as their source
    keys: int
    by_kind: dict[str, Share]
    by_fact_type: dict[str, Share]
    by_knot: dict[str, Share]  # its registration, readiness, winding facts and emitted publications
    by_key: dict[str | None, Share]  # the heaviest only
    by_day: dict[str, Share]  # in UTC; empty if no fact has a time
    superlinear: list[Trend]
    curve: Curve
    projection: Projection | None

    @property
    def amplification(self) -> float | None:
        """Bytes of log for each byte of input; None with no input."""
        return self.wire_bytes / self.input.bytes if self.input.bytes else None

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `nest-fast growth --json` prints them."""
        numbers = ("tuples", "wire_bytes", "compressed_bytes", "arena_bytes", "amplification", "keys")
        tables = {name: getattr(self, name) for name in ("by_kind", "by_fact_type", "by_knot", "by_day")}
        return {
            **{name: getattr(self, name) for name in numbers},
            "input": self.input._asdict(),
            **{name: {label: share._asdict() for label, share in table.items()} for name, table in tables.items()},
            "by_key": [{"key": key, **share._asdict()} for key, share in self.by_key.items()],
            "superlinear": [trend._asdict() for trend in self.superlinear],
            "curve": self.curve._asdict(),
            "projection": self.projection and self.projection._asdict(),
        }


def growth(log: Named, *, limit: int | None = GROWTH_KEYS, project_days: float | None = None) -> Growth:
    """Measure a log, or several. `by_key` holds the `limit` heaviest keys, or all of them."""
    if project_days is not None and not 0 < project_days < float("inf"):
        raise ValueError(f"project_days must be a number above 0, not {project_days!r}")
    meter = _Meter(limit)
    for label, each in Logs.of(log):
        meter.add(label, each)
    return meter.growth(project_days)


class _Meter:
    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._tuples = self._keys = self._arena_bytes = self._compressed_bytes = 0
        self._kinds: dict[str, Share] = {}
        self._fact_types: dict[str, Share] = {}
        self._heaviest: dict[str | None, Share] = {}
        self._series: dict[str, int] = {}  # of each knot
        self._by_length: list[SparseTable] = []
        self._by_day: list[SparseTable] = []
        self._trends = Trends()

    def add(self, label: str | None, log: Log) -> None:
        tuples, types = log[:], log.count_types()
        keys, clews, by_length, done = _Keys(), ClewSizes(), [], 0
        step, day = -(-len(tuples) // CURVE_POINTS), None
        # Only an answer to a service intention is known by its uid alone.
        names = (
            "offset",
            "kind",
            "key",
            "at",
            "wire_bytes",
            "fact_type",
            "knot",
            *["uid"] * (SERVICE_REQUEST in types),
        )
        for columns in scan(tuples, *names):
            sizes = columns["wire_bytes"].astype(np.float64)  # what bincount sums in; exact below 9 PB
            _add_shares(self._kinds, columns["kind"], KINDS, sizes)
            _add_shares(self._fact_types, columns["fact_type"], columns.labels["fact_type"], sizes)
            series = self._series_of(columns)
            keys.add(columns)
            clews.add(columns, series)
            points = _cells(np.arange(done, done + len(sizes)) // step, series, sizes)
            by_length.append(points._replace(place=np.minimum((points.place + 1) * step, len(tuples))))
            done += len(sizes)
            if (days := _days(columns["at"], day)) is not None:
                if day is None:  # what came before the first time is put on its day
                    self._by_day += [each._replace(place=np.full_like(each.place, days[0])) for each in by_length[:-1]]
                self._by_day.append(_cells(days, series, sizes))
                day = days[-1]
        if tuples:
            cells = _joined(by_length)
            lengths, _, totals = _totals(cells.place, cells)
            self._compressed_bytes += compressed_size(log, [0, *lengths], [0, *np.cumsum(totals).tolist()])
            self._by_length.append(cells._replace(place=cells.place + self._tuples))
        if fits := list(clews.fits()):
            self._trends.add(fits, ["", "", *self._series], read_topology(log).knots)
        for key, share in keys.heaviest(self._limit):
            self._heaviest[distinct_key(key, label, self._heaviest)] = share
        self._tuples += len(tuples)
        self._keys += keys.count()
        self._arena_bytes += log.nbytes

    def growth(self, project_days: float | None) -> Growth:
        cells, by_day = _joined(self._by_length), _joined(self._by_day)
        shares = {series: Share(*share) for series, *share in zip(*_totals(cells.series, cells), strict=True)}
        by_knot = _largest_first((knot, shares[series]) for knot, series in self._series.items())
        wire_bytes, superlinear = int(cells.bytes.sum()), self._trends.superlinear()
        projection = None
        if project_days is not None:
            # A bind's requests are in no knot's series, and they carry what its knots understood.
            lengthening = {each for trend in superlinear for each in (self._series[trend.knot], OTHER)}
            first, sizes = project(by_day, project_days, lengthening)
            total = sum(sizes.values())
            knots = sorted(((knot, sizes.get(self._series[knot], 0)) for knot in by_knot), key=lambda item: -item[1])
            compressed = round(total * self._compressed_bytes / wire_bytes)
            projection = Projection(
                project_days, _date(first), total, compressed, sizes.get(INPUT, 0), dict(knots), sizes.get(OTHER, 0)
            )
        return Growth(
            tuples=self._tuples,
            wire_bytes=wire_bytes,
            compressed_bytes=self._compressed_bytes,
            arena_bytes=self._arena_bytes,
            input=shares.get(INPUT, Share(0, 0)),
            keys=self._keys,
            by_kind=_largest_first(self._kinds.items()),
            by_fact_type=_largest_first(self._fact_types.items()),
            by_knot=by_knot,
            by_key=dict(list(_largest_first(self._heaviest.items()).items())[: self._limit]),
            by_day={_date(day): Share(*share) for day, *share in zip(*_totals(by_day.place, by_day), strict=True)},
            superlinear=superlinear,
            curve=self._curve(cells, list(by_knot)[:CURVE_KNOTS]),
            projection=projection,
        )

    def _series_of(self, columns: Columns) -> Array:
        of_knot = [self._series.setdefault(knot, len(self._series) + 2) for knot in columns.labels["knot"]]
        of_type = [OTHER if name.startswith(PROTOCOL_PREFIXES) else INPUT for name in columns.labels["fact_type"]]
        series: Array = np.array([*of_type, OTHER]).take(columns["fact_type"])  # code -1 takes the last
        if "uid" in columns:
            series[columns["uid"] >= 0] = OTHER
        return np.asarray(np.maximum(series, np.array([*of_knot, INPUT]).take(columns["knot"])))

    def _curve(self, cells: SparseTable, knots: list[str]) -> Curve:
        lengths = np.unique(np.append(cells.place, 0))
        lengths = np.union1d(lengths[:: -(-len(lengths) // (CURVE_POINTS + 1))], lengths[-1:])
        shown, points = [INPUT, *map(self._series.__getitem__, knots)], np.searchsorted(lengths, cells.place)
        inputs, *by_knot, other = (
            np.bincount(points, cells.bytes * rows, len(lengths)).cumsum().astype(np.int64).tolist()
            for rows in [*(cells.series == series for series in shown), ~np.isin(cells.series, shown)]
        )
        return Curve(lengths.tolist(), inputs, dict(zip(knots, by_knot, strict=True)), other)


class _Keys:
    """Shares by key, in arrays, since keys may be millions. Entry 0 is the null key."""

    def __init__(self) -> None:
        self._tuples, self._bytes, self._first = (np.zeros(1, np.int64) for _ in range(3))
        self._labels: Sequence[str] = ()

    def add(self, columns: Columns) -> None:
        self._labels = columns.labels["key"]
        tables = (self._tuples, self._bytes, self._first)
        self._tuples, self._bytes, self._first = (widened(table, len(self._labels) + 1) for table in tables)
        entries = np.add(columns["key"], 1, dtype=np.intp)
        np.add.at(self._tuples, entries, 1)
        np.add.at(self._bytes, entries, columns["wire_bytes"])
        np.minimum.at(self._first, entries, columns["offset"] - (1 << 62))  # below the zero of a new entry

    def count(self) -> int:
        return int(np.count_nonzero(self._tuples[1:]))

    def heaviest(self, limit: int | None) -> list[tuple[str | None, Share]]:
        """Ties go to the key that appears first, because codes depend on how a log was made."""
        least = np.sort(self._bytes)[-limit:][0] if limit else 1
        entries = np.flatnonzero(self._bytes >= max(least, 1))
        entries = entries[np.lexsort((self._first[entries], -self._bytes[entries]))][:limit]
        shares = map(Share, self._tuples[entries].tolist(), self._bytes[entries].tolist())
        return [
            (label_of(self._labels, entry - 1), share) for entry, share in zip(entries.tolist(), shares, strict=True)
        ]


def _add_shares(shares: dict[str, Share], codes: Array, labels: Sequence[str], sizes: Array) -> None:
    bins = np.add(codes, 1, dtype=np.intp)  # bin 0 takes the rows that have no label
    counts, totals = np.bincount(bins)[1:].tolist(), np.bincount(bins, sizes)[1:].tolist()
    for label, count, total in zip(labels, counts, totals, strict=False):
        if count:
            before = shares.get(label, Share(0, 0))
            shares[label] = Share(before.tuples + count, before.bytes + int(total))


def _largest_first(shares: Iterable[tuple[Name, Share]]) -> dict[Name, Share]:
    return dict(sorted(shares, key=lambda item: -item[1].bytes))


def _days(times: Array, day_before: int | None) -> Array | None:
    """The day of each tuple. One with no time was derived from the last that had one."""
    timed = np.flatnonzero(times != NO_TIME)
    if not len(timed):
        return None if day_before is None else np.full(len(times), day_before)
    days = times[timed] // DAY_MS
    lengths = np.diff(timed, prepend=0, append=len(times))
    return np.repeat(np.append(days[0] if day_before is None else day_before, days), lengths)


def _date(day: int) -> str:
    return str(np.datetime64(day, "D"))


def _cells(places: Array, series: Array, sizes: Array) -> SparseTable:
    least, width = places.min(), series.max() + 1
    present, codes = compact((places - least) * width + series, (places.max() - least + 1) * width)
    return SparseTable(present // width + least, present % width, np.bincount(codes), np.bincount(codes, sizes))


def _joined(parts: Sequence[SparseTable]) -> SparseTable:
    return SparseTable(
        *map(np.concatenate, zip(*parts, [np.zeros(0, np.int64)] * len(SparseTable._fields), strict=True))
    )


def _totals(by: Array, cells: SparseTable) -> tuple[list[int], list[int], list[int]]:
    """Each value of `by` in order, with its tuples and its bytes."""
    values, codes = np.unique(by, return_inverse=True)
    tuples, sizes = (np.bincount(codes, column).astype(np.int64).tolist() for column in (cells.tuples, cells.bytes))
    return values.tolist(), tuples, sizes
