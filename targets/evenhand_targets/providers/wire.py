"""Hands the request that a provider's SDK has written to the call that it belongs to."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import TypeAlias

import httpx2

from evenhand_targets.remote.connection import Response
from evenhand_targets.remote.transport import Transport

NO_KEY = "unused"
"""Keeps an SDK from reading the environment. The connection adds the real key."""

Send: TypeAlias = Callable[[str, bytes, Mapping[str, str]], Awaitable[Response]]

_FORWARDED = ("anthropic-version", "anthropic-beta")


class Exchange:
    """One call's only request. It keeps what happened, which the SDKs would wrap or reword."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self.loop = asyncio.get_running_loop()
        self.response: Response | None = None
        self.failure: Exception | None = None

    async def make(self, url: str, body: bytes, headers: Mapping[str, str]) -> Response:
        if self.response or self.failure:
            raise RuntimeError("the library tried to send a second request for one call")
        try:
            self.response = await self._send(url, body, headers)
        except Exception as error:
            self.failure = error
            raise
        return self.response


current: ContextVar[Exchange] = ContextVar("exchange")


def http_client() -> httpx2.AsyncClient:
    async def send(request: httpx2.Request) -> Response:
        headers = {name: request.headers[name] for name in _FORWARDED if name in request.headers}
        return await current.get().make(str(request.url), request.content, headers)

    return httpx2.AsyncClient(transport=Transport(send), trust_env=False, timeout=None)
