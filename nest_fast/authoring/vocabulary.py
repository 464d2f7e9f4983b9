"""Rules that several parts of the grammar share."""

from __future__ import annotations

from ..rules.vocabulary import RESERVED_NAMESPACES
from .document import FUTURE, Node


def written_type(node: Node) -> str | None:
    """A fact type that a pipeline commits, which may not pass for one of the machine's own."""
    fact_type = node.text()
    if fact_type is not None and fact_type.startswith(RESERVED_NAMESPACES):
        namespace = fact_type.partition(".")[0]
        node.error(
            f"{fact_type!r} is in the reserved namespace '{namespace}.', which only the machine writes; "
            f"give it another name, such as {'app.' + fact_type!r}"
        )
    return fact_type


def check_branch(node: Node) -> None:
    if node.text(required=False) not in (None, "main"):
        node.error(f"only the 'main' branch is executable at this stage; others are {FUTURE}")
