"""A controller that answers both protocols with an OpenAI-compatible chat server."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Collection
from functools import partial
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..authoring.document import Document, declared
from ..errors import Defect
from ..rules.messages import excerpt
from ..rules.values import is_number, spell
from .chat_settings import INTENTION_TYPES, ChatSettings, check_settings
from .prompts import Prompt, service_prompt, winding_prompt
from .protocol import INFERENCE_REQUEST
from .publication import failure, publish, reasoning, respond
from .replies import Reply, Unusable, read_reply
from .turnstile import Turnstile

if TYPE_CHECKING:
    from ..protocol import Emission, WaveTuple

MAX_RESPONSE_BYTES = 16 << 20
SHORTEST_SECRET = 8  # a shorter key, such as "EMPTY", is a placeholder that honest text may contain
_OPTIONAL = ("token_field", "reasoning_effort", "temperature", "instructions")
_BEARER_TOKEN = r"[!#-\[\]-~]+"  # visible ASCII, less the two characters that JSON must escape


class ChatController:
    """Makes one request for each intention, and never a second.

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
        self._url = base_url.rstrip("/") + "/chat/completions"
        self._host = urlsplit(base_url).hostname
        self._turnstile = Turnstile(int(max_in_flight))
        try:
            import httpx
        except ImportError:
            raise Defect("the chat controller needs httpx: pip install 'nest-fast[chat]'") from None
        self._tls = httpx.create_ssl_context()

    async def discharge(self, intention: WaveTuple) -> list[Emission]:
        headers = self._headers()
        request: Any = intention.data
        winding = intention.fact_type == INFERENCE_REQUEST
        body = spell(self._body(winding_prompt(request) if winding else service_prompt(request)))
        try:
            async with self._turnstile:
                status, response = await self._post(headers, body)
            reply = read_reply(status, response, self.settings.max_tokens)
            self._refuse_echo(reply)
            answer = _integration(intention, reply.answer) if winding else publish(intention, reply.answer)
        except Unusable as unusable:
            evidence = unusable.evidence.replace(self._key, "[credential]") if self._key else unusable.evidence
            return failure(intention, ": ".join(filter(None, (unusable.cause, excerpt(evidence)))))
        return answer + reasoning(intention, reply.reasoning)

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
        return {**headers, "Authorization": f"Bearer {self._key}"}

    def _body(self, prompt: Prompt) -> dict[str, Any]:
        settings = self.settings
        # OpenAI's reasoning models refuse the older name, and some other servers ignore the newer.
        usual_field = "max_completion_tokens" if self._host == "api.openai.com" else "max_tokens"
        schema = {"name": "answer", "schema": prompt.schema or {"type": "object"}}
        response_format = {"type": "json_schema", "json_schema": schema}
        return declared(
            {
                "model": settings.model,
                "messages": [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}],
                "stream": False,
                settings.token_field or usual_field: int(settings.max_tokens),
                "reasoning_effort": settings.reasoning_effort,
                "temperature": settings.temperature,
                "response_format": response_format if settings.structured_output else None,
            }
        )

    async def _post(self, headers: dict[str, str], body: bytes) -> tuple[int, bytes]:
        """A connection of its own: a pool belongs to one loop, and a stale one would need a retry."""
        import httpx

        use_proxies = not _is_this_machine(self._host)
        received = bytearray()
        try:
            async with (
                asyncio.timeout(self.settings.timeout_ms / 1000),  # httpx's own would start again at every byte
                httpx.AsyncClient(verify=self._tls, timeout=None, trust_env=use_proxies) as client,
                client.stream("POST", self._url, headers=headers, content=body) as response,
            ):
                async for chunk in response.aiter_bytes():
                    received += chunk
                    if len(received) > MAX_RESPONSE_BYTES:
                        raise Unusable(f"the response is larger than the limit of {MAX_RESPONSE_BYTES >> 20} MiB")
        except TimeoutError:
            raise Unusable(f"timeout after {self.settings.timeout_ms}ms") from None
        except (httpx.HTTPError, OSError) as error:
            raise Unusable(f"transport error at {self._url} ({type(error).__name__})", str(error)) from None
        return response.status_code, bytes(received)

    def _refuse_echo(self, reply: Reply) -> None:
        if len(self._key) >= SHORTEST_SECRET and self._key in spell(reply.answer).decode() + reply.reasoning:
            raise Unusable("the reply repeats the credential, so it is kept off the log")

    def __reduce__(self) -> tuple[Any, ...]:
        """A key from the environment does not travel: the receiving process reads its own."""
        settings = self.settings._replace(claims=self.claims, instructions=self.instructions)
        return partial(ChatController, api_key=self._given_key, **settings._asdict()), ()

    def __repr__(self) -> str:
        return f"ChatController(id={self.id!r}, base_url={self.settings.base_url!r}, model={self.settings.model!r})"


def _is_this_machine(host: str | None) -> bool:
    """Servers print `0.0.0.0` as their address, and it reaches them as loopback does."""
    try:
        address = ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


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
