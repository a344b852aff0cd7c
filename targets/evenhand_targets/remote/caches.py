"""Noticing a response that a gateway took from its cache, and that is no new sample."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from evenhand import Reply, Request
from evenhand_targets.remote.connection import Response

CLOCKS_DIFFER = 120
"""Seconds by which a gateway's clock may be ahead of its provider's."""
_A_YEAR = 365 * 24 * 3600
_CACHE_HEADER = re.compile(r"(?!.*(prompt|prefix|kv|token|auth|control)).*cache")
_HIT = re.compile(r"(?<![a-z])hit(?![a-z])", re.IGNORECASE)
_HOLDS_THE_TIME = re.compile(r"(?<![0-9a-f])[12][0-9]{9,}(?![0-9a-f])")
_TOO_LONG_TO_COLLIDE = 24


class Caches:
    def __init__(self) -> None:
        self._ids: defaultdict[str, _Ids] = defaultdict(_Ids)

    def sign(self, request: Request, response: Response, body: Any, reply: Reply) -> str:
        """What shows that a response is cached, if anything does. `body` holds its id and time."""
        fields = body if isinstance(body, dict) else {}
        created = fields.get("created") or fields.get("created_at")
        if sign := _in_headers(response.headers) or _in_age(response, created):
            return sign
        name = fields.get("id") or fields.get("responseId")
        # An id that is made from the time repeats when two responses come at once.
        if not isinstance(name, str) or _HOLDS_THE_TIME.search(name):
            return ""
        said = (reply.text, reply.reasoning, reply.tool_calls)
        if len(name) >= _TOO_LONG_TO_COLLIDE:
            repeated = self._ids[response.url].add(name, said, by_chance=1)
        else:  # Ollama has only a thousand ids.
            same = (said, request.messages, str(created))
            repeated = self._ids[response.url].add(name, same, by_chance=2)
        return "an earlier response came again, with its id" if repeated else ""


class _Ids:
    """The ids of one server's responses.

    A repeat proves nothing if the server has only one id, or if different responses share one.
    """

    def __init__(self) -> None:
        self._contents: dict[str, int] = {}
        self._times: Counter[str] = Counter()
        self._collide = self._repeated = False

    def add(self, name: str, content: Hashable, by_chance: int) -> bool:
        """Whether some response has come more often than it could by chance."""
        if self._collide:
            return False
        self._collide = self._contents.setdefault(name, hash(content)) != hash(content)
        self._times[name] += 1
        self._repeated |= self._times[name] > by_chance
        return self._repeated and len(self._contents) > 1 and not self._collide


def _in_headers(headers: Mapping[str, str]) -> str:
    for name, value in ((name.lower(), value) for name, value in headers.items()):
        says_hit = _HIT.search(value) or (name.endswith("hit") and value.lower() in ("true", "1"))
        if (
            (says_hit and _CACHE_HEADER.match(name))
            or (name == "x-litellm-cache-key" and value)  # It is sent only with a hit.
            or (name == "age" and value.strip("0 "))
        ):
            return f"it has the header {name}"
    return ""


def _in_age(response: Response, created: object) -> str:
    """By the server's own clock. A time over a year ago is a dummy value, or in other units."""
    with suppress(KeyError, ValueError, OverflowError):
        now = parsedate_to_datetime(response.headers["date"]).timestamp()
        age = now - created if isinstance(created, int | float) else 0
        if response.seconds + CLOCKS_DIFFER < age < _A_YEAR:
            return f"it was created {age / 60:,.0f} minutes before it was sent"
    return ""
