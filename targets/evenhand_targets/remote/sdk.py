"""OpenAI's SDK, which writes and sends each request. Importing this takes over a second."""

import json
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from inspect import signature
from operator import attrgetter
from typing import Any, Literal, TypeAlias
from urllib.parse import parse_qsl

import httpx2
import openai

from evenhand_targets.remote.connection import Connection, Replica, Response, encode
from evenhand_targets.remote.transport import Transport

Resource: TypeAlias = Literal[
    "chat.completions", "completions", "responses", "embeddings", "moderations"
]

_NOT_FIELDS = {"self", "extra_headers", "extra_query", "extra_body", "timeout"}


class AsyncOpenAI(openai.AsyncOpenAI):
    """A client for one replica. It keeps the SDK's class name, which goes into `User-Agent`."""

    def __init__(self, connection: Connection, replica: Replica) -> None:
        async def send(request: httpx2.Request) -> Response:
            return await connection.send(
                replica, str(request.url), request.content, request.headers
            )

        # The SDK's own aiohttp transport keeps cookies, and has no limit on a response's size.
        http = openai.DefaultAsyncHttpxClient(
            transport=Transport(send), trust_env=False, follow_redirects=False
        )
        del http.headers["accept-encoding"]  # It is the connection that unpacks a response.
        self._given_headers = dict(connection.headers)
        scheme, _, key = self._given_headers.get("authorization", "").partition(" ")
        if scheme == "Bearer" and key:
            del self._given_headers["authorization"]
        # The SDK insists on a key, unless each request says that it has none.
        self._keyless = {} if scheme else {"authorization": openai.omit}
        super().__init__(
            base_url=replica.url,
            api_key=key or "none",
            default_query=dict(parse_qsl(replica.query)),
            max_retries=0,
            timeout=None,
            http_client=http,
        )

    @cached_property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """Without the SDK's headers from OPENAI_ variables, or those that describe this machine."""
        usual = {"accept": "application/json", "content-type": "application/json"}
        return {**usual, "user-agent": self.user_agent, **self._given_headers}

    async def call(self, resource: Resource, body: Mapping[str, Any]) -> Response:
        """The raw response, since the SDK's parsing lets through any shape."""
        api = attrgetter(resource)(self)
        more = json.loads(encode(body))  # The SDK cannot write a lone surrogate.
        typed = {name: more.pop(name) for name in body if name in _fields_of(type(api).create)}
        try:
            raw = await api.with_raw_response.create(
                **typed, extra_body=more or None, extra_headers=self._keyless
            )
            answered = raw.http_response
        except openai.APIStatusError as error:
            answered = error.response
        except openai.APIConnectionError as error:  # Some releases wrap what `send` raises.
            raise error.__cause__ or error from None
        response: Response = answered.extensions["read"]
        return response


@cache
def _fields_of(method: Callable[..., Any]) -> set[str]:
    return signature(method).parameters.keys() - _NOT_FIELDS
