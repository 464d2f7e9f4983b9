"""The emissions that answer an intention, in the forms of Volume 04 §4 and §5."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..errors import Defect, ServiceError
from ..rules.failures import IN_DOUBT, may_have_worked
from ..rules.schema import violations
from ..rules.values import Refusal, plain_value
from ..rules.vocabulary import INFERENCE_REQUEST
from .unfold import unfold

if TYPE_CHECKING:
    from ..protocol import Emission, Record, WaveTuple

RESULT_DEPTH = 2  # a result lies inside a payload and its `data`


class InDoubt(ServiceError):
    """An expected failure of a call that may have had its effect all the same."""


def publish(intention: WaveTuple, result: object) -> list[Emission]:
    """Answer a `service.request` with `result`, under the request's own `emit` declaration.

    The answer is `service.failed` if the result is not an object, breaks the schema or cannot be
    unfolded. An object that is not JSON is a defect.
    """
    request: Any = intention.data
    writes = request["emit"].get("writes")
    if type(result) is not dict or writes is None or "schema" in request:
        try:
            result = _accepted(request, result)
            if writes is None:
                return unfold(request, intention.key, result)
        except ServiceError as error:
            return failure(intention, str(error), in_doubt=True)
    return [intention.reply(writes, {"result": result})]


def respond(intention: WaveTuple, state: str, grade: float) -> list[Emission]:
    """Answer an `inference.request`. The grade is clamped to [0, 1], and the lane is echoed."""
    request: Any = intention.data
    members = {"state": state, "grade": 0 if grade <= 0.0 else 1 if grade >= 1.0 else grade}
    if "lane" in request:
        members["lane"] = request["lane"]
    return [intention.reply("inference.response", members)]


def failure(intention: WaveTuple, reason: str, *, in_doubt: bool = False) -> list[Emission]:
    """Answer either kind of intention with an expected failure. One `in_doubt` may have had its effect."""
    members: dict[str, Any] = {"reason": _encodable(reason)}
    if in_doubt and intention.fact_type != INFERENCE_REQUEST and not may_have_worked(members):
        members[IN_DOUBT] = True
    return [intention.reply(f"{_family(intention)}.failed", members)]


def reasoning(intention: WaveTuple, text: str) -> list[Emission]:
    """The reasoning to add after an answer; nothing if `text` is blank."""
    text = _encodable(text.strip())
    return [intention.reply(f"{_family(intention)}.reasoning", {"reasoning": text})] if text else []


def _accepted(request: Record, result: object) -> Any:
    plain = None
    if isinstance(result, Mapping) or hasattr(result, "__dataclass_fields__") or hasattr(result, "model_dump"):
        try:
            plain = plain_value(result, "result", RESULT_DEPTH)
        except Refusal as refusal:
            raise Defect(f"the result for {request['uid']!r} is not JSON: {refusal}") from None
    if type(plain) is not dict:
        found = "None" if result is None else type(result).__name__
        raise ServiceError(f"the result must be a JSON object, not {found}")
    schema = request.get("schema")
    if schema is not None and (faults := violations(schema.to_json(), plain)):
        raise ServiceError(f"the result violates the declared schema: {'; '.join(faults)}")
    return plain


def _family(intention: WaveTuple) -> str:
    return "inference" if intention.fact_type == INFERENCE_REQUEST else "service"


def _encodable(text: str) -> str:
    """Text from outside may hold a lone surrogate, which must not turn a failure into a defect."""
    return text.encode(errors="backslashreplace").decode()
