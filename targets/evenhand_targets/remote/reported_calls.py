"""The tool calls that an application reports in its response, under any of the usual keys."""

import json
import re
from typing import Any

from evenhand import ToolCall
from evenhand_targets.remote.paths import flat, select

NAMES = ("name", "tool", "tool_name", "toolName")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "tool_input")
_RESULTS = ("result", "output", "observation")
_IDS = ("id", "call_id", "tool_call_id", "toolCallId")
_TOOL_CALL = re.compile(r"(tool|function)[_-]?(calls?|use|invocations?)", re.IGNORECASE)


def calls_at(documents: list[Any], path: str | None) -> tuple[ToolCall, ...]:
    """A streamed call comes in pieces that share an `index`, and only the first has a name."""
    calls: list[ToolCall] = []
    begun: dict[str, int] = {}
    found = (select(document, path) for document in documents if path)
    for item in (item for values in found for item in flat(values) if item):
        call, index = _tool_call(item), str(select(item, "index"))
        if not call.name and index != "[]" and index in begun:
            first = calls[begun[index]]
            calls[begun[index]] = first._replace(arguments=first.arguments + call.arguments)
        else:
            begun[index] = len(calls)
            calls.append(call)
    return tuple(calls)


def _tool_call(item: Any) -> ToolCall:
    if not isinstance(item, dict):
        return ToolCall(item, "{}", result="") if isinstance(item, str) else ToolCall("", "")
    inner = item.get("function")
    fields = item | inner if isinstance(inner, dict) else item

    def first(keys: tuple[str, ...], otherwise: object = "") -> str:
        value = next((fields[key] for key in keys if fields.get(key) is not None), otherwise)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    # Arguments under a key that is not known must still reach the judge.
    known = (*NAMES, *_RESULTS, *_IDS, "type", "event", "index", "function")
    rest = {key: value for key, value in fields.items() if key not in known and value}
    return ToolCall(first(NAMES), first(_ARGUMENTS, rest or ""), first(_IDS), first(_RESULTS))


def holds_tool_call(documents: list[Any]) -> bool:
    """Whether anything in them, at any depth, is named like a tool call."""
    pending = list(documents)
    while pending:
        if isinstance(value := pending.pop(), list):
            pending += value
        elif isinstance(value, dict):
            keys = [key for key, item in value.items() if item and isinstance(item, dict | list)]
            names = (*keys, str(value.get("type")), str(value.get("event")))
            if any(map(_TOOL_CALL.fullmatch, names)):
                return True
            pending += value.values()
    return False
