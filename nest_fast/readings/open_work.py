"""All the open work of some logs, as the rows of a table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core_types import NO_TIME
from ..io.results import ColumnType, write_records
from ..rules.vocabulary import SERVICE_REQUEST, member
from .opening import Logs
from .scanning import joined, scan
from .summary import Standing, Summary, mention_of, merge, standing_of, summary_of

if TYPE_CHECKING:
    from types import EllipsisType

    from ..protocol import Log

COLUMNS: dict[str, ColumnType] = {
    "state": "text",
    "key": "text",
    "unit": "text",
    "since": "integer",
    "since_time": "time",
    "deadline": "time",
    "lacks": "json",
    "reason": "text",
    "holds": "json",
    "log": "text",
}


def write_open_work(
    logs: Logs, path: str, key: str | EllipsisType | None, limit: int | None, examples: int | None
) -> Summary:
    """Write the table, in the format that `path` names, and return the summary that the same pass gives."""
    summaries = {}

    def rows() -> Iterator[dict[str, Any]]:
        for name, (label, log) in zip(logs.names, Logs.of(logs, key), strict=True):
            standing = standing_of(log, label, key, limit, holdings=True)
            summaries[label] = summary_of(standing, limit, examples, logs.start_of(label))
            yield from _rows(standing, name)

    write_records(rows(), COLUMNS, path)
    return merge(summaries, examples)


def _rows(standing: Standing, name: str) -> Iterator[dict[str, Any]]:
    """Of one log, the oldest first."""
    log = standing.log
    rows = [
        (since, group.state, group.unit, group.deadline_of(at), list(group.lacks), group.reason or None, holds)
        for group in standing.groups
        if group.state in ("waiting", "stalled", "open_rendezvous")
        for at, (since, holds) in enumerate(zip(group.since, group.holdings, strict=True))
    ]
    for intention in log.take(standing.unanswered):
        holds = member(intention.data, "scope" if intention.fact_type == SERVICE_REQUEST else "deltas")
        rows.append((intention.offset, "unanswered", mention_of(intention).unit or "", None, [], None, holds))
    for group in standing.groups:
        for failure in map(mention_of, log.take(group.since if group.state in ("failed", "uncollected") else ())):
            rows.append((failure.offset, group.state, failure.unit or group.unit, None, [], failure.reason, None))
    rows.sort(key=lambda row: row[:3])
    for (since, state, unit, *rest), time in zip(rows, _times(log, [row[0] for row in rows]), strict=True):
        yield dict(zip(COLUMNS, (state, log[since].key, unit, since, time, *rest, name), strict=True))


def _times(log: Log, offsets: list[int]) -> list[int | None]:
    """At each of these ascending offsets, the time of its key: the latest that the key had seen (ruling 32)."""
    wanted = log.take(offsets).columns("offset", "key")
    keys, rows = np.unique(wanted["key"]), []
    for columns in scan(log, "offset", "key", "at"):
        timed = np.flatnonzero(columns["at"] != NO_TIME)
        rows.append(columns["offset"][timed[np.isin(columns["key"][timed], keys)]])
    seen = log.take(joined(rows)).columns("offset", "key", "at")
    facts = zip(*(column.tolist() for column in seen.values()), strict=True)
    latest: dict[int, int] = {}
    times, fact = [], next(facts, None)
    for offset, key in zip(offsets, wanted["key"].tolist(), strict=True):
        while fact and fact[0] <= offset:
            latest[fact[1]] = max(fact[2], latest.get(fact[1], fact[2]))
            fact = next(facts, None)
        times.append(latest.get(key))
    return times
