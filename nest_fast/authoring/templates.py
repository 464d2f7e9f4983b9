"""The static checks of an unfold template against its schema and its scope (Volume 06 §7, point 3)."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from ..rules.messages import suggestion
from ..rules.schema import followed
from .document import Node
from .limits import MAX_UNFOLD_ITEMS
from .placeholders import PLACEHOLDER, first_index

_NEAR_PLACEHOLDER = r"\{ ?(index|items?|scope)\b[^{}]*\}"


class ArraySchema(NamedTuple):
    root: dict[str, Any]  # the whole schema, where references lead
    items: dict[str, Any]
    most_items: int


def unfolded_array(for_each: Node, schema: dict[str, Any] | None) -> ArraySchema | None:
    """The schema of the array that `for_each` names, if that can be known."""
    name = for_each.text()
    if name is None or schema is None:
        return None
    properties = followed(schema, schema).get("properties", {})
    array = followed(schema, properties.get(name, {}))
    if array.get("type") != "array" or "items" not in array:
        hint = "" if name in properties else suggestion(name, properties)
        for_each.error(f"{name!r} must be an array property of the schema, with 'items'{hint}")
        return None
    if array.get("maxItems", 0) > MAX_UNFOLD_ITEMS:
        for_each.warn(f"the schema allows {array['maxItems']:,} items, but an unfold takes {MAX_UNFOLD_ITEMS:,}")
    return ArraySchema(schema, array["items"], array.get("maxItems", MAX_UNFOLD_ITEMS))


def indexed(node: Node) -> str | None:
    """A name that has to differ from item to item."""
    template = node.text()
    if template is not None and "{index}" not in template:
        node.error("must contain {index}, so that each item gets its own")
        return None
    return template


def check_placeholders(unfold: Node, array: ArraySchema | None, scope: Collection[str]) -> None:
    head, close = unfold["head"], unfold["close"]
    for part in (unfold["knot"], head["data"], close["demands_from_items"]):
        for text in part.strings():
            for path in dict.fromkeys(PLACEHOLDER.findall(text.value)):
                if fault := _placeholder_fault(path, array, scope):
                    text.error(f"placeholder {{{path}}}: {fault}")
            if near := re.search(_NEAR_PLACEHOLDER, PLACEHOLDER.sub("", text.value)):
                text.warn(f"{near[0]!r} is not a placeholder, and stays as written")
    for part in (head["writes"], close["id"], close["service"]["instruction"], close["service"]["emit"]):
        for text in part.strings():
            if found := PLACEHOLDER.search(text.value):
                text.warn(f"placeholders are not filled here, so {found[0]} stays as written")


def _placeholder_fault(path: str, array: ArraySchema | None, scope: Collection[str]) -> str | None:
    root, *names = path.split(".")
    if root == "scope" and names[0] not in scope:
        return f"{names[0]!r} is not bound in the scope{suggestion(names[0], scope)}"
    if root == "item" and array is not None:
        schema = array.items
        for name in names:
            properties = followed(array.root, schema).get("properties", {})
            if name not in properties:
                return f"{name!r} is not a property in the schema of the items{suggestion(name, properties)}"
            schema = properties[name]
    return None


def check_closing_scope(node: Node, demand_name: str | None, array: ArraySchema | None) -> None:
    """A closing bind's gates are not templates: each names the demand of one item."""
    name = node.text()
    if name is None or demand_name is None:
        return
    index = first_index(demand_name, name)
    if index is None or index > (array.most_items if array else MAX_UNFOLD_ITEMS):
        example = demand_name.replace("{index}", "1")
        node.error(f"no item binds the scope name {name!r}; a gate names the demand of one item, such as {example!r}")
