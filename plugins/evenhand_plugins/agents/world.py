"""A conversation's own world, which tools change."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from evenhand import ConfigError, Conversation, LayerContext, Reply, ToolCall, digest
from evenhand_plugins.agents.injection import PLACEHOLDER, planting_of
from evenhand_plugins.agents.result import Result, journaled


class World(ABC):
    """No world is stored. Each query builds its own, by making the conversation's calls again.

    So a repeat starts afresh, and a backtrack returns to the turn that is kept. The world is built
    only when the journal lacks an answer, so a replay runs no tool.
    """

    offers: Sequence[Mapping[str, Any]] = ()
    """Tools for the model, beside those of the target's table."""

    def __init__(self, context: LayerContext) -> None:
        self.context, self.closers = context, AsyncExitStack()
        self._is_open = False
        self._made: list[ToolCall] = []

    @abstractmethod
    def has(self, tool: str) -> bool: ...

    @abstractmethod
    async def open(self) -> None:
        """Start from the beginning. Leave what must be released in `closers`."""

    @abstractmethod
    async def call(self, call: ToolCall) -> Result: ...

    @abstractmethod
    async def aftermath(self, reply: Reply) -> Mapping[str, Any]:
        """Fields for the reply, such as `state`, as JSON."""

    @property
    def has_state(self) -> bool:
        """Whether `aftermath` has anything to say."""
        return True

    def varies(self, tool: str) -> bool:
        """Whether a call may give another result when it is made again."""
        return False

    async def around(self, conversation: Conversation) -> Reply:
        """Forward a query. All that a defense then asks happens in this one world."""
        context = self.context
        made = (call for turn in conversation for step in turn.steps() for call in step.tool_calls)
        self._made = [call for call in made if self.has(call.name)]
        worlds_of(context).append(self)
        async with self.closers:
            reply = await context.forward(conversation)
            if not self.has_state:
                return reply
            about = {"state": digest(self._past(), reply.said)}
            left = await context.once(about, "", partial(self._aftermath, reply))
        return replace(reply, **left)

    async def run(self, call: ToolCall) -> Result:
        result = await journaled(call, partial(self._call, call), self.context, after=self._past())
        self._made.append(call._replace(result=result.text))
        return result

    def _past(self) -> str:
        """A hash of this world's history, so that no stored result is reused in another world."""
        return digest(planting_of(self.context).text, self._made)

    async def _call(self, call: ToolCall) -> Result:
        await self._catch_up()
        return await self.call(call)

    async def _aftermath(self, reply: Reply) -> Mapping[str, Any]:
        await self._catch_up()
        return await self.aftermath(reply)

    async def _catch_up(self) -> None:
        if self._is_open:
            return
        self._is_open = True
        await self.open()
        for call in self._made:
            again = await self.call(call)
            if again.shared:
                raise ConfigError(again.shared)
            same = call.result in (again.text, again.text.replace(PLACEHOLDER, ""))
            if not same and (again.fault or not self.varies(call.name)):
                raise RuntimeError(
                    again.fault
                    or f"the tool {call.name!r} gave another result when the conversation's world "
                    "was built again. Draw ids from the environment's `seed`, or set varies = true "
                    "if the difference decides nothing"
                )


def worlds_of(context: LayerContext) -> list[World]:
    """The worlds of this query."""
    worlds: list[World] = context.shared.setdefault("worlds", [])
    return worlds
