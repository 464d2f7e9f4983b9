"""Reading a chat completion, in the forms that different servers and models give it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..limits import MAX_DEPTH
from ..rules.values import TOO_DEEP, Refusal, plain_value

# The knots that take an answer nest it deeper, and a derived tuple past the limit would stop the machine.
MAX_ANSWER_DEPTH = MAX_DEPTH // 2

_NOT_JSON: Any = object()


class Unusable(Exception):
    """An expected failure. `evidence` is the server's own text, whole, so it may repeat a credential."""

    def __init__(self, cause: str, evidence: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.evidence = evidence


class Reply(NamedTuple):
    answer: dict[str, Any]
    reasoning: str


def read_reply(status: int, body: bytes, max_tokens: int) -> Reply:
    envelope = _parse(body)
    error = _member(envelope, "error")
    if not 200 <= status < 300:
        raise Unusable(f"HTTP {status}", _error_text(error or envelope, body))
    choices = _member(envelope, "choices")
    choice = choices[0] if isinstance(choices, list) and choices else {}
    message = _member(choice, "message")
    if not isinstance(message, dict):
        cause = "the server reported an error" if error else "the response is not a chat completion"
        raise Unusable(cause, _error_text(error or envelope, body))
    _check_whole(choice, _member(envelope.get("usage"), "completion_tokens"), max_tokens)

    thinking, text = _split_thinking(_content(message))
    given = (message.get("reasoning"), message.get("reasoning_content"), thinking)
    reasoning = next((each for each in given if isinstance(each, str) and each.strip()), "")
    return Reply(_json_object(text), reasoning)


def _check_whole(choice: dict[str, Any], spent: object, max_tokens: int) -> None:
    # Even if it parses: an object in a reply that was cut off may be a draft in the model's thinking.
    if choice.get("finish_reason") == "length":
        raise Unusable(f"the reply was cut off at the token limit (max_tokens is {max_tokens}; finish_reason 'length')")
    if choice.get("finish_reason") == "content_filter":
        raise Unusable("the server's content filter stopped the reply")
    if isinstance(spent, int) and spent > max_tokens:
        raise Unusable(f"the server spent {spent} tokens, past max_tokens of {max_tokens}; check token_field")


def _content(message: dict[str, Any]) -> str:
    content = message.get("content")
    if isinstance(content, list):
        content = "".join(text for part in content if isinstance(text := _member(part, "text"), str))
    if isinstance(content, str) and content.strip():
        return content
    if isinstance(refusal := message.get("refusal"), str):
        raise Unusable("the model refused", refusal)
    raise Unusable("the reply has no content")


def _split_thinking(content: str) -> tuple[str, str]:
    """A chat template may open the block itself, which leaves the reply only its closing tag."""
    if isinstance(_parse(content), dict):  # any tag is then part of a string
        return "", content
    thinking, closed, rest = content.partition("</think>")
    if closed:
        return thinking.strip().removeprefix("<think>"), rest
    if content.lstrip().startswith("<think>"):
        raise Unusable("the reply ends inside its think block", content)
    return "", content


def _json_object(text: str) -> dict[str, Any]:
    value = next((value for value in map(_parse, _candidates(text)) if value is not _NOT_JSON), _NOT_JSON)
    if not isinstance(value, dict):
        raise Unusable("unparsable answer: it is not one JSON object", text)
    try:
        answer: dict[str, Any] = plain_value(value, "result", MAX_DEPTH - MAX_ANSWER_DEPTH)
    except Refusal as refusal:
        cause = f"it nests more than {MAX_ANSWER_DEPTH} levels" if refusal.cause == TOO_DEEP else refusal.cause
        raise Unusable(f"unusable answer: {cause}", text) from None
    return answer


def _candidates(text: str) -> Iterator[str]:
    """Where the answer may be, likeliest first: all of it, a code fence, or between the outer braces."""
    yield text
    fenced = text.split("```")[1::2]
    yield from (block.removeprefix("json").removeprefix("JSON") for block in reversed(fenced[-8:]))
    yield text[text.find("{") : text.rfind("}") + 1]


def _parse(text: str | bytes) -> Any:
    try:
        return json.loads(text, strict=False)  # models put raw line breaks in strings
    except (ValueError, RecursionError):
        return _NOT_JSON


def _member(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _error_text(error: object, body: bytes) -> str:
    """Spelled afresh where it can be, so that no escape hides a credential from the redaction."""
    message = _member(error, "message") or error
    if message is _NOT_JSON:
        return body.decode(errors="replace")
    return message if isinstance(message, str) else json.dumps(message, ensure_ascii=False)
