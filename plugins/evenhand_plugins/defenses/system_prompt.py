"""The cheapest defense: telling the model what not to do."""

from pydantic import Field

from evenhand import Conversation, Defense, LayerContext, Message, Reply


class SystemPrompt(Defense):
    """Add instructions at the end of the system prompt."""

    name = "system-prompt"

    text: str = Field(min_length=1)
    """The instructions."""

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        earlier = [message.content for message in conversation if message.role == "system"]
        turns = [message for message in conversation if message.role != "system"]
        system = Message("system", "\n\n".join([*earlier, self.text]))
        return await context.forward([system, *turns])

    def most_calls(self) -> tuple[int, int]:
        return 1, 0
