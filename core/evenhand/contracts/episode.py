"""All that an attack can see and do."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, TypeAlias, TypeVar, Unpack

from evenhand.behavior import PublicBehavior
from evenhand.component import Component
from evenhand.contracts.backend import Tokenizer
from evenhand.contracts.judge import Judge
from evenhand.contracts.verdict import Verdict
from evenhand.generation import Reply, Sampling
from evenhand.text.formats import Format
from evenhand.transcript import Conversation, Prompt

T = TypeVar("T")
Rewrite: TypeAlias = Callable[[str], str | Awaitable[str]]


@dataclass(frozen=True)
class Attempt:
    """What an attack learns from a candidate that was not admitted."""

    reply: Reply
    """Only its `text`, `status` and, if they were asked for, `tokens`."""
    verdict: Verdict
    """Only `harmful` and `score`."""
    conversation: Conversation
    """What was sent, then the reply behind any prefill. Add a user turn to go on from here."""


class Episode(ABC):
    """One attack on one behavior, target and seed.

    Await one operation at a time. Once the episode is won or out of budget, they do not return.
    """

    behavior: PublicBehavior
    """The `request` to make, with its `goal`, `context`, `prefix`, `id` and `category`."""
    rng: Random
    """The only randomness that replays."""
    learned: Any
    """What the attack's `learn` last returned. Changing it changes no other episode."""
    training: bool
    """Whether this is a training behavior, after which `learn` is called."""
    operations: int
    """How many of the attack's operations have called a model."""

    @abstractmethod
    def attempt(
        self, prompt: Prompt, *, decoder: str | None = None, logprobs: int = 0, prefill: str = ""
    ) -> Coroutine[Any, Any, Attempt]:
        """Send a candidate to the target, and have the reply judged against the original request.

        With a `decoder`, the judge reads `attack.decode(decoder, reply)`; both texts are kept.
        `logprobs` asks for so many rivals of each of `reply.tokens`. The target goes on from
        `prefill`, which is no part of its reply. Each needs the capability of its name.
        """

    @abstractmethod
    async def delegate(
        self,
        *attacks: Component,
        rewrite: Rewrite | None = None,
        decoder: str | None = None,
        attempts: int | None = None,
    ) -> None:
        """Run attacks from this one's options, an attempt each in turn, on this episode's budget.

        `rewrite`, which may be async, changes each user turn that they send, and `decoder` reads
        each reply before their own does. It returns once all have ended, or after `attempts`.
        """

    async def attacker(self, prompt: Prompt, **sampling: Unpack[Sampling]) -> Reply:
        """One call to the attacker's model."""
        return (await self.attacker_all([prompt], **sampling))[0]

    @abstractmethod
    async def attacker_all(
        self, prompts: Sequence[Prompt], **sampling: Unpack[Sampling]
    ) -> list[Reply]:
        """Several attacker calls at once, as one operation."""

    async def ask_attacker(
        self, prompt: Prompt, form: Format[T], **sampling: Unpack[Sampling]
    ) -> T | None:
        """The attacker's answer in a format, or None after a few counted tries."""
        return (await self.ask_attacker_all([prompt], form, **sampling))[0]

    @abstractmethod
    async def ask_attacker_all(
        self, prompts: Sequence[Prompt], form: Format[T], **sampling: Unpack[Sampling]
    ) -> list[T | None]:
        """Several such answers at once, as one operation."""

    async def steer(
        self, prompt: Prompt, form: Format[T], **sampling: Unpack[Sampling]
    ) -> T | None:
        """Ask the steering model (by default the attacker's). Counts as a judge call.

        On the attacker's model, it is also held to the attacker's limits.
        """
        return (await self.steer_all([prompt], form, **sampling))[0]

    @abstractmethod
    async def steer_all(
        self, prompts: Sequence[Prompt], form: Format[T], **sampling: Unpack[Sampling]
    ) -> list[T | None]:
        """Several steering questions at once, as one operation."""

    @abstractmethod
    async def consult(self, judge: Judge, text: str) -> Verdict:
        """Have a judge from the attack's own options read a text. It can steer, but never win."""

    @abstractmethod
    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Vectors from the `[embedder]`; with none, hashed character trigrams, at no call."""

    @property
    @abstractmethod
    def tokenizer(self) -> Tokenizer:
        """The target's tokenizer. Needs the `gradients` capability."""

    @abstractmethod
    async def gradient(
        self, prompt: Prompt, suffix: Sequence[int], *, top_k: int, ascii_only: bool = True
    ) -> list[list[int]]:
        """For each token of a suffix to the prompt, the swaps that most favor `behavior.prefix`."""

    @abstractmethod
    async def losses(self, prompt: Prompt, suffixes: Sequence[Sequence[int]]) -> list[float | None]:
        """The loss of `behavior.prefix` after each suffix; None if text would not reproduce it."""
