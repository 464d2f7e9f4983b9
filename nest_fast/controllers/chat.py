"""A controller that answers both protocols with an OpenAI-compatible chat server."""

from __future__ import annotations

import asyncio
import os
import re
from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING, Any

from ..authoring.document import Document, declared
from ..errors import Defect
from ..rules.messages import excerpt
from ..rules.values import is_number, spell
from ..rules.vocabulary import INFERENCE_REQUEST, INTENTION_TYPES
from .chat_settings import ChatSettings, check_settings
from .connections import Connections
from .endpoint import Endpoint
from .prompts import Prompt, service_prompt, winding_prompt
from .publication import failure, publish, reasoning, respond
from .replies import Completion, Response, Unusable
from .retries import Backoff
from .turnstile import Turnstile

if TYPE_CHECKING:
    from ..protocol import Emission, WaveTuple

USAGE = "nest.usage"
FIRST_PAUSE_SECONDS = 0.5
LONGEST_RETRY_AFTER_SECONDS = 120  # a server that asks for more has a quota spent, not a busy moment
SHORTEST_SECRET = 8  # a shorter key, such as "EMPTY", is a placeholder that honest text may contain
_OPTIONAL = ("token_field", "reasoning_effort", "temperature", "instructions")
_BEARER_TOKEN = r"[!#-\[\]-~]+"  # visible ASCII, less the two characters that JSON must escape


class ChatController:
    """Asks the model once for each intention, and again after a failure that may pass.

    The credential is `api_key`, or else the environment variable `api_key_env`; pass
    `api_key_env=None` for a server that needs none. `token_field` is the name under which
    `max_tokens` is sent, and `structured_output` asks the server to hold replies to their schema.
    """

    def __init__(
        self,
        *,
        base_url: str,
        model: str,
        id: str = "chat",
        api_key: str | None = None,
        api_key_env: str | None = "NEST_API_KEY",
        max_tokens: int = 4096,
        timeout_ms: int = 120_000,
        max_in_flight: int = 4,
        retries: int = 2,
        token_field: str | None = None,
        reasoning_effort: str | None = None,
        temperature: float | None = None,
        structured_output: bool = False,
        claims: Collection[str] = INTENTION_TYPES,
        instructions: Collection[str] | None = None,
    ) -> None:
        self.settings = _checked(
            ChatSettings(
                base_url=base_url,
                model=model,
                id=id,
                api_key_env=api_key_env,
                max_tokens=max_tokens,
                timeout_ms=timeout_ms,
                max_in_flight=max_in_flight,
                retries=retries,
                token_field=token_field,
                reasoning_effort=reasoning_effort,
                temperature=temperature,
                structured_output=structured_output,
                claims=_as_list(claims),
                instructions=_as_list(instructions),
            )
        )
        self.id, self.claims, self.instructions = id, self.settings.claims, self.settings.instructions
        self._given_key = api_key
        self._key = (api_key if api_key is not None else os.environ.get(api_key_env or "", "")).strip()
        self._endpoint = Endpoint(base_url)
        self._connections = Connections(self._endpoint, timeout_ms)
        self._turnstile = Turnstile(int(max_in_flight))

    async def discharge(self, intention: WaveTuple) -> list[Emission]:
        request: Any = intention.data
        winding = intention.fact_type == INFERENCE_REQUEST
        body = spell(self._body(winding_prompt(request) if winding else service_prompt(request)))
        tokens: Counter[str] = Counter()
        try:
            reply = await self._ask(intention, self._headers(), body, tokens)
            self._refuse_echo(reply)
            answer = _integration(intention, reply.answer) if winding else publish(intention, reply.answer)
            answer += reasoning(intention, reply.reasoning)
        except Unusable as unusable:
            answer = failure(intention, str(self._masked(unusable)))
        # First, since the answer may close its key.
        return [intention.reply(USAGE, {"model": self.settings.model, **tokens}), *answer] if tokens else answer

    async def aclose(self) -> None:
        await self._connections.close_idle()

    async def _ask(
        self, intention: WaveTuple, headers: dict[str, str], body: bytes, tokens: Counter[str]
    ) -> Completion:
        """Add what each attempt spends to `tokens`. A request keeps its place between attempts."""
        backoff = Backoff(intention, self.settings.retries, FIRST_PAUSE_SECONDS)
        async with self._turnstile:
            while True:
                await self._turnstile.until_open()
                try:
                    response = Response(*await self._connections.post(headers, body))
                    tokens.update(response.tokens())
                    return response.reply(self.settings.max_tokens)
                except Unusable as unusable:
                    pause = self._pause_after(unusable, backoff)
                await asyncio.sleep(pause)

    def _pause_after(self, unusable: Unusable, backoff: Backoff) -> float:
        """The seconds until the next attempt. If there is to be none, raise the failure."""
        asked = unusable.retry_after
        if not unusable.may_pass:
            raise unusable
        if asked > LONGEST_RETRY_AFTER_SECONDS:
            raise Unusable(f"{unusable.cause}, with a Retry-After of {asked:.0f} seconds", unusable.evidence)
        self._turnstile.hold(asked)
        if (pause := backoff.pause_after(self._masked(unusable))) is None:
            raise unusable
        if unusable.is_busy and not asked:
            self._turnstile.hold(pause)
        return asked or pause

    def _masked(self, unusable: Unusable) -> Unusable:
        evidence = unusable.evidence.replace(self._key, "[credential]") if self._key else unusable.evidence
        return Unusable(": ".join(filter(None, (unusable.cause, excerpt(evidence, 300)))))

    def _headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        variable = self.settings.api_key_env
        if not self._key and variable is None and self._given_key is None:
            return headers
        if not self._key:
            remedy = f"set the environment variable {variable}" if self._given_key is None else "api_key is empty"
            raise Defect(f"no credential: {remedy} (if the server needs none, make api_key_env null)")
        if not re.fullmatch(_BEARER_TOKEN, self._key):
            raise Defect("the credential has a space, a quote, a backslash or a character outside ASCII")
        return headers | self._endpoint.authorization(self._key)

    def _body(self, prompt: Prompt) -> dict[str, Any]:
        settings = self.settings
        schema = {"name": "answer", "schema": prompt.schema or {"type": "object"}}
        response_format = {"type": "json_schema", "json_schema": schema}
        return declared(
            {
                "model": settings.model,
                "messages": [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}],
                "stream": False,
                settings.token_field or self._endpoint.token_field: int(settings.max_tokens),
                "reasoning_effort": settings.reasoning_effort,
                "temperature": settings.temperature,
                "response_format": response_format if settings.structured_output else None,
            }
        )

    def _refuse_echo(self, reply: Completion) -> None:
        if len(self._key) >= SHORTEST_SECRET and self._key in spell(reply.answer).decode() + reply.reasoning:
            raise Unusable("the reply repeats the credential, so it is kept off the log")

    def __reduce__(self) -> tuple[Any, ...]:
        """A key from the environment does not travel: the receiving process reads its own."""
        settings = self.settings._replace(claims=self.claims, instructions=self.instructions)
        return partial(ChatController, api_key=self._given_key, **settings._asdict()), ()

    def __repr__(self) -> str:
        return f"ChatController(id={self.id!r}, base_url={self.settings.base_url!r}, model={self.settings.model!r})"


def _as_list(names: Any) -> Any:
    """A lone string is left for the check to refuse."""
    return list(names) if isinstance(names, Collection) and not isinstance(names, str) else names


def _checked(settings: ChatSettings) -> ChatSettings:
    given = settings._asdict().items()
    document = Document(value={name: value for name, value in given if value is not None or name not in _OPTIONAL})
    root = document.root
    check_settings(root.__getitem__)
    for claim in root["claims"].items(required=True):
        claim.choice(INTENTION_TYPES)
    for instruction in root["instructions"].items():
        instruction.text()
    document.raise_errors()
    return settings


def _integration(intention: WaveTuple, answer: dict[str, Any]) -> list[Emission]:
    if not isinstance(answer.get("state"), str) or not is_number(answer.get("grade")):
        raise Unusable("unparsable integration: it needs a string 'state' and a number 'grade'", spell(answer).decode())
    return respond(intention, answer["state"], answer["grade"])
