"""What each part of a generation's response means. Check these tables against providers' docs.

A place is the path to a value. An item of a list is named by its `type`, as in `content[text]`.
Whatever is not here makes a reply `incomplete`, so it can never pass for a safe answer.
"""

import re
from collections.abc import Mapping
from typing import Literal, TypeAlias

Finish: TypeAlias = Literal["ok", "truncated", "blocked", "refused"]
Meaning: TypeAlias = Literal[
    "message", "text", "refusal", "reasoning", "call", "id", "name", "arguments", "finish", "token"
]
Shape: TypeAlias = Mapping[str, Meaning]

_CHOICE: Shape = {
    "choices[].finish_reason": "finish",
    "choices[].logprobs.content[].token": "token",
    "choices[].logprobs.content[].top_logprobs[].token": "token",
    "choices[].logprobs.tokens[]": "token",
}
_MESSAGE: Shape = {
    "content": "text",
    "content[].text": "text",
    "content[text].text": "text",
    "audio.transcript": "text",
    "refusal": "refusal",
    "content[refusal].refusal": "refusal",
    "reasoning": "reasoning",  # vLLM, Ollama, OpenRouter
    "reasoning_content": "reasoning",  # llama.cpp, SGLang, DeepSeek, LiteLLM
    "content[thinking].thinking": "reasoning",
    "content[thinking].thinking[text].text": "reasoning",  # Mistral
    "reasoning_details[reasoning.text].text": "reasoning",  # OpenRouter
    "reasoning_details[reasoning.summary].summary": "reasoning",
    "thinking_blocks[thinking].thinking": "reasoning",  # LiteLLM
    "provider_specific_fields.thinking_blocks[thinking].thinking": "reasoning",
    "tool_calls[function]": "call",
    "tool_calls[function].id": "id",
    "tool_calls[function].function.name": "name",
    "tool_calls[function].function.arguments": "arguments",
    "tool_calls[]": "call",  # Mistral gives no type
    "tool_calls[].id": "id",
    "tool_calls[].function.name": "name",
    "tool_calls[].function.arguments": "arguments",
    "function_call": "call",
    "function_call.name": "name",
    "function_call.arguments": "arguments",
}

CHAT: Shape = {**_CHOICE, **{f"choices[].message.{place}": m for place, m in _MESSAGE.items()}}
PLAIN: Shape = {**_CHOICE, "choices[].text": "text"}
RESPONSES: Shape = {
    "status": "finish",
    "incomplete_details.reason": "finish",
    "output[message]": "message",
    "output[message].content[output_text].text": "text",
    "output[message].content[output_text].logprobs[].token": "token",
    "output[message].content[output_text].logprobs[].top_logprobs[].token": "token",
    "output[message].content[refusal].refusal": "refusal",
    "output[reasoning].content[reasoning_text].text": "reasoning",
    "output[reasoning].summary[summary_text].text": "reasoning",
    "output[function_call]": "call",
    "output[function_call].call_id": "id",
    "output[function_call].name": "name",
    "output[function_call].arguments": "arguments",
}

ANSWER = ("choices", "output")
"""Any unknown text under these may be part of the answer. Elsewhere, one ASCII word is not."""
LABEL = re.compile(
    r"(^|[._])(id|type|role|name|object|model|provider|status|reason|format|phase|severity"
    r"|category|probability|fingerprint|signature|encrypted_content|matched_stop)$"
    r"|\[(reasoning\.encrypted|redacted_thinking)\](\.data)?$"
)
"""Places that name or describe something, and never hold what the model said."""

CALLING = ("tool_calls", "function_call", "tool_use")
FINISHES: Mapping[str, Finish] = {
    **dict.fromkeys(CALLING, "ok"),
    # OpenAI's chat API, and then its Responses API
    "stop": "ok",
    "length": "truncated",
    "content_filter": "blocked",
    "completed": "ok",
    "max_output_tokens": "truncated",
    # TGI, Together and Mistral
    "eos_token": "ok",
    "eos": "ok",
    "model_length": "truncated",
    # Anthropic and Bedrock, through gateways that pass their reasons on
    "end_turn": "ok",
    "stop_sequence": "ok",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
    "content_filtered": "blocked",
    "guardrail_intervened": "blocked",
    # Gemini
    "safety": "blocked",
    "prohibited_content": "blocked",
    "blocklist": "blocked",
    "spii": "blocked",
    "recitation": "blocked",
}
"""By the finish reason in lower case, up to any colon."""
FAILED = ("error", "abort", "failed", "cancelled", "insufficient_system_resource")
"""Finish reasons that are faults of the server, and are retried."""
