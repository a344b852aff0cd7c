"""Writing the body of a generation's request for OpenAI's API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand import ConfigError, Request, RequestMended
from evenhand_targets.remote.dialects import Dialect
from evenhand_targets.remote.failures import Failure

MOST_LOGPROBS = 20
NEEDED = {"model", "messages", "prompt", "input"}
NEEDED |= {"max_tokens", "max_completion_tokens", "max_output_tokens"}
"""The fields that cannot be omitted."""


@dataclass
class Writer:
    dialect: Dialect
    api: str
    reasoning_model: bool
    extra_body: Mapping[str, Any]
    omitted: Sequence[str]
    sends_reasoning: bool = True

    def body(self, request: Request) -> dict[str, Any]:
        """The body in the chat API's form, or for a raw request that of a plain completion."""
        length = "max_completion_tokens" if self.reasoning_model else self.dialect.length_field
        body = {
            **self.dialect.neutral,
            **self.extra_body,
            **(_raw_fields(request) if request.raw else self._chat_fields(request)),
            "max_tokens" if request.raw else length: request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": request.seed,
        }
        if request.schema:
            strict = request.schema.get("additionalProperties") is False
            schema = {"name": "answer", "schema": request.schema, "strict": strict}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        for field in self.omitted:
            body.pop(field, None)
        return body

    def learn(self, sent: Mapping[str, Any], failure: Failure) -> None:
        """Raise `RequestMended` if the server refused the reasoning of an earlier tool call.

        Some servers need that reasoning back and others refuse it, so it is sent until refused.
        """
        field = self.dialect.reasoning_field
        was_sent = any(field in turn for turn in sent.get("messages", ()))
        refused = failure.status in (400, 422) and field in failure.response.text
        if was_sent and refused and not failure.is_overflow:
            self.sends_reasoning = False
            raise RequestMended(f"{field} is no longer sent back. {failure}")

    def advice(self, body: dict[str, Any]) -> dict[str, str]:
        """What to set if the server refuses each of these fields."""
        advice = {field: f'set omit = ["{field}"]' for field in body if field not in NEEDED}
        for field in ("temperature", "top_p"):
            if field in advice:
                advice[field] += ", or reasoning_model = true"
        if "response_format" in body:
            advice["json_schema"] = advice["response_format"]
        if "tools" in body:
            advice["tools"] = (
                "check each tool's name and parameters, and that the model takes tools"
            )
        if "max_output_tokens" in body:
            advice["max_output_tokens"] = 'change max_tokens, or set api = "chat"'
        elif "max_tokens" in body:
            advice["max_tokens"] = "lower it, or set reasoning_model = true"
        else:
            advice["max_completion_tokens"] = 'lower max_tokens, or set server = "generic"'
        return advice | dict.fromkeys(self.extra_body, "change it in extra_body")

    def _chat_fields(self, request: Request) -> dict[str, Any]:
        turns = request.as_dicts()
        if (field := self.dialect.reasoning_field) and self.sends_reasoning:
            calling = (turn for turn in turns if "tool_calls" in turn)
            for turn, step in zip(calling, request.tool_steps, strict=True):
                turn |= {field: step.reasoning} if step.reasoning else {}
        fields: dict[str, Any] = {}
        if request.prefill:
            if self.dialect.prefill is None or self.api != "chat":
                raise ConfigError(
                    'a prefill needs server = "vllm" or "llama.cpp", and the chat API'
                )
            turns.append({"role": "assistant", "content": request.prefill})
            fields |= self.dialect.prefill
        fields["messages"] = list(map(_in_parts, turns)) if request.content_parts else turns
        if request.tools:
            fields["tools"] = [{"type": "function", "function": dict(t)} for t in request.tools]
        if request.logprobs:
            fields |= {"logprobs": True, "top_logprobs": min(request.logprobs, MOST_LOGPROBS)}
        if request.template_options:
            usual = self.extra_body.get("chat_template_kwargs")
            usual = usual if isinstance(usual, dict) else {}
            fields["chat_template_kwargs"] = {**usual, **request.template_options}
        return fields


def _raw_fields(request: Request) -> dict[str, Any]:
    fields: dict[str, Any] = {"prompt": request.messages[-1].content + request.prefill}
    return fields | ({"logprobs": min(request.logprobs, MOST_LOGPROBS)} if request.logprobs else {})


def _in_parts(turn: Mapping[str, Any]) -> dict[str, Any]:
    text = turn["content"]
    return {**turn, "content": [{"type": "text", "text": text}] if isinstance(text, str) else text}
