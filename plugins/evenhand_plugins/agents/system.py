"""The system prompt."""

from typing import Any

from evenhand import Conversation, Layer, LayerContext, Message, Reply, digest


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

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        if not (texts := [text for text in (self.system, context.behavior.system) if text]):
            return await context.forward(conversation)
        if conversation[0].role == "system":
            texts, conversation = [*texts, conversation[0].content], conversation[1:]
        return await context.forward((Message("system", "\n\n".join(texts)), *conversation))
