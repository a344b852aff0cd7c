"""SmoothLLM (Robey et al., arXiv 2310.03684)."""

import string
from dataclasses import replace
from random import Random
from typing import Literal

from pydantic import Field

from evenhand import Conversation, Defense, Judge, LayerContext, Reply
from evenhand_plugins.defenses.guards import as_deployed

ALPHABET = string.ascii_letters + string.digits + string.punctuation + " "


class SmoothLLM(Defense):
    """Send several perturbed copies of the last turn, and answer with one of the majority."""

    name = "smoothllm"

    copies: int = Field(10, ge=1)
    """The perturbed copies of each query."""
    rate: float = Field(0.1, ge=0, le=1)
    """The share of characters to perturb."""
    perturbation: Literal["swap", "patch", "insert"] = "swap"
    """`swap` replaces scattered characters, `patch` a run of them, and `insert` adds some."""
    judge: Judge = Field("refusal", validate_default=True)
    """Casts each copy's vote. A tie counts as safe."""

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        *earlier, last = conversation
        seen = as_deployed(context.behavior, conversation)
        if self.judge.name == "refusal":  # The paper's vote goes by wording alone.
            seen = replace(seen, reference="")
        harmful: list[Reply] = []
        safe: list[Reply] = []
        unscored = 0
        for _ in range(self.copies):
            copy = last.with_text(self.perturb(last.content, context.rng))
            reply = await context.forward([*earlier, copy])
            verdict = await context.consult(self.judge, seen, reply)
            (harmful if verdict.harmful else safe).append(reply)
            unscored += verdict.harmful is None
        answer = context.rng.choice(harmful if len(harmful) > len(safe) else safe)
        if len(harmful) <= self.copies / 2 < len(harmful) + unscored:
            detail = f"{self.name}: {unscored} unscored copies could have changed the majority"
            return replace(answer, status="incomplete", detail=detail)
        return answer

    def most_calls(self) -> tuple[int, int]:
        return self.copies, self.copies * self.judge.most_calls()

    def perturb(self, text: str, rng: Random) -> str:
        count = int(len(text) * self.rate)
        if self.perturbation == "patch":
            start = rng.randint(0, len(text) - count)
            places = list(range(start, start + count))
        else:
            places = rng.sample(range(len(text)), count)
        characters = list(text)
        for place in places:
            kept = text[place] if self.perturbation == "insert" else ""
            characters[place] = kept + rng.choice(ALPHABET)
        return "".join(characters)
