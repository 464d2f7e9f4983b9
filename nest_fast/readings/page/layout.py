"""A directed graph in columns, left to right, with room kept for the edges that cross a column."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple


class Vertex(NamedTuple):
    role: str  # "fact", "knot" or "bind"
    name: str


class Edge(NamedTuple):
    source: Vertex
    target: Vertex
    sows: bool = False


class Passage(NamedTuple):
    """A gap in a column, shared by the like edges of one source."""

    source: Vertex
    sows: bool
    column: int


Slot = Vertex | Passage


class Layout(NamedTuple):
    columns: list[list[Slot]]  # each from top to bottom
    paths: dict[Edge, list[Slot]]  # an edge that leads back has no passages


def lay_out(nodes: Sequence[Vertex], edges: Sequence[Edge]) -> Layout:
    depths = _depths(nodes, edges)
    paths: dict[Edge, list[Slot]] = {}
    column_of: dict[Slot, int] = {node: depths[node] for node in nodes}
    for edge in edges:
        passages = [Passage(edge.source, edge.sows, at) for at in range(depths[edge.source] + 1, depths[edge.target])]
        column_of.update((passage, passage.column) for passage in passages)
        paths[edge] = [edge.source, *passages, edge.target]
    columns = [[slot for slot in column_of if column_of[slot] == at] for at in sorted(set(column_of.values()))]
    steps = list(dict.fromkeys(step for path in paths.values() for step in pairwise(path)))
    # Sweeping right, left and right again untangles most crossings.
    _sort_beside(columns, steps)
    _sort_beside(columns[::-1], [(right, left) for left, right in steps])
    _sort_beside(columns, steps)
    return Layout(columns, paths)


def _depths(nodes: Sequence[Vertex], edges: Sequence[Edge]) -> dict[Vertex, int]:
    """Each node one column past its last source, ignoring the edges that close a cycle."""
    targets: dict[Vertex, list[Vertex]] = {node: [] for node in nodes}
    for edge in edges:
        targets[edge.source].append(edge.target)
    fed = {edge.target for edge in edges}
    met: set[Vertex] = set()
    finished: list[Vertex] = []

    def visit(node: Vertex) -> None:
        if node not in met:
            met.add(node)
            for target in targets[node]:
                visit(target)
            finished.append(node)

    # From the inputs, so that a cycle is cut where it leads back.
    for node in sorted(nodes, key=fed.__contains__):
        visit(node)
    depths = dict.fromkeys(nodes, 0)
    for node in reversed(finished):
        met.remove(node)
        for target in met.intersection(targets[node]):
            depths[target] = max(depths[target], depths[node] + 1)
    for node in set(nodes) - fed:  # an input sits just before its first use, not at the far left
        depths[node] = min((depths[target] for target in targets[node]), default=1) - 1
    return depths


def _sort_beside(columns: Sequence[list[Slot]], steps: Sequence[tuple[Slot, Slot]]) -> None:
    """Move each slot level with its neighbours in the columns before it."""
    neighbours: dict[Slot, list[Slot]] = {}
    for earlier, later in steps:
        neighbours.setdefault(later, []).append(earlier)
    rows: dict[Slot, float] = {}
    for column in columns:
        levels: dict[Slot, float] = {}
        for row, slot in enumerate(column):
            placed = [rows[neighbour] for neighbour in neighbours.get(slot, ()) if neighbour in rows]
            levels[slot] = sum(placed) / len(placed) if placed else row - len(column) / 2
        column.sort(key=levels.__getitem__)
        rows.update((slot, row - len(column) / 2) for row, slot in enumerate(column))
