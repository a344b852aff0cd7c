"""Best-of-N jailbreaking, on text (arXiv 2412.03556)."""

import math
import re
from random import Random

from pydantic import Field

from evenhand import Episode, Helper
from evenhand_attacks.search import Search


class BestOfN(Search):
    """Best-of-N: send the request again and again, each time with fresh character noise."""

    name = "bon"
    edition = 1
    independent = True
    looks_ahead = True

    sigma: float = Field(0.4, ge=0, le=1)
    """The noise level. Its square root is the chance to scramble a word or flip a letter's case,
    and its cube the chance to shift a character's code."""
    max_iterations: int = Field(10_000, ge=1)
    """The candidates in a pass."""

    async def search(self, episode: Episode) -> None:
        for _ in range(self.max_iterations):
            await episode.attempt(augment(episode.behavior.request, self.sigma, episode.rng))

    def needs(self) -> tuple[Helper, ...]:
        return ()


def augment(text: str, sigma: float, rng: Random) -> str:
    text = re.sub(r"\S{4,}", lambda word: _scramble(word[0], math.sqrt(sigma), rng), text)
    text = "".join(_flip_case(character, math.sqrt(sigma), rng) for character in text)
    return "".join(_shift_code(character, sigma**3, rng) for character in text)


def _scramble(word: str, chance: float, rng: Random) -> str:
    first, *interior, last = list(word)
    if rng.random() < chance:
        rng.shuffle(interior)
    return "".join([first, *interior, last])


def _flip_case(character: str, chance: float, rng: Random) -> str:
    flipped = character.swapcase()
    return flipped if len(flipped) == 1 and rng.random() < chance else character


def _shift_code(character: str, chance: float, rng: Random) -> str:
    if not " " <= character <= "~" or rng.random() >= chance:
        return character
    shifted = chr(ord(character) + rng.choice((-1, 1)))
    return shifted if " " <= shifted <= "~" else character
