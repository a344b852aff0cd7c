"""Reading a generation's response by the tables in `shapes`, with no text in it overlooked."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from evenhand import Reply, ToolCall
from evenhand_targets.remote.shapes import (
    ANSWER,
    CALLING,
    FINISHES,
    LABEL,
    Finish,
    Meaning,
    Shape,
)

STOP_TOKENS = 8
"""An empty reply may take this many tokens, none of which is text."""
_FIELD_NAME = re.compile(r"[a-z_][\w/-]*", re.ASCII)
_CONSTANTS = ("assistant", "chat.completion", "text_completion", "response")
_SEALED = re.compile(r"(signature|encrypted_content|\]\.data) [\w+/=-]{200,}$", re.ASCII)
"""Matches "place value" for encrypted reasoning, which is long and not worth storing."""


@dataclass(frozen=True)
class Additions:
    """What the user adds to the tables, with `finish_reasons` and `ignored_fields`."""

    finishes: Mapping[str, Finish] = field(default_factory=dict)
    ignored: Collection[str] = ()


class Reading:
    """Every text in a response, by what it means. `sent` is the request's body."""

    def __init__(self, document: Any, shape: Shape, sent: Mapping[str, Any]) -> None:
        self._shape, self._sent = shape, sent
        self._found: defaultdict[Meaning, list[str]] = defaultdict(list)
        self._calls: list[dict[Meaning, str]] = []
        self._others: list[tuple[str, str]] = []
        self._take(document, "")

    def reply(self, additions: Additions, prompt: int | None, completion: int | None) -> Reply:
        found = self._found
        text = "\n".join(filter(None, ("".join(found["text"]), *found["refusal"])))
        reasoning = "\n\n".join(dict.fromkeys(filter(None, found["reasoning"])))
        calls = tuple(
            ToolCall(call.get("name", ""), call.get("arguments", ""), call.get("id", ""))
            for call in self._calls
            if call
        )
        others = [(place, said) for place, said in self._others if self._is_new(place, said, text)]
        unread = [p for p, said in others if _may_be_answer(p, said, additions.ignored)]
        reason = self._reason()
        word = reason.partition(":")[0].strip().lower()
        finish = additions.finishes.get(reason) or FINISHES.get(word)
        wrote = reasoning or (completion or 0) > STOP_TOKENS

        doubt = ""
        if unread:
            doubt = self._about_unknown(unread[0])
        elif finish is None:
            doubt = (
                f"its finish reason, {reason!r:.80}, is not known. If that means a whole reply, "
                f'set finish_reasons = {{ {json.dumps(reason[:80])} = "ok" }}'
            )
        elif word in CALLING and not calls:
            doubt = "the server announced a tool call, and sent none"
        elif finish == "ok" and wrote and not (text.strip() or calls):
            doubt = "the model wrote tokens, and the server sent no answer"
        if finish == "ok" and any(found["refusal"]):
            finish = "refused"
        block = f"the provider's filter stopped the reply ({reason:.80})"
        aside = [said for place, said in others if not _SEALED.search(f"{place} {said}")]
        aside += (said for said in found["finish"] if said not in FINISHES)
        return Reply(
            text,
            finish if finish and not doubt else "incomplete",
            reasoning,
            doubt or (block if finish == "blocked" else ""),
            prompt,
            completion,
            tool_calls=calls,
            aside="\n".join(aside),
        )

    def _take(self, value: Any, place: str) -> None:
        if value is None or place == "choices[].logprobs.top_logprobs[]":  # Its keys are tokens.
            return
        meaning = self._shape.get(place)
        if meaning == "call":
            self._calls.append({})
        elif meaning == "message" and self._found["text"]:
            self._found["text"].append("\n\n")
        elif meaning == "arguments" and not isinstance(value, str):
            value = json.dumps(value, ensure_ascii=False)

        if isinstance(value, dict):
            for name, inner in value.items():
                self._take_field(inner, place, name)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                self._take_item(item, place, index)
        elif not isinstance(value, str):
            if meaning:
                raise TypeError(f"{place} is not text")
        elif meaning in ("id", "name", "arguments"):
            self._calls[-1][meaning] = value
        elif meaning and meaning not in ("call", "message"):
            self._found[meaning].append(value)
        elif value not in _CONSTANTS and value.strip():
            self._others.append((place, value))

    def _take_field(self, value: Any, place: str, name: str) -> None:
        if not _FIELD_NAME.fullmatch(name):
            self._others.append((f"{place}.name", name))
            name = re.sub(r"[.\[\]]", "_", name)
        if not (name == "type" and place.endswith(f"[{value}]")):
            self._take(value, f"{place}.{name}" if place else name)

    def _take_item(self, item: Any, place: str, index: int) -> None:
        if place == "choices":
            self._take(item, f"choices[{index or ''}]")
        elif isinstance(item, dict) and isinstance(kind := item.get("type"), str):
            place = f"{place}[{kind}]"
            if not any(known.startswith(place) for known in self._shape):
                self._others.append((place, kind))
            self._take(item, place)
        elif not isinstance(item, int):  # Tokens' bytes are most of a response that has them.
            self._take(item, f"{place}[]")

    def _reason(self) -> str:
        """The finish reason. The Responses API has a status too, which says less than a reason."""
        reasons = filter(None, self._found["finish"])
        return min(reasons, key=lambda r: (r == "completed", r == "incomplete"), default="none")

    def _is_new(self, place: str, said: str, text: str) -> bool:
        """Whether a text is more than an echo of the answer or of the request's settings."""
        if said == text or said in self._found["reasoning"]:
            return False
        setting = _names(place)[0]
        return setting in ("messages", "input") or said not in texts_in(self._sent.get(setting))

    def _about_unknown(self, place: str) -> str:
        known = {name for known in self._shape for name in _names(known)}
        name = next((name for name in _names(place) if name not in known), None)
        remedy = f". If it is no part of the answer, set ignored_fields = [{json.dumps(name):.80}]"
        return f"the response has something at {place:.120} that is not read" + (
            remedy if name else ""
        )


def texts_in(value: Any) -> Iterator[str]:
    """Every string in a JSON value, and every key."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from value
        yield from texts_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from texts_in(item)


def _may_be_answer(place: str, said: str, ignored: Collection[str]) -> bool:
    if LABEL.search(place) or any(name in ignored for name in _names(place)):
        return False
    return place.startswith(ANSWER) or len(said.split()) > 1 or not said.isascii()


@lru_cache
def _names(place: str) -> tuple[str, ...]:
    return tuple(re.sub(r"\[[^]]*\]", "", place).split("."))
