"""A whole document to records, all or nothing (Volume 09 §2 to §4, §6)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import Diagnostic, EmissionError
from ..rules.envelope import DESCRIPTOR_DEFINED, KNOT_DEFINED, checked_emission
from ..rules.records import InvalidRecord, closing_payload, parse_knot
from .descriptors import DescriptorCompiler
from .document import FUTURE, Document, Node
from .figure import Figure
from .knots import DETERMINISTIC, SEMANTIC, compile_knot
from .package import Package
from .review import review
from .vocabulary import written_type

if TYPE_CHECKING:
    from ..protocol import Strategy

_KEYS = ("pipeline", "title", "runtime", "inputs", "branches", "knots", "descriptors", "closes")
_RUNTIME = {"mode": "single-thread", "isolation": "declared-only"}


class Input(NamedTuple):
    """A way in: each value given for `id` becomes a fact of type `writes` with `{field: value}`."""

    id: str
    writes: str
    field: str
    lists: str | None = None  # "whole" or "each", if it says what a list is
    key: tuple[str, ...] = ()  # the columns of a table that make a row's key
    time: str | None = None  # the column of its time
    declares_field: bool = False  # if not, a table's row is the whole of `data`


class Compiled(NamedTuple):
    id: str
    title: str | None
    inputs: tuple[Input, ...]
    records: list[dict[str, Any]]
    warnings: tuple[Diagnostic, ...]
    instructions: frozenset[str]
    has_unfold: bool
    winds_through_world: bool
    default_integrator_knots: tuple[str, ...]
    fact_types: frozenset[str]
    has_deadlines: bool
    closes: tuple[str, ...]


def compile_document(document: Document, package: Package, strategies: Mapping[str, Strategy]) -> Compiled:
    """Raises `PipelineError` with every fault of the document."""
    root = document.root
    root.mapping(_KEYS)
    pipeline_id, title = root["pipeline"].text(), root["title"]
    if title.present:
        title.expect(isinstance(title.value, str), "a string")
    _check_runtime(root["runtime"])
    _check_branches(root["branches"])
    input_ids: dict[str, Node] = {}
    inputs = tuple(_input(node, input_ids) for node in root["inputs"].items())
    knot_ids: dict[str, Node] = {}
    knots = [(node, compile_knot(node, knot_ids, strategies)) for node in root["knots"].items()]
    compiler = DescriptorCompiler(knot_ids, package)
    descriptors = [(node, compiler.compile(node)) for node in root["descriptors"].items()]
    closes = root["closes"].texts()
    document.raise_errors()

    records = [_record(KNOT_DEFINED, *knot) for knot in knots]
    records += (_record(DESCRIPTOR_DEFINED, *descriptor) for descriptor in descriptors)
    if closes:
        records.append(_record(DESCRIPTOR_DEFINED, root["closes"], closing_payload([node.value for node in closes])))
    document.raise_errors()

    figure = Figure(knots, descriptors, {declared.writes for declared in inputs}, closes)
    review(figure)
    return Compiled(
        id=pipeline_id or "",
        title=title.value if title.present else None,
        inputs=inputs,
        records=records,
        warnings=tuple(document.in_order(document.warnings)),
        instructions=frozenset(bind.instruction for bind in figure.binds if bind.instruction is not None),
        has_unfold=any(knot.sower is not None for knot in figure.knots),
        winds_through_world=any(knot.through_world for knot in figure.knots),
        default_integrator_knots=tuple(
            knot.id for knot in figure.knots if knot.needs_local_grade and knot.strategy not in strategies
        ),
        fact_types=figure.written_types(),
        has_deadlines=any(knot.expiry_type is not None for knot in figure.knots),
        closes=tuple(node.value for node in closes),
    )


def _check_runtime(node: Node) -> None:
    if node.present and node.mapping(_RUNTIME):
        for name, supported in _RUNTIME.items():
            if node[name].text(required=False) not in (None, supported):
                node[name].error(f"must be {supported!r}; other values are {FUTURE}")


def _check_branches(node: Node) -> None:
    ids: dict[str, Node] = {}
    for branch in node.items():
        branch.mapping(("id", "role"), future=["isolation"])
        branch["id"].unique(ids, "branch id")
        branch["role"].text(required=False)


def _input(node: Node, ids: dict[str, Node]) -> Input:
    node.mapping(("id", "writes", "field", "lists", "key", "time"))
    return Input(
        node["id"].unique(ids, "input id") or "",
        written_type(node["writes"]) or "",
        node["field"].text(required=False) or "value",
        node["lists"].choice(("whole", "each")),
        tuple(column.value for column in node["key"].texts()),
        node["time"].text(required=False),
        node["field"].present,
    )


def _record(kind: str, node: Node, payload: dict[str, Any]) -> dict[str, Any]:
    """Held to the engine's limits now, so that a pipeline that compiles also starts."""
    try:
        record = checked_emission({"kind": kind, "key": None, "payload": payload}, 0)
        if payload.get("strategy") in (DETERMINISTIC, SEMANTIC):
            parse_knot(payload)
        return record
    except InvalidRecord as error:
        node.error(str(error))
    except EmissionError as error:
        node.error(f"its record cannot be committed: {error.cause}")
    return {}
