"""What is open in a topology (ruling 18): from live registers, or from those that an observer rebuilds."""

from collections import Counter
from types import EllipsisType

from ...core_types import OpenState, Survey
from ...rules.indexing import checked_key
from .binds import OperatorBind
from .cells import KEY_TIME, Key
from .setbacks import SETBACKS
from .topology import Topology


def survey_of(topology: Topology, key: Key | EllipsisType, limit: int | None) -> Survey:
    by_key, closed = topology.turn.cells.by_key, topology.turn.cells.closed
    counts: Counter[str] = Counter()
    found: dict[str, list[OpenState]] = {}
    for each_key in by_key if isinstance(key, EllipsisType) else [checked_key(key)]:
        for (sort, unit, *why), cell in by_key.get(each_key, {}).items():
            is_tally = sort not in ("knot", "descriptor")
            if found_in := (sort, (), "".join(why)) if is_tally else cell.describe():
                state, lacks, reason = found_in
                times = cell.tally if is_tally else 1
                entry = OpenState(state, unit, each_key, cell.since, lacks, reason, times, cell.deadline)
                counts[state] += entry.times
                found.setdefault(state, []).append(entry)
    found.pop("uncollected", None)
    found.pop(KEY_TIME[0], None)
    found.pop(SETBACKS[0], None)
    deadlines = [clew.deadline for clew in topology.turn.cells.expiring(key)]
    binds = [each for each in topology.descriptors.values() if isinstance(each, OperatorBind) and key is ...]
    survey = Survey(
        waiting=counts["waiting"],
        stalled=counts["stalled"],
        open_rendezvous=counts["open_rendezvous"],
        absorbed=counts["absorbed"],
        dormant=[bind.id for bind in binds if not (bind.woken or bind.is_removed)],
        uncollected=counts["uncollected"],
        entries=in_order([entry for entries in found.values() for entry in in_order(entries)[:limit]]),
        failed=len({entry.key for entry in found.get("failed", ())}),
        deadlines=len(deadlines),
        overdue=sum(deadline <= topology.deadlines.latest for deadline in deadlines),
        next_deadline=min(deadlines, default=None),
        closed=len(closed) if isinstance(key, EllipsisType) else int(key in closed),
        late=counts["late"],
        late_answers=counts["late_answer"],
    )
    return topology.with_those_away(survey) if key is ... else survey


def in_order(entries: list[OpenState]) -> list[OpenState]:
    return sorted(entries, key=lambda entry: (entry.since, entry.unit, entry.state, entry.reason))
