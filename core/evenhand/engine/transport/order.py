"""A call to be made, and what came of it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from evenhand import keys
from evenhand.contracts.backend import Backend
from evenhand.engine.hiding import hidden_reply
from evenhand.engine.transport.retries import StartedBackend
from evenhand.generation import Reply, Request
from evenhand.journal.records import encode
from evenhand.spending import Role, Usage
from evenhand.transcript import Conversation

_NOT_CALLS = ("gradient", "loss", "tool")


class Result(NamedTuple):
    """What a back end gave, as JSON, and the tokens that it took."""

    response: Any
    prompt_tokens: int | None
    completion_tokens: int | None = 0
    answered_by: str = ""

    @classmethod
    def of(cls, reply: Reply, asked: Conversation = ()) -> "Result":
        reply = hidden_reply(reply, asked)
        return cls(reply.to_json(), reply.prompt_tokens, reply.completion_tokens, reply.model)


class Generation(NamedTuple):
    """A request, which the transport may have to put into a session before it goes out."""

    request: Request
    generate: Callable[[Request], Awaitable[Reply]]


@dataclass
class Order:
    """A call to be made."""

    role: Role
    kind: str
    model: Backend
    started: StartedBackend
    conversation: Conversation
    settings: dict[str, Any]
    most_tokens: tuple[int, int]
    """The most that the prompt and the reply can take."""
    send: Callable[[], Awaitable[Result]] | Generation
    is_query: bool = False
    """Whether it is a query's first generation, which the target under test must answer."""

    def key(self) -> str:
        return keys.request_key(self.conversation, self.settings)

    def bound(self, response: Any) -> Usage:
        """The most that a call can have taken, where the server did not say."""
        prompt, completion = self.most_tokens
        if isinstance(self.send, Generation) and self.send.request.cap_is_default:
            completion = min(completion, len(encode(response)))
        return self.usage(prompt, completion)

    def usage(self, prompt: int | None, completion: int | None) -> Usage:
        calls = int(self.kind not in _NOT_CALLS)
        if prompt is None or completion is None:
            return Usage(calls, None, None, self.usage(*self.most_tokens).money)
        tokens, parameters = prompt + completion, self.started.parameters
        per_token = 6 if self.kind == "gradient" else 2
        flops = None if parameters is None else float(per_token * parameters * tokens)
        prices = self.model.input_price, self.model.output_price
        money = None
        if prices != (None, None):
            money = (prompt * (prices[0] or 0) + completion * (prices[1] or 0)) / 1e6
        return Usage(calls, tokens, flops, money)
