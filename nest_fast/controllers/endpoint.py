"""What the address of a chat server tells of how to ask it."""

from __future__ import annotations

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

_PATH = "/chat/completions"
_OPENAI_HOST = re.compile(r"(.+\.)?api\.openai\.com")
_AZURE_HOST = re.compile(
    r".+\.((openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)|api\.cognitive\.microsoft\.(com|us))"
)
_FIRST_AZURE_VERSION_WITH_NEW_FIELD = "2024-09-01"
_ENTRA_TOKEN = re.compile(r"eyJ[\w-]*\.[\w-]+\.[\w-]+")  # a JSON Web Token


class Endpoint:
    def __init__(self, base_url: str) -> None:
        parts = urlsplit(base_url)
        self._host = (parts.hostname or "").removesuffix(".")
        self._path = parts.path.rstrip("/").removesuffix(_PATH) + _PATH  # Azure's portal shows the whole address
        self._api_version = parts.query.removeprefix("api-version=")
        self._is_azure = bool(self._api_version or _AZURE_HOST.fullmatch(self._host))  # also behind a gateway
        self.url = parts._replace(path=self._path).geturl()

    @property
    def token_field(self) -> str:
        """OpenAI's reasoning models refuse the older name, and other servers ignore or refuse the newer."""
        if self._is_azure:
            too_old = "" < self._api_version < _FIRST_AZURE_VERSION_WITH_NEW_FIELD  # "preview" and "v1" sort later
            newer = not too_old and not self._path.startswith("/models/")  # that is the API of other makers' models
        else:
            newer = bool(_OPENAI_HOST.fullmatch(self._host))
        return "max_completion_tokens" if newer else "max_tokens"

    @property
    def is_this_machine(self) -> bool:
        """Servers print `0.0.0.0` as their address, and it reaches them as loopback does."""
        try:
            address = ip_address(self._host)
        except ValueError:
            return self._host == "localhost"
        return address.is_loopback or address.is_unspecified

    def authorization(self, key: str) -> dict[str, str]:
        """Azure's APIs differ in which header they read a key from, so it goes in both, as their own client does."""
        headers = {"Authorization": f"Bearer {key}"}
        if self._is_azure and not _ENTRA_TOKEN.fullmatch(key):
            headers["api-key"] = key
        return headers
