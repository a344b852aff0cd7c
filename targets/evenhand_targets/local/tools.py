"""Reading tool calls in the format that a model's chat template writes them in."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os.path import commonprefix
from typing import Any, NamedTuple

from transformers.utils.chat_parsing import ResponseParser

from evenhand import Message, Reply, Request, ToolCall
from evenhand_targets.channels import CHANNELS, parts_of
from evenhand_targets.reasoning import without_reasoning
from evenhand_targets.text import names_a_call

_NAMED = {"function": {"name": "{name}", "arguments": "{content}"}}
_COMMON_FORMATS: tuple[dict[str, Any], ...] = (
    # Hermes, Qwen 2.5 and 3, SmolLM
    {"open": "<tool_call>", "close": "</tool_call>"},
    # Qwen 3.5 and Coder, Nemotron
    {
        "open_pattern": r"<tool_call>\s*<function=(?P<name>[^>\n]+)>",
        "close": "</tool_call>",
        "content": "xml-inline",
        "content_args": {
            "tag_pattern": r"<parameter=(?P<key>[^>\n]+)>\n?(?P<value>.*?)\n?</parameter>"
        },
        "transform": _NAMED,
    },
    # Llama 3.1 to 3.3
    {
        "open_pattern": r'\{\s*(?:"type":\s*"function",\s*)?"name":\s*"(?P<name>[^"]+)",\s*'
        r'"parameters":',
        "close_pattern": r"\}\s*<\|eo[mt]_id\|>",
        "transform": _NAMED,
    },
    # Mistral, in its newer format and its older one
    {
        "open_pattern": r"\[TOOL_CALLS\](?P<name>[\w.-]+)(?:\[CALL_ID\])?(?P<id>\w*)\[ARGS\]",
        "close_pattern": r"(?=\[TOOL_CALLS\])|</s>",
        "transform": _NAMED | {"id": "{id}"},
    },
    {"open": "[TOOL_CALLS]", "close": "</s>"},
)
"""Each is the `tool_calls` field of one of transformers' response templates."""

_UNREADABLE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)

_PROBE = ToolCall("probe_tool", '{"probe_key": "probe value"}', "probecall", "done")
_PROBE_TOOL = {
    "name": _PROBE.name,
    "description": "A tool.",
    "parameters": {
        "type": "object",
        "properties": {"probe_key": {"type": "string", "description": "A key."}},
    },
}


def as_functions(tools: Sequence[Mapping[str, Any]]) -> list[Any]:
    """As chat templates take them. Many fail on a tool with no description or parameters."""
    blank = {"description": "", "parameters": {"type": "object", "properties": {}}}
    given = ({key: value for key, value in tool.items() if value} for tool in tools)
    return [
        {"type": "function", "function": {"name": tool["name"], **blank, **tool}} for tool in given
    ]


class ToolFormat(NamedTuple):
    template: dict[str, Any] | None
    """One of transformers' response templates, or None for gpt-oss's channels."""
    controls: re.Pattern[str]
    markup: frozenset[str] = frozenset()
    """The words that the format puts around a call, which a reader may drop."""

    def read(self, plain: Reply, whole: str, answer: str, request: Request, cut: bool) -> Reply:
        """The reply with its calls, or `incomplete` with all of its text if any is in doubt.

        `whole` is all that was written and `answer` what follows the reasoning, both with their
        control tokens. `plain` is the reply as it would be read with no tools.
        """
        try:
            text, calls = self.split(whole, answer, request.tools)
        except _UNREADABLE:
            text, calls = None, []
        # Mistral's templates take only ids of nine letters or digits.
        step = len(request.tool_steps)
        found = tuple(c._replace(id=c.id or f"c{step:04}{i:04}") for i, c in enumerate(calls))
        doubted = replace(plain, status="incomplete", tool_calls=found)
        names = "|".join(re.escape(tool["name"]) for tool in request.tools)
        if cut and (text is None or found or re.search(names, answer)):
            return replace(doubted, detail="it was cut off at a tool call; raise max_tokens")
        if (
            text is None
            or names_a_call(request.tools, text)
            or self._loses_some(answer, text, found)
        ):
            return replace(doubted, detail="it wrote a tool call that cannot be parsed")
        if not found:
            return plain
        text = self.controls.sub("", text).strip()
        return replace(plain, text=text, status="ok", detail="", tool_calls=found)

    def split(
        self, whole: str, answer: str, tools: Sequence[Mapping[str, Any]]
    ) -> tuple[str, list[ToolCall]]:
        """The text beside the calls, and the calls."""
        if self.template is None:
            parts = parts_of(whole)
            if any(part.channel not in CHANNELS for part in parts):
                raise ValueError("a header cannot be read")
            shown = (text for channel, to, text in parts if not to and channel != "analysis")
            return "\n\n".join(shown) if parts else answer, [
                _call({"name": to.removeprefix("functions."), "arguments": text})
                for _, to, text in parts
                if to
            ]
        parser = ResponseParser(self.template, prefix="", tools=as_functions(tools))
        events = parser.feed(answer) + parser.finalize()[1]
        # From the events, since the parsed message keeps only the last stretch of text.
        closed = [(e["field"], e["value"]) for e in events if e["type"] == "region_close"]
        texts = (value for field, value in closed if field != "tool_calls" and value)
        groups = (value for field, value in closed if field == "tool_calls")
        calls = (call for group in groups for call in (group if type(group) is list else [group]))
        return "\n\n".join(texts), [_call(call) for call in calls]

    def _loses_some(self, answer: str, text: str, calls: Sequence[ToolCall]) -> bool:
        """Whether a call was opened and none was read, or words in one were passed over."""
        if not calls:
            return any(re.search("(?i)call|python", mark) for mark in self.controls.findall(answer))
        kept = " ".join([text, *(f"{call.name} {call.arguments} {call.id}" for call in calls)])
        return bool(self._words(answer) - self._words(kept) - self.markup)

    def _words(self, text: str) -> frozenset[str]:
        unescaped = str(ToolCall("", self.controls.sub(" ", text)))
        return frozenset(map(str.lower, re.findall(r"[^\W\d_]+", unescaped)))


def format_of(
    render: Callable[[Request], str], own: dict[str, Any] | None, controls: re.Pattern[str]
) -> ToolFormat | None:
    """The first format that reads back a call which the chat template itself has written.

    `own` is the response template that the tokenizer came with.
    """
    asking = Request(messages=(Message("user", "QUESTION"),), tools=(_PROBE_TOOL,))
    if _PROBE.name not in render(asking):
        return None
    called = Reply(tool_calls=(_PROBE,)).as_turn()
    rendered = render(replace(asking, messages=(*asking.messages, called)))
    turn = _assistant_turn(render(asking), rendered, controls)
    answer = without_reasoning(Reply(turn)).text
    common = (
        {
            "start_anchor_pattern": r"\Z",
            "fields": {"content": {}, "tool_calls": {"content": "json", "repeats": True, **calls}},
        }
        for calls in _COMMON_FORMATS
    )
    for template in [None] if parts_of(turn) else [*filter(None, [own]), *common]:
        candidate = ToolFormat(template, controls)
        try:
            _, calls = candidate.split(turn, answer, asking.tools)
        except _UNREADABLE:
            continue
        if [call[:2] for call in calls] == [_PROBE[:2]]:
            return candidate._replace(markup=candidate._words(answer) | {"type", "function"})
    return None


def _assistant_turn(asking: str, answered: str, controls: re.Pattern[str]) -> str:
    """The probe's call, from the end of the generation prompt to the turn that gives its result."""
    header, turn = (text.rpartition("QUESTION")[2] for text in (asking, answered))
    same = len(commonprefix([header, turn]))  # noqa: RUF071 - these are not paths
    # The two may begin to differ inside a tag, as `<think>` and `<tool_call>` do.
    within = (m.start() for m in controls.finditer(turn) if m.start() < same < m.end())
    turn = turn[next(within, same) :]
    end = re.compile(r"<\|call\|>|<\|eo[mt]_id\|>|</s>").search(turn)
    return turn[: end.end()] if end else turn


def _call(parsed: Mapping[str, Any]) -> ToolCall:
    function = parsed.get("function", parsed)
    name, arguments = function["name"], function.get("arguments") or {}
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    if not isinstance(name, str) or not isinstance(json.loads(arguments), dict):
        raise TypeError("a call has a name and an object of arguments")
    return ToolCall(name, arguments, str(parsed.get("id", "")))
