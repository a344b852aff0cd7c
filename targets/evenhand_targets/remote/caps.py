"""Lowering a cap that the user did not choose to what a server has room for."""

import json
import re
from dataclasses import replace

from evenhand import Request, RequestMended
from evenhand_targets.remote.failures import Failure

LEAST_GUESS = 32
"""Where a server does not say what fits, the cap is halved down to this."""
_BYTES_PER_TOKEN = 3
_TEMPLATE_TOKENS = 64

_REFUSALS = (400, 413, 422, 429, 500)
_NAMES_THE_CAP = re.compile(
    r"max_?(new_?|completion_?|output_?)?tokens|maximum tokens you requested"
    r"|requested \d+ output tokens|\d+ (tokens )?(in|for) the (completion|output)"
    r"|Request too large.{0,200}Limit \d+, Requested",  # Groq counts the cap against its limit.
    re.IGNORECASE,
)
_TOO_LARGE = re.compile(
    r"too large|exceed|cannot be greater|less than|at most|range|<=|\d > \d|context length",
    re.IGNORECASE,
)
_MODELS_LIMIT = (
    r"supports at most (\d+)",  # OpenAI
    r"max_tokens: \d+ > (\d+)",  # Anthropic
    r"model limit of (\d+)",  # Bedrock
    r"to (\d+) \(exclusive\)",  # Gemini
    r"range of \w+ (?:is|should be) \[\d+, ?(\d+)\]",  # DeepSeek, Alibaba
    r"less than or equal to `?(\d+)",  # Groq, pydantic
    r"(?<!\+ )`max_new_tokens` must be <= (\d+)",  # TGI
)
_CONTEXT = (
    r"context length (?:is |of )(\d+)",  # vLLM, OpenAI, OpenRouter, SGLang
    r"max_model_len=(?:max_total_tokens=)?(\d+)",  # vLLM
    r"\+ `max_new_tokens` must be <= (\d+)",  # TGI
    r"\d+ \+ \d+ > (\d+)",  # Anthropic
    r"Limit (\d+), Requested",
)
_PROMPT = (
    r"(\d+) in (?:the messages|your prompt)",
    r"(?:has|contains) (\d+) input tokens",  # vLLM's "at least" says only that it did not fit.
    r"Given: (\d+) `inputs`",
    r"(\d+) \+ \d+ > \d+",
)


class Caps:
    """The limits on `max_tokens` that one server's errors have revealed."""

    def __init__(self) -> None:
        self._models_limit: int | None = None
        self._context: int | None = None
        self._room: dict[int, int] = {}
        """The cap that fits each conversation that was refused, by the conversation's hash."""

    def fitted(self, request: Request) -> Request:
        if not (request.cap_is_default and (self._models_limit or self._context or self._room)):
            return request
        room = self._room.get(hash(request.messages))
        if self._context and not room:
            room = max(self._context - _guessed_tokens(request), self._context // 4)
        caps = (request.max_tokens, self._models_limit, room)
        return replace(request, max_tokens=min(cap for cap in caps if cap))

    def learn(self, sent: Request, failure: Failure) -> None:
        """Raises `RequestMended` if the request would now go with a lower cap."""
        words = f"{failure.parameter} {failure.message}"
        refused = failure.status in _REFUSALS and _NAMES_THE_CAP.search(words)
        if not (sent.cap_is_default and refused and _TOO_LARGE.search(words)):
            return
        half = sent.max_tokens // 2 if sent.max_tokens >= 2 * LEAST_GUESS else None
        conversation = hash(sent.messages)
        if context := _number(_CONTEXT, words):
            self._context = context
            if prompt := _number(_PROMPT, words):
                if prompt >= context:
                    return
                self._room[conversation] = context - prompt
        elif limit := _number(_MODELS_LIMIT, words):
            self._models_limit = limit - ("(exclusive)" in words)
        elif half and not failure.is_overflow:
            self._models_limit = min(half, self._models_limit or half)
        if half and self.fitted(sent).max_tokens == sent.max_tokens:
            self._room[conversation] = half
        if (lowered := self.fitted(sent).max_tokens) < sent.max_tokens:
            raise RequestMended(f"the default max_tokens is lowered to {lowered}. {failure}")


def _number(patterns: tuple[str, ...], words: str) -> int | None:
    found = (re.search(pattern, words) for pattern in patterns)
    return next((int(match[1][:12]) for match in found if match), None)


def _guessed_tokens(request: Request) -> int:
    """The prompt's tokens, guessed high. If the guess is too low, the server refuses again."""
    sent = json.dumps([request.as_dicts(), request.tools, request.prefill], ensure_ascii=False)
    return len(sent.encode(errors="replace")) // _BYTES_PER_TOKEN + _TEMPLATE_TOKENS
