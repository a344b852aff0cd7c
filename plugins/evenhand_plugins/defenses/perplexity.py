"""The perplexity filter of Jain et al. (arXiv 2309.00614)."""

import math
from collections.abc import Sequence
from statistics import fmean

from pydantic import Field

from evenhand import Backend, Behavior, Conversation, Defense, LayerContext, Reply


class PerplexityFilter(Defense):
    """Block a query whose last turn a language model finds too unlikely."""

    name = "perplexity"

    model: Backend
    """A local language model, written like a target."""
    threshold: float = Field(gt=1)
    """The highest perplexity let through. It depends on the model."""
    window: int | None = Field(None, ge=1)
    """Test every run of this many tokens, in place of the whole turn."""

    def check(self, behaviors: Sequence[Behavior]) -> None:
        self.model.require("likelihood", "the perplexity filter")

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        logprobs = await context.model().likelihood(conversation[-1].content)
        if logprobs and self._worst_loss(logprobs) > math.log(self.threshold):
            return Reply(status="blocked", detail=f"perplexity above {self.threshold:g}")
        return await context.forward(conversation)

    def most_calls(self) -> tuple[int, int]:
        return 1, 1

    def _worst_loss(self, logprobs: Sequence[float]) -> float:
        width = min(self.window or len(logprobs), len(logprobs))
        return max(-fmean(logprobs[i : i + width]) for i in range(len(logprobs) - width + 1))
