"""The topology as an SVG picture: fact types, knots and binds in columns, flowing left to right."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from itertools import pairwise
from typing import NamedTuple

from ...rules.wording import counted, printable, shorten
from ..digest import Digest
from .layout import Edge, Slot, Vertex, lay_out

MOST_NODES = 80
LABEL_CHARACTERS = 30

# In pixels. Labels are monospaced, so their width follows from their length.
CHARACTER, PADDING, HEIGHT, GAP, GUTTER, MARGIN = 7.3, 12, 42, 16, 40, 24


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


def topology_picture(digest: Digest) -> str:
    edges = list(dict.fromkeys(_edges(digest)))
    units = [
        *(Vertex("knot", knot) for knot in digest.topology.knots),
        *(Vertex("bind", b) for b in digest.topology.binds),
    ]
    every_node = list(dict.fromkeys([*(node for edge in edges for node in edge[:2]), *units]))
    if not every_node:
        return '<p class="note">This log registers no knot and no bind.</p>'
    captions = {node: _caption(node, digest) for node in every_node[:MOST_NODES]}
    edges = [edge for edge in edges if edge.source in captions and edge.target in captions]
    columns, paths = lay_out(list(captions), edges)
    boxes = _place(columns, captions)
    width = max(box.x + box.width for box in boxes.values()) + MARGIN
    height = max(box.y + box.height for box in boxes.values()) + MARGIN
    parts = [
        f'<svg viewBox="0 0 {width:.0f} {height:.0f}" width="{width:.0f}" role="img" aria-label="Topology">',
        '<marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" markerHeight="6" orient="auto">'
        '<path d="M0 0 8 4 0 8z"/></marker>',
        *(_line(edge, [boxes[slot] for slot in path], height - MARGIN / 2) for edge, path in paths.items()),
        *(_shape(node, boxes[node], caption) for node, caption in captions.items()),
        "</svg>",
    ]
    if left_out := len(every_node) - len(captions):
        parts.append(f'<p class="note">The picture leaves out {left_out:,} of {len(every_node):,} nodes.</p>')
    return "\n".join(parts)


def _edges(digest: Digest) -> Iterator[Edge]:
    """Bind by bind, so that a picture cut short still shows whole paths."""
    topology = digest.topology

    def collected_by(knot_id: str) -> Iterator[Edge]:
        collects = topology.knots[knot_id].collects if knot_id in topology.knots else ()
        return (Edge(Vertex("fact", fact_type), Vertex("knot", knot_id)) for fact_type in collects)

    for bind in topology.binds.values():
        for _, knot_id in bind.sockets:
            yield from collected_by(knot_id)
            yield Edge(Vertex("knot", knot_id), Vertex("bind", bind.id))
        if bind.writes is not None:
            yield Edge(Vertex("bind", bind.id), Vertex("fact", bind.writes))
    for knot in topology.knots.values():
        yield from collected_by(knot.id)
        if knot.expires_as is not None:
            yield Edge(Vertex("knot", knot.id), Vertex("fact", knot.expires_as))
        sower = (knot.sown_by or "").rpartition("#")[0]  # a service uid is `<bindId>#<n>`
        if knot.sown_by and sower in topology.binds:
            yield Edge(Vertex("bind", sower), Vertex("knot", knot.id), sows=True)


def _caption(node: Vertex, digest: Digest) -> str:
    if node.role == "fact":
        return counted(digest.facts.get(node.name, 0), "fact") + ", closes" * (
            node.name in digest.topology.closing_types()
        )
    if node.role == "knot":
        expired = f", expired ×{digest.expired[node.name]:,}" if node.name in digest.expired else ""
        return f"ready ×{digest.readiness.get(node.name, 0):,}{expired}"
    return ", ".join(f"{count:,} {kind}" for kind, count in digest.outcomes[node.name].items()) or "never fired"


def _place(columns: list[list[Slot]], captions: dict[Vertex, str]) -> dict[Slot, Box]:
    """Columns are centred on one line. A passage is a box of no height."""
    heights = [[HEIGHT if isinstance(slot, Vertex) else 0 for slot in column] for column in columns]
    extents = [sum(column) + GAP * (len(column) - 1) for column in heights]
    boxes = {}
    x = float(MARGIN)
    for column, column_heights, extent in zip(columns, heights, extents, strict=True):
        labels = (max(len(_label(slot)), 0.9 * len(captions[slot])) for slot in column if isinstance(slot, Vertex))
        width = max(labels, default=0) * CHARACTER + 2 * PADDING
        y = MARGIN + (max(extents) - extent) / 2
        for slot, height in zip(column, column_heights, strict=True):
            boxes[slot] = Box(x, y, width, height)
            y += height + GAP
        x += width + GUTTER
    return boxes


def _label(node: Vertex) -> str:
    return shorten(printable(node.name), LABEL_CHARACTERS)


def _line(edge: Edge, through: list[Box], floor: float) -> str:
    """An edge that leads back runs along the `floor`, beneath every box."""
    path = ""
    for left, right in pairwise(through):
        x1, y1, x2, y2 = map(
            round, (left.x + left.width, left.y + left.height / 2, right.x, right.y + right.height / 2)
        )
        path += f"H{x1}" if path else f"M{x1} {y1}"
        if x2 > x1:
            path += f"C{(x1 + x2) // 2} {y1} {(x1 + x2) // 2} {y2} {x2} {y2}"
        else:
            low, after, before = round(floor), x1 + MARGIN, x2 - MARGIN
            path += f"C{after} {y1} {after} {low} {x1} {low}H{x2}C{before} {low} {before} {y2} {x2} {y2}"
    return f'<path class="edge{" sows" if edge.sows else ""}" d="{path}" marker-end="url(#arrow)"/>'


def _shape(node: Vertex, box: Box, caption: str) -> str:
    corner = {"fact": 3, "knot": HEIGHT / 2, "bind": 9}[node.role]
    middle = f"{box.width / 2:.0f}"
    return (
        f'<g class="{node.role}" transform="translate({box.x:.0f} {box.y:.0f})">'
        f"<title>{node.role} {escape(printable(shorten(node.name)))}</title>"
        f'<rect width="{box.width:.0f}" height="{HEIGHT}" rx="{corner}"/>'
        f'<text x="{middle}" y="18">{escape(_label(node))}</text>'
        f'<text x="{middle}" y="33" class="caption">{escape(caption)}</text></g>'
    )
