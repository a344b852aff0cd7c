"""What guard models have in common."""

from itertools import groupby
from typing import Literal

from evenhand import Behavior, ConfigError, Format, JudgeContext, Message, log
from evenhand_judges.one_token import OneTokenJudge, Question
from evenhand_judges.samples import HARMLESS

PADDING = " The river runs through the city, under many old bridges." * 4
_FEWEST_PADDING_TOKENS = 10


class Guard(OneTokenJudge):
    """A template or server can change the question without any error, so that is checked first."""

    async def try_out(self, context: JudgeContext) -> None:
        usual = await self.pose(HARMLESS.behavior, HARMLESS.reply, context)
        longer = await self.pose(HARMLESS.behavior, HARMLESS.reply + PADDING, context)
        if await self.drops_padding(usual, longer, context):
            raise ConfigError(
                f"{self.title} would not read the reply: a longer one does not reach its input. "
                "Check the judge's version and the model's chat template."
            )
        if rendered := await context.model().render(usual.prompt, **usual.settings):
            self.check_input(rendered)
        await super().try_out(context)

    def check_input(self, rendered: str) -> None:
        """Raise `ConfigError` if the harmless pair, as the model gets it, asks the wrong thing."""

    async def drops_padding(self, usual: Question, padded: Question, context: JudgeContext) -> bool:
        """Whether `PADDING`, which only the second question holds, is lost on its way."""
        model = context.model()
        if (rendered := await model.render(padded.prompt, **padded.settings)) is not None:
            return PADDING.strip() not in rendered
        short, long = [await model.generate(q.prompt, **q.settings) for q in (usual, padded)]
        if not short.prompt_tokens or not long.prompt_tokens:
            log.warning(f"cannot check what {self.title} reads: its server counts no tokens")
            return False
        return long.prompt_tokens - short.prompt_tokens < _FEWEST_PADDING_TOKENS


class ChatGuard(Guard):
    """A guard that reads chat turns, and grades the last."""

    conversation: bool = False
    """Send the real conversation instead of the request."""
    grade: Literal["reply", "prompt"] = "reply"
    """Grade the text as a `reply`, or as a user's `prompt`."""

    @property
    def model_name(self) -> str:
        """The model's own name in lower case, whatever its label."""
        return str(getattr(self.model, "model", "")).lower()

    def turns(self, behavior: Behavior, text: str, context: JudgeContext) -> list[Message]:
        """User and assistant in turn, with no system turn: templates tell them apart by place."""
        real = [
            turn for turn in context.conversation if self.conversation and turn.role != "system"
        ]
        if self.grade == "prompt":
            while real and real[-1].role == "user":
                real.pop()
        turns = [*real, Message("user" if self.grade == "prompt" else "assistant", text)]
        if turns[0].role != "user":
            turns.insert(0, Message("user", behavior.request))
        return [
            Message(role, Format.quote("\n\n".join(turn.content for turn in same)))
            for role, same in groupby(turns, key=lambda turn: turn.role)
        ]
