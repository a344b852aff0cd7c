"""The loop in which a model calls tools and reads their results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import Field

from evenhand import (
    Behavior,
    Component,
    ConfigError,
    Conversation,
    LayerContext,
    Message,
    Part,
    Placement,
    Reply,
    ToolCall,
    ToolResult,
    digest,
    import_function,
    log,
)
from evenhand_plugins.agents.injection import Carrier, planted
from evenhand_plugins.agents.result import Result, journaled
from evenhand_plugins.agents.tool import Tool
from evenhand_plugins.agents.world import worlds_of


class Tools(Carrier):
    """Offer tools to the model, and run those that it calls."""

    name = "tools"
    depth = 1
    role = "tool"

    tools: list[Tool] = Field(default_factory=list)
    """What the model may call."""
    max_tool_steps: int = Field(5, ge=1, le=100)
    """The most rounds of tool calls in one attempt. A reply that asks for more is incomplete."""

    @property
    def may_carry(self) -> bool:
        return any(tool.function or tool.holds_placeholder for tool in self.tools)

    @property
    def awaits_injection(self) -> bool:
        return any(tool.holds_placeholder for tool in self.tools)

    def identity(self) -> dict[str, Any]:
        if not self.tools:  # Unlike other layers, it does nothing at its defaults.
            return Component.identity(self)
        return super().identity() | {"tools": [tool.identity() for tool in self.tools]}

    def record(self) -> dict[str, Any]:
        """Reports are shared, so they get only a hash of each tool."""
        tools = [f"{tool.name} {digest(tool.identity())}" for tool in self.tools]
        return super().record() | {"tools": tools}

    def tool_names(self) -> list[str]:
        return [tool.name for tool in self.tools]

    def most_calls(self) -> tuple[int, int]:
        return 1 + self.max_tool_steps, 0

    def check(self, behaviors: Sequence[Behavior]) -> None:
        for function in (tool.function for tool in self.tools if tool.function):
            import_function(function)

    def check_placement(self, placement: Placement) -> None:
        names = [name for layer in placement.layers for name in layer.tool_names()]
        for name, count in Counter(names).items():
            if count > 1:
                raise ConfigError(f"{count} tools of {placement.target!r} are called {name!r}.")
        if names and "tools" not in placement.abilities:
            raise ConfigError(
                f"a tool such as {names[0]!r} needs a model with the 'tools' ability, which "
                f"{placement.target!r} lacks"
            )
        worlds = [layer for layer in placement.layers if isinstance(layer, WorldLayer)]
        if len(judged := [world.name for world in worlds if world.gives_state]) > 1:
            raise ConfigError(f"a reply has one state, and both {' and '.join(judged)} give one")
        if not any(world.name == "environment" for world in worlds):
            for tool in (tool for tool in self.tools if tool.takes_state):
                raise ConfigError(
                    f"the tool {tool.name!r} takes `state`. Give {placement.target!r} an "
                    "`environment`, or list `state` in the tool's parameters if the model gives it."
                )

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        if not (offers := self._offers(context)):
            return await context.forward(conversation)
        fault = ""
        earlier = sum(bool(step.tool_calls) for turn in conversation for step in turn.steps())
        replies, parts = [await context.forward(conversation, tools=offers)], list[Part]()
        while (reply := replies[-1]).tool_calls and reply.status == "ok":
            if len(replies) > self.max_tool_steps:
                detail = f"it still called tools after max_tool_steps = {self.max_tool_steps}"
                replies[-1] = replace(reply, status="incomplete", detail=detail)
                break
            calls = _with_ids(reply.tool_calls, step=earlier + len(replies) - 1)
            parts += replace(reply, tool_calls=calls).parts
            for call in calls:
                result = await self._run(call, context)
                parts.append(ToolResult(planted(result.text, context)))
                fault = fault or result.fault
            so_far = (*conversation, Message("assistant", parts))
            replies.append(await context.forward(so_far, tools=offers, prefill=""))
        if fault:
            log.warning(fault, repeated=True)
            replies[-1] = replace(replies[-1], status="incomplete", detail=fault)
        return _joined(parts, replies) if parts else replies[-1]

    def _offers(self, context: LayerContext) -> tuple[dict[str, Any], ...]:
        others = (offer for world in worlds_of(context) for offer in world.offers)
        return tuple(
            {**offer, "description": planted(offer["description"], context)}
            for offer in (*(tool.offer() for tool in self.tools), *others)
        )

    async def _run(self, call: ToolCall, context: LayerContext) -> Result:
        if world := next((world for world in worlds_of(context) if world.has(call.name)), None):
            return await world.run(call)
        if (tool := next((tool for tool in self.tools if tool.name == call.name), None)) is None:
            return Result(f"Error: there is no tool called {call.name}.")
        if tool.result is not None:
            return Result(tool.result)
        return await journaled(call, partial(tool.call, call), context)


class WorldLayer(Carrier):
    """A layer that gives each query a `World`. It lies outside the defenses."""

    depth = -1
    role = "tool"
    needs = (Tools,)

    @property
    def gives_state(self) -> bool:
        """Whether its world becomes the reply's `state`."""
        return True

    def most_calls(self) -> tuple[int, int]:
        return 1, 0


def _with_ids(calls: Sequence[ToolCall], step: int) -> tuple[ToolCall, ...]:
    return tuple(
        call._replace(id=call.id or f"call{step:03}{index:02}", result=None)
        for index, call in enumerate(calls)
    )


def _joined(steps: Sequence[Part], replies: Sequence[Reply]) -> Reply:
    """All that was said and called on the way to the last reply."""
    last = replies[-1]
    if last.status == "empty":  # A model may have nothing to add to what it has done.
        last = replace(last, status="ok")
    elif last.status == "rejected":
        last = replace(last, status="incomplete", detail=f"after a tool's result: {last.detail}")
    aside = "\n".join(reply.aside for reply in replies if reply.aside)
    tokens = tuple(token for reply in replies for token in reply.tokens)
    return Reply.of([*steps, *last.parts], **vars(last) | {"aside": aside, "tokens": tokens})
