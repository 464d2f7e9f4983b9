"""How a compiled pipeline is wired, with what its unfolds will sow."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from .collecting import matched_types
from .document import Node
from .knots import DETERMINISTIC, SEMANTIC

INFERENCE_TYPES = ("inference.request", "inference.response", "inference.reasoning", "inference.failed", "nest.usage")
_SERVICE_TYPES = ("service.request", "service.reasoning", "service.failed", "nest.usage")


class FigureKnot(NamedTuple):
    node: Node
    id: str  # a template, for a sown knot
    strategy: str
    config: dict[str, Any]
    sower: str | None  # the bind whose unfold sows it

    @property
    def rules(self) -> list[Node]:
        return self.node["wind"]["collect"].items()

    @property
    def collects(self) -> list[Node]:
        """Where each of its rules names a fact type."""
        return [matched for rule in self.rules for matched in matched_types(rule)]

    @property
    def is_bundled(self) -> bool:
        return self.strategy in (DETERMINISTIC, SEMANTIC)

    @property
    def through_world(self) -> bool:
        return self.strategy == SEMANTIC and self.config["wind"].get("integrate") == "through_world"

    @property
    def needs_local_grade(self) -> bool:
        """Whether its readiness hangs on the grade that the local integrator gives."""
        return self.grades_locally and 0 < self.config["condition"]["threshold_grade"] <= 1

    @property
    def grades_locally(self) -> bool:
        return self.strategy == SEMANTIC and not self.through_world

    @property
    def expiry_type(self) -> str | None:
        """What it publishes at a deadline."""
        expire = self.config["wind"].get("expire") if self.strategy == DETERMINISTIC else None
        return None if expire is None else str(expire["writes"])

    @property
    def published(self) -> tuple[str, ...]:
        if self.expiry_type is not None:
            return self.expiry_type, "nest.clock"
        return INFERENCE_TYPES if self.through_world else ()


class FigureBind(NamedTuple):
    node: Node
    id: str
    scope: dict[str, str]  # the knot behind each name; it waits for them all
    writes: str  # the head's type, for an unfold
    members: tuple[str, ...]  # of the data that it writes
    instruction: str | None  # None for an emit descriptor

    @property
    def published(self) -> tuple[str, ...]:
        protocol = () if self.instruction is None else _SERVICE_TYPES
        return self.writes, *protocol, *(["bind.rejected"] if self.node["gates"].items() else [])


class Figure:
    """Made from each declaration and the payload that it compiled to."""

    def __init__(
        self,
        knots: Iterable[tuple[Node, dict[str, Any]]],
        descriptors: Iterable[tuple[Node, dict[str, Any]]],
        input_types: set[str],
        closes: list[Node],
    ) -> None:
        self.input_types = input_types
        self.closes = closes
        self.knots = [FigureKnot(node, **payload, sower=None) for node, payload in knots]
        self.binds: list[FigureBind] = []
        for node, payload in descriptors:
            if "operator" in payload:
                self._add_operator(node, payload["id"], payload["operator"])
            else:
                scope = {"understanding": payload["subscribesTo"]}
                writes = payload["actionConfig"]["writes"]
                self.binds.append(
                    FigureBind(node, payload["id"], scope, writes, ("triggeredBy", "understanding"), None)
                )

    def written_types(self) -> frozenset[str]:
        """Every fact type that can come to be on the log, but for what Python code adds."""
        units: list[FigureKnot | FigureBind] = [*self.knots, *self.binds]
        return frozenset(self.input_types.union(["nest.failed"], *(unit.published for unit in units)))

    def _add_operator(self, node: Node, bind_id: str, operator: dict[str, Any]) -> None:
        scope = {operator.get("on_as", "activation"): operator["on"]} if "on" in operator else {}
        scope.update((demand["as"], demand["knot"]) for demand in operator["demands"])
        service = operator["service"]
        template = service["emit"].get("unfold")
        writes = template["head"]["writes"] if template else service["emit"]["writes"]
        members = (*template["head"]["data"], "emittedBy") if template else ("bindId", "uid", "result")
        self.binds.append(FigureBind(node, bind_id, scope, writes, members, service["instruction"]))
        if template:
            unfold, close = node["service"]["emit"]["unfold"], template["close"]
            self.knots.append(FigureKnot(unfold["knot"], **template["knot"], sower=bind_id))
            closing = {"demands": [close["demands_from_items"]], "service": close["service"]}
            self._add_operator(unfold["close"], close["id"], closing)
