"""What is open in a topology (ruling 18)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ...core_types import OpenState, Survey
from .descriptors import OperatorBind
from .knots import KeyFilter, lanes
from .topology import Topology


def survey(topology: Topology, key: KeyFilter, limit: int | None) -> Survey:
    binds = {bind_id: bind for bind_id, bind in topology.descriptors.items() if isinstance(bind, OperatorBind)}
    entries = [
        *(entry for knot in topology.knots.values() for entry in knot.open_states(key)),
        *(entry for bind in binds.values() for entry in bind.open_states(key)),
        *(entry for ledger in topology.ledgers.values() for entry in ledger.open_states(key)),
    ]
    entries.sort(key=lambda entry: (entry.since, entry.unit, entry.state))
    counts: Counter[str] = Counter()
    for entry in entries:
        counts[entry.state] += entry.times
    dormant = [bind_id for bind_id in topology.ledgers if bind_id in binds and binds[bind_id].dormant]
    return Survey(
        waiting=counts["waiting"],
        stalled=counts["stalled"],
        open_rendezvous=counts["open_rendezvous"],
        absorbed=counts["absorbed"],
        dormant=dormant if key is ... else [],
        uncollected=sum(count for _, count in lanes(topology.uncollected, key)),
        entries=entries if limit is None else _first_of_each_state(entries, limit),
    )


def _first_of_each_state(entries: Iterable[OpenState], limit: int) -> list[OpenState]:
    met: Counter[str] = Counter()
    kept = []
    for entry in entries:
        met[entry.state] += 1
        if met[entry.state] <= limit:
            kept.append(entry)
    return kept
