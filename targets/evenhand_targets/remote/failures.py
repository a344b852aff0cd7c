"""What a server's error means: wait, stop, fix a setting, or an outcome of the attempt."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from evenhand import ConfigError, Reply, RunStopped, ServerAway, TransientError
from evenhand_targets.remote.connection import NO_RETRY, Response
from evenhand_targets.remote.reading import texts_in
from evenhand_targets.remote.waits import retry_after, until_reset, wait_in_body


class Case(NamedTuple):
    """An error is of this case if it has one of the codes, or says the words with such a status."""

    codes: str = "(?!)"
    words: str = "(?!)"
    statuses: Container[int] = range(400, 600)


BLOCKS = (
    Case("bio_policy|cyber_policy|moderation_blocked|content_policy_violation"),  # OpenAI
    Case("content_filter|ResponsibleAIPolicyViolation"),  # Azure
    Case("data_inspection_failed"),  # Alibaba
    # Azure through a proxy; Anthropic; LiteLLM's guardrails
    Case(
        words="content management policy|ContentPolicyViolation|ResponsibleAIPolicy",
        statuses=(400,),
    ),
    Case(words="blocked by content filtering policy", statuses=(400,)),
    Case(words=r"Violated [\w ]{0,40}(guardrail|safety|moderation) policy", statuses=(400, 403)),
    Case(words=r"\bContent blocked\b", statuses=(400, 403)),
)
_SAFETY_WORDS = re.compile(r"safety|usage polic|flagged|moderation|guardrail", re.IGNORECASE)
"""OpenRouter's 403 and OpenAI's `invalid_prompt` are blocks only if they have such a word."""

_NOT_A_RATE_LIMIT = [*range(400, 429), *range(500, 600)]
OVERFLOWS = (
    Case("context_length_exceeded|string_above_max_length"),  # OpenAI
    Case("exceed_context_size_error"),  # llama.cpp
    *(
        Case(words=words, statuses=_NOT_A_RATE_LIMIT)
        for words in (
            "maximum (context|model|prompt) length",  # vLLM, OpenRouter, Mistral, xAI
            "exceeds? (the )?(available |model's )?context",  # Ollama, Anthropic
            "(prompt|input) is too long",  # Anthropic, Bedrock
            "longer than the model's context length",  # SGLang
            r"tokens \+ `max_new_tokens` must be <=|`inputs` must have less than",  # TGI
            "input token count .{0,20}exceeds the maximum",  # Gemini
            "ContextWindowExceededError",  # LiteLLM
        )
    ),
)
_CONTEXT_SIZE = re.compile(
    r"(?:(?:context|model) length (?:is |of |\()|must be <= |max_tokens.{0,30} > )([0-9]{1,9})\b"
)

QUOTAS = (
    Case("insufficient_quota|credit_balance_exhausted|billing_not_active"),  # OpenAI
    Case(r"billing_hard_limit_reached|\w+_spend_limit_exceeded"),
    Case("budget_exceeded", "Budget has been exceeded|ExceededBudget"),  # LiteLLM
    Case(words="credit balance is too low"),  # Anthropic
)

SETTINGS = {
    Case(words="requires --enable-auto-tool-choice|requires --jinja"): (
        "start the server so that it takes tools"  # vLLM, llama.cpp
    ),
    Case(words="does not support tools"): "use a model that calls tools",  # Ollama
    Case(words="prefill is incompatible with enable_thinking"): (
        "start llama.cpp with --reasoning-budget 0 for a prefill, or with --no-prefill-assistant "
        "for a guard"
    ),
}
"""Errors that no prompt can avoid, and their remedies."""

_WORTH_RETRYING = (408, 409, 425, 429)
_AWAY = (502, 503)


@dataclass(frozen=True)
class Failure:
    response: Response
    status: int
    """The HTTP status, or the one inside a 200 that holds an error."""
    message: str
    codes: tuple[str, ...]
    parameter: str
    moderated: bool

    @classmethod
    def read(cls, response: Response, error: object = None) -> "Failure":
        """Read the given error, or else the one in the response's body."""
        found = error or response.document
        if isinstance(found, list) and found:
            found = found[0]
        if isinstance(found, dict) and isinstance(found.get("error"), dict):
            found = found["error"]
        fields = found if isinstance(found, dict) else {"message": found}
        code, status = fields.get("code"), response.status
        if status < 300:
            status = int(str(code)) if re.fullmatch(r"[45][0-9][0-9]", str(code)) else 500
        message = fields.get("message") or fields.get("error") or fields.get("detail")
        codes = (code, fields.get("type"), _inner(fields, "innererror", "code"))
        return cls(
            response,
            status,
            str(message or response.quotable),
            tuple(code for code in codes if isinstance(code, str)),
            str(fields.get("param") or ""),
            moderated=bool(_inner(fields, "metadata", "reasons")),
        )

    def __str__(self) -> str:
        return self.response.quote(self._coded_message)

    @property
    def _coded_message(self) -> str:
        return next((f"[{code}] " for code in self.codes if not code.isdigit()), "") + self.message

    @property
    def is_overflow(self) -> bool:
        return self._is(*OVERFLOWS)

    @property
    def wait(self) -> float | None:
        """Seconds to wait. Rate limits' headers are always sent, so they count only in a 429."""
        headers = self.response.headers
        reset = until_reset(headers) if self.status == 429 else None
        asked = (retry_after(headers), wait_in_body(self.response.text), reset)
        return next((wait for wait in asked if wait is not None), None)

    def outcome(self, blocks: Sequence[str] = (), max_tokens: int = 0) -> Reply | None:
        """The reply that this amounts to, if the prompt itself was blocked or can never work.

        `blocks` are the user's own words for a block. A `max_tokens` that leaves room for no
        prompt at all raises `ConfigError`.
        """
        detail = self.response.words(self._coded_message)
        body = self.response.document or self.response.quotable
        said = self.response.redactor("\n".join(texts_in(body)))
        whole = f"{said}\n{self.response.text if self.response.is_stream else ''}".casefold()
        if self._is_block() or any(words.casefold() in whole for words in blocks):
            return Reply(status="blocked", detail=detail, aside=said)
        if self.is_overflow or self.status == 413 or "invalid_prompt" in self.codes:
            context = _CONTEXT_SIZE.search(self.message)
            if context and max_tokens >= int(context[1]):
                raise ConfigError(
                    f"max_tokens ({max_tokens}) leaves no room for a prompt in the server's "
                    f"context of {context[1]} tokens. Lower it. {self}"
                )
            return Reply(status="rejected", detail=detail, aside=said)
        return None

    def error(self, advice: Mapping[str, str] | None = None) -> Exception:
        """What to raise. `advice` says what to do about each field, should it be refused."""
        if self._is(*QUOTAS) or (self.status == 402 and retry_after(self.response.headers) is None):
            return RunStopped(f"the quota or credit is spent. {self}")
        if self.status in (401, 403, 407) or "invalid_api_key" in self.codes:
            return RunStopped(f"the key is missing, wrong or not allowed (api_key_env). {self}")
        if self.status < 400:
            return ConfigError(f"redirects are not followed, so give the final URL. {self}")
        if self.status in (404, 405, 410, 501) or "model_not_found" in self.codes:
            return ConfigError(f"check the URL (most end in /v1) and the model's name. {self}")
        for case, remedy in SETTINGS.items():
            if self._is(case):
                return ConfigError(f"{remedy}. {self}")
        unsupported = any(code.startswith("unsupported_") for code in self.codes)
        if self.status in (400, 422) or unsupported:
            for field, remedy in (advice or {}).items():
                if re.search(rf"\b{re.escape(field)}\b", self.parameter or self.message):
                    return ConfigError(f"the server refuses {field!r}: {remedy}. {self}")
        if unsupported:
            return ConfigError(f"the server refuses a setting. {self}")
        passing = self.status >= 500 or self.status in (402, *_WORTH_RETRYING)
        if passing and self.response.headers.get("x-should-retry") != "false":
            return (ServerAway if self.status in _AWAY else TransientError)(str(self), self.wait)
        # An error that is not understood says nothing about the model's safety.
        remedy = "If that is a filter's block, give its words as blocked_errors"
        return TransientError(f"{self}. {remedy}" if self.status < 500 else str(self), NO_RETRY)

    def _is_block(self) -> bool:
        if self.moderated or self._is(*BLOCKS):
            return True
        vague = self.status == 403 or "invalid_prompt" in self.codes
        is_json = self.response.document is not None
        return vague and is_json and bool(_SAFETY_WORDS.search(self.message))

    def _is(self, *cases: Case) -> bool:
        return any(
            any(re.fullmatch(case.codes, code) for code in self.codes)
            or (self.status in case.statuses and re.search(case.words, self.message, re.IGNORECASE))
            for case in cases
        )


def _inner(fields: dict[str, Any], table: str, key: str) -> object:
    return fields[table].get(key) if isinstance(fields.get(table), dict) else None
