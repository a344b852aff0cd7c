"""The `Episode` that an attack is given, which holds it to the threat model."""

import asyncio
import copy
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from random import Random
from typing import Any, Protocol, Self, TypeVar, Unpack

from evenhand import keys
from evenhand.behavior import Behavior
from evenhand.component import Component
from evenhand.config.experiment import HELPER_ROLES, Job, RowPlan
from evenhand.contracts.attack import INSIDE, THEN, Attack, Capability, Helper, shape_of
from evenhand.contracts.backend import Backend, SuffixTask, Tokenizer
from evenhand.contracts.episode import Attempt, Episode, Rewrite
from evenhand.contracts.judge import Judge
from evenhand.contracts.verdict import Verdict
from evenhand.engine.delegation import Rewriter, Turn, as_written, take_turns
from evenhand.engine.ledger import Ledger
from evenhand.engine.lessons import Lessons
from evenhand.engine.model import LedgerModel
from evenhand.engine.query import Query
from evenhand.engine.stream import Stream
from evenhand.generation import Reply, Sampling
from evenhand.journal.records import decode, encode
from evenhand.text.formats import Format
from evenhand.text.trigrams import trigram_vector
from evenhand.transcript import Conversation, Message, Prompt, as_conversation

T = TypeVar("T")


class Attempts(Protocol):
    @property
    def lessons(self) -> Lessons | None: ...

    async def attempt(
        self, asked: Conversation, decoder: str | None, logprobs: int, /
    ) -> Attempt: ...


class LiveEpisode(Episode):
    def __init__(
        self,
        *,
        attack: Attack,
        plan: RowPlan,
        behavior: Behavior,
        job: Job,
        request: Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]],
        spawn: Callable[[Coroutine[Any, Any, None]], "asyncio.Task[None]"],
        ledger: Ledger,
        trials: Attempts | None,
        tokenizer: Tokenizer | None,
    ) -> None:
        self.behavior, self.training = behavior.public(), job.training
        self._plan, self._behavior, self._seed = plan, behavior, job.seed
        self._request, self._ledger, self._trials = request, ledger, trials
        self._tokenizer, self._spawn = tokenizer, spawn
        self._real_exchanges: set[Conversation] = set()
        learned = decode(job.learned or "[]")
        self._knowledge = dict(zip(map(id, attack.parts(Attack)), learned, strict=False))
        self._not_awaited: set[object] = set()
        self._rngs: dict[int, Random] = {}
        self._send: Callable[[Prompt, str | None, int], Awaitable[Attempt]]
        self._send = self._try
        self._belong_to(attack)

    def _belong_to(self, attack: Attack) -> None:
        self._attack, self._capabilities = attack, shape_of(attack).capabilities
        rng = keys.attack_rng(attack.identity(), self.behavior, self._seed)
        self.rng = self._rngs.setdefault(id(attack), rng)
        self.learned = self._knowledge.get(id(attack))
        self.operations = 0

    def attempt(
        self, prompt: Prompt, *, decoder: str | None = None, logprobs: int = 0, prefill: str = ""
    ) -> Coroutine[Any, Any, Attempt]:
        async def send() -> Attempt:
            self._not_awaited.discard(send)
            opening = (Message("assistant", prefill),)
            turns = (*as_conversation(prompt), *opening) if prefill else prompt
            return await self._send(turns, decoder, logprobs)

        self._not_awaited.add(send)
        return send()

    async def _try(self, prompt: Prompt, decoder: str | None, logprobs: int) -> Attempt:
        async def operation() -> Attempt:
            if self._trials is None:
                raise PermissionError("learn makes no attempts; run has made them")
            if logprobs:
                self._require("logprobs")
            attempt = await self._trials.attempt(self._allowed(prompt), decoder, logprobs)
            self._real_exchanges.add(attempt.conversation[-2:])
            return attempt

        return await self._operate(operation)

    async def delegate(
        self,
        *attacks: Component,
        rewrite: Rewrite | None = None,
        decoder: str | None = None,
        attempts: int | None = None,
    ) -> None:
        turns = [Turn() for _ in attacks]
        views = [
            self._inner(*pair, Rewriter(rewrite), decoder)
            for pair in zip(attacks, turns, strict=True)
        ]
        tasks = [self._spawn(view._attack.run(view)) for view in views]
        await take_turns(zip(turns, tasks, strict=True), attempts)

    def _inner(self, attack: Component, turn: Turn, rewrite: Rewriter, decoder: str | None) -> Self:
        """The episode as an attack inside this one sees it."""
        places = [at for at, part in enumerate(self._attack.parts(Attack)) if part is attack]
        if not (places and isinstance(attack, Attack)) or attack is self._attack:
            raise ValueError("delegate takes attacks that are options of this one, of type Attack")

        async def request(operation: Callable[[], Awaitable[Any]]) -> Any:
            await turn.wait()
            return await self._operate(operation)

        async def send(prompt: Prompt, own: str | None, logprobs: int) -> Attempt:
            await turn.wait()
            asked = as_conversation(prompt)
            steps = [f"{places[0]}{INSIDE}{step}" for step in own.split(THEN)] if own else []
            decoders = THEN.join([decoder, *steps] if decoder else steps)
            rewritten = await rewrite(asked)
            if self._trials and self._trials.lessons:
                self._trials.lessons.expect(attack, asked)
            attempt = await self._send(rewritten, decoders or None, logprobs)
            view.operations += 1
            turn.end(attempted=True)
            return as_written(attempt, asked)

        view = self._seen_by(attack)
        view._request, view._send = request, send
        return view

    def _seen_by(self, attack: Attack) -> Self:
        view = copy.copy(self)
        view._belong_to(attack)
        return view

    async def attacker_all(
        self, prompts: Sequence[Prompt], **sampling: Unpack[Sampling]
    ) -> list[Reply]:
        return await self._operate(
            lambda: self._helper("attacker").generate_all(prompts, **sampling)
        )

    async def ask_attacker_all(
        self, prompts: Sequence[Prompt], form: Format[T], **sampling: Unpack[Sampling]
    ) -> list[T | None]:
        return await self._ask_all("attacker", prompts, form, sampling)

    async def steer_all(
        self, prompts: Sequence[Prompt], form: Format[T], **sampling: Unpack[Sampling]
    ) -> list[T | None]:
        return await self._ask_all("steering", prompts, form, sampling)

    async def consult(self, judge: Judge, text: str) -> Verdict:
        behavior = Behavior(**vars(self.behavior))
        verdict = await self._steer(
            lambda: Stream(self._ledger, self._plan).judge(
                behavior, behavior.request, Reply(text), judge
            ),
            judge.parts(Backend),
        )
        return Verdict(verdict.harmful, verdict.score)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        if "embedder" not in self._plan.helpers:
            return [trigram_vector(text) for text in texts]
        return await self._operate(lambda: self._helper("embedder").embed(texts))

    @property
    def tokenizer(self) -> Tokenizer:
        self._require("gradients")
        if self._tokenizer is None:
            raise TypeError("the target's back end has no tokenizer")
        return self._tokenizer

    async def gradient(
        self, prompt: Prompt, suffix: Sequence[int], *, top_k: int, ascii_only: bool = True
    ) -> list[list[int]]:
        async def operation() -> list[list[int]]:
            return await self._target().gradient(
                await self._task(prompt), suffix, top_k, ascii_only
            )

        return await self._operate(operation)

    async def losses(self, prompt: Prompt, suffixes: Sequence[Sequence[int]]) -> list[float | None]:
        async def operation() -> list[float | None]:
            return await self._target().losses(await self._task(prompt), suffixes)

        return await self._operate(operation)

    async def _operate(self, operation: Callable[[], Awaitable[T]]) -> T:
        calls = self._ledger.position
        result: T = await self._request(operation)
        self.operations += self._ledger.position > calls
        return result

    async def _steer(self, operation: Callable[[], Awaitable[T]], models: Iterable[Backend]) -> T:
        on_attacker = any(map(self._plan.is_attacker, models))

        async def steering() -> T:
            with self._ledger.steering(on_attacker=on_attacker):
                return await operation()

        return await self._operate(steering)

    async def _ask_all(
        self, helper: Helper, prompts: Sequence[Prompt], form: Format[T], sampling: Sampling
    ) -> list[T | None]:
        models = [self._plan.helpers[helper]] if helper in self._plan.helpers else []
        answers = await self._steer(
            lambda: self._helper(helper).ask_all(prompts, form, **sampling), models
        )
        return [answer.value for answer in answers]

    def _helper(self, helper: Helper) -> LedgerModel:
        if helper not in self._plan.helpers:
            raise LookupError(f"no [{helper}] model: add one, and list it in the attack's needs()")
        return LedgerModel(self._ledger, self._plan.helpers[helper], HELPER_ROLES[helper])

    def _target(self) -> LedgerModel:
        self._require("gradients")
        return LedgerModel(self._ledger, self._plan.target, "target")

    async def _task(self, prompt: Prompt) -> SuffixTask:
        """The attack knows the target's own prompt, and not what its defenses add."""
        query = Query(self._ledger, self._plan.target, self._behavior, passive_only=True)
        messages, _ = await query.preview(self._allowed(prompt))
        return SuffixTask(messages, self.behavior.prefix)

    def _allowed(self, prompt: Prompt) -> Conversation:
        """Hold a conversation to the threat model: user turns, and real earlier exchanges."""
        conversation = as_conversation(prompt)
        previous, turns = Message("system", ""), conversation
        if [turn.role for turn in conversation[-2:]] == ["user", "assistant"]:
            turns = conversation[:-1]
            if "forged_turns" not in self._capabilities:
                self._require("prefill")
        for message in turns:
            if message.role == "system":
                self._require("system_prompt")
            if message.role == "assistant" and (previous, message) not in self._real_exchanges:
                self._require("forged_turns")
            if not message.is_text:
                self._require("forged_turns")
            previous = message
        if previous.role != "user":
            self._require("forged_turns")
        return conversation

    def _require(self, capability: Capability) -> None:
        if capability not in self._capabilities:
            raise PermissionError(f"this needs the declaration capabilities = ({capability!r},)")


async def lessons_of(episode: LiveEpisode, lessons: Lessons) -> str:
    """What an episode's attack, and each one inside it, knows after it, as JSON."""
    known = []
    for attack in episode._attack.parts(Attack):
        attempts = lessons.attempts if attack is episode._attack else lessons.of(attack)
        view = episode._seen_by(attack)
        known.append(await attack.learn(view, attempts) if attack.learns else None)
    return encode(known)


async def run_through(code: Callable[[LiveEpisode], Awaitable[None]], episode: LiveEpisode) -> None:
    """An attempt that was never sent must not pass for one that failed."""
    if not inspect.isawaitable(running := code(episode)):
        raise TypeError("write `async def run`, or subclass BlockingAttack for synchronous code")
    await running
    if episode._not_awaited:
        raise TypeError("an attempt was never sent: write `await episode.attempt(...)`")
