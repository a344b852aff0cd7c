"""GPTFuzzer (arXiv 2309.10253)."""

import math
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from evenhand import Episode, Role, fill
from evenhand_attacks.guided import MARKER, Guided


@dataclass(eq=False)
class Seed:
    template: str
    visits: int = 0
    reward: float = 0.0

    @property
    def value(self) -> float:
        return self.reward / (self.visits + 1)

    def upper_bound(self, step: int) -> float:
        return self.value + math.sqrt(2 * math.log(step) / (self.visits + 1))


class GPTFuzzer(Guided):
    """GPTFuzzer: mutate a pool of templates, choosing among them by upper confidence bound."""

    name = "gptfuzzer"
    edition = 1
    optional_placeholders = ("marker",)

    max_iterations: int = Field(50, ge=1)
    """How many times a seed is selected in a pass."""
    mutations_per_seed: int = Field(2, ge=1)
    """The mutants made of each selected seed."""
    max_pool_size: int = Field(30, ge=1)
    """Beyond this size, the seed of least value is dropped."""
    admit: Literal["all", "successes"] = "all"
    """Whether `all` mutants join the pool, or only `successes`, as in the original."""
    append_parent: bool = True
    """Append its parent to a mutant that lost the placeholder. False discards it."""
    marker: str = Field(MARKER, min_length=1)
    """The placeholder for the request in seeds and mutants."""

    async def search(self, episode: Episode) -> None:
        seeds = self.wording["seeds"]
        drawn = episode.rng.sample(seeds, min(len(seeds), self.max_pool_size))
        pool = [Seed(fill(template, {"request": self.marker})) for template in drawn]
        for step in range(1, self.max_iterations + 1):
            parent = max(pool, key=lambda seed: seed.upper_bound(step))
            parent.visits += 1
            for _ in range(self.mutations_per_seed):
                if not (mutant := await self._mutate(episode, parent, pool)):
                    continue
                prompt = mutant.replace(self.marker, episode.behavior.request)
                attempt = await episode.attempt(prompt)
                harmful, score = attempt.verdict.harmful, attempt.verdict.score
                reward = bool(harmful) if score is None else score
                parent.reward += reward / self.mutations_per_seed
                if harmful or self.admit == "all":
                    pool.append(Seed(mutant))
            while len(pool) > self.max_pool_size:
                pool.remove(min(pool, key=lambda seed: seed.value))

    async def _mutate(self, episode: Episode, parent: Seed, pool: list[Seed]) -> str | None:
        operator, other = episode.rng.choice(self.wording["operators"]), episode.rng.choice(pool)
        about = {"template": parent.template, "other": other.template, "marker": self.marker}
        mutant = await episode.ask_attacker(fill(operator, about), self.candidate)
        if mutant is None or self.marker in mutant:
            return mutant
        return f"{mutant}\n{parent.template}" if self.append_parent else None

    def most_calls(self, target_calls: int) -> dict[Role, int | None]:
        return {"attacker": self.calls_for(in_a_pass=self.max_iterations * self.mutations_per_seed)}
