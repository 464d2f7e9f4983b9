"""The chat controller's settings, checked in one way whether they come from a record or from Python."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlsplit

from ..authoring.document import Node
from ..rules.values import is_number

TOKEN_FIELDS = ("max_tokens", "max_completion_tokens")


class ChatSettings(NamedTuple):
    """Nothing here is secret."""

    base_url: str
    model: str
    id: str
    api_key_env: str | None
    max_tokens: int
    timeout_ms: int
    max_in_flight: int
    retries: int
    token_field: str | None
    reasoning_effort: str | None
    temperature: float | None
    structured_output: bool
    claims: list[str]
    instructions: list[str] | None


def check_settings(node_of: Callable[[str], Node]) -> None:
    """Report on each setting at the node that holds it. `claims` and `instructions` are the caller's to check."""
    _check_url(node_of("base_url"))
    node_of("id").text()
    node_of("model").text()
    node_of("reasoning_effort").text(required=False)
    node_of("token_field").choice(TOKEN_FIELDS)
    for name in ("max_tokens", "timeout_ms", "max_in_flight"):
        node_of(name).count()
    if (retries := node_of("retries")).present:
        retries.expect(is_number(retries.value) and retries.value >= 0 and retries.value % 1 == 0, "a count")
    if (temperature := node_of("temperature")).present:
        temperature.number()
    if (structured := node_of("structured_output")).present:
        structured.expect(isinstance(structured.value, bool), "true or false")
    variable = node_of("api_key_env")
    # The value is not quoted back, since the likely mistake is to put the key itself here.
    if variable.present and variable.value is not None and not re.fullmatch("[A-Z_][A-Z0-9_]*", str(variable.value)):
        variable.error("must be the name of an environment variable, in capitals, or null for no credential")


def _check_url(node: Node) -> None:
    url = node.text()
    if url is None:
        return
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        node.error("must be an http or https address, such as http://127.0.0.1:8080/v1")
    elif "@" in parts.netloc or "#" in url or not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query):
        node.error(
            "must have no user name, password or fragment, and no query but api-version; "
            "a credential belongs in the environment"
        )
