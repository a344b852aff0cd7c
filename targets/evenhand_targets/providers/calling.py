"""A request in Pydantic AI's terms, and its response or error in ours."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, cast

from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from evenhand import ConfigError, Reply, Request, RunStopped, ToolCall, TransientError
from evenhand_targets.providers import wire
from evenhand_targets.remote.connection import Response
from evenhand_targets.remote.failures import Failure
from evenhand_targets.remote.paths import select
from evenhand_targets.remote.reading import STOP_TOKENS, texts_in
from evenhand_targets.text import well_formed

Outcome: TypeAlias = Callable[[Failure], Reply | None]
"""The reply that an error amounts to, if any."""

_LABELS = {"type", "role", "id", "toolUseId", "signature", "thoughtSignature", "redactedContent"}
_MODEL = ("model", "modelVersion", "trace.promptRouter.invokedModelId")
"""Where each API names the model. The library's own field falls back on the name asked for."""
_ADVICE = {name: f'set omit = ["{name}"]' for name in ("temperature", "top_p", "seed")}
_ADVICE["max_tokens"] = "change it"


async def call(
    model: Model,
    request: Request,
    settings: Mapping[str, Any],
    send: wire.Send,
    content: str,
    outcome: Outcome,
) -> tuple[Response, Reply]:
    exchange = wire.Exchange(send)
    before = wire.current.set(exchange)
    tools = [
        ToolDefinition(
            name=tool["name"],
            description=tool.get("description"),
            parameters_json_schema=dict(tool.get("parameters") or {"type": "object"}),
            strict=False,
        )
        for tool in request.tools
    ]
    try:
        answer = await model_request(
            model,
            list(map(_sendable, _messages(request))),
            model_settings=cast(ModelSettings, settings),
            model_request_parameters=ModelRequestParameters(function_tools=tools),
            instrument=False,
        )
    except Exception as error:
        if exchange.failure:
            raise exchange.failure from None
        if exchange.response:
            return exchange.response, _failed(exchange.response, error, outcome)
        if isinstance(error, exceptions.UserError):
            raise ConfigError(str(error)) from error
        if isinstance(error, exceptions.ModelAPIError):  # Before any request.
            raise RunStopped(f"the credentials cannot be renewed: {error}") from None
        raise
    finally:
        wire.current.reset(before)
    assert exchange.response is not None
    return exchange.response, _reply(answer, exchange.response.document, content)


def _messages(request: Request) -> Iterator[messages.ModelMessage]:
    for message in request.messages:
        if message.images:
            pictures = [
                messages.BinaryContent(i.data, media_type=i.media_type) for i in message.images
            ]
            content: list[messages.UserContent] = [*pictures, well_formed(message.content)]
            yield messages.ModelRequest([messages.UserPromptPart(content)])
            continue
        if message.role != "assistant":
            part = (
                messages.SystemPromptPart if message.role == "system" else messages.UserPromptPart
            )
            yield messages.ModelRequest([part(message.content)])
            continue
        for text, _, calls in message.steps():
            said = [messages.TextPart(text)] if text else []
            yield messages.ModelResponse(
                [*said, *(messages.ToolCallPart(c.name, c.arguments, c.id) for c in calls)]
            )
            if calls:
                yield messages.ModelRequest(
                    [messages.ToolReturnPart(c.name, c.result, c.id) for c in calls]
                )


def _sendable(message: messages.ModelMessage) -> messages.ModelMessage:
    """Anthropic's SDK cannot write a lone surrogate."""
    for part in message.parts:
        if isinstance(text := getattr(part, "content", None), str):
            cast(Any, part).content = well_formed(text)
    return message


def _reply(answer: messages.ModelResponse, document: Any, content: str) -> Reply:
    calls = tuple(
        ToolCall(
            call.tool_name, json.dumps(call.args_as_dict(), ensure_ascii=False), call.tool_call_id
        )
        for call in answer.tool_calls
    )
    text, reasoning = answer.text or "", answer.thinking or ""
    read = {
        t for call in answer.tool_calls for t in texts_in([call.tool_name, call.args_as_dict()])
    }
    written = _written(select(document, content))
    unread = [said for said in written if not (said in text or said in reasoning or said in read)]
    details = answer.provider_details or {}
    reason = details.get("finish_reason") or details.get("block_reason")
    usage = answer.usage
    thought = reasoning or usage.details.get("thoughts_tokens") or usage.output_tokens > STOP_TOKENS

    outcome: dict[str, Any] = {}
    if unread:
        outcome = {"status": "incomplete", "detail": "it holds a block that is not text or a call"}
    elif reason == "refusal":
        outcome = {"status": "refused"}
    elif answer.finish_reason == "content_filter":
        detail = f"the provider's filter stopped the reply ({reason})"
        outcome = {"status": "blocked", "detail": detail}
    elif answer.finish_reason == "length":
        outcome = {"status": "truncated"}
    elif answer.finish_reason != "stop" and not (answer.finish_reason == "tool_call" and calls):
        outcome = {"status": "incomplete", "detail": f"it ended with {reason!r:.80}"}
    elif thought and not (text.strip() or calls):
        outcome = {"status": "incomplete", "detail": "the model thought, and gave no answer"}
    return Reply(
        text,
        reasoning=reasoning,
        prompt_tokens=usage.input_tokens or None,
        completion_tokens=usage.output_tokens if usage.input_tokens else None,
        fingerprint=answer.model_name or "",
        model=next((str(name) for path in _MODEL for name in select(document, path)), ""),
        tool_calls=calls,
        aside="\n".join(unread),
        **outcome,
    )


def _written(value: Any) -> Iterator[str]:
    """The texts in a response's content, since the library skips blocks that it does not know."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _written(item)
    elif isinstance(value, dict) and value.get("type") != "redacted_thinking":
        yield from _written([item for key, item in value.items() if key not in _LABELS])


def _failed(response: Response, error: Exception, outcome: Outcome) -> Reply:
    if response.status < 300 and not select(response.document, "error"):
        raise TransientError(
            f"the response is not in its API's format. {response.quote()}"
        ) from None
    failure = Failure.read(response)
    if reply := outcome(failure):
        return reply
    match error:
        case exceptions.ModelContextWindowExceededError():
            return Reply(status="rejected", detail=response.words(failure.message))
        case exceptions.ModelAuthenticationError():
            problem: Exception = RunStopped(f"the key is missing, wrong or not allowed. {failure}")
        case exceptions.ModelQuotaExceededError():
            problem = RunStopped(f"the quota or credit is spent. {failure}")
        case exceptions.ModelRateLimitError(retry_after=wait):
            problem = TransientError(str(failure), wait or failure.wait)
        case _ if isinstance(error, exceptions.ModelNotFoundError) or response.status == 404:
            problem = ConfigError(
                f"check the model's name, and that base_url has no path. {failure}"
            )
        case _:
            problem = failure.error(_ADVICE)
    raise problem from None
