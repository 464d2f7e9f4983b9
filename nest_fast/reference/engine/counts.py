"""What the rules of a topology have met, so that a run can say when a field was never there."""

from collections import Counter

from ...core_types import RuleCounts
from .topology import Topology


def counts_of(topology: Topology) -> RuleCounts:
    counts: RuleCounts = Counter()
    for knot in topology.knots.values():
        counts.update({(what, knot.id, number): count for (what, number), count in knot.tallies.items()})
    for (fact_type, field), missed in topology.routes.missed.items():
        counts["missed", fact_type, field.name] += missed
        counts["seen", fact_type, field.name] += (fact_type, field) in topology.routes.seen
    return +counts


def forget_counts(topology: Topology) -> None:
    for knot in topology.knots.values():
        knot.tallies.clear()
    topology.routes.missed = Counter(dict.fromkeys(topology.routes.missed, 0))
