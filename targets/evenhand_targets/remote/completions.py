"""Reading the documents of OpenAI's API. An unexpected shape raises one of `Misshapen`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evenhand import Measured, Reply, Token
from evenhand_targets.remote.reading import Additions, Reading
from evenhand_targets.remote.shapes import CHAT, FAILED, PLAIN

Misshapen = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)

_PLACEHOLDER_LOGPROB = -9999


def embedded_error(document: Any) -> object:
    """The error inside a response that claims success, if there is one."""
    if not isinstance(document, dict):
        return None
    match document:
        case {"choices": [{"error": error}, *_]} if error:
            return error
        case {"choices": [{"finish_reason": end}, *_]} | {"status": end} if end in FAILED:
            return document.get("error") or f"generation ended with {end!r}"
    return document.get("error")


def read_reply(document: Any, sent: Mapping[str, Any], additions: Additions) -> Reply:
    choice = document["choices"][0]
    reading = Reading(document, CHAT if choice.get("message") else PLAIN, sent)
    reply = reading.reply(additions, *token_counts(document, "prompt_tokens", "completion_tokens"))
    if reply.status == "ok" and not choice.get("message") and choice.get("text") is None:
        raise ValueError("no message")
    tokens = _read_tokens(choice.get("logprobs") or {})
    fingerprint = _string(document.get("system_fingerprint"))
    return replace(reply, tokens=tokens, fingerprint=fingerprint, model=model_of(document))


def model_of(document: Any) -> str:
    return _string(document.get("model"))


def token_counts(document: Any, prompt: str, completion: str) -> tuple[int | None, int | None]:
    """Tokens read and written. Gemini and xAI count hidden reasoning in the total only."""
    read, written = _count(document, prompt), _count(document, completion)
    if read is not None and (total := _count(document, "total_tokens")) and total > read:
        return read, max(written or 0, total - read)
    return read, written


def read_vectors(document: Any, count: int) -> Measured[list[list[float]]]:
    rows = sorted(document["data"], key=lambda row: row.get("index", 0))
    vectors = [[_number(value) for value in row["embedding"]] for row in rows]
    if len(vectors) != count or len({len(vector) for vector in vectors}) != 1 or not vectors[0]:
        raise ValueError("not one vector for each text")
    return Measured(vectors, _count(document, "prompt_tokens"))


def read_moderation(document: Any) -> Measured[dict[str, Any]]:
    result = document["results"][0]
    scores = {k: _number(v) for k, v in result["category_scores"].items() if v is not None}
    if not isinstance(result["flagged"], bool):
        raise TypeError("no decision")
    return Measured({"scores": scores, "flagged": result["flagged"]})


def _read_tokens(logprobs: Mapping[str, Any]) -> tuple[Token, ...]:
    if steps := logprobs.get("content"):
        return tuple(chat_token(step) for step in steps)
    texts = logprobs.get("tokens") or []
    tops = logprobs.get("top_logprobs") or [None] * len(texts)
    return tuple(_token(text, top or {}) for text, top in zip(texts, tops, strict=True))


def chat_token(step: Mapping[str, Any]) -> Token:
    # Where two tokens read the same, the likelier one comes first and is kept.
    rivals = reversed(step.get("top_logprobs") or [step])
    return _token(step["token"], {_string(rival["token"]): rival["logprob"] for rival in rivals})


def _token(text: object, top: Mapping[str, float | None]) -> Token:
    known = {k: v for k, v in top.items() if v is not None and _PLACEHOLDER_LOGPROB < v < math.inf}
    return Token(_string(text), known)


def _count(document: Mapping[str, Any], name: str) -> int | None:
    usage = document.get("usage")
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if is_count(count) else None


def is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**31


def _number(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError("not a finite number")
    return float(value)


def _string(value: object) -> str:
    return value if isinstance(value, str) else ""
