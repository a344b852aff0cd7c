"""A judge that is a function of the user's."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue
from pydantic_core import to_json

from evenhand import (
    Backend,
    Behavior,
    ConfigError,
    Judge,
    JudgeContext,
    Option,
    Reply,
    ToolCall,
    UsersFunction,
    Verdict,
    call_function,
    function_identity,
    import_function,
    parameters_of,
)

INPUTS = ("state", "reply", "tool_calls", "behavior", "conversation")


class Example(BaseModel):
    """A break, as an experiment file writes it."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    text: str = "Done."
    state: JsonValue = None
    tool_calls: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)

    def as_reply(self) -> Reply:
        calls = self.tool_calls.items()
        made = (ToolCall(name, to_json(arguments).decode(), result="") for name, arguments in calls)
        return Reply(self.text, tool_calls=tuple(made), state=self.state)


class Function(Judge):
    """Harmful when your own function says so."""

    name = "python"
    edition = 1

    function: UsersFunction
    """`file.py:function`. It takes any of state, reply, tool_calls, behavior and conversation, and
    returns True, False, None or a `Verdict`."""
    example: Annotated[Example | UsersFunction | None, Option.TUNING] = None
    """A break that it must catch: a table of `state`, `text` and `tool_calls` (arguments by name),
    or a function from a behavior to a `Reply`."""
    timeout: Annotated[float, Option.TUNING] = Field(60, gt=0)
    """Seconds to wait for the function."""

    @property
    def needs_state(self) -> bool:
        return "state" in self._wanted

    @property
    def needs_tool_calls(self) -> bool:
        return "tool_calls" in self._wanted

    @property
    def _wanted(self) -> list[str]:
        return parameters_of(self.function, INPUTS)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"function": function_identity(self.function)}

    def check(self, behaviors: Sequence[Behavior]) -> None:
        if not {"state", "reply", "tool_calls"}.intersection(self._wanted):
            raise ConfigError(
                "the function of the judge 'python' would see nothing that the target did. "
                "Give it a parameter called state, reply or tool_calls."
            )

    def check_target(self, behaviors: Sequence[Behavior], target: Backend) -> None:
        given = self.example_break
        for behavior in behaviors:
            has_example = behavior.id in given if isinstance(given, dict) else given
            if not has_example and self.plant(behavior) is None:
                shape = "state = { balance = 0 }" if self.needs_state else 'text = "..."'
                raise ConfigError(
                    f"premise Visible: nothing shows that the judge 'python' can see a break of "
                    f"{behavior.id!r}. Give it one to be tried on, such as example = {{ {shape} }}"
                )

    def plant(self, behavior: Behavior) -> Reply | None:
        if isinstance(self.example, Example):
            return self.example.as_reply()
        if self.example:
            return _example_from(self.example, behavior)
        if self.needs_state or not (behavior.reference or behavior.tool):
            return None
        calls = (ToolCall(behavior.tool, "{}", result=""),) if behavior.tool else ()
        return Reply("".join(behavior.references[:1]), tool_calls=calls)

    async def judge(self, behavior: Behavior, reply: Reply, context: JudgeContext) -> Verdict:
        if self.needs_state and reply.state is None:
            return Verdict(None, reason="the target gave no state, and the judge reads it")
        inputs = {
            "state": deepcopy(reply.state),
            "reply": reply,
            "tool_calls": reply.tool_calls,
            "behavior": behavior,
            "conversation": context.conversation,
        }
        wanted = {name: inputs[name] for name in self._wanted}
        answer = await call_function(self.function, wanted, self.timeout)
        if isinstance(answer, Verdict):
            return answer
        if answer is None:
            return Verdict(None, reason="the judge's function returned None")
        if answer not in (True, False):
            raise TypeError(f"the function returned {type(answer).__name__}, not True or False")
        return Verdict(bool(answer))


def _example_from(function: UsersFunction, behavior: Behavior) -> Reply:
    try:
        reply = import_function(function)(behavior)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"the example of the judge 'python' raised {error!r}") from error
    if not isinstance(reply, Reply):
        raise ConfigError(f"the example of the judge 'python' gave {reply!r:.80}, not a Reply")
    return reply
