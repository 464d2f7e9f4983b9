"""Warnings that come of following facts through a figure: what they never reach, and where they go round."""

from __future__ import annotations

from collections import defaultdict

from ..rules.messages import excerpt, suggestion
from .collecting import matched_types
from .document import MOST_SUGGESTIONS
from .figure import INFERENCE_TYPES, Figure, FigureKnot
from .placeholders import PLACEHOLDER

Vertex = tuple[str, str]  # "fact", "knot" or "bind", and its name


def review_flow(figure: Figure) -> None:
    edges = _edges(figure)
    _warn_of_unreached(figure, _reached(figure, edges))
    _warn_of_closing(figure, edges)
    _warn_of_cycles(figure, edges)
    _warn_of_absent_members(figure)


def _edges(figure: Figure) -> dict[Vertex, list[Vertex]]:
    """What each thing can set off. `where` clauses are taken to pass."""
    edges: dict[Vertex, list[Vertex]] = defaultdict(list)
    for knot in figure.knots:
        for matched in knot.collects:
            edges["fact", matched.value].append(("knot", knot.id))
        edges["knot", knot.id] += (("fact", fact_type) for fact_type in knot.published)
    for bind in figure.binds:
        for knot_id in bind.scope.values():
            edges["knot", knot_id].append(("bind", bind.id))
        edges["bind", bind.id] += (("fact", fact_type) for fact_type in bind.published)
    return edges


def _reached(figure: Figure, edges: dict[Vertex, list[Vertex]]) -> set[Vertex]:
    unmet = {bind.id: set(bind.scope.values()) for bind in figure.binds}
    frontier = [("fact", fact_type) for fact_type in (*figure.input_types, "nest.failed")]
    # What a custom strategy or a templated rule takes cannot be known, so it is given the benefit of the doubt.
    frontier += (("knot", knot.id) for knot in figure.knots if _is_opaque(knot))
    reached = set(frontier)
    while frontier:
        source = frontier.pop()
        for target in edges[source]:
            if target[0] == "bind":
                unmet[target[1]].discard(source[1])
                if unmet[target[1]]:
                    continue
            if target not in reached:
                reached.add(target)
                frontier.append(target)
    return reached


def _is_opaque(knot: FigureKnot) -> bool:
    is_templated = knot.sower is not None and any(PLACEHOLDER.search(matched.value) for matched in knot.collects)
    return is_templated or not knot.is_bundled


def _warn_of_unreached(figure: Figure, reached: set[Vertex]) -> None:
    written = figure.written_types()
    suggestions_left = MOST_SUGGESTIONS
    for knot in figure.knots:
        unwritten = [] if _is_opaque(knot) else [matched for matched in knot.collects if matched.value not in written]
        hints = [suggestion(matched.value, written) for matched in unwritten[:suggestions_left]]
        suggestions_left -= len(hints)
        if ("knot", knot.id) not in reached:
            hint = next(filter(None, hints), "")
            knot.node.warn(f"knot {knot.id!r} is unreachable: no input or publication can reach it{hint}")
            continue
        for index, matched in enumerate(unwritten):
            matched.warn(f"no input or publication writes {matched.value!r}{''.join(hints[index : index + 1])}")


def _warn_of_closing(figure: Figure, edges: dict[Vertex, list[Vertex]]) -> None:
    """A closing fact is the last that a key winds, so what it sets off comes too late for any knot."""
    written = figure.written_types()
    for index, closing in enumerate(figure.closes):
        if closing.value not in written:
            hint = suggestion(closing.value, written) if index < MOST_SUGGESTIONS else ""
            closing.warn(f"no input or publication writes {closing.value!r}, so it closes no key{hint}")
    closes = {closing.value for closing in figure.closes}
    late = {
        ("knot", knot.id): knot.collects[0].value
        for knot in figure.knots
        if knot.collects and all(matched.value in closes for matched in knot.collects)
    }
    for bind in figure.binds:
        cause = next((late["knot", knot] for knot in bind.scope.values() if ("knot", knot) in late), None)
        if cause is not None and (readers := edges["fact", bind.writes]):
            bind.node.warn(
                f"it needs {cause!r}, which closes the key, so knot {readers[0][1]!r} never winds its {bind.writes!r}"
            )


def _warn_of_cycles(figure: Figure, edges: dict[Vertex, list[Vertex]]) -> None:
    """One cycle from each tangle. A canvas is a cycle by design, and has a warning of its own."""
    knots = {("knot", knot.id): knot for knot in figure.knots}
    for fact_type in INFERENCE_TYPES:
        edges["fact", fact_type] = [target for target in edges["fact", fact_type] if not knots[target].through_world]
    finished: set[Vertex] = set()
    reported: set[Vertex] = set()
    for start in knots:
        trail = {} if start in finished else {start: iter(edges[start])}  # a depth-first walk, without recursion
        while trail:
            target = next(trail[next(reversed(trail))], None)
            if target is None:
                finished.add(trail.popitem()[0])
            elif target in trail:
                if target not in reported:
                    cycle = list(trail)[list(trail).index(target) :]
                    reported.update(cycle)
                    _warn_of_cycle(cycle, knots)
            elif target not in finished:
                trail[target] = iter(edges[target])


def _warn_of_cycle(cycle: list[Vertex], knots: dict[Vertex, FigureKnot]) -> None:
    places = [index for index, vertex in enumerate(cycle) if vertex in knots]
    first = min(places, key=lambda index: (knots[cycle[index]].sower is not None, knots[cycle[index]].node.path))
    ring = " -> ".join(f"{kind} {name!r}" for kind, name in cycle[first:] + cycle[: first + 1])
    knots[cycle[first]].node.warn(f"cycle: {ring}; make sure that it ends")


def _warn_of_absent_members(figure: Figure) -> None:
    """The members of what a unit publishes are known. Those of an input are not: an event file may add any."""
    published: dict[str, dict[str, None]] = defaultdict(dict)
    for bind in figure.binds:
        published[bind.writes].update(dict.fromkeys(bind.members))
    for knot in figure.knots:
        if knot.expiry_type is not None:
            published[knot.expiry_type].update(dict.fromkeys(("knotId", "understanding", "lacks")))
    for rule in (rule for knot in figure.knots if not _is_opaque(knot) for rule in knot.rules):
        fact_types = [matched.value for matched in matched_types(rule)]
        if not all(fact_type in published and fact_type not in figure.input_types for fact_type in fact_types):
            continue
        members = {name: None for fact_type in fact_types for name in published[fact_type]}
        for field in (rule["field"], rule["distinct"], *(clause["field"] for clause in rule["where"].items())):
            if not field.present or PLACEHOLDER.search(field.value):
                continue
            if field.value not in members and (first := field.value.partition(".")[0]) not in members:
                field.warn(
                    f"{' or '.join(map(repr, fact_types))} has no member {first!r}; "
                    f"a field begins here with one of {excerpt(', '.join(members))}"
                )
