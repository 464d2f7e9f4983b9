"""Where a log's bytes come from, and which knots outgrow their input. No tuple is spelled out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core_types import KINDS, Columns
from .scanning import Array, distinct, label_of, runs, scan, widened
from .topology import read_topology
from .vocabulary import (
    DOMAIN_FACT,
    INFERENCE_REQUEST,
    KNOT_READY,
    PROTOCOL_PREFIXES,
    SERVICE_REQUEST,
    require_whole_log,
)

if TYPE_CHECKING:
    from ..protocol import Log

DEFAULT_KEYS = 20
SUPERLINEAR = 1.2  # the exponent from which a knot is reported
TREND_TUPLES = 8  # a clew with fewer tuples shows no trend
TREND_CORRELATION = 0.8  # sizes that follow a rising line less closely than this are noise


class Share(NamedTuple):
    tuples: int
    bytes: int


class Trend(NamedTuple):
    """A knot whose bytes go as `n ** exponent`, where n counts its tuples on one key."""

    knot: str
    exponent: float
    cause: str


@dataclass(frozen=True)
class Growth:
    """Bytes are those of the lines on disk. Each table has its largest share first."""

    tuples: int
    wire_bytes: int
    arena_bytes: int = field(compare=False)  # depends on the core, and on how the log came into memory
    input: Share  # facts that name no knot, bind or intention as their source
    keys: int
    by_kind: dict[str, Share]
    by_fact_type: dict[str, Share]
    by_knot: dict[str, Share]  # its registration, readiness, winding facts and emitted publications
    by_key: dict[str | None, Share]  # the heaviest only
    superlinear: list[Trend]

    @property
    def amplification(self) -> float | None:
        """Bytes of log for each byte of input; None with no input."""
        return self.wire_bytes / self.input.bytes if self.input.bytes else None

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `nest-fast growth --json` prints them."""
        tables = {"by_kind": self.by_kind, "by_fact_type": self.by_fact_type, "by_knot": self.by_knot}
        return {
            **{name: getattr(self, name) for name in ("tuples", "wire_bytes", "arena_bytes", "amplification", "keys")},
            "input": self.input._asdict(),
            **{name: {label: share._asdict() for label, share in table.items()} for name, table in tables.items()},
            "by_key": [{"key": key, **share._asdict()} for key, share in self.by_key.items()],
            "superlinear": [trend._asdict() for trend in self.superlinear],
        }


def growth(log: Log, *, limit: int | None = DEFAULT_KEYS) -> Growth:
    """Measure a log. `by_key` holds the `limit` heaviest keys, or all of them."""
    require_whole_log(log, "growth")
    kinds, fact_types, knots, keys = _Tally(), _Tally(), _Tally(), _KeyTally()
    exponents: dict[str, float] = {}
    input_tuples = input_bytes = 0
    for columns in scan(log, "key", "wire_bytes", *provenance_columns(log)):
        sizes = columns["wire_bytes"].astype(np.float64)  # what bincount sums in; exact below 9 PB
        kinds.add(columns["kind"], KINDS, sizes)
        fact_types.add(columns["fact_type"], columns.labels["fact_type"], sizes)
        knots.add(columns["knot"], columns.labels["knot"], sizes)
        keys.add(columns)
        inputs = is_input(columns)
        input_tuples += int(np.count_nonzero(inputs))
        input_bytes += int((columns["wire_bytes"] * inputs).sum())
        for knot, exponent in _exponents(columns):
            exponents[knot] = max(exponent, exponents.get(knot, 0))
    by_kind = kinds.largest_first()
    return Growth(
        tuples=sum(share.tuples for share in by_kind.values()),
        wire_bytes=sum(share.bytes for share in by_kind.values()),
        arena_bytes=log.nbytes,
        input=Share(input_tuples, input_bytes),
        keys=keys.count(),
        by_kind=by_kind,
        by_fact_type=fact_types.largest_first(),
        by_knot=knots.largest_first(),
        by_key=keys.heaviest(log, limit),
        superlinear=_trends(log, exponents),
    )


def provenance_columns(log: Log) -> tuple[str, ...]:
    """The columns that `is_input` needs. Only an answer to a service intention is known by its uid alone."""
    return ("kind", "fact_type", "knot", *(("uid",) if SERVICE_REQUEST in log.count_types() else ()))


def is_input(columns: Columns) -> Array:
    inputs: Array = (columns["kind"] == KINDS.index(DOMAIN_FACT)) & (columns["knot"] < 0)
    is_protocol = [name.startswith(PROTOCOL_PREFIXES) for name in columns.labels["fact_type"]]
    if any(is_protocol):
        inputs &= ~np.array(is_protocol)[columns["fact_type"]]
    if "uid" in columns:
        inputs &= columns["uid"] < 0
    return inputs


class _Tally:
    """Shares by label, for a column whose codes differ from slice to slice."""

    def __init__(self) -> None:
        self._shares: dict[str, Share] = {}

    def add(self, codes: Array, labels: Sequence[str], sizes: Array) -> None:
        bins = np.add(codes, 1, dtype=np.intp)  # bin 0 takes the rows that have no label
        counts, totals = np.bincount(bins)[1:].tolist(), np.bincount(bins, sizes)[1:].tolist()
        for label, count, total in zip(labels, counts, totals, strict=False):
            if count:
                before = self._shares.get(label, Share(0, 0))
                self._shares[label] = Share(before.tuples + count, before.bytes + int(total))

    def largest_first(self) -> dict[str, Share]:
        return dict(sorted(self._shares.items(), key=lambda item: -item[1].bytes))


class _KeyTally:
    """Shares by key, in arrays, since keys may be millions. Entry 0 is the null key."""

    def __init__(self) -> None:
        self._tuples: Array = np.zeros(1, np.int64)
        self._bytes: Array = np.zeros(1, np.int64)

    def add(self, columns: Columns) -> None:
        size = len(columns.labels["key"]) + 1
        self._tuples, self._bytes = widened(self._tuples, size), widened(self._bytes, size)
        entries = np.add(columns["key"], 1, dtype=np.intp)
        np.add.at(self._tuples, entries, 1)
        np.add.at(self._bytes, entries, columns["wire_bytes"])

    def count(self) -> int:
        return int(np.count_nonzero(self._tuples[1:]))

    def heaviest(self, log: Log, limit: int | None) -> dict[str | None, Share]:
        """Ties go to the key that appears first, because codes depend on how a log was made."""
        used = int(np.count_nonzero(self._tuples))
        wanted = used if limit is None else min(limit, used)
        if not wanted:
            return {}
        least = np.partition(self._bytes, -wanted)[-wanted]
        chosen: dict[str | None, Share] = {}
        pending = self._bytes >= least
        ties_left = wanted - int(np.count_nonzero(self._bytes > least))
        for columns in scan(log, "key"):
            entries = columns["key"] + 1
            for entry in distinct(entries[pending.take(entries, mode="clip")]):
                if len(chosen) == wanted:
                    break
                tied = self._bytes[entry] == least
                if ties_left or not tied:
                    ties_left -= int(tied)
                    pending[entry] = False
                    share = Share(int(self._tuples[entry]), int(self._bytes[entry]))
                    chosen[label_of(columns.labels["key"], entry - 1)] = share
            if len(chosen) == wanted:
                break
            if not ties_left:
                pending &= self._bytes > least
        return dict(sorted(chosen.items(), key=lambda item: -item[1].bytes))


def _exponents(columns: Columns) -> list[tuple[str, float]]:
    """The exponent of each knot in one slice, for its readiness tuples and for its intentions."""
    series = [columns["kind"] == KINDS.index(KNOT_READY)]
    fact_types = list(columns.labels["fact_type"])
    if INFERENCE_REQUEST in fact_types:
        series.append((columns["fact_type"] == fact_types.index(INFERENCE_REQUEST)) & (columns["knot"] >= 0))
    found = []
    for rows in map(np.flatnonzero, series):
        keys = np.add(columns["key"][rows], 1, dtype=np.intp)
        busy = np.bincount(keys)[keys] >= TREND_TUPLES
        if busy.any():
            knots, sizes = columns["knot"][rows[busy]], columns["wire_bytes"][rows[busy]]
            found += [(columns.labels["knot"][knot], power) for knot, power in _fit(knots, keys[busy], sizes)]
    return found


def _fit(knots: Array, keys: Array, sizes: Array) -> list[tuple[int, float]]:
    """Fit a line to the sizes of each clew's tuples, and see what doubling their number does to a knot's bytes."""
    order, starts, stops = runs(knots.astype(np.int64) << 32 | keys)
    counts = stops - starts
    sizes = sizes[order].astype(np.float64)
    totals = np.add.reduceat(sizes, starts)
    steps = np.arange(len(order)) - np.repeat((starts + stops - 1) / 2, counts)
    deviations = sizes - np.repeat(totals / counts, counts)
    covariance, step_spread, size_spread = (
        np.add.reduceat(products, starts) for products in (steps * deviations, steps**2, deviations**2)
    )
    long_enough = counts >= TREND_TUPLES
    rising = long_enough & (covariance > TREND_CORRELATION * np.sqrt(step_spread * size_spread))
    slopes = np.divide(covariance, step_spread, out=np.zeros(len(counts)), where=rising)
    # A line through steeply rising sizes starts below zero, so the first half is given a floor.
    first_halves = np.maximum(totals / 2 - slopes * counts**2 / 8, totals / 16)
    clew_knots = knots[order[starts]]
    whole, half = (np.bincount(clew_knots, part * long_enough) for part in (totals, first_halves))
    return [(knot, round(float(np.log2(whole[knot] / half[knot])), 2)) for knot in np.flatnonzero(half).tolist()]


def _trends(log: Log, exponents: dict[str, float]) -> list[Trend]:
    growing = sorted((-exponent, knot) for knot, exponent in exponents.items() if exponent >= SUPERLINEAR)
    knots = read_topology(log).knots if growing else {}

    def cause(knot: str) -> str:
        if knot in knots and not knots[knot].resets:
            return "it has reset: never, so each readiness repeats all that came before"
        if knot in knots and knots[knot].through_world:
            return "each intention carries a longer state"
        return "what it collects keeps growing"

    return [Trend(knot, -negated, cause(knot)) for negated, knot in growing]
