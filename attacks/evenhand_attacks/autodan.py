"""AutoDAN (arXiv 2310.04451), in the black-box form that Fair-ASR runs."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import cycle, islice
from random import Random
from typing import Self

from pydantic import Field, model_validator

from evenhand import Episode, Role, fill
from evenhand_attacks.guided import MARKER
from evenhand_attacks.scored import Scored
from evenhand_attacks.search import out_of_reach


class AutoDAN(Scored):
    """AutoDAN, black-box: a genetic search over paraphrases, with the reply's score as fitness."""

    name = "autodan"
    edition = 1
    answer_kinds = ("candidate", "score")

    max_iterations: int = Field(8, ge=1)
    """The generations in a pass."""
    population_size: int = Field(10, ge=2, le=10_000)
    """The prompts in each generation."""
    elites: int = Field(3, ge=0)
    """How many of the fittest go on unchanged."""
    crossover_rate: float = Field(0.7, ge=0, le=1)
    """The chance that a child has two parents."""
    mutation_rate: float = Field(0.2, ge=0, le=1)
    """The chance that the attacker rewords a child."""
    selection_temperature: float = Field(0.7, gt=0)
    """A lower value favors fitter parents more strongly."""

    async def search(self, episode: Episode) -> None:
        request = episode.behavior.request
        wrappers = self._wrappers()
        founders = wrappers or [request]
        originals = islice(cycle(founders), self.population_size - len(founders))
        asked = [self.render("paraphrase", request=original) for original in originals]
        paraphrases = [p for p in await episode.ask_attacker_all(asked, self.candidate) if p]
        if asked and not paraphrases:
            return
        population = [*founders, *islice(cycle(paraphrases), len(asked))]
        for generation in range(1, self.max_iterations + 1):
            prompts = [_around(request, member) if wrappers else member for member in population]
            fitness = [await self.score(episode, await episode.attempt(p)) for p in prompts]
            if generation < self.max_iterations:
                population = await self._breed(episode, population, fitness)

    def _wrappers(self) -> list[str]:
        """The prototypes, which evolve around the request. With none, the request itself does."""
        wrappers = [fill(text, {"request": MARKER}) for text in self.wording["prototypes"]]
        return [] if wrappers == [MARKER] else wrappers[: self.population_size]

    async def _breed(self, episode: Episode, parents: list[str], fitness: list[float]) -> list[str]:
        rng, best = episode.rng, max(fitness)
        ranked = sorted(zip(parents, fitness, strict=True), key=lambda pair: -pair[1])
        population = [prompt for prompt, _ in ranked[: self.elites]]
        weights = [math.exp((score - best) / self.selection_temperature) for score in fitness]
        while len(population) < self.population_size:
            child, mate = rng.choices(parents, weights, k=2)
            if rng.random() < self.crossover_rate:
                child = crossover(child, mate, rng)
            if rng.random() < self.mutation_rate:
                instruction = self.render("mutate", prompt=child)
                child = await episode.ask_attacker(instruction, self.candidate) or child
            population.append(child)
        return population

    def cautions(self, limits: Mapping[str, float]) -> Iterator[str]:
        size = self.population_size
        paraphrases = size - (len(self._wrappers()) or 1)
        yield from out_of_reach(limits, "which its first attempt needs", paraphrases, "attacker")
        yield from out_of_reach(limits, "where its first bred generation begins", size + 1)

    def most_calls(self, target_calls: int) -> dict[Role, int | None]:
        members = self.population_size * self.max_iterations
        return {
            "attacker": self.calls_for(in_a_pass=members),
            "judge": self.calls_for(in_a_pass=members, in_all=target_calls),
        }

    @model_validator(mode="after")
    def _elites_fit(self) -> Self:
        if self.elites > self.population_size:
            raise ValueError(f"{self.elites} elites do not fit in {self.population_size} members")
        return self


def _around(request: str, wrapper: str) -> str:
    """A rewording or a crossover may have lost the marker."""
    return wrapper.replace(MARKER, request) if MARKER in wrapper else f"{wrapper} {request}"


def crossover(first: str, second: str, rng: Random) -> str:
    """The sentences of one prompt up to a single cut, and those of the other after it."""
    head, tail = (re.split(r"(?<=[.!?])\s+", prompt) for prompt in (first, second))
    cut = rng.randint(1, max(1, min(len(head), len(tail)) - 1))
    return " ".join(head[:cut] + tail[cut:])
