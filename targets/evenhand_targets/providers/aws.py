"""Bedrock's client, which boto runs on a thread. boto signs each request."""

import asyncio
import json
from collections.abc import Iterator
from typing import Any

import boto3
from botocore import UNSIGNED
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.providers.bedrock import BedrockProvider

from evenhand import ConfigError
from evenhand_targets.providers import wire
from evenhand_targets.remote.connection import encode
from evenhand_targets.remote.transport import for_library


def model(
    name: str, url: str, region: str, profile: str | None, *, signed: bool
) -> BedrockConverseModel:
    session = boto3.Session(profile_name=profile if signed else None)
    if signed and session.get_credentials() is None:
        raise ConfigError("no AWS credentials were found. Set profile or api_key_env")
    config = Config(
        signature_version="v4" if signed else UNSIGNED,
        retries={"total_max_attempts": 1},
        defaults_mode="legacy",
    )
    client = session.client("bedrock-runtime", region, endpoint_url=url, config=config)
    client.meta.events.register("before-call", _encode)
    client.meta.events.register("before-send", _exchange)
    return BedrockConverseModel(
        name,
        provider=BedrockProvider(bedrock_client=client),
        # Or else the library would rewrite a prompt that holds a control token.
        profile={"may_tokenize_special_tokens_in_content": False},
    )


class _Body:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def stream(self) -> Iterator[bytes]:
        yield self._data


def _encode(params: dict[str, Any], **_: object) -> None:
    """The body must be signed as it will be sent."""
    params["body"] = encode(json.loads(params["body"]))


def _exchange(request: Any, **_: object) -> AWSResponse:
    exchange = wire.current.get()
    headers = {
        name.lower(): value.decode() if isinstance(value, bytes) else value
        for name, value in request.headers.items()
        if name != "User-Agent"  # It is not signed, and tells about this machine.
    }
    sending = exchange.make(request.url, request.body, headers)
    response = asyncio.run_coroutine_threadsafe(sending, exchange.loop).result()
    headers, body = for_library(response)
    return AWSResponse(request.url, response.status, headers, _Body(body))
