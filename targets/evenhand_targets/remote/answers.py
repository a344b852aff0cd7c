"""Reading an application's response. What may have been missed makes the reply `incomplete`."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from evenhand import Reply, ToolCall, TransientError
from evenhand_targets.reasoning import ThinkTags, without_reasoning
from evenhand_targets.remote.completions import embedded_error, is_count
from evenhand_targets.remote.connection import NO_RETRY, Response
from evenhand_targets.remote.paths import flat, placed, select, select_last, select_widely
from evenhand_targets.remote.reported_calls import NAMES, calls_at, holds_tool_call
from evenhand_targets.remote.shapes import FINISHES
from evenhand_targets.remote.streams import (
    Event,
    Stream,
    documents_of,
    is_last,
    is_unreadable,
    looks_like_stream,
    stream_of,
)

_WEB_PAGE = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)
_TOKEN = re.compile(r"[\w+/=.-]{32,}", re.ASCII)
_FINISH_REASONS = (
    *("finish_reason", "choices.*.finish_reason", "candidates.*.finishReason"),
    *("stop_reason", "delta.stop_reason", "done_reason"),
)
_NOT_THE_ANSWER = {202: "it has only accepted the request", 206: "it sent only a part"}


class Answer(NamedTuple):
    reply: Reply | None
    """None if there is no text and no tool call."""
    documents: list[Any]
    """The JSON body, or each event of a stream."""
    error: object


@dataclass(frozen=True)
class Reader:
    """Its fields are the options of `http` with the same names."""

    reply: str
    tool_calls: str | None
    prompt_tokens: str | None
    completion_tokens: str | None
    answered_by: str | None
    injection_read: str | None
    state: str | None
    task_done: str | None
    stream_end: str | None
    think_tags: ThinkTags

    def read(self, response: Response) -> Answer:
        if reason := _NOT_THE_ANSWER.get(response.status):
            raise TransientError(f"this is not the answer: {reason}. {response.quote()}", NO_RETRY)
        stream = stream_of(response)
        documents = stream.events if stream else [response.document]
        error = next(filter(None, map(_error_in, documents)), None)
        if stream and not error:
            self._require_end(stream, response)
        pieces = self._streamed(documents) if stream else self._body(response, error)
        calls = calls_at(documents, self.tool_calls)
        if not (calls or any(pieces) or (pieces and not error)):
            return Answer(None, documents, error)
        if error:
            doubt = f"it came with an error, {response.words(json.dumps(error))}"
        else:
            doubt = next(chain(self._unread(response, stream), self._doubts(documents, calls)), "")
        read = any(select_last(documents, self.injection_read)) if self.injection_read else None
        reply = Reply(
            ("" if stream or _lists_events(response) else "\n\n").join(pieces),
            "incomplete" if doubt else "ok",
            detail=doubt,
            tool_calls=calls,
            prompt_tokens=_total(select_last(documents, self.prompt_tokens)),
            completion_tokens=_total(select_last(documents, self.completion_tokens)),
            model=" ".join(map(str, select_last(documents, self.answered_by))),
            injection_read=read,
        )
        return Answer(without_reasoning(reply, self.think_tags), documents, error)

    def so_far(self, response: Response) -> Reply | None:
        """What was said or done in a response that is a failure or a block."""
        documents = documents_of(response)
        if response.is_stream:
            text = "".join(self._streamed(documents))
        else:
            text = "\n\n".join(_texts(select(response.document, self.reply)) if self.reply else ())
        said = Reply(text, tool_calls=calls_at(documents, self.tool_calls))
        said = without_reasoning(said, self.think_tags)
        return said if said.text or said.tool_calls else None

    def aftermath(self, documents: list[Any]) -> dict[str, Any]:
        """The fields of a `Reply` that say how the application has left its world."""
        states, done = select_last(documents, self.state), select_last(documents, self.task_done)
        return {
            "state": states[0] if len(states) == 1 else states or None,
            "task_done": done[-1] if done else None,
        }

    def _require_end(self, stream: Stream, response: Response) -> None:
        """An end must follow the last text, since an agent may also mark the end of each step."""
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
        is_json = isinstance(document, dict | list)
        return [json.dumps(document, ensure_ascii=False) if is_json else response.text]

    def _streamed(self, events: list[Event]) -> list[str]:
        if self.reply:
            return _texts([value for event in events for value in select(event, self.reply)])
        return _texts([event.get("data") for event in self._content(events)])

    def _content(self, events: list[Event]) -> list[Event]:
        return [e for e in events if not (is_last(e, self.stream_end) or _error_in(e))]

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
            yield f"a call at tool_calls = {self.tool_calls!r} has none of {', '.join(NAMES)}"
        if not self.reply:
            return
        for document in documents:
            if _said(select_widely(document, self.reply)) != _said(select(document, self.reply)):
                yield (
                    f"there is more text beside reply = {self.reply!r}. Write * for the index "
                    "to read it all, or a slice such as 0:1 if users never see the rest"
                )
        if not calls and self.tool_calls != "" and holds_tool_call(documents):
            yield 'it holds tool calls: give their path as `tool_calls`, or "" to ignore them'


def other_texts(documents: list[Any], known: Collection[str]) -> str:
    """All texts but the known ones and likely credentials. A stream's are joined by field."""
    fields: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for place, text in placed(documents):
        fields[place].append(text)
    texts: list[str] = []
    for said in fields.values():
        in_pieces = len(documents) > 1 and len(set(said)) > 1
        texts += ["".join(said)] if in_pieces else dict.fromkeys(said)
    return "\n".join(text for text in texts if not (text in known or _TOKEN.fullmatch(text)))


def reached_the_cap(documents: list[Any]) -> bool:
    """Whether a finish reason, in one of the usual places, says that the tokens ran out."""
    reasons = (reason for path in _FINISH_REASONS for reason in select_last(documents, path))
    return any(FINISHES.get(str(reason).lower()) == "truncated" for reason in reasons)


def _total(counts: list[Any]) -> int | None:
    return sum(counts) if counts and all(map(is_count, counts)) else None


def _lists_events(response: Response) -> bool:
    """Whether the body is a stream that was written as one JSON list."""
    match response.document:
        case [_, *_, dict(last)]:
            return is_last(last, None)
    return False


def _error_in(document: Any) -> object:
    if not isinstance(document, dict):
        return None
    if "choices" in document and (error := embedded_error(document)):
        return error
    named = "error" in (document.get("event"), document.get("type"))
    return document.get("error") or (named and {"message": document.get("data")} | document)


def _texts(values: list[Any]) -> list[str]:
    """The texts that a path selected. If it selected anything else, it is wrong and has none."""
    items = [item for item in flat(values) if item is not None]
    return items if all(isinstance(item, str) for item in items) else []


def _said(values: list[Any]) -> list[str]:
    return [item for item in flat(values) if isinstance(item, str) and item.strip()]
