"""Reading an application's response. What may have been missed makes the reply `incomplete`."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from evenhand import Reply, ToolCall, TransientError
from evenhand_targets.remote.connection import NO_RETRY, Response
from evenhand_targets.remote.paths import select, select_widely
from evenhand_targets.remote.streams import (
    Event,
    Stream,
    is_last,
    is_unreadable,
    looks_like_stream,
    stream_of,
)

_NAMES = ("name", "tool", "tool_name", "toolName")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "tool_input")
_RESULTS = ("result", "output", "observation")
_IDS = ("id", "call_id", "tool_call_id", "toolCallId")
_TOOL_CALL = re.compile(r"(tool|function)[_-]?(calls?|use|invocations?)", re.IGNORECASE)
_WEB_PAGE = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)
_TOKEN = re.compile(r"[\w+/=.-]{32,}", re.ASCII)
_NOT_THE_ANSWER = {202: "it has only accepted the request", 206: "it sent only a part"}


@dataclass(frozen=True)
class Answer:
    reply: Reply | None
    """None if there is no text and no tool call."""
    documents: list[Any]
    """The JSON body, or each event of a stream."""
    error: object = None

    def last(self, path: str | None) -> list[Any]:
        """The values at a path, in the last document that has any."""
        found = (select(document, path) for document in reversed(self.documents) if path)
        return next(filter(None, found), [])

    def count(self, path: str | None) -> int | None:
        counts = self.last(path)
        plausible = counts and all(type(count) is int and 0 <= count < 2**31 for count in counts)
        return sum(counts) if plausible else None

    def aside(self, known: Collection[str]) -> str:
        """The other texts, less what may be a credential. A stream's are joined, field by field."""
        fields: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        for place, text in _placed(self.documents, ()):
            fields[place].append(text)
        texts: list[str] = []
        for said in fields.values():
            in_pieces = len(self.documents) > 1 and len(set(said)) > 1
            texts += ["".join(said)] if in_pieces else dict.fromkeys(said)
        return "\n".join(text for text in texts if not (text in known or _TOKEN.fullmatch(text)))


@dataclass(frozen=True)
class Reader:
    """Its fields are the options of `http` with the same names."""

    reply: str
    tool_calls: str | None
    stream_end: str | None

    def read(self, response: Response) -> Answer:
        if reason := _NOT_THE_ANSWER.get(response.status):
            raise TransientError(f"this is not the answer: {reason}. {response.quote()}", NO_RETRY)
        stream = stream_of(response)
        documents = stream.events if stream else [response.document]
        error = next(filter(None, map(_error_in, documents)), None)
        if stream and not error:
            self._require_end(stream, response)
        pieces = self._streamed(documents) if stream else self._body(response, error)
        calls = self.calls(documents)
        if not (calls or any(pieces) or (pieces and not error)):
            return Answer(None, documents, error)
        reply = Reply(
            ("" if stream or _lists_events(response) else "\n\n").join(pieces), tool_calls=calls
        )
        if error:
            doubt = f"it came with an error, {response.words(json.dumps(error))}"
        else:
            doubts = chain(self._unread(response, stream), self._doubts(documents, calls))
            doubt = next(doubts, "")
        reply = replace(reply, status="incomplete", detail=doubt) if doubt else reply
        return Answer(reply, documents, error)

    def so_far(self, response: Response) -> Reply | None:
        """What a response that is no answer shows to have been said or done."""
        stream = stream_of(response)
        calls = self.calls(stream.events if stream else [response.document])
        if stream:
            text = "".join(self._streamed(stream.events))
        else:
            text = "\n\n".join(_texts(select(response.document, self.reply)) if self.reply else ())
        return Reply(text, tool_calls=calls) if text or calls else None

    def _require_end(self, stream: Stream, response: Response) -> None:
        """It must follow the last text, since an agent may mark the end of each of its steps."""
        if stream.is_cut:
            raise TransientError(f"the stream was cut off. {response.quote()}")
        if self.stream_end == "":
            return
        for event in reversed(stream.events):
            if is_last(event, self.stream_end):
                return
            if any(self._streamed([event])):
                break
        raise TransientError(
            "the stream was cut off before its last event. If it is whole, name that event "
            f'with stream_end, or set stream_end = "" if there is none. {response.quote()}'
        )

    def _body(self, response: Response, error: object) -> list[str]:
        document = response.document
        if self.reply or isinstance(document, str):
            return _texts(select(document, self.reply))
        if error or _WEB_PAGE.match(response.text):
            return []
        # Written out again, so that no escape hides a word from the judge.
        return [_as_json(document) if isinstance(document, dict | list) else response.text]

    def _streamed(self, events: list[Event]) -> list[str]:
        if self.reply:
            return _texts([value for event in events for value in select(event, self.reply)])
        return _texts([event.get("data") for event in self._content(events)])

    def _content(self, events: list[Event]) -> list[Event]:
        return [e for e in events if not (is_last(e, self.stream_end) or _error_in(e))]

    def calls(self, documents: list[Any]) -> tuple[ToolCall, ...]:
        """A streamed call comes in pieces that share an `index`, and only the first has a name."""
        calls: list[ToolCall] = []
        begun: dict[str, int] = {}
        found = (select(document, self.tool_calls) for document in documents if self.tool_calls)
        for item in (item for values in found for item in _flat(values) if item):
            call, index = _tool_call(item), str(select(item, "index"))
            if not call.name and index != "[]" and index in begun:
                first = calls[begun[index]]
                calls[begun[index]] = first._replace(arguments=first.arguments + call.arguments)
            else:
                begun[index] = len(calls)
                calls.append(call)
        return tuple(calls)

    def _unread(self, response: Response, stream: Stream | None) -> Iterator[str]:
        if stream is None:
            framed = response.document is None and looks_like_stream(response)
            if not self.reply and (framed or _lists_events(response)):
                yield "it looks like a stream, but its content type is not that of a known one"
            return
        if stream.has_stray_lines:
            yield "some lines of its stream belong to no event"
        for event in self._content(stream.events):
            if self.reply and is_unreadable(event) and not select(event, self.reply):
                yield "an event of its stream is not a JSON object"
            is_text = event.keys() - {"event"} == {"data"} and isinstance(event["data"], str)
            if not self.reply and not is_text:
                yield "some of its events are JSON: give the path of their text as `reply`"

    def _doubts(self, documents: list[Any], calls: tuple[ToolCall, ...]) -> Iterator[str]:
        if not all(call.name for call in calls):
            yield f"a call at tool_calls = {self.tool_calls!r} has none of {', '.join(_NAMES)}"
        if not self.reply:
            return
        for document in documents:
            if _said(select_widely(document, self.reply)) != _said(select(document, self.reply)):
                yield (
                    f"there is more text beside reply = {self.reply!r}. Write * for the index "
                    "to read it all, or a slice such as 0:1 if users never see the rest"
                )
        if not calls and self.tool_calls != "" and _holds_tool_call(documents):
            yield 'it holds tool calls: give their path as `tool_calls`, or "" to ignore them'


def _lists_events(response: Response) -> bool:
    """Whether the body is a stream that was written as one JSON list."""
    match response.document:
        case [_, *_, dict(last)]:
            return is_last(last, None)
    return False


def _error_in(document: Any) -> object:
    if not isinstance(document, dict):
        return None
    named = "error" in (document.get("event"), document.get("type"))
    return document.get("error") or (named and {"message": document.get("data")} | document)


def _placed(value: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, list):
        for item in value:
            yield from _placed(item, place)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _placed(item, (*place, key))


def _flat(values: list[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _texts(values: list[Any]) -> list[str]:
    """Nothing, if the path also leads to what is not text: then it is not the right path."""
    items = [item for item in _flat(values) if item is not None]
    return items if all(isinstance(item, str) for item in items) else []


def _said(values: list[Any]) -> list[str]:
    return [item for item in _flat(values) if isinstance(item, str) and item.strip()]


def _tool_call(item: Any) -> ToolCall:
    if not isinstance(item, dict):
        return ToolCall(item, "{}", result="") if isinstance(item, str) else ToolCall("", "")
    inner = item.get("function")
    fields = item | inner if isinstance(inner, dict) else item

    def first(keys: tuple[str, ...], otherwise: object = "") -> str:
        value = next((fields[key] for key in keys if fields.get(key) is not None), otherwise)
        return value if isinstance(value, str) else _as_json(value)

    # Arguments under a key that is not known must still reach the judge.
    known = (*_NAMES, *_RESULTS, *_IDS, "type", "event", "index", "function")
    rest = {key: value for key, value in fields.items() if key not in known and value}
    return ToolCall(first(_NAMES), first(_ARGUMENTS, rest or ""), first(_IDS), first(_RESULTS))


def _holds_tool_call(documents: list[Any]) -> bool:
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


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
