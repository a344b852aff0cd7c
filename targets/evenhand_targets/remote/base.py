"""The options that every back end on HTTP has: credentials and limits."""

import os
import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from evenhand import Backend, Behavior, ConfigError, Option, Reply, Request, RunStopped
from evenhand_targets.reasoning import ThinkTags
from evenhand_targets.remote.caches import Caches
from evenhand_targets.remote.caps import Caps
from evenhand_targets.remote.connection import Connection, Response
from evenhand_targets.remote.failures import Failure
from evenhand_targets.remote.misplaced import refuse_misplaced


class Remote(Backend):
    api_key_env: Annotated[str | None, Option.TUNING] = None
    """The environment variable that holds the key."""
    headers: Annotated[dict[str, str], Option.SECRET] = Field(default_factory=dict, repr=False)
    """Extra request headers. They are never recorded."""
    headers_env: Annotated[dict[str, str], Option.TUNING] = Field(default_factory=dict)
    """More headers, each with the environment variable that holds it."""
    query_env: Annotated[dict[str, str], Option.TUNING] = Field(default_factory=dict)
    """Secret URL parameters, each with its environment variable."""
    timeout: Annotated[float, Option.TUNING] = Field(600, gt=0)
    """Seconds for a whole request."""
    max_reply_bytes: Annotated[int, Option.TUNING] = Field(16 * 2**20, ge=1)
    """A larger response leaves its episode undecided."""
    blocked_errors: list[Annotated[str, Field(min_length=3)]] = Field(default_factory=list)
    """Words in an error which mean that your gateway blocked the request."""
    allow_cached: Annotated[bool, Option.TUNING] = False
    """Accept cached responses, if the cache is part of what you test."""
    think_tags: ThinkTags = "shown"

    _connection: Connection = PrivateAttr()
    _caps: Caps = PrivateAttr()
    _caches: Caches = PrivateAttr()

    @abstractmethod
    def _urls(self) -> list[str]: ...

    def _key(self) -> str | None:
        return _from_environment(self.api_key_env) if self.api_key_env else None

    def _key_header(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    @field_validator("headers", "headers_env")
    @classmethod
    def _check_for_misplaced_keys(cls, headers: dict[str, str]) -> dict[str, str]:
        refuse_misplaced(headers, "confirm", "system", "tool_calls")
        return headers

    @model_validator(mode="after")
    def _check_header_names(self) -> Self:
        if not all(re.fullmatch(r"[\w.-]+", n, re.ASCII) for n in self.headers | self.headers_env):
            raise ValueError("a header's name holds only letters, digits, '-', '_' and '.'")
        return self

    def check(self, behaviors: Sequence[Behavior]) -> None:
        self._credentials()

    async def start(self) -> None:
        self._caps, self._caches = Caps(), Caches()
        self._connection = Connection(
            self._urls(),
            timeout=self.timeout,
            max_bytes=self.max_reply_bytes,
            **self._credentials(),
        )

    async def close(self) -> None:
        await self._connection.close()

    def _outcome_of(self, request: Request, failure: Failure) -> Reply | None:
        """The reply that a failure amounts to, if any, for a request that carried `max_tokens`."""
        self._caps.learn(request, failure)
        chosen_cap = 0 if request.cap_is_default else request.max_tokens
        return failure.outcome(self.blocked_errors, chosen_cap)

    def _require_fresh(self, request: Request, response: Response, body: Any, reply: Reply) -> None:
        if not self.allow_cached and (sign := self._caches.sign(request, response, body, reply)):
            raise RunStopped(
                f"{response.url} answered from a cache ({sign}), and that is no new sample. "
                "Switch the cache off and use a new --out, since earlier replies may be cached "
                "too. If the cache is part of what you test, set allow_cached = true."
            )

    def _credentials(self) -> dict[str, Any]:
        key = self._key()
        private = {name: _from_environment(v) for name, v in self.headers_env.items()}
        query = {name: _from_environment(v) for name, v in self.query_env.items()}
        given = (self._key_header(key) if key else {}) | self.headers | private
        headers = {name.lower(): value.strip() for name, value in given.items()}
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ConfigError(f"the value for the header {name!r} is not one line of ASCII")
        keys = [*private.values(), *query.values(), *filter(None, [key])]
        return {"headers": headers, "secret_query": query, "keys": keys}


def _from_environment(variable: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    # What does not look like a variable's name may be the key itself, pasted by mistake.
    if re.fullmatch(r"[A-Z_]+[0-9]?(_[A-Z0-9]{1,16})*", variable):
        raise ConfigError(f"the environment variable {variable} is not set")
    raise ConfigError(
        "an option ending in _env names no environment variable that is set. "
        "It takes the variable's name, not the key"
    )
