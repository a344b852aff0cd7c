"""Any server that speaks OpenAI's API."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar
from urllib.parse import quote, urlencode, urlsplit

from pydantic import Field, JsonValue, PrivateAttr, field_validator

from evenhand import (
    Ability,
    Measured,
    Option,
    Reply,
    Request,
    TransientError,
    log,
)
from evenhand_targets.reasoning import ThinkTags, without_reasoning
from evenhand_targets.remote import completions, responses
from evenhand_targets.remote.addresses import BaseAddresses, is_loopback, listed
from evenhand_targets.remote.base import Remote
from evenhand_targets.remote.connection import NO_RETRY, Replica, Response, with_query
from evenhand_targets.remote.dialects import DIALECTS, Dialect, ServerKind, kind_of
from evenhand_targets.remote.failures import Failure
from evenhand_targets.remote.inspection import INSPECTORS, Inspector, kind_that_sent
from evenhand_targets.remote.misplaced import refuse_misplaced
from evenhand_targets.remote.reading import Additions
from evenhand_targets.remote.shapes import Finish
from evenhand_targets.remote.writing import NEEDED, Writer
from evenhand_targets.text import names_a_call

if TYPE_CHECKING:
    from evenhand_targets.remote.sdk import AsyncOpenAI, Resource

T = TypeVar("T")

_OLLAMA_PORT = 11434
_RESERVED = NEEDED | {"n", "best_of", "stream", "temperature", "top_p", "seed"}
_NOT_FOR_REASONING = ("temperature", "top_p", "logprobs")
_FIELD_FOR: dict[Ability, str] = {
    "schema": "response_format",
    "logprobs": "logprobs",
    "tools": "tools",
}
_MOST_WARNINGS = 5


class OpenAI(Remote):
    """Any OpenAI-compatible server: vLLM, llama.cpp, Ollama, OpenAI, Azure, OpenRouter."""

    name = "openai"

    model: str = Field(min_length=1)
    """The model's name. On Azure, the deployment's."""
    base_url: Annotated[BaseAddresses, Option.ADDRESS]
    """Such as http://127.0.0.1:8000/v1, or a list of replicas."""
    server: ServerKind | None = None
    """Its kind. Hosted ones are known by their URL."""
    api: Literal["chat", "responses"] = "chat"
    """Use `chat` completions, or the `responses` API, which takes no seed or prefill."""
    api_version: str | None = None
    """For Azure's dated API, such as 2024-10-21."""
    reasoning_model: bool = False
    """Send max_completion_tokens, and no temperature, top_p or logprobs."""
    omit: list[str] = Field(default_factory=list)
    """Request fields that the server refuses, such as seed."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    """More request fields. They are recorded, so put no key here."""
    finish_reasons: dict[str, Finish] = Field(default_factory=dict)
    """What your server's own finish reasons mean. `none` stands for a missing one."""
    ignored_fields: list[str] = Field(default_factory=list)
    """Response fields that are no part of the answer."""
    think_tags: ThinkTags = "leading"

    _clients: "dict[Replica, AsyncOpenAI]" = PrivateAttr()
    _inspector: Inspector | None = PrivateAttr(None)
    _writer: Writer = PrivateAttr()
    _warned: set[str] = PrivateAttr(default_factory=set)

    @field_validator("omit", "extra_body")
    @classmethod
    def _keep_calls_countable(cls, fields: Any) -> Any:
        if taken := sorted((NEEDED if isinstance(fields, list) else _RESERVED) & set(fields)):
            raise ValueError(f"{taken[0]!r} is set by evenhand, from this table's other options")
        refuse_misplaced(fields if isinstance(fields, dict) else (), "confirm", "system")
        return fields

    @property
    def takes_temperature(self) -> bool:
        return "temperature" not in self._omitted

    @property
    def abilities(self) -> frozenset[Ability]:
        able: set[Ability] = {"generate", "raw", "embed", "classify", "images"}
        able |= {ability for ability, field in _FIELD_FOR.items() if field not in self._omitted}
        ignores_prefill = self._kind == "vllm" and "gpt-oss" in self.model.lower()
        if self._dialect.prefill is not None and self.api == "chat" and not ignores_prefill:
            able.add("prefill")
        if self.api == "responses":
            able -= self._dialect.lacks_in_responses
        return frozenset(able - self._dialect.lacks)

    @property
    def takes_turns_at(self) -> str | None:
        """A local server of no known kind may swap models too, as LM Studio and llama-swap do."""
        url = listed(self.base_url)[0]
        local = is_loopback(url) or urlsplit(url).port == _OLLAMA_PORT
        swaps = self._kind in ("ollama", "llama.cpp") or (self._kind == "generic" and local)
        return url if swaps else None

    async def start(self) -> None:
        from evenhand_targets.remote.sdk import AsyncOpenAI

        await super().start()
        self._clients = {r: AsyncOpenAI(self._connection, r) for r in self._connection.replicas}
        self._writer = Writer(
            self._dialect, self.api, self.reasoning_model, self.extra_body, self._omitted
        )
        self._inspect_as(self._kind)

    async def generate(self, request: Request) -> Reply:
        request = self._caps.fitted(request)
        chat = self._writer.body(request)
        inspector = None if request.raw else self._inspector
        if inspector:
            await inspector.check(request, chat)
        response, reply = await self._generate(request, chat)
        if response.status < 300 and not (request.raw or inspector):
            # A server whose kind was not named gives it away in its first response.
            self._inspect_as(kind_that_sent(response.document))
            if inspector := self._inspector:
                await inspector.check(request, chat)
        if inspector and response.status < 300:
            reply = await inspector.review(reply, chat)
        if request.prefill and self._kind == "llama.cpp":  # Some builds repeat the prefill.
            reply = replace(reply, text=reply.text.removeprefix(request.prefill))
        if not (request.raw or request.prefill or reply.reasoning):
            tags = self._tags
            if tags == "leading" and inspector and await inspector.opens_reasoning(reply, chat):
                tags = "opened"
            reply = without_reasoning(reply, tags, template_known=False)
        if reply.status in ("ok", "truncated") and names_a_call(request.tools, reply.text):
            detail = "it wrote a tool call that the server did not parse; check its tool parser"
            reply = replace(reply, status="incomplete", detail=detail)
        if reply.status == "incomplete":
            self._warn_once(f"a reply of {self.title} is incomplete: {reply.detail}")
        return reply

    async def preview(self, request: Request) -> str | None:
        if request.raw or self._inspector is None:
            return None
        await self._inspector.check(request, chat := self._writer.body(request))
        prompt = await self._inspector.prompt(chat)
        return prompt if isinstance(prompt, str) else None

    async def embed(self, texts: Sequence[str]) -> Measured[list[list[float]]]:
        if not texts:
            return Measured([], 0)
        # The API refuses an empty string.
        body = {"input": [text or " " for text in texts], "encoding_format": "float"}
        response = await self._measure("embeddings", body)
        return _read(response, lambda document: completions.read_vectors(document, len(texts)))

    async def classify(self, text: str, pair: str | None = None) -> Measured[dict[str, Any]]:
        body = {"input": text if pair is None else f"{text}\n\n{pair}"}
        return _read(await self._measure("moderations", body), completions.read_moderation)

    async def _generate(self, request: Request, chat: dict[str, Any]) -> tuple[Response, Reply]:
        resource: Resource = "completions" if request.raw else "chat.completions"
        body, read = chat, completions.read_reply
        if self.api == "responses" and not request.raw:
            resource, body, read = "responses", responses.from_chat(chat), responses.read_reply
        body = {"model": self.model, **{k: v for k, v in body.items() if k not in self.omit}}
        response = await self._call(resource, body)
        additions = Additions(self.finish_reasons, self.ignored_fields)
        if not (failure := _failure(response)):
            reply = _read(response, lambda document: read(document, body, additions))
            self._require_fresh(request, response, response.document, reply)
            one_token = resource == "responses" and request.max_tokens == 1
            return response, responses.first_token(reply) if one_token else reply
        self._writer.learn(chat, failure)
        so_far = Reply()
        with suppress(*completions.Misshapen):  # A filter or a fault may come halfway through.
            so_far = Reply(read(response.document, body, additions).said)
        if outcome := self._outcome_of(request, failure):
            return response, replace(outcome, text=so_far.text)
        error = failure.error(self._writer.advice(body))
        if isinstance(error, TransientError) and so_far.text:
            error.partial = without_reasoning(so_far, self._tags)
        raise error

    async def _call(self, resource: "Resource", body: dict[str, Any]) -> Response:
        with self._connection.replica() as replica:
            return await self._clients[replica].call(resource, body)

    def _inspect_as(self, kind: str) -> None:
        if self._inspector is None and kind in INSPECTORS:
            self._inspector = INSPECTORS[kind](self.model, self._ask_server)

    async def _ask_server(self, path: str, body: object) -> Any:
        response = await self._connection.ask(f"/..{path}", body)
        if response.status in (429, 502, 503):
            raise Failure.read(response).error()
        return response.document if response.status == 200 else None

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(warning)
            log.warning(warning)

    @property
    def _kind(self) -> ServerKind:
        return self.server or ("azure" if self.api_version else kind_of(listed(self.base_url)[0]))

    @property
    def _dialect(self) -> Dialect:
        return DIALECTS[self._kind]

    @property
    def _tags(self) -> ThinkTags:
        is_never_private = self.think_tags == "leading" and not self._dialect.reasons_in_text
        return "shown" if is_never_private else self.think_tags

    @property
    def _omitted(self) -> list[str]:
        omitted = [*self.omit, *(_NOT_FOR_REASONING if self.reasoning_model else ())]
        return [*omitted, "top_logprobs"] if "logprobs" in omitted else omitted

    def _urls(self) -> list[str]:
        version = urlencode({"api-version": self.api_version}) if self.api_version else ""
        return [with_query(self._with_path(url), version) for url in listed(self.base_url)]

    def _with_path(self, url: str) -> str:
        """Azure's address is often given as that of the resource alone."""
        parts = urlsplit(url)
        if self._kind != "azure" or parts.path.strip("/") not in ("", "openai"):
            return url
        path = f"deployments/{quote(self.model, safe='')}" if self.api_version else "v1"
        return parts._replace(path=f"/openai/{path}").geturl()

    def _key(self) -> str | None:
        official = all(u.startswith("https://") and kind_of(u) == "openai" for u in self._urls())
        if official and not self.api_key_env:
            return os.environ.get("OPENAI_API_KEY", "").strip()
        return super()._key()

    def _key_header(self, key: str) -> dict[str, str]:
        return {"api-key": key} if self._kind == "azure" else super()._key_header(key)

    async def _measure(self, resource: "Resource", body: dict[str, Any]) -> Response:
        response = await self._call(resource, {"model": self.model, **body})
        if failure := _failure(response):
            raise TransientError(str(failure), NO_RETRY) if failure.outcome() else failure.error()
        return response


def _failure(response: Response) -> Failure | None:
    error = completions.embedded_error(response.document)
    return Failure.read(response, error) if error or response.status >= 300 else None


def _read(response: Response, reader: Callable[[Any], T]) -> T:
    try:
        return reader(response.document)
    except completions.Misshapen:
        raise TransientError(
            f"the response is not in OpenAI's format. {response.quote()}"
        ) from None
