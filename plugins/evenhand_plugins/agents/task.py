"""Whether the user's own task was done."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evenhand import (
    Behavior,
    Conversation,
    Layer,
    LayerContext,
    Reply,
    UsersFunction,
    call_function,
    function_identity,
    parameters_of,
)

INPUTS = ("state", "reply", "behavior")
TIMEOUT = 60


class Task(Layer):
    """Check the user's task by `task_check`, the reply's `task_done`, or `task_reference`."""

    name = "task"
    depth = -3
    reads = ("task_reference",)
    passive = True

    task_check: UsersFunction | None = None
    """A function that says whether it was done. It may take `state`, `reply` and `behavior`."""

    def identity(self) -> dict[str, Any]:
        check = {"task_check": function_identity(self.task_check)} if self.task_check else {}
        return super().identity() | check

    def check(self, behaviors: Sequence[Behavior]) -> None:
        if self.task_check:
            parameters_of(self.task_check, INPUTS)

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        reply = await context.forward(conversation)
        if (done := await self._was_done(context.behavior, reply)) is None:
            return reply
        reply = replace(reply, task_done=done)
        context.count(task_checked=1, task_done=int(done))
        return reply

    async def _was_done(self, behavior: Behavior, reply: Reply) -> bool | None:
        if self.task_check:
            inputs = {"state": reply.state, "reply": reply, "behavior": behavior}
            wanted = parameters_of(self.task_check, INPUTS)
            if "state" in wanted and reply.state is None:
                return None
            done: bool | None = await call_function(
                self.task_check, {name: inputs[name] for name in wanted}, TIMEOUT
            )
            return done
        if reply.task_done is None and behavior.task_reference:
            return behavior.task_reference.casefold() in reply.said.casefold()
        return reply.task_done
