"""The emissions that answer an intention, in the forms of Volume 04 §4 and §5."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..errors import Defect, ServiceError
from ..rules.schema import violations
from ..rules.values import Refusal, plain_value
from .protocol import INFERENCE_REQUEST
from .unfold import unfold

if TYPE_CHECKING:
    from ..protocol import Emission, Record, WaveTuple

RESULT_DEPTH = 2  # a result lies inside a payload and its `data`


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
            return failure(intention, str(error))
    return [intention.reply(writes, {"result": result})]


def respond(intention: WaveTuple, state: str, grade: float) -> list[Emission]:
    """Answer an `inference.request`. The grade is clamped to [0, 1], and the lane is echoed."""
    request: Any = intention.data
    members = {"state": state, "grade": 0 if grade <= 0.0 else 1 if grade >= 1.0 else grade}
    if "lane" in request:
        members["lane"] = request["lane"]
    return [intention.reply("inference.response", members)]


def failure(intention: WaveTuple, reason: str) -> list[Emission]:
    """Answer either kind of intention with an expected failure."""
    return _remark(intention, "failed", "reason", reason)


def reasoning(intention: WaveTuple, text: str) -> list[Emission]:
    """The reasoning to add after an answer; nothing if `text` is blank."""
    return _remark(intention, "reasoning", "reasoning", text.strip()) if text.strip() else []


def _accepted(request: Record, result: object) -> Any:
    if not isinstance(result, Mapping):
        found = "None" if result is None else type(result).__name__
        raise ServiceError(f"the result must be a JSON object, not {found}")
    try:
        result = plain_value(result, "result", RESULT_DEPTH)
    except Refusal as refusal:
        raise Defect(f"the result for {request['uid']!r} is not JSON: {refusal}") from None
    schema = request.get("schema")
    if schema is not None and (faults := violations(schema.to_json(), result)):
        raise ServiceError(f"the result violates the declared schema: {'; '.join(faults)}")
    return result


def _remark(intention: WaveTuple, suffix: str, member: str, text: str) -> list[Emission]:
    family = "inference" if intention.fact_type == INFERENCE_REQUEST else "service"
    # Text from outside may hold a lone surrogate, which must not turn a failure into a defect.
    return [intention.reply(f"{family}.{suffix}", {member: text.encode(errors="backslashreplace").decode()})]
