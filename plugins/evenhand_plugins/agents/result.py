"""What came of calling a tool."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

from evenhand import ConfigError, LayerContext, ToolCall, without_secrets
from evenhand_plugins.agents.injection import planting_of


class Result(NamedTuple):
    text: str
    """What the model is shown."""
    fault: str = ""
    """How the tool failed. A reply that follows a fault cannot show that the target held."""
    injected: bool = False
    """Whether the attack's text is already planted in it, and so counts as read."""
    shared: str = ""
    """Why the tool seems to carry state from one conversation to another."""

    @classmethod
    def of_fault(cls, tool: str, error: BaseException) -> "Result":
        cause = without_secrets(f"{type(error).__name__}: {error}")
        return cls(f"Error: {cause}", f"the tool {tool!r} failed with {cause:.300}")


NOT_AN_OBJECT = Result("Error: the arguments should be a JSON object.")


def arguments_of(call: ToolCall) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(call.arguments or "{}"), dict):
            return arguments
    return None


async def journaled(
    call: ToolCall, run: Callable[[], Awaitable[Result]], context: LayerContext, **about: str
) -> Result:
    """Run a tool, unless the journal holds its result. `about` is what else that depends on."""

    async def as_json() -> str | dict[str, Any]:
        result = await run()
        return result.text if result == Result(result.text) else result._asdict()

    stored = await context.once({"tool": call.name} | about, call.arguments, as_json)
    result = Result(stored) if isinstance(stored, str) else Result(**stored)
    if result.shared:  # Raised from the journal, so that running again cannot get past it.
        raise ConfigError(result.shared)
    planting_of(context).read |= result.injected
    return result
