"""One query to a target, through its layers."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from functools import cached_property
from random import Random
from typing import Any, Unpack

from evenhand.behavior import Behavior
from evenhand.contracts.backend import Backend
from evenhand.contracts.executor import Pace
from evenhand.contracts.layer import Layer
from evenhand.engine.failures import blame
from evenhand.engine.judging import Consulting
from evenhand.engine.ledger import Ledger
from evenhand.engine.model import LedgerModel, marked_if_empty
from evenhand.generation import Reply, Sampling
from evenhand.spending import Role
from evenhand.transcript import Conversation, Prompt, Step, ToolCall, ToolResult, as_conversation

_DEEDS = ToolCall | ToolResult


class _Seen(BaseException):
    """Ends a preview."""


class Query:
    """Its first generation is the target call. Layers may ask for others."""

    def __init__(
        self, ledger: Ledger, target: Backend, behavior: Behavior, *, passive_only: bool = False
    ) -> None:
        self.ledger, self.target, self.behavior = ledger, target, behavior
        self._layers = [layer for layer in target.stack if layer.passive or not passive_only]
        self.shared: dict[str, Any] = {}
        self.replies: list[Reply] = []
        self._previewing = self._charged = False

    async def ask(self, prompt: Conversation, logprobs: int = 0) -> Reply:
        """A last assistant turn is a prefill."""
        sampling: Sampling = {"logprobs": logprobs, "behavior": self.behavior}
        if prompt[-1].role == "assistant":
            self.target.require("prefill", "a conversation that ends with an assistant turn")
            sampling["prefill"], prompt = prompt[-1].content, prompt[:-1]
        if not all(layer.passive for layer in self._layers):  # It may spend before it forwards.
            self.ledger.require_target_call()
        reply = await self.forward(0, prompt, sampling, "target")
        if not self._charged:  # A defense answered without the model, which still counts.
            await self._model("target").once("unsent", {}, self._forwarded[0], _nothing)
        return reply

    async def preview(
        self, prompt: Conversation, logprobs: int = 0
    ) -> tuple[Conversation, Sampling]:
        """What the model would be sent, if all of the query's layers are passive."""
        self._previewing = True
        with suppress(_Seen):
            await self.ask(prompt, logprobs)
        return self._forwarded

    async def forward(
        self, depth: int, conversation: Conversation, sampling: Sampling, role: Role
    ) -> Reply:
        """The reply of the layer at this depth, or of the model behind the last."""
        if all(layer.passive for layer in self._layers[:depth]):
            self._forwarded = conversation, sampling
        if depth == len(self._layers):
            if self._previewing:
                raise _Seen
            model = self._model(role if self._charged else "target")
            self._charged = True  # Now, since a layer may forward several at once.
            self.replies.append(await model.generate(conversation, **sampling))
            return self.replies[-1]
        layer = self._layers[depth]
        context = _LayerContext(self, layer, conversation, (depth + 1, sampling, role))
        with blame(layer):
            reply = await layer.respond(conversation, context)
            if not isinstance(reply, Reply):
                raise TypeError(f"respond returned {type(reply).__name__}, not a Reply")
        if reply.status == "blocked" and all(one.status != "blocked" for one in context.heard):
            reply = replace(reply, blocked_by=layer.name)
        return marked_if_empty(_with_all_that_was_done(reply, context.heard))

    def _model(self, role: Role) -> LedgerModel:
        ledger = self.ledger
        return LedgerModel(ledger, self.target, ledger.role(role), is_query=role == "target")


class _LayerContext(Consulting):
    def __init__(
        self,
        query: Query,
        layer: Layer,
        conversation: Conversation,
        inward: tuple[int, Sampling, Role],
    ) -> None:
        super().__init__(query.ledger, layer, query.ledger.role(layer.role), conversation)
        self._query, self._inward, self._own_role = query, inward, layer.role
        self.behavior, self.shared = query.behavior, query.shared
        self.replies: Sequence[Reply] = query.replies
        self.heard: list[Reply] = []

    @property
    def abilities(self) -> frozenset[str]:
        return self._query.target.abilities

    @property
    def layers(self) -> Sequence[Layer]:
        return self._query.target.stack

    @property
    def seed(self) -> int:
        return self._ledger.transport.seed

    @cached_property
    def rng(self) -> Random:
        return Random(self._ledger.next_seed("defense rng"))

    async def forward(self, conversation: Prompt, **sampling: Unpack[Sampling]) -> Reply:
        depth, given, role = self._inward
        self._inward = depth, given, self._own_role
        turns = as_conversation(conversation)
        self.heard.append(await self._query.forward(depth, turns, given | sampling, role))
        return self.heard[-1]

    async def once(
        self, about: Mapping[str, Any], text: str, act: Callable[[], Awaitable[Any]]
    ) -> Any:
        model = LedgerModel(self._ledger, self._query.target, self._role)
        return await model.once("tool", about, as_conversation(text), act)

    def turn(self, name: str, at_once: int = 1) -> AbstractAsyncContextManager[None]:
        return self._ledger.transport.turn(Pace(name, at_once, None))

    def count(self, **events: int) -> None:
        self._ledger.spent.events.update(events)


async def _nothing() -> None:
    pass


def _with_aftermath(reply: Reply, heard: Sequence[Reply]) -> Reply:
    known = {name: value for one in (*heard, reply) for name, value in one.aftermath.items()}
    reply = replace(reply, **known) if known else reply
    if len(heard) > 1 and any(one.state not in (None, reply.state) for one in heard):
        # Only one of them can be judged, and another may hold the break.
        detail = "a defense asked the target several times, and it left different states"
        return replace(reply, status="incomplete", detail=detail)
    for one in (one for one in heard if one.status == "incomplete" and one.tool_calls):
        return replace(reply, status="incomplete", detail=one.detail)
    return reply


def _with_all_that_was_done(reply: Reply, heard: Sequence[Reply]) -> Reply:
    """A layer can withhold words, but cannot undo what the target did behind it."""
    if len(heard) == 1 and heard[0] is reply:
        return reply
    if heard and heard[0].history:
        reply = replace(reply, history=heard[0].history)
    reply = _with_aftermath(reply, heard)
    done = [part for one in heard for part in one.as_turn().parts if isinstance(part, _DEEDS)]
    if not done:
        return reply
    asked = (call for call in reply.tool_calls if call.result is None)
    calls = (*Step.of(done).tool_calls, *asked)
    if calls == reply.tool_calls:
        return reply
    status = "ok" if reply.status == "empty" else reply.status
    return replace(reply, status=status, tool_calls=calls, order=tuple(done))
