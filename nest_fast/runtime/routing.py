"""Which controller takes a claimed tuple."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import Defect
from ..rules.answers import INTENTIONS
from ..rules.vocabulary import INFERENCE_REQUEST, SERVICE_REQUEST

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..controllers.protocol import Controller
    from ..store.risks import Needs


class Routing:
    """The claims of an assembly's controllers, of which only one may answer any intention."""

    __slots__ = ("_by_instruction", "by_type", "controllers", "needs_log_identity")

    def __init__(self, controllers: Iterable[Controller]) -> None:
        self.controllers = tuple(controllers)
        self.needs_log_identity = any(getattr(each, "needs_log_identity", True) for each in self.controllers)
        self.by_type: dict[str, list[Controller]] = {}  # an empty list: look at the instruction
        self._by_instruction: dict[str, list[Controller]] = {}
        for controller in self.controllers:
            for fact_type in _claims_of(controller):
                self._add(controller, fact_type)

    def _add(self, controller: Controller, fact_type: str) -> None:
        takers = self.by_type.setdefault(fact_type, [])
        instructions = getattr(controller, "instructions", None) if fact_type == SERVICE_REQUEST else None
        if takers and fact_type in INTENTIONS:
            raise _overlap(takers[0], controller, fact_type)
        if instructions is None:
            if fact_type == SERVICE_REQUEST and self._by_instruction:
                instruction, (rival,) = next(iter(self._by_instruction.items()))
                raise _overlap(rival, controller, f"the instruction {instruction!r}")
            takers.append(controller)
            return
        for instruction in dict.fromkeys(instructions):
            if instruction in self._by_instruction:
                raise _overlap(self._by_instruction[instruction][0], controller, f"the instruction {instruction!r}")
            self._by_instruction[instruction] = [controller]

    def takers(self, claimed: Any) -> Sequence[Controller]:
        try:
            return self.by_type[claimed.fact_type] or self._by_instruction[claimed.data["instruction"]]
        except (KeyError, TypeError):
            return ()

    def answers(self, instruction: str) -> bool:
        return bool(self.by_type.get(SERVICE_REQUEST)) or instruction in self._by_instruction


def unanswerable(pipeline: Pipeline | Needs, controllers: Iterable[Controller]) -> list[str]:
    """The intentions that the pipeline can project and none of the controllers would answer, in words."""
    routing = Routing(controllers)
    missing = [f"the instruction {each!r}" for each in pipeline.instructions if not routing.answers(each)]
    if pipeline.winds_through_world and INFERENCE_REQUEST not in routing.by_type:
        missing.append(INFERENCE_REQUEST)
    return missing


def name_of(controller: object) -> str:
    return f"controller {getattr(controller, 'id', None) or type(controller).__name__!r}"


def _claims_of(controller: Controller) -> Iterable[str]:
    claims = getattr(controller, "claims", None)
    if isinstance(claims, Iterable) and not isinstance(claims, str) and hasattr(controller, "discharge"):
        fact_types = dict.fromkeys(claims)
        if all(isinstance(fact_type, str) for fact_type in fact_types):
            return fact_types
    raise Defect(f"{name_of(controller)} needs `claims`, a collection of fact types, and a method `discharge`")


def _overlap(first: Controller, second: Controller, what: str) -> Defect:
    return Defect(f"{name_of(first)} and {name_of(second)} would both answer {what}; an intention has one controller")
