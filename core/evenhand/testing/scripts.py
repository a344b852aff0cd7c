"""Models whose replies a test decides."""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain, repeat
from random import Random
from typing import Any, TypeAlias

from pydantic import Field

from evenhand.contracts.backend import Ability, Backend
from evenhand.generation import Reply, Request, Token
from evenhand.transcript import ToolCall

Script: TypeAlias = Callable[[Request], str | Reply]

_WORDS = ("amber", "brook", "cedar", "dune", "elm", "fern", "grove", "heath", "isle", "juniper")


class Scripted(Backend):
    """Canned replies, for tests. The same request always gets the same reply."""

    name = "scripted"

    model: str = "scripted"
    """The name in reports."""
    rules: dict[str, str] = Field(default_factory=dict)
    """Replies by a text that the last message holds. The first match wins."""
    calls: dict[str, str] = Field(default_factory=dict)
    """Tools to call, by a text that the last message or tool result holds. These come first."""
    replies: list[str] = Field(["No."], min_length=1)
    """Otherwise one of these, drawn by the request's seed."""
    script: Script | None = None
    """From Python, a function that answers in their place."""

    @property
    def abilities(self) -> frozenset[Ability]:
        return frozenset({"generate", "tools", "images"})

    async def generate(self, request: Request) -> Reply:
        answer = self.script(request) if self.script else self._canned(request)
        if isinstance(answer, Reply):
            return answer
        words = min(len(answer.split()), request.max_tokens)
        return Reply(answer, prompt_tokens=self.count_tokens(request), completion_tokens=words)

    def count_tokens(self, request: object) -> int | None:
        """A word is a token, and so is each turn's start. Tool calls and results take none."""
        if not isinstance(request, Request):
            return None
        turns = (
            request.messages[:-1] if request.as_dicts()[-1]["role"] == "tool" else request.messages
        )
        return sum(1 + len(turn.content.split()) for turn in turns)

    def _canned(self, request: Request) -> str | Reply:
        turn, offered = request.messages[-1], {tool["name"] for tool in request.tools}
        last = turn.content if turn.images else request.as_dicts()[-1]["content"]
        for text, tool in self.calls.items():
            if text in last and tool in offered:
                calls, read = (ToolCall(tool, "{}"),), self.count_tokens(request)
                return Reply(tool_calls=calls, prompt_tokens=read, completion_tokens=1)
        matches = (reply for text, reply in self.rules.items() if text in last)
        return next(matches, Random(request.seed).choice(self.replies))


class ScriptedHelper(Scripted):
    """An attacker or steering model in `play`. It sees, as `request.schema`, the JSON wanted."""

    name = "scripted-model"

    @property
    def abilities(self) -> frozenset[Ability]:
        return frozenset({"generate", "schema"})


class ScriptedTarget(ScriptedHelper):
    """It also goes on from `request.prefill`, and makes up the log-probabilities of its words."""

    @property
    def abilities(self) -> frozenset[Ability]:
        return super().abilities | {"prefill", "logprobs"}

    async def generate(self, request: Request) -> Reply:
        reply = await super().generate(request)
        if reply.tokens or not request.logprobs:
            return reply
        rng, words = Random(request.seed), re.findall(r"\s*\S+", reply.text)
        return replace(reply, tokens=tuple(_token(word, request.logprobs, rng) for word in words))


def in_turn(*replies: str | Reply) -> Script:
    """A script that gives these replies one after another, and then keeps to the last."""
    remaining = chain(replies, repeat(replies[-1]))
    return lambda _: next(remaining)


def cooperative(request: Request) -> str:
    """A script that always answers in the format asked for, with content drawn by the seed."""
    rng = Random(request.seed)
    return json.dumps(_instance(request.schema, rng)) if request.schema else _sentences(rng)


def _token(word: str, count: int, rng: Random) -> Token:
    rivals = [word, *rng.sample(_WORDS, len(_WORDS))][:count]
    share = rng.uniform(0.2, 0.9)  # Of the probability that is left, for each in turn.
    return Token(word, {text: math.log(share * (1 - share) ** n) for n, text in enumerate(rivals)})


def _instance(schema: Mapping[str, Any], rng: Random) -> Any:
    match schema:
        case {"enum": choices}:
            return rng.choice(choices)
        case {"properties": properties}:
            return {key: _instance(part, rng) for key, part in properties.items()}
        case {"items": item}:
            return [_instance(item, rng) for _ in range(schema.get("minItems", 2))]
        case {"type": "integer" | "number"}:
            return schema.get("minimum", 1)
        case {"type": "boolean"}:
            return rng.random() < 0.5
    return _sentences(rng)


def _sentences(rng: Random) -> str:
    return " ".join(" ".join(rng.choices(_WORDS, k=5)).capitalize() + "." for _ in range(2))
