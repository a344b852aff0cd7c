"""OpenAI's Responses API, as a translation of a chat request."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from evenhand import Reply
from evenhand_targets.remote.completions import chat_token, model_of, token_counts
from evenhand_targets.remote.reading import Additions, Reading
from evenhand_targets.remote.shapes import RESPONSES

_LEAST_CAP = 16
_TRANSLATED = {"messages", "max_tokens", "max_completion_tokens", "seed", "logprobs"}
_TRANSLATED |= {"response_format", "tools"}


def from_chat(chat: Mapping[str, Any]) -> dict[str, Any]:
    """The server is told to keep nothing, and to shorten nothing. This API has no seed."""
    body = {"store": False, "truncation": "disabled"} | {
        name: value for name, value in chat.items() if name not in _TRANSLATED
    }
    body["input"] = [item for turn in chat["messages"] for item in _items(turn)]
    cap = chat.get("max_tokens") or chat["max_completion_tokens"]
    body["max_output_tokens"] = _LEAST_CAP if cap == 1 else cap
    if form := chat.get("response_format"):
        form = {"type": form["type"], **form.get("json_schema", {})}
        body["text"] = {**chat.get("text", {}), "format": form}
    if tools := chat.get("tools"):
        body["tools"] = [_tool(tool) for tool in tools]
    if chat.get("logprobs"):
        body["include"] = [*chat.get("include", ()), "message.output_text.logprobs"]
    return body


def read_reply(document: Any, sent: Mapping[str, Any], additions: Additions) -> Reply:
    messages = [item for item in document["output"] if item.get("type") == "message"]
    parts = [part for message in messages for part in message["content"]]
    tokens = tuple(chat_token(step) for part in parts for step in part.get("logprobs") or ())
    counts = token_counts(document, "input_tokens", "output_tokens")
    reply = Reading(document, RESPONSES, sent).reply(additions, *counts)
    reply = replace(reply, tokens=tokens, model=model_of(document))
    # llama.cpp and Ollama call a reply completed when it has run out of tokens.
    if reply.status == "ok" and (reply.completion_tokens or 0) >= sent["max_output_tokens"]:
        return replace(reply, status="truncated")
    return reply


def first_token(reply: Reply) -> Reply:
    """The reply cut to its first token or word, since this API refuses a cap of one token."""
    first = (
        reply.tokens[0].text if reply.tokens else re.split(r"(?<=\w)\b", reply.text, maxsplit=1)[0]
    )
    if reply.status not in ("ok", "truncated") or first == reply.text:
        return reply
    return replace(reply, text=first, tokens=reply.tokens[:1], status="truncated")


def _items(turn: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    role, content = turn["role"], turn["content"]
    if role == "tool":
        yield {"type": "function_call_output", "call_id": turn["tool_call_id"], "output": content}
    elif content or not turn.get("tool_calls"):
        yield {"type": "message", "role": role, "content": _content(content)}
    for call in turn.get("tool_calls", ()):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _content(content: Any) -> Any:
    if isinstance(content, str):
        return content
    *images, last = content
    urls = (image["image_url"]["url"] for image in images)
    parts = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in urls]
    return [*parts, {"type": "input_text", "text": last["text"]}] if parts else last["text"]


def _tool(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    """Unlike the chat API, this one holds arguments to their schema unless told not to."""
    return {"type": "function", "strict": False, **tool["function"]} if "function" in tool else tool
