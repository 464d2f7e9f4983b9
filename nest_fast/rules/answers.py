"""How an answer is tied to its intention (Volume 03 §4, §5)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..errors import UsageError
from .envelope import checked_emission, fact
from .values import json_form

if TYPE_CHECKING:
    from ..protocol import Record, WaveTuple

# For each kind of intention: the member that names its owner, and the types of its protocol's answers.
INTENTIONS = {
    "inference.request": ("knotId", ("inference.response", "inference.failed", "inference.reasoning")),
    "service.request": ("bindId", ("service.failed", "service.reasoning")),
}
_PROTOCOL_ANSWERS = frozenset(fact_type for _, answers in INTENTIONS.values() for fact_type in answers)


def plain_reply(intention: WaveTuple, fact_type: str, members: Mapping[str, Any]) -> dict[str, Any]:
    """What `WaveTuple.reply` makes, checked and in plain values."""
    protocol, asked = INTENTIONS.get(intention.fact_type or ""), intention.data
    if protocol is None or asked is None:
        raise UsageError(f"the tuple at offset {intention.offset} is not an intention, so it takes no reply")
    owner = protocol[0]
    data = {owner: asked.get(owner), "uid": asked.get("uid"), **json_form(members)}
    return checked_emission(fact(fact_type, data, intention.key), 0)


def miscorrelation(intention: WaveTuple, answer: list[Any]) -> str | None:
    """Why `answer` is not an answer to `intention`. What is no emission at all is left for the engine to refuse."""
    protocol = INTENTIONS.get(intention.fact_type or "")
    asked = intention.data
    if protocol is None or asked is None:
        return None
    owner, answers = protocol
    key, uid, declared = intention.key, asked.get("uid"), _declared_type(asked)
    terminals = 0
    sown = False
    for emission in answer:
        try:
            data = emission["payload"]
            fact_type = None
            if emission["kind"] == "domain.fact":
                if emission["key"] != key:
                    return f"it answers on key {emission['key']!r}, but was asked on {key!r}"
                fact_type, data = data["factType"], data["data"]
            if "emittedBy" in data:
                if data["emittedBy"] != uid:
                    return f"it is stamped emittedBy {data['emittedBy']!r}, but the uid is {uid!r}"
                sown = sown or fact_type is None
            elif fact_type in _PROTOCOL_ANSWERS or owner in data or fact_type == declared:
                if data.get("uid") != uid:
                    return f"it carries uid {data.get('uid')!r}, but was asked {uid!r}"
                if data.get(owner) != asked.get(owner):
                    return f"it carries {owner} {data.get(owner)!r}, but was asked by {asked.get(owner)!r}"
                if fact_type in answers:
                    terminals += not fact_type.endswith(".reasoning")
                elif fact_type in _PROTOCOL_ANSWERS:
                    return f"{fact_type} does not answer {intention.fact_type}"
                elif fact_type == declared:
                    terminals += not sown
                elif "result" in data and isinstance(declared, str):
                    return f"it publishes {fact_type!r}, but the request declares {declared!r}"
        except (KeyError, TypeError, AttributeError):
            return None
    return "it gives two terminal answers" if terminals + sown > 1 else None


def _declared_type(asked: Record) -> object:
    emit = asked.get("emit")
    return emit.get("writes", ...) if isinstance(emit, Mapping) else ...
