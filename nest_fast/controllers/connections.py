"""Connections to a chat server, kept open between requests."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING

from ..errors import Defect
from .replies import Unusable

if TYPE_CHECKING:
    from httpx import AsyncClient

    from .endpoint import Endpoint

MAX_RESPONSE_BYTES = 16 << 20


class Connections:
    """A connection belongs to one event loop, and a controller may serve many.

    Each request has a client to itself, so one machine may close those that are idle while another still asks.
    """

    def __init__(self, endpoint: Endpoint, timeout_ms: int) -> None:
        try:
            import httpx
        except ImportError:
            raise Defect("the chat controller needs httpx: pip install 'nest-fast[chat]'") from None
        self._tls = httpx.create_ssl_context()
        self._endpoint = endpoint
        self._timeout_ms = timeout_ms
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[list[AsyncClient], AsyncIterator[None]]] = {}

    async def post(self, headers: dict[str, str], body: bytes) -> tuple[int, Mapping[str, str], bytes]:
        """The status, headers and body of the response."""
        import httpx

        url, use_proxies = self._endpoint.url, not self._endpoint.is_this_machine
        idle = await self._idle()
        client = idle.pop() if idle else httpx.AsyncClient(verify=self._tls, timeout=None, trust_env=use_proxies)
        received = bytearray()
        try:
            async with (
                asyncio.timeout(self._timeout_ms / 1000),  # httpx's own would start again at every byte
                client.stream("POST", url, headers=headers, content=body) as response,
            ):
                async for chunk in response.aiter_bytes():
                    received += chunk
                    if len(received) > MAX_RESPONSE_BYTES:
                        raise Unusable(f"the response is larger than the limit of {MAX_RESPONSE_BYTES >> 20} MiB")
        except TimeoutError:
            raise Unusable(f"timeout after {self._timeout_ms}ms", may_pass=True) from None
        except (httpx.HTTPError, OSError) as error:
            raise Unusable(f"transport error at {url} ({type(error).__name__})", str(error), may_pass=True) from None
        finally:
            idle.append(client)
        return response.status_code, response.headers, bytes(received)

    async def close_idle(self) -> None:
        """Those of the running loop. A later request opens a new one."""
        idle, _ = self._by_loop.get(asyncio.get_running_loop(), ([], None))
        while idle:
            await idle.pop().aclose()

    async def _idle(self) -> list[AsyncClient]:
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            for other in list(self._by_loop):
                if other.is_closed():
                    self._by_loop.pop(other, None)
            closer = self._close_with_loop()
            self._by_loop[loop] = [], closer
            await anext(closer)
        return self._by_loop[loop][0]

    async def _close_with_loop(self) -> AsyncIterator[None]:
        """`asyncio.run` finishes open generators before it closes its loop, and gives no other notice."""
        try:
            yield
        finally:
            await self.close_idle()
