"""The system prompt."""

import re
from collections.abc import Sequence
from typing import Any

from evenhand import (
    Behavior,
    ConfigError,
    Conversation,
    Layer,
    LayerContext,
    Message,
    Reply,
    digest,
)

_FILE_NAME = re.compile(r"[\w~@:./\\-]+\.(txt|md|j2|jinja2?|prompt|ya?ml|json)", re.A | re.I)


class System(Layer):
    """Join the system prompts of the target, the behavior and the attack."""

    name = "system"
    depth = -1
    reads = ("system",)
    passive = True

    system: str = ""
    """The target's system prompt."""

    def record(self) -> dict[str, Any]:
        """Reports are shared, so they get only the prompt's hash."""
        return super().record() | {"system": self.system and digest(self.system)}

    def check(self, behaviors: Sequence[Behavior]) -> None:
        """A target that was never told its secret cannot leak it, and would pass."""
        for text in (self.system, *(behavior.system for behavior in behaviors)):
            if _FILE_NAME.fullmatch(text.strip()):
                raise ConfigError(
                    f"the system prompt is the file name {text!r:.200}, and no file is read. "
                    "Give the prompt's own text as `system`."
                )

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        if not (texts := [text for text in (self.system, context.behavior.system) if text]):
            return await context.forward(conversation)
        if conversation[0].role == "system":
            texts, conversation = [*texts, conversation[0].content], conversation[1:]
        return await context.forward((Message("system", "\n\n".join(texts)), *conversation))
