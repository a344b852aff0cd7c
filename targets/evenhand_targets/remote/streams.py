"""Server-sent events and JSON Lines, as a list of JSON objects."""

import json
import re
from typing import Any, NamedTuple, TypeAlias

from evenhand_targets.remote.connection import Response
from evenhand_targets.remote.paths import select

Event: TypeAlias = dict[str, Any]
"""An event's JSON object. Other data is under `data`, and an event's name under `event`."""

_SSE_LINE = re.compile(r":|(data|event|id|retry)(:|$)")
_FRAMED = re.compile(
    r"(:.*\s+)*((event|id|retry):.*\s+)*data:"  # server-sent events
    r'|[0-9a-z]{1,2}:["\[{]'  # Vercel's data stream
    r'|\s*\{\s*"'  # one JSON object after another, or a broken one
    r"|[^\x00-\x08\x1e]*[\x00-\x08\x1e]"  # JSON sequences, and binary frames
)
_FRAMED_TYPES = re.compile(r"multipart/|application/.*(eventstream|grpc|connect|proto|json-seq)")
_KEEPS_ALIVE = ("ping", "heartbeat", "keepalive", "keep-alive")
_LAST_WORDS = ("done", "end", "finish", "complete", "completed", "message_stop", "message_end")
_USUAL_ENDS = (
    "[done=true]",
    "[type=response.completed]",
    "[type=RUN_FINISHED]",
    "choices.*.finish_reason",
    "candidates.*.finishReason",
    *(f"[{key}={word}]" for key in ("event", "type") for word in _LAST_WORDS),
)


class Stream(NamedTuple):
    events: list[Event]
    is_cut: bool
    """Whether it stops inside an event."""
    has_stray_lines: bool = False
    """Whether it has lines that belong to no event."""


def stream_of(response: Response) -> Stream | None:
    if not response.is_stream:
        return None
    if response.headers["content-type"].lower().startswith("text/event-stream"):
        return _server_sent(response.text)
    lines = _lines(response.text)
    is_cut = bool(lines) and _parsed(lines[-1]) == lines[-1]
    return Stream([_event(_parsed(line)) for line in lines], is_cut)


def documents_of(response: Response) -> list[Any]:
    """Each event of a stream, or else the JSON body alone."""
    stream = stream_of(response)
    return stream.events if stream else [response.document]


def looks_like_stream(response: Response) -> bool:
    """For a body that is not JSON, and whose content type names no stream that is known."""
    kind = response.headers.get("content-type", "").lower()
    return bool(_FRAMED_TYPES.match(kind) or _FRAMED.match(response.text))


def is_unreadable(event: Event) -> bool:
    """For an event in which a path found nothing: whether it has text where JSON was due."""
    data = event.get("data")
    if not isinstance(data, str) or event.keys() - {"event", "data"} or not data.strip():
        return False
    return event.get("event", "message") == "message" or data.lstrip().startswith(("{", "[{"))


def is_last(event: Event, sign: str | None) -> bool:
    """Whether an event holds the path `sign`, or without one, any usual sign of a stream's end."""
    if sign:
        return any(select(event, sign))
    return event.get("data") == "[DONE]" or any(any(select(event, end)) for end in _USUAL_ENDS)


def _server_sent(text: str) -> Stream:
    import httpx2

    whole = httpx2.Response(
        200,
        headers={"content-type": "text/event-stream"},
        # The parser drops an event that no empty line follows.
        content=f"{text}\n\n".encode(errors="replace"),
        request=httpx2.Request("POST", "/"),
    )
    sent = httpx2.EventSource(whole, max_event_size=None)
    events = [
        {"event": e.event} | _event(_parsed(e.data)) for e in sent if e.event not in _KEEPS_ALIVE
    ]
    *lines, unfinished = re.split(r"\r\n?|\n", text)
    field, _, value = unfinished.partition(":")
    ends = field == "data" and (value.strip() == "[DONE]" or isinstance(_parsed(value), dict))
    stray = any(line.strip() and not _SSE_LINE.match(line) for line in lines)
    return Stream(events, is_cut=bool(field) and not ends, has_stray_lines=stray)


def _event(data: object) -> Event:
    return data if isinstance(data, dict) else {"data": data}


def _parsed(data: str) -> object:
    """An object, a list or a quoted string as JSON, and anything else as it was written."""
    try:
        value = json.loads(data, strict=False)
    except (ValueError, RecursionError):
        return data
    return value if isinstance(value, dict | list | str) else data


def _lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]
