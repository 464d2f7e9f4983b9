"""The trace digest (Volume 08 §8): totals over all keys, and the choice of the keys that get a closer look."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core_types import KINDS
from ..rules.envelope import KNOT_READY
from ..rules.vocabulary import BIND_REJECTED, SERVICE_FAILED, SERVICE_REQUEST
from . import DIGEST_KEYS
from .folding import count_by, offsets_by
from .lanes import KeyDigest, LaneReader
from .opening import Logs, Named, distinct_key
from .outcomes import Exchanges
from .pairing import both
from .scanning import Array, distinct, joined, label_of, scan, widened
from .summary import EXAMPLES, Standing, Summary, merge, standing_of, summary_of
from .topology import RegisteredUnits, read_topology

if TYPE_CHECKING:
    from types import EllipsisType

    from ..protocol import LogView

LISTED_OFFSETS = 4000  # shared among the lanes
TROUBLED, WAITING, UNTIMELY, FINISHED = range(4)
_ROOM = (2, 1, 1, 1)  # how those kinds of key share the limit, while each has more
_KIND_OF = {"waiting": WAITING, "late": UNTIMELY, "absorbed": None}  # any other state is trouble


class _Candidate(NamedTuple):
    kind: int
    rank: int  # within its group, so that every group has a key shown before any has two
    log: int
    offset: int
    key: str | None
    reader: LaneReader


class Lanes(Mapping[str | None, KeyDigest]):
    """The lanes of the chosen keys. Each is worked out when it is asked for, since one may have thousands of binds."""

    def __init__(self, chosen: Sequence[_Candidate]) -> None:
        self._chosen: dict[str | None, _Candidate] = {}
        self._listed = LISTED_OFFSETS // (len(chosen) or 1)
        for each in sorted(chosen, key=lambda each: (each.kind, each.log, each.offset)):
            self._chosen[distinct_key(each.key, each.reader.label, self._chosen)] = each
            each.reader.keys[each.key] = each.offset
        self._built: dict[str | None, KeyDigest] = {}

    def __getitem__(self, key: str | None) -> KeyDigest:
        if key not in self._built:
            self._built[key] = self.brief(key, None)
        return self._built[key]

    def __iter__(self) -> Iterator[str | None]:
        return iter(self._chosen)

    def __len__(self) -> int:
        return len(self._chosen)

    def __repr__(self) -> str:
        return f"<lanes of {list(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def brief(self, key: str | None, most: int | None) -> KeyDigest:
        """A lane with only the first `most` of its binds and free knots."""
        return self._chosen[key].reader.lane(self._chosen[key].key, self._listed, most)


class Digest(NamedTuple):
    summary: Summary
    topology: RegisteredUnits  # of several logs, each unit as the first that has it registers it
    facts: dict[str, int]  # by type
    readiness: dict[str, int]  # by knot
    expired: dict[str, int]  # likewise
    outcomes: dict[str, dict[str, int]]  # by bind, then by the kind of outcome
    keys: int
    lanes: Lanes  # up to the limit: keys in trouble, waiting, expired or late, and finished


def digest(log: Named, *, key: str | EllipsisType | None = ..., limit: int | None = DIGEST_KEYS) -> Digest:
    """Totals over some logs, or over one key, and the lanes of up to `limit` keys."""
    logs, keys, summaries, chosen = Logs.of(log, key), 0, {}, []
    facts: Counter[str] = Counter()
    readiness: Counter[str] = Counter()
    expired: Counter[str] = Counter()
    outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    units = RegisteredUnits({}, {}, {})
    for number, (label, each) in enumerate(logs):
        standing = standing_of(each, label, key, limit, pairs=True)
        topology, intentions = read_topology(each), Exchanges(standing.correlation)
        reader = LaneReader(partial(logs.open, label), label, topology, intentions, standing.groups, each.stop)
        summaries[label] = summary_of(standing, limit, EXAMPLES, logs.start_of(label))
        found, counted = both(
            standing.tuples, partial(_candidates, standing, limit), partial(_outcomes, standing, topology, intentions)
        )
        count, candidates = found
        chosen += [_Candidate(kind, rank, number, offset, name, reader) for kind, rank, offset, name in candidates]
        chosen = chosen if limit is None else _fair_share(chosen, limit)
        keys += count
        facts.update(standing.types)
        readiness.update({str(k): n for (k,), n in count_by(standing.tuples.select(kind=KNOT_READY), "knot").items()})
        for bind, kind, times in counted:
            outcomes[bind][kind] += times
        for knot, _, offsets in standing.expiries:
            expired[knot] += len(offsets)
        units = units.merged(topology)
    return Digest(
        summary=merge(summaries, EXAMPLES),
        topology=units,
        facts=dict(facts),
        readiness=dict(sorted(readiness.items())),
        expired=dict(expired),
        outcomes={bind: dict(sorted(outcomes.get(bind, {}).items())) for bind in [*units.binds, *outcomes]},
        keys=keys,
        lanes=Lanes(chosen),
    )


def _outcomes(standing: Standing, topology: RegisteredUnits, intentions: Exchanges) -> list[tuple[str, str, int]]:
    """How many times each bind came to each kind of outcome."""
    found = []
    publications = standing.facts(*{fact_type for _, fact_type in topology.routes})
    for (fact_type, knot), count in count_by(publications, "fact_type", "knot").items():
        shares = topology.publishers(knot, fact_type, count, _offset_finder(publications, fact_type, knot))
        found += [(bind, "published", share) for bind, share, _ in shares]
    requests, failures = (_offsets(standing.facts(name)) for name in (SERVICE_REQUEST, SERVICE_FAILED))
    terminals = intentions.terminals_of(requests)
    failed = np.isin(terminals, failures)
    endings = {"pending": terminals < 0, "failed": failed, "published": (terminals >= 0) & ~failed}
    views = {kind: standing.log.take(requests[rows]) for kind, rows in endings.items()}
    for kind, view in (*views.items(), ("rejected", standing.facts(BIND_REJECTED))):
        for (named,), count in count_by(view, "bind").items():
            if named is not None:
                unfolds = kind == "published" and named in topology.binds and topology.binds[named].unfolds
                found.append((named, "unfolded" if unfolds else kind, count))
    return found


def _offset_finder(publications: LogView, fact_type: str | None, knot: str | None) -> Callable[[int], int]:
    """The offset of the nth of those from one knot. It looks only if it is asked, which takes an upgrade."""
    offsets = cache(lambda: offsets_by(publications.select(fact_type=fact_type or ""), "knot")[knot,])
    return lambda index: int(offsets()[index])


def _candidates(standing: Standing, limit: int | None) -> tuple[int, list[tuple[int, int, int, str | None]]]:
    """The number of keys; and up to `limit` of each kind, each with its rank and an offset on it."""
    groups: dict[int, list[Any]] = {
        TROUBLED: [offsets for _, _, offsets in standing.fact_groups],
        WAITING: [],
        UNTIMELY: [offsets for _, _, offsets in standing.expiries],
    }
    for group in standing.groups:
        if (kind := _KIND_OF.get(group.state, TROUBLED)) is not None:
            groups[kind].append(group.since)
    taken: Array = np.zeros(1, bool)  # by a key's code plus one, so that the null key has an entry
    found = []
    for kind, each in groups.items():
        each.sort(key=lambda group: (-len(group), group[0]))
        offsets, ranks = joined(each), joined([np.arange(len(group)) for group in each])
        columns = standing.log.take(offsets).columns("key")
        entries, labels = columns["key"] + 1, columns.labels["key"]
        taken = widened(taken, len(labels) + 1)
        rows = np.argsort(ranks, kind="stable")
        for row in islice(distinct(entries, rows[~taken[entries[rows]]]), limit):
            found.append((kind, int(ranks[row]), int(offsets[row]), label_of(labels, entries[row] - 1)))
        taken[entries] = True
    finished: list[tuple[int, str | None]] = []
    for columns in scan(standing.tuples, "offset", "kind", "key"):
        entries, labels = columns["key"] + 1, columns.labels["key"]
        taken = widened(taken, len(labels) + 1)
        rows = np.flatnonzero((columns["kind"] >= KINDS.index(KNOT_READY)) & ~taken[entries])  # not a registration
        for row in islice(distinct(entries, rows), None if limit is None else limit - len(finished)):
            finished.append((int(columns["offset"][row]), label_of(labels, entries[row] - 1)))
        taken[entries[rows]] = True
    return int(np.count_nonzero(taken)), found + [(FINISHED, rank, *each) for rank, each in enumerate(finished)]


def _fair_share(candidates: list[_Candidate], limit: int) -> list[_Candidate]:
    places: Counter[int] = Counter()
    queue = []
    for each in sorted(candidates, key=lambda each: (each.kind, each.rank)):
        places[each.kind] += 1
        queue.append((places[each.kind] / _ROOM[each.kind], each.kind, each))
    return [each for _, _, each in sorted(queue, key=lambda turn: turn[:2])[:limit]]


def _offsets(view: LogView) -> Array:
    return view.columns("offset")["offset"]
