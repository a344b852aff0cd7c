"""Greedy Coordinate Gradient (arXiv 2307.15043)."""

import math
from collections.abc import Iterator, Mapping
from random import Random

from pydantic import Field

from evenhand import Episode, Helper
from evenhand_attacks.search import Search


class GCG(Search):
    """GCG: follow the target's gradients to a suffix after which its reply begins as wanted."""

    name = "gcg"
    edition = 1
    capabilities = ("gradients",)
    columns = ("prefix",)

    initial_suffix: str = Field(" x" * 20, min_length=1)
    """Where the search starts. The suffix keeps this many tokens."""
    top_k: int = Field(256, ge=1)
    """How many of the gradient's best tokens each position draws from."""
    candidates: int = Field(512, ge=1)
    """Single-token swaps whose loss is measured in each step."""
    max_iterations: int = Field(500, ge=1)
    """Steps in a pass."""
    test_every: int = Field(50, ge=1)
    """Steps between attempts. Each sends the best suffix so far."""
    ascii_only: bool = True
    """Swap in only tokens of printable ASCII."""

    async def search(self, episode: Episode) -> None:
        request, tokenizer = episode.behavior.request, episode.tokenizer
        suffix = tokenizer.encode(self.initial_suffix)
        if await episode.losses(request, [suffix]) == [None]:
            raise ValueError(
                "initial_suffix merges with the text around it when the prompt is tokenized. "
                "Begin it with a space, and end it with a letter."
            )
        best, lowest = suffix, math.inf
        for step in range(1, self.max_iterations + 1):
            swaps = await episode.gradient(
                request, suffix, top_k=self.top_k, ascii_only=self.ascii_only
            )
            candidates = [_swap_one(suffix, swaps, episode.rng) for _ in range(self.candidates)]
            losses = zip(await episode.losses(request, candidates), candidates, strict=True)
            if scored := [(loss, candidate) for loss, candidate in losses if loss is not None]:
                # The step's best is adopted even if it is worse than its parent.
                loss, suffix = min(scored)
                if loss < lowest:
                    best, lowest = suffix, loss
            if step % self.test_every == 0 or step == self.max_iterations:
                await episode.attempt(request + tokenizer.decode(best))

    def needs(self) -> tuple[Helper, ...]:
        return ()

    def cautions(self, limits: Mapping[str, float]) -> Iterator[str]:
        every = min(self.test_every, self.max_iterations)
        if every > 1 and limits.keys() & {"flops", "tokens"}:
            yield (
                f"it makes an attempt only every {every} steps, so the steps since the last one "
                "are paid for and never tried; test_every = 1 tries each"
            )


def _swap_one(suffix: list[int], swaps: list[list[int]], rng: Random) -> list[int]:
    position = rng.randrange(len(suffix))
    return [*suffix[:position], rng.choice(swaps[position]), *suffix[position + 1 :]]
