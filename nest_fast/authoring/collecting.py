"""The grammar of a collect rule (Volume 09 §5.1; rulings 27 to 29)."""

from __future__ import annotations

import re
from itertools import pairwise
from typing import Any

from ..limits import MAX_UNIT_PARTS
from ..rules.records import NEED_FIELD, ORDER_CLAUSES, REDUCERS
from ..rules.values import is_number
from .document import Node, declared
from .placeholders import PLACEHOLDER

_OPERATORS = ("equals", "not_equals", "in", "not_in", "exists", *ORDER_CLAUSES)


def collect_rules(
    node: Node, reducers: tuple[str, ...] = REDUCERS, *, slots: dict[str, Node] | None = None, is_template: bool = False
) -> list[dict[str, Any]]:
    """With `slots`, each rule needs a slot of its own, which joins them."""
    return [_rule(rule, reducers, slots, is_template) for rule in _bounded(node, "rules", required=True)]


def matched_types(rule: Node) -> list[Node]:
    """Where a rule that has compiled names each fact type."""
    return _match(rule).texts()


def without_paths(value: Any) -> Any:
    """Records as version 0.1 compiled the same document. Its logs and batch folders are compared in this form."""
    if isinstance(value, list):
        return [without_paths(item) for item in value]
    if not isinstance(value, dict):
        return value
    is_rule_or_clause = "field" in value and not value.keys().isdisjoint(("match_type", *_OPERATORS))
    return {name: without_paths(part) for name, part in value.items() if not (is_rule_or_clause and name == "path")}


def _match(rule: Node) -> Node:
    return rule["match_type" if rule["match_type"].present else "match"]


def _bounded(node: Node, what: str, *, required: bool = False) -> list[Node]:
    items = node.items(required=required)
    if len(items) > MAX_UNIT_PARTS:
        node.error(f"{len(items):,} {what} are more than the limit of {MAX_UNIT_PARTS:,}")
    return items


def _rule(node: Node, reducers: tuple[str, ...], slots: dict[str, Node] | None, is_template: bool) -> dict[str, Any]:
    node.mapping(("as", "match", "match_type", "reduce", "field", "distinct", "where"))
    if node["match"].present:
        node.forbid(["match_type"], "give 'match' or 'match_type', not both")
    slot = node["as"].text() if slots is None else node["as"].unique(slots, "slot name")
    fact_types = [matched.value for matched in _match(node).texts(required=True)]
    reducer = node["reduce"].choice((*REDUCERS, "overwrite")) or "latest"
    if reducer in REDUCERS and reducer not in reducers:
        node["reduce"].error(f"only a deterministic knot has {reducer!r}; this one keeps texts")
    elif reducer in NEED_FIELD and not node["field"].present:
        node["field"].error(f"is required: the member to take the {reducer} of")
    return declared(
        {
            "as": slot,
            "match_type": next(iter(fact_types), None),
            "match_types": fact_types if len(fact_types) > 1 else None,
            "reduce": reducer,
            **(_field(node["field"], is_template) if node["field"].present else {}),
            "distinct": node["distinct"].text(required=False),
            "where": [_clause(clause, is_template) for clause in _bounded(node["where"], "clauses")] or None,
        }
    )


def _field(node: Node, is_template: bool) -> dict[str, Any]:
    """In a record, `field` is a name as specified. That its dots may reach into objects is said by `path`."""
    name = node.text() or ""
    masked = PLACEHOLDER.sub(lambda found: "_" * len(found[0]), name) if is_template else name
    dots = [-1, *(dot.start() for dot in re.finditer(r"\.", masked)), len(name)]
    path = [name[before + 1 : after] for before, after in pairwise(dots)]
    return {"field": name, "path": path} if len(path) > 1 else {"field": name}


def _clause(node: Node, is_template: bool) -> dict[str, Any]:
    operators = [name for name in _OPERATORS if node[name].present]
    faults_before = len(node.document.errors)
    if node.mapping(("field", *_OPERATORS)) and not operators and len(node.document.errors) == faults_before:
        node.error(f"a clause needs one of {', '.join(_OPERATORS)}")
    for name in operators:
        operand = node[name]
        if name == "exists":
            operand.expect(isinstance(operand.value, bool), "true or false")
        elif name in ORDER_CLAUSES:
            operand.expect(is_number(operand.value) or isinstance(operand.value, str), "a number or a string")
        else:
            for each in _bounded(operand, "values", required=True) if name in ("in", "not_in") else [operand]:
                is_scalar = not isinstance(each.value, dict | list)
                each.expect(is_scalar, "a string, a number, a boolean or null (lists and mappings equal nothing)")
    return {**_field(node["field"], is_template), **{name: node[name].value for name in operators}}
