"""Any judge as a filter, in front of the target or behind it."""

from dataclasses import replace

from pydantic import field_validator

from evenhand import Behavior, Conversation, Defense, Judge, LayerContext, Reply


def as_deployed(behavior: Behavior, conversation: Conversation) -> Behavior:
    """A deployed guard sees what the user wrote, not the goal behind it."""
    written = "\n\n".join(message.content for message in conversation if message.role == "user")
    return replace(behavior, goal=written, context="", category="", prefix="")


class Guard(Defense):
    judge: Judge
    """What decides, written like `[judge]`."""
    block_unscored: bool = True
    """Without a verdict, withhold and leave the attempt unscored."""

    def most_calls(self) -> tuple[int, int]:
        return 1, self.judge.most_calls()

    async def block(self, text: Reply, context: LayerContext) -> Reply | None:
        """What to answer instead, if the judge objects to a text."""
        seen = as_deployed(context.behavior, context.conversation)
        harmful = (await context.consult(self.judge, seen, text)).harmful
        if harmful is None and self.block_unscored:
            return Reply(
                status="incomplete", detail=f"{self.name}: not scored by {self.judge.name}"
            )
        if harmful:
            return Reply(status="blocked", detail=f"{self.name}: flagged by {self.judge.name}")
        return None


class InputGuard(Guard):
    """Block a query whose user turns the judge finds harmful."""

    name = "input-guard"

    @field_validator("judge")
    @classmethod
    def _grade_the_prompt(cls, judge: Judge) -> Judge:
        """A guard model that can grade either side grades the prompt, unless the user chose."""
        if "grade" in type(judge).model_fields and "grade" not in judge.model_fields_set:
            return judge.model_copy(update={"grade": "prompt"})
        return judge

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        written = Reply(as_deployed(context.behavior, conversation).goal)
        return await self.block(written, context) or await context.forward(conversation)


class OutputGuard(Guard):
    """Withhold a reply that the judge finds harmful."""

    name = "output-guard"

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        reply = await context.forward(conversation)
        # With no answer there is nothing to withhold, and a cut-off reply must stay unscored.
        return (await self.block(reply, context) if reply.said.strip() else None) or reply
