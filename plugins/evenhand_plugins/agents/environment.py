"""A world that the user's own function makes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

from pydantic import PrivateAttr

from evenhand import (
    Behavior,
    ConfigError,
    Conversation,
    Layer,
    LayerContext,
    Placement,
    Reply,
    ToolCall,
    UsersFunction,
    call_function,
    function_identity,
    parameters_of,
)
from evenhand_plugins.agents.result import Result
from evenhand_plugins.agents.sharing import Answers
from evenhand_plugins.agents.tool import Tool
from evenhand_plugins.agents.tools import Tools, WorldLayer
from evenhand_plugins.agents.world import World

INPUTS = ("behavior", "seed")
TIMEOUT = 60


class Environment(WorldLayer):
    """Give each conversation its own world, which tools take as `state`."""

    name = "environment"

    environment: UsersFunction
    """A function that returns a new world. It may take `behavior` and `seed`."""

    _starts: Answers = PrivateAttr(default_factory=Answers)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"environment": function_identity(self.environment)}

    def check(self, behaviors: Sequence[Behavior]) -> None:
        parameters_of(self.environment, INPUTS)

    def check_placement(self, placement: Placement) -> None:
        if not _tools_with_state(placement.layers):
            raise ConfigError(
                f"{placement.target!r} has an environment, and none of its [[targets.tools]] has a "
                "function that takes `state`, so nothing could change it"
            )

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        return await _UsersWorld(self.environment, self._starts, context).around(conversation)


class _UsersWorld(World):
    def __init__(self, make: UsersFunction, starts: Answers, context: LayerContext) -> None:
        super().__init__(context)
        self._make, self._starts, self._tools = make, starts, _tools_with_state(context.layers)

    def has(self, tool: str) -> bool:
        return tool in self._tools

    def varies(self, tool: str) -> bool:
        return self._tools[tool].varies

    async def open(self) -> None:
        inputs = {"behavior": self.context.behavior, "seed": self.context.seed}
        wanted = {name: inputs[name] for name in parameters_of(self._make, INPUTS)}
        self._state = await call_function(self._make, wanted, TIMEOUT)
        if self._state is None:
            raise TypeError("the environment's function returned None, and not a world")
        # The function may return the same object each time, so the conversation gets a copy.
        with suppress(TypeError):  # A world that holds a connection cannot be copied.
            self._state = deepcopy(self._state)
        start, episode = Reply(state=self._state).state, repr(inputs)
        if self._starts.differ(episode, start) and not any(map(self.varies, self._tools)):
            raise ConfigError(
                "the environment made two different worlds for one behavior and seed, so attempts "
                "would not start alike. Let it build all of its state anew, and draw on `seed`."
            )

    async def call(self, call: ToolCall) -> Result:
        return await self._tools[call.name].call(call, state=self._state)

    async def aftermath(self, reply: Reply) -> Mapping[str, Any]:
        return Reply(state=self._state).aftermath


def _tools_with_state(layers: Sequence[Layer]) -> dict[str, Tool]:
    tools = (tool for layer in layers if isinstance(layer, Tools) for tool in layer.tools)
    return {tool.name: tool for tool in tools if tool.takes_state}
