"""Which knots lead to a ring of bundled units, for the stop for runaway waves (docs/limits.md)."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

from .records import EmitSpec, InvalidRecord, parse_descriptor, parse_knot


def knots_before_rings(knots: Iterable[dict[str, Any]], descriptors: Iterable[dict[str, Any]]) -> set[str]:
    """Given the records in force, the ids of the knots that are on a ring or lead to one."""
    graph: TopologicalSorter[tuple[str, Any]] = TopologicalSorter()  # each node waits for those that it leads to
    knot_ids = set()
    for record in knots:
        with suppress(InvalidRecord):  # a strategy in Python
            knot = parse_knot(record)
            knot_ids.add(knot.id)
            graph.add(("knot", knot.id), *[("type", "inference.response")] * (knot.mode == "through_world"))
            for rule in knot.rules:
                for fact_type in rule.fact_types:
                    graph.add(("type", fact_type), ("knot", knot.id))
    for record in descriptors:
        spec = parse_descriptor(record)
        if isinstance(spec, EmitSpec):
            graph.add(("knot", spec.knot), ("type", spec.writes))
        elif type(writes := spec.emit.get("writes")) is str:
            for knot_id in (spec.on, *(demanded for _, demanded in spec.demands)):
                graph.add(("knot", knot_id), ("type", writes))
    with suppress(CycleError):
        graph.prepare()
    while ends := graph.get_ready():
        graph.done(*ends)
        knot_ids.difference_update(name for sort, name in ends if sort == "knot")
    return knot_ids
