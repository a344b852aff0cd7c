"""Where an SDK's HTTP client meets a `Connection`, which holds every request to our limits."""

import json
from collections.abc import Awaitable, Callable

import httpx2

from evenhand_targets.remote.connection import Response

_OF_ERRORS = ("retry-after", "x-amzn-errortype")


class Transport(httpx2.AsyncBaseTransport):
    """Sends an SDK's requests with `send`. Our own `Response` is in `extensions["read"]`."""

    def __init__(self, send: Callable[[httpx2.Request], Awaitable[Response]]) -> None:
        self._send = send

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        read = await self._send(request)
        headers, body = for_library(read)
        return httpx2.Response(
            read.status, headers=headers, content=body, extensions={"read": read}
        )


def for_library(response: Response) -> tuple[dict[str, str], bytes]:
    """Headers and a body with no cookie to keep, no redirect to follow and no key in an error."""
    kept = {name: response.headers[name] for name in _OF_ERRORS if name in response.headers}
    document = response.document if response.status < 300 else response.redactor(response.document)
    return {"content-type": "application/json"} | kept, json.dumps(document).encode()
