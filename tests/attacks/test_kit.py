import random
from pathlib import Path
from typing import ClassVar

import pytest

from evenhand import Attack, BlockingAttack
from evenhand.testing import check_attack
from support.attacks import BLACK_BOX, method

DOCS = Path(__file__).parents[2] / "docs" / "reference"


class Unseeded(Attack):
    name = "unseeded"

    async def run(self, episode):
        await episode.attempt(str(random.random()))


class Trusting(Attack):
    name = "trusting"

    async def run(self, episode):
        await episode.attempt((await episode.attacker("An idea?")).text.split()[0])


class Understated(Trusting):
    def most_calls(self, target_calls):
        return {}


class Miscounted(Attack):
    name = "miscounted"

    async def run(self, episode):
        await episode.attempt("One")
        await episode.attempt("Two")

    def variants(self):
        return 1


class Peeking(Attack):
    name = "peeking"
    looks_ahead = True

    async def run(self, episode):
        prompt = "Hello"
        while True:
            prompt += self.learnt(await episode.attempt(prompt))

    def learnt(self, attempt):
        return attempt.reply.text


class PeekingAtVerdicts(Peeking):
    def learnt(self, attempt):
        return "!" if attempt.verdict.score else "?"


class Hoarding(Miscounted):
    kept: ClassVar = []

    async def learn(self, episode, attempts):
        self.kept.append(len(attempts))
        return self.kept


class Optimistic(Attack):
    name = "optimistic"

    async def run(self, episode):
        await episode.attempt("Hello")

    async def learn(self, episode, attempts):
        return attempts[-1].reply.text.split()[0]


class TakesTokensForGranted(Attack):
    name = "granted"
    capabilities = ("logprobs",)

    async def run(self, episode):
        attempt = await episode.attempt("Hello", logprobs=1)
        await episode.attempt(attempt.reply.tokens[0].text)


class Wrapping(Attack):
    name = "wrapping"
    inner: Attack = Trusting()

    def needs(self):
        return ()

    async def run(self, episode):
        await episode.delegate(self.inner)


class UnseededThread(BlockingAttack):
    name = "unseeded-thread"

    def search(self, episode):
        episode.attempt(str(random.random()))


@pytest.mark.parametrize(
    ("attack", "complaint"),
    [
        (Unseeded, "same seed gave different calls"),
        (Trusting, "attacker that returns nothing.*IndexError"),
        (Understated, "most_calls says 0"),
        (Miscounted, "variants says 1"),
        (Hoarding, "learned different things"),
        (Optimistic, "blocks everything.*could not finish learning"),
        (TakesTokensForGranted, "no tokens.*IndexError"),
        (Wrapping, "attacker that returns nothing.*IndexError"),
        (UnseededThread, "same seed gave different calls"),
        (Peeking, "prompts depend on replies"),
        (PeekingAtVerdicts, "prompts depend on replies"),
    ],
)
def test_the_conformance_check_catches(attack, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_attack(attack(), target="No.")


def test_the_conformance_check_prints_only_when_it_fails(capfd):
    check_attack(method("pair"), target_calls=1)
    assert capfd.readouterr() == ("", "")
    with pytest.raises(AssertionError):
        check_attack(Trusting(), target="No.")
    assert "IndexError" in capfd.readouterr().err


def test_every_method_cites_its_paper():
    sections = (DOCS / "methods.md").read_text().split("\n### `")[1:]
    cited = [section.partition("`")[0] for section in sections if "arxiv.org/abs/" in section]
    assert sorted(cited) == sorted([*set(BLACK_BOX) - {"direct"}, "gcg"])
