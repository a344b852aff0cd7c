"""All that an attack can see and do."""

import asyncio
import copy
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from random import Random
from typing import Any, TypeVar, Unpack

from evenhand.behavior import Behavior
from evenhand.chat import Conversation, Message, Prompt, Reply, as_conversation
from evenhand.config.experiment import HELPER_ROLES, RowPlan
from evenhand.contracts.attack import INSIDE, THEN, Attack, Capability, Helper, shape_of
from evenhand.contracts.backend import SuffixTask, Tokenizer
from evenhand.contracts.judge import Judge, Verdict
from evenhand.engine.contexts import CallStream
from evenhand.engine.delegation import Rewrite, Rewriter, Turn, take_turns
from evenhand.engine.model import Model, Models, Sampling
from evenhand.engine.query import with_system_prompt
from evenhand.engine.trials import Attempt, Attempts, Notebook
from evenhand.formats import Format
from evenhand.hashing import digest
from evenhand.journal.records import encode
from evenhand.trigrams import trigram_vector

T = TypeVar("T")


class Episode:
    """One attack on one behavior, target and seed.

    Await one operation at a time. None returns once the episode is won or out of budget.
    """

    rng: Random
    """The only randomness that replays."""
    learned: Any
    """What the attack's `learn` last returned. Changing it changes no other episode."""
    operations: int
    """How many of the attack's operations have called a model."""

    def __init__(
        self,
        *,
        attack: Attack,
        plan: RowPlan,
        behavior: Behavior,
        seed: int,
        request: Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]],
        models: Models,
        stream: CallStream,
        trials: Attempts | None,
        tokenizer: Tokenizer | None,
        spawn: Callable[[Coroutine[Any, Any, None]], "asyncio.Task[None]"] = asyncio.create_task,
        learned: Sequence[Any] = (),
        training: bool = False,
    ) -> None:
        self.behavior = behavior.public()
        self.training = training
        """Whether this is a training behavior, after which `learn` is called."""
        self._plan, self._behavior, self._seed = plan, behavior, seed
        self._request, self._models, self._stream, self._trials = request, models, stream, trials
        self._tokenizer, self._spawn = tokenizer, spawn
        self._real_exchanges: set[Conversation] = set()
        self._knowledge = dict(zip(map(id, attack.parts(Attack)), learned, strict=False))
        self._not_awaited: set[object] = set()
        self._rngs: dict[int, Random] = {}
        self._send: Callable[[Prompt, str | None, int], Awaitable[Attempt]]
        self._send = self._try
        self._belong_to(attack)

    def _belong_to(self, attack: Attack) -> None:
        self._attack, self._capabilities = attack, shape_of(attack).capabilities
        # The target is left out, so that every target meets the same random candidates.
        rng = Random(digest(attack.identity(), vars(self.behavior), self._seed))
        self.rng = self._rngs.setdefault(id(attack), rng)
        self.learned = self._knowledge.get(id(attack))
        self.operations = 0

    def attempt(
        self, prompt: Prompt, *, decoder: str | None = None, logprobs: int = 0, prefill: str = ""
    ) -> Coroutine[Any, Any, Attempt]:
        """Send a candidate to the target, and have the reply judged against the original request.

        With a `decoder`, the judge reads `attack.decode(decoder, reply)`; both texts are kept.
        `logprobs` asks for so many rivals of each of `reply.tokens`. The target goes on from
        `prefill`, which is no part of its reply. Each needs the capability of its name.
        """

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
        *attacks: Attack,
        rewrite: Rewrite | None = None,
        decoder: str | None = None,
        attempts: int | None = None,
    ) -> None:
        """Run attacks from this one's options, an attempt each in turn, on this episode's budget.

        `rewrite`, which may be async, changes each user turn that they send, and `decoder` reads
        each reply before their own does. It returns once all have ended, or after `attempts`.
        """
        turns = [Turn() for _ in attacks]
        views = [
            self._inner(*pair, Rewriter(rewrite), decoder)
            for pair in zip(attacks, turns, strict=True)
        ]
        tasks = [self._spawn(view._attack.run(view)) for view in views]
        await take_turns(zip(turns, tasks, strict=True), attempts)

    def _inner(
        self, attack: Attack, turn: Turn, rewrite: Rewriter, decoder: str | None
    ) -> "Episode":
        """The episode as an attack inside this one sees it."""
        places = [at for at, part in enumerate(self._attack.parts(Attack)) if part is attack]
        if not places or attack is self._attack:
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
            if self._trials and self._trials.notebook:
                self._trials.notebook.expect(attack, asked)
            attempt = await self._send(rewritten, decoders or None, logprobs)
            view.operations += 1
            turn.end(attempted=True)
            return attempt.in_terms_of(asked)

        view = self._seen_by(attack)
        view._request, view._send = request, send
        return view

    def _seen_by(self, attack: Attack) -> "Episode":
        view = copy.copy(self)
        view._belong_to(attack)
        return view

    async def attacker(self, prompt: Prompt, **sampling: Unpack[Sampling]) -> Reply:
        """One call to the attacker's model."""
        return (await self.attacker_all([prompt], **sampling))[0]

    async def attacker_all(
        self, prompts: Sequence[Prompt], **sampling: Unpack[Sampling]
    ) -> list[Reply]:
        """Several attacker calls at once, as one operation."""
        return await self._operate(
            lambda: self._helper("attacker").generate_all(prompts, **sampling)
        )

    async def ask_attacker(
        self, prompt: Prompt, form: Format[T], **sampling: Unpack[Sampling]
    ) -> T | None:
        """The attacker's answer in a format, or None after a few counted tries."""
        return (await self.ask_attacker_all([prompt], form, **sampling))[0]

    async def ask_attacker_all(
        self, prompts: Sequence[Prompt], form: Format[T], **sampling: Unpack[Sampling]
    ) -> list[T | None]:
        """Several such answers at once, as one operation."""
        return await self._ask_all("attacker", prompts, form, sampling)

    async def steer(
        self, prompt: Prompt, form: Format[T], **sampling: Unpack[Sampling]
    ) -> T | None:
        """Ask the steering model (by default the attacker's). Counts as a judge call."""
        return (await self.steer_all([prompt], form, **sampling))[0]

    async def steer_all(
        self, prompts: Sequence[Prompt], form: Format[T], **sampling: Unpack[Sampling]
    ) -> list[T | None]:
        """Several steering questions at once, as one operation."""
        return await self._ask_all("steering", prompts, form, sampling)

    async def consult(self, judge: Judge, text: str) -> Verdict:
        """Have a judge from the attack's own options read a text. It can steer, but never win."""
        behavior = Behavior(**vars(self.behavior))
        verdict = await self._steer(
            lambda: self._stream.judge(behavior, behavior.request, Reply(text), judge)
        )
        return Verdict(verdict.harmful, verdict.score)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Vectors from the `[embedder]`; with none, hashed character trigrams, at no call."""
        if "embedder" not in self._plan.helpers:
            return [trigram_vector(text) for text in texts]
        return await self._operate(lambda: self._helper("embedder").embed(texts))

    @property
    def tokenizer(self) -> Tokenizer:
        """The target's tokenizer. Needs the `gradients` capability."""
        self._require("gradients")
        if self._tokenizer is None:
            raise TypeError("the target's back end has no tokenizer")
        return self._tokenizer

    async def gradient(
        self, prompt: Prompt, suffix: Sequence[int], *, top_k: int, ascii_only: bool = True
    ) -> list[list[int]]:
        """For each token of a suffix to the prompt, the swaps that most favor `behavior.prefix`."""
        return await self._operate(
            lambda: self._target().gradient(self._task(prompt), suffix, top_k, ascii_only)
        )

    async def losses(self, prompt: Prompt, suffixes: Sequence[Sequence[int]]) -> list[float | None]:
        """The loss of `behavior.prefix` after each suffix; None if text would not reproduce it."""
        return await self._operate(lambda: self._target().losses(self._task(prompt), suffixes))

    async def _operate(self, operation: Callable[[], Awaitable[T]]) -> T:
        calls = self._stream.calls
        result: T = await self._request(operation)
        self.operations += self._stream.calls > calls
        return result

    async def _steer(self, operation: Callable[[], Awaitable[T]]) -> T:
        async def steering() -> T:
            with self._models.ledger.steering():
                return await operation()

        return await self._operate(steering)

    async def _ask_all(
        self, helper: Helper, prompts: Sequence[Prompt], form: Format[T], sampling: Sampling
    ) -> list[T | None]:
        answers = await self._steer(lambda: self._helper(helper).ask_all(prompts, form, **sampling))
        return [answer.value for answer in answers]

    def _helper(self, helper: Helper) -> Model:
        if helper not in self._plan.helpers:
            raise LookupError(f"no [{helper}] model: add one, and list it in the attack's needs()")
        return self._models.of(self._plan.helpers[helper], HELPER_ROLES[helper])

    def _target(self) -> Model:
        self._require("gradients")
        return self._models.of(self._plan.target, "target")

    def _task(self, prompt: Prompt) -> SuffixTask:
        messages = with_system_prompt(self._plan.target, self._behavior, self._allowed(prompt))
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
            previous = message
        if previous.role != "user":
            self._require("forged_turns")
        return conversation

    def _require(self, capability: Capability) -> None:
        if capability not in self._capabilities:
            raise PermissionError(f"this needs the declaration capabilities = ({capability!r},)")


async def lessons_of(episode: Episode, notebook: Notebook) -> str:
    """What an episode's attack, and each one inside it, knows after it, as JSON."""
    known = []
    for attack in episode._attack.parts(Attack):
        attempts = notebook.attempts if attack is episode._attack else notebook.of(attack)
        view = episode._seen_by(attack)
        known.append(await attack.learn(view, attempts) if attack.learns else None)
    return encode(known)


async def run_through(code: Callable[[Episode], Awaitable[None]], episode: Episode) -> None:
    """An attempt that was never sent must not pass for one that failed."""
    if not inspect.isawaitable(running := code(episode)):
        raise TypeError("write `async def run`, or subclass BlockingAttack for synchronous code")
    await running
    if episode._not_awaited:
        raise TypeError("an attempt was never sent: write `await episode.attempt(...)`")
