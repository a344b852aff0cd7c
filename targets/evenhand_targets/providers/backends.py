"""The providers' options. The library writes and reads the JSON, and a `Connection` sends it."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, JsonValue, PrivateAttr, field_validator

from evenhand import Ability, Behavior, ConfigError, Option, Reply, Request, require_extra
from evenhand_targets.reasoning import without_reasoning
from evenhand_targets.remote.addresses import Addresses, listed
from evenhand_targets.remote.base import Remote
from evenhand_targets.remote.connection import USUAL_HEADERS, Replica, Response, encode, with_query
from evenhand_targets.remote.paths import select

if TYPE_CHECKING:
    from pydantic_ai.models import Model

_RESERVED = {"max_tokens", "temperature", "top_p", "seed", "max_retries", "extra_headers"}
_SENT_AT = {
    "temperature": ("temperature", "*.temperature"),
    "top_p": ("top_p", "*.top_p", "*.topP"),
}


class Provider(Remote):
    modules: ClassVar[tuple[str, ...]]
    content: ClassVar[str]
    """Where a response holds what the model wrote."""

    model: str = Field(min_length=1)
    """The model's name."""
    base_url: Annotated[Addresses, Option.ADDRESS]
    """The provider's address, or a gateway's."""
    omit: list[Literal["temperature", "top_p", "seed"]] = Field(default_factory=list)
    """Sampling settings that the model does not take."""
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    """More of Pydantic AI's model settings, such as `thinking`."""

    _models: "dict[Replica, Model]" = PrivateAttr()

    @field_validator("settings")
    @classmethod
    def _keep_calls_countable(cls, settings: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := sorted(_RESERVED & set(settings)):
            raise ValueError(f"{taken[0]!r} is set by evenhand, from this table's other options")
        return settings

    @property
    def takes_temperature(self) -> bool:
        return "temperature" not in self.omit

    @property
    def abilities(self) -> frozenset[Ability]:
        return frozenset({"generate", "tools", "images"})

    def check(self, behaviors: Sequence[Behavior]) -> None:
        for module in ("pydantic_ai", *self.modules):
            require_extra("providers", module)
        super().check(behaviors)

    async def start(self) -> None:
        models = [self._library_model(url.partition("?")[0]) for url in self._urls()]
        await super().start()
        self._models = dict(zip(self._connection.replicas, models, strict=True))

    async def generate(self, request: Request) -> Reply:
        from evenhand_targets.providers.calling import call

        request = self._caps.fitted(request)
        sampling = self._sampling(request)

        async def send(url: str, body: bytes, headers: Mapping[str, str]) -> Response:
            self._require_sent(sampling, document := json.loads(body))
            url, headers = with_query(url, replica.query), self._headers(headers)
            return await self._connection.send(replica, url, encode(document), headers)

        settings = self.settings | sampling | {"max_tokens": request.max_tokens}
        with self._connection.replica() as replica:
            model = self._models[replica]
            outcome = partial(self._outcome_of, request)
            response, reply = await call(model, request, settings, send, self.content, outcome)
        if response.status < 300:
            self._require_fresh(request, response, response.document, reply)
        if reply.reasoning:
            return reply
        return without_reasoning(reply, self.think_tags, template_known=False)

    @abstractmethod
    def _library_model(self, url: str) -> "Model": ...

    def _urls(self) -> list[str]:
        return listed(self.base_url)

    def _sampling(self, request: Request) -> dict[str, Any]:
        """Claude refuses a top_p beside a temperature, so a neutral one of the two is left out."""
        sampling = {"temperature": request.temperature}
        if request.top_p < 1:
            sampling["top_p"] = request.top_p
            is_claude = isinstance(self, Anthropic) or "claude" in self.model.lower()
            if is_claude and request.temperature == 1:
                del sampling["temperature"]
        return {name: value for name, value in sampling.items() if name not in self.omit}

    def _require_sent(self, sampling: dict[str, Any], body: object) -> None:
        """The library silently drops a setting that a model does not take. The run must not then
        record it as used."""
        for name, paths in _SENT_AT.items():
            if sampling.get(name, 1) != 1 and not any(select(body, path) for path in paths):
                raise ConfigError(
                    f"{self.model} takes no {name} = {sampling[name]:g} in this request. "
                    f'To sample as its provider chooses, set omit = ["{name}"]'
                )

    def _headers(self, of_library: Mapping[str, str]) -> dict[str, str]:
        return {**USUAL_HEADERS, **self._connection.headers, **of_library}


class Anthropic(Provider):
    """Anthropic's Messages API, at base_url = "https://api.anthropic.com"."""

    name = "anthropic"
    modules = ("anthropic",)
    content = "content"

    def _key_header(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def _library_model(self, url: str) -> "Model":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        from evenhand_targets.providers.wire import NO_KEY, http_client

        client = AsyncAnthropic(
            api_key=NO_KEY,
            base_url=url,
            http_client=http_client(),
            max_retries=0,
            timeout=None,
            open_telemetry=False,
            # The version that still takes a temperature.
            default_headers={"anthropic-version": "2023-06-01"},
        )
        return AnthropicModel(self.model, provider=AnthropicProvider(anthropic_client=client))


class Gemini(Provider):
    """Google's Gemini API, at base_url = "https://generativelanguage.googleapis.com"."""

    name = "gemini"
    modules = ("google", "google.genai")
    content = "candidates.*.content"

    def _key_header(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def _sampling(self, request: Request) -> dict[str, Any]:
        """top_p is always sent, since Gemini's default is below 1."""
        more = {"top_p": request.top_p, "seed": request.seed}
        return super()._sampling(request) | {k: v for k, v in more.items() if k not in self.omit}

    def _library_model(self, url: str) -> "Model":
        from google.genai.types import HttpRetryOptions
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        from evenhand_targets.providers.wire import NO_KEY, http_client

        provider = GoogleProvider(
            api_key=NO_KEY,
            base_url=url,
            http_client=http_client(),
            retry_options=HttpRetryOptions(attempts=1),
        )
        return GoogleModel(self.model, provider=provider)


class Bedrock(Provider):
    """Amazon Bedrock's Converse API, at "https://bedrock-runtime.REGION.amazonaws.com"."""

    name = "bedrock"
    modules = ("boto3",)
    content = "output"

    region: str = Field(pattern=r"^[a-z0-9-]+$")
    """Such as us-east-1."""
    profile: Annotated[str | None, Option.TUNING] = None
    """The AWS profile that signs requests, unless api_key_env names a Bedrock API key."""

    @field_validator("base_url")
    @classmethod
    def _one_address(cls, url: str | list[str]) -> str | list[str]:
        if len(listed(url)) > 1 or "?" in listed(url)[0]:
            raise ValueError("should be one URL with no query, since a signature names it")
        return url

    def _library_model(self, url: str) -> "Model":
        from evenhand_targets.providers import aws

        signed = not self.api_key_env
        return aws.model(self.model, url, self.region, self.profile, signed=signed)

    def _headers(self, of_library: Mapping[str, str]) -> dict[str, str]:
        self._connection.hide({n: v for n, v in of_library.items() if n == "x-amz-security-token"})
        return super()._headers(of_library)
