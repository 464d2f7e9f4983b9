"""The grammar of a descriptor (Volume 09 §5.2, §5.3). Members of a record are in the order of Volume 06."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ..limits import MAX_UNIT_PARTS
from ..rules.records import CLOSES_ID, FIRINGS
from ..rules.schema import followed
from .document import FUTURE, Node, declared
from .knots import KNOT_KEYS, SEMANTIC, semantic_config
from .package import Package
from .templates import ArraySchema, check_closing_scope, check_placeholders, indexed, unfolded_array
from .vocabulary import check_branch, written_type

_OPERATOR_KEYS = ("on_as", "demands", "gates", "fires", "service")
_KEYS = ("id", "on", "action", "writes", "on_branch", *_OPERATOR_KEYS)
_FUTURE_KEYS = ("affinity", "synthesize", "fanout", "generate", "terminal", "head_template", "knot_template")


class DescriptorCompiler:
    def __init__(self, knot_ids: Collection[str], package: Package) -> None:
        self._knot_ids = knot_ids
        self._package = package
        self._ids: dict[str, Node] = {}  # closing binds too: one would replace its namesake

    def compile(self, node: Node) -> dict[str, Any]:
        """The payload of a `sys.descriptor.defined`."""
        node.mapping(_KEYS, _FUTURE_KEYS)
        descriptor_id = self._id(node["id"])
        check_branch(node["on_branch"])
        action = _action(node)
        on = node["on"].reference(self._knot_ids, "knot") if action == "emit" or node["on"].present else None
        if action == "emit":
            node.forbid(_OPERATOR_KEYS, "only an operator bind takes this key")
            return {"id": descriptor_id, "subscribesTo": on, "actionConfig": {"writes": written_type(node["writes"])}}
        if action == "operator":
            node.forbid(["writes"], "an operator bind declares what it writes in service.emit")
            return {"id": descriptor_id, "operator": self._operator(node, on)}
        return {}

    def _id(self, node: Node) -> str | None:
        if node.value == CLOSES_ID:
            node.error("this id is reserved for the record of 'closes'")
        return node.unique(self._ids, "descriptor id")

    def _operator(self, node: Node, on: str | None) -> dict[str, Any]:
        on_as = node["on_as"].text(required=False)
        scope = {on_as or "activation": node["on_as" if on_as else "on"]} if node["on"].present else {}
        demands = self._demands(node["demands"], scope)
        if not node["on"].present and not demands:
            node.warn("with neither 'on' nor 'demands', nothing can wake this bind")
        elif on_as and not node["on"].present:
            node["on_as"].warn("without 'on', there is no activation for this to name")
        for gate in (gates := node["gates"].items()):
            gate["scope"].reference(scope, "scope name")
        service = self._service(node["service"], scope)
        gathering = {"on": on, "on_as": on_as, "demands": demands, "gates": _gates(gates)}
        return declared({**gathering, "fires": node["fires"].departure(FIRINGS), "service": service})

    def _demands(self, node: Node, scope: dict[str, Node]) -> list[dict[str, Any]]:
        demands = []
        demanded: set[str] = set()
        for demand in node.items():
            demand.mapping(("as", "knot"))
            name, knot = demand["as"].unique(scope, "scope name"), demand["knot"].reference(self._knot_ids, "knot")
            if knot in demanded:
                demand["knot"].error(f"knot {knot!r} is demanded twice, and only the first demand would be bound")
            elif knot is not None:
                demanded.add(knot)
            demands.append({"as": name, "knot": knot})
        if len(demands) > MAX_UNIT_PARTS:
            node.error(f"{len(demands):,} demands are more than the limit of {MAX_UNIT_PARTS:,}")
        return demands

    def _service(self, node: Node, scope: Collection[str] | None) -> dict[str, Any]:
        """`scope` is None for a closing bind, which may not unfold again."""
        node.mapping(("instruction", "schema", "emit"))
        instruction = node["instruction"].text()
        schema = self._package.schema(node["schema"]) if node["schema"].present else None
        if schema is not None and "object" not in (types := followed(schema, schema).get("type", "object")):
            node["schema"].warn(f"a result must be an object, so none can have the type {types!r}")
        emit = node["emit"]
        if emit.mapping(("writes", "unfold"), future=["cell"]) and emit["writes"].present == emit["unfold"].present:
            emit.error("needs exactly one of 'writes' and 'unfold'")
        declaration: dict[str, Any] = {}
        if emit["writes"].present:
            declaration = {"writes": written_type(emit["writes"])}
        if scope is None:
            emit.forbid(["unfold"], "a closing service may not unfold; give it 'writes'")
        elif emit["unfold"].present:
            if not node["schema"].present:
                node["schema"].error("is required: a service that unfolds must declare a schema")
            declaration = {"unfold": self._unfold(emit["unfold"], schema, scope)}
        return declared({"instruction": instruction, "schema": schema, "emit": declaration})

    def _unfold(self, node: Node, schema: dict[str, Any] | None, scope: Collection[str]) -> dict[str, Any]:
        node.mapping(("for_each", "knot", "head", "close"))
        array = unfolded_array(node["for_each"], schema)
        check_placeholders(node, array, scope)
        return {
            "for_each": node["for_each"].value,
            "knot": _knot_template(node["knot"]),
            "head": _head(node["head"]),
            "close": self._close(node["close"], array),
        }

    def _close(self, node: Node, array: ArraySchema | None) -> dict[str, Any]:
        node.mapping(("id", "demands_from_items", "gates", "fires", "service"))
        demand = node["demands_from_items"]
        demand.mapping(("as", "knot"))
        name, knot = indexed(demand["as"]), indexed(demand["knot"])
        for gate in (gates := node["gates"].items()):
            check_closing_scope(gate["scope"], name, array)
        return declared(
            {
                "id": self._id(node["id"]),
                "demands_from_items": {"as": name, "knot": knot},
                "gates": _gates(gates),
                "fires": node["fires"].departure(FIRINGS),
                "service": self._service(node["service"], None),
            }
        )


def _action(node: Node) -> str | None:
    """A missing or misspelt action is reported and then told from the other keys, so that their faults are too."""
    if node["action"].value == "unfold":
        node["action"].error(f"{FUTURE}; an operator bind can unfold, with service.emit.unfold")
        return None
    evident = "operator" if node["service"].present else "emit" if node["writes"].present else None
    return node["action"].choice(("emit", "operator"), required=True) or evident


def _gates(gates: list[Node]) -> list[dict[str, Any]] | None:
    checked = [gate for gate in gates if gate.mapping(("scope", "min_grade"))]
    return [{"scope": gate["scope"].value, "min_grade": gate["min_grade"].number()} for gate in checked] or None


def _knot_template(node: Node) -> dict[str, Any]:
    node.mapping(KNOT_KEYS)
    check_branch(node["listen_on"])
    strategy = node["strategy"].choice([SEMANTIC], required=True)
    return {
        "id": indexed(node["id"]),
        "strategy": strategy,
        "config": strategy and semantic_config(node, is_template=True),
    }


def _head(node: Node) -> dict[str, Any]:
    node.mapping(("writes", "data"))
    data = node["data"]
    data.forbid(["emittedBy"], "the unfold sets this member itself")
    return {"writes": written_type(node["writes"]), "data": data.expect(isinstance(data.value, dict), "a mapping")}
