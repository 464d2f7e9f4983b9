"""Reading a chat completion, in the forms that different servers and models give it."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

from ..limits import MAX_DEPTH
from ..rules.numbers import read_decimal
from ..rules.values import TOO_DEEP, Refusal, plain_value
from ..rules.vocabulary import member

# The knots that take an answer nest it deeper, and a derived tuple past the limit is a fault on its key.
MAX_ANSWER_DEPTH = MAX_DEPTH // 2
WHOLE_REPLY = ("stop", "eos", "eos_token")  # the others are Together's and Text Generation Inference's

_BUSY = (429, 503, 529)
_MAY_PASS = (408, 409, 429, *range(500, 600))  # those that OpenAI's own client retries
_TOKENS = {
    "prompt_tokens": (),
    "completion_tokens": (),
    "total_tokens": (),
    "cached_tokens": ("prompt_tokens_details",),
    "reasoning_tokens": ("completion_tokens_details",),
}
_THINKING_OPENS = re.compile(r"<(?:think|thinking|thought)>|\[THINK\]")
_THINKING_CLOSES = re.compile(r"</(?:think|thinking|thought)>|\[/THINK\]")
_PROSE = re.compile(r'(?:[^{}]++|\{\s*+[^{}:"]++\})*+')  # no braces but a {word}'s, so not even a broken object
_ESCAPE = re.compile(r'(?<!\\)\\++(?:u00([2-7][0-9a-fA-F])|(["/]))')
_DECODER = json.JSONDecoder(strict=False, parse_float=read_decimal)  # models put raw line breaks in strings
_NOT_JSON: Any = object()


class Unusable(Exception):
    """An expected failure. `evidence` is the server's own text, whole, so it may repeat a credential."""

    def __init__(
        self, cause: str, evidence: str = "", *, may_pass: bool = False, is_busy: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.evidence = evidence
        self.may_pass = may_pass  # the same request may yet succeed
        self.is_busy = is_busy  # other requests would fail now too
        self.retry_after = retry_after  # the seconds that the server asked for, or 0


class Completion(NamedTuple):
    answer: dict[str, Any]
    reasoning: str


class Response:
    def __init__(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        self._status = status
        self._headers = headers
        self._body = body
        self._envelope = _parse(body)

    def tokens(self) -> dict[str, int]:
        """What the server says that it spent, also on a reply that is of no use."""
        counts = {name: member(self._envelope, "usage", *path, name) for name, path in _TOKENS.items()}
        return {name: count for name, count in counts.items() if type(count) is int and 0 <= count < 1 << 40}

    def reply(self, max_tokens: int) -> Completion:
        choice = self._choice()
        _check_whole(choice.get("finish_reason"), self.tokens().get("completion_tokens", 0), max_tokens)
        message = choice["message"]
        thinking_parts, content = _content(message)
        thinking, text = _split_thinking(content)
        given = (*map(message.get, ("reasoning", "reasoning_content", "reasoning_details")), thinking_parts, thinking)
        return Completion(_json_object(text), next((each for each in map(_thought, given) if each.strip()), ""))

    def _choice(self) -> dict[str, Any]:
        choices = member(self._envelope, "choices")
        choice: Any = choices[0] if isinstance(choices, list) and choices else None
        error = member(self._envelope, "error") or member(choice, "error")
        if not 200 <= self._status < 300:
            raise self._failure(f"HTTP {self._status}", self._status, error)
        if error:  # OpenRouter has sent its 200 by the time that a model fails
            raise self._failure("the server reported an error", member(error, "code"), error)
        if not isinstance(member(choice, "message"), dict):
            raise self._failure("the response is not a chat completion", None, None)
        if len(choices) > 1:
            raise Unusable(f"more than one candidate answer: the response has {len(choices)} choices")
        return dict(choice)

    def _failure(self, cause: str, status: object, error: object) -> Unusable:
        if self._envelope is _NOT_JSON:
            evidence = self._body.decode(errors="replace")
        else:
            # OpenRouter's message is only "Provider returned error"; who, and why, is in the metadata.
            parts = (member(error, "message"), member(error, "metadata")) if member(error, "message") else ()
            evidence = " ".join(map(_as_text, filter(None, parts or [error or self._envelope])))
        wait = _retry_after(self._headers)
        return Unusable(cause, evidence, may_pass=status in _MAY_PASS, is_busy=status in _BUSY, retry_after=wait)


def _retry_after(headers: Mapping[str, str]) -> float:
    """In milliseconds, as OpenAI and Azure also give it; in seconds; or as a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]*)?", headers.get(name, "")):
            return float(headers[name]) / per_second
    try:
        date = parsedate_tz(headers.get("retry-after"))
        return max(0, mktime_tz(date) - time.time()) if date else 0
    except (ValueError, OverflowError):
        return 0


def _check_whole(finish_reason: object, spent: int, max_tokens: int) -> None:
    # Even if it parses: an object in a reply that was cut off may be a draft in the model's thinking.
    if finish_reason == "length":
        raise Unusable(f"the reply was cut off at the token limit (max_tokens is {max_tokens}; finish_reason 'length')")
    if finish_reason == "content_filter":
        raise Unusable("the server's content filter stopped the reply")
    if finish_reason not in WHOLE_REPLY:
        raise Unusable("the reply is not known to be whole", f"finish_reason is {_as_text(finish_reason)}")
    if spent > max_tokens:
        raise Unusable(f"the server spent {spent} tokens, past max_tokens of {max_tokens}; check token_field")


def _content(message: dict[str, Any]) -> tuple[list[Any], str]:
    """The parts that are thinking, and the text of those that are the reply."""
    content, thinking = message.get("content"), []
    if isinstance(content, list):
        thinking = [part for part in content if member(part, "type") in ("thinking", "reasoning")]
        texts = (member(part, "text") for part in content if member(part, "type") in ("text", "output_text", None))
        content = "".join(text for text in texts if isinstance(text, str))
    if isinstance(content, str) and content.strip():
        return thinking, content
    if isinstance(refusal := message.get("refusal"), str):
        raise Unusable("the model refused", refusal)
    raise Unusable("the reply has no content")


def _thought(value: object, levels: int = 4) -> str:
    """The text of thinking: a string, or parts that hold it, or parts of parts."""
    if isinstance(value, dict):
        value = value.get("thinking") or value.get("text") or value.get("summary")
    if isinstance(value, list) and levels:
        return "\n".join(filter(None, (_thought(part, levels - 1) for part in value)))
    return value if isinstance(value, str) else ""


def _split_thinking(content: str) -> tuple[str, str]:
    """A chat template may open the block itself, which leaves the reply only its closing tag."""
    closed = _THINKING_CLOSES.search(content)
    if not closed or isinstance(_parse(content), dict):  # any tag is then part of a string
        return "", content
    return _THINKING_OPENS.sub("", content[: closed.start()], count=1), content[closed.end() :]


def _json_object(text: str) -> dict[str, Any]:
    """The one object in a text, which may have prose or a code fence around it."""
    start = _end_of_prose(text, 0)
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        value, end = None, start
    before, after = text[:start], text[end:]
    if _THINKING_OPENS.search(before + after) or _THINKING_CLOSES.search(before + after):
        raise Unusable("the reply ends inside its think block, or has a second", text)
    if value is None or before.count("[") > before.count("]"):
        raise Unusable("unparsable answer: it is not one JSON object", text)
    if _end_of_prose(text, end) < len(text):
        raise Unusable("more than one candidate answer: it is not one JSON object", text)
    try:
        answer: dict[str, Any] = plain_value(value, "result", MAX_DEPTH - MAX_ANSWER_DEPTH)
    except Refusal as refusal:
        cause = f"it nests more than {MAX_ANSWER_DEPTH} levels" if refusal.cause == TOO_DEEP else refusal.cause
        raise Unusable(f"unusable answer: {cause}", text) from None
    return answer


def _end_of_prose(text: str, start: int) -> int:
    prose = _PROSE.match(text, start)
    return prose.end() if prose else start


def _parse(text: str | bytes) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return _NOT_JSON


def _as_text(value: object) -> str:
    """Spelled afresh, so that no escape hides a credential from the masking, even in JSON within a string."""
    try:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return ""
    return _ESCAPE.sub(lambda found: found[2] or chr(int(found[1], 16)), text)
