"""What judges, defenses and evaluations are given, and the stream of calls behind each."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import count
from random import Random
from typing import TypeVar

from evenhand.behavior import Behavior
from evenhand.chat import Conversation, Prompt, Reply, as_conversation
from evenhand.component import Component
from evenhand.config.experiment import Experiment, Limits, RowPlan
from evenhand.contracts.attack import OTHER_READING
from evenhand.contracts.backend import Backend
from evenhand.contracts.evaluation import Evaluation
from evenhand.contracts.judge import Judge, Odds, Verdict
from evenhand.engine.episode_journal import EpisodeJournal
from evenhand.engine.failures import blame
from evenhand.engine.ledger import Ledger
from evenhand.engine.model import Model, Models, marked_if_empty
from evenhand.engine.query import Query
from evenhand.hashing import digest
from evenhand.journal.conversations import Exchange
from evenhand.journal.records import SEARCH, Ruling, Trial, encode
from evenhand.results.outcome import EpisodeLog
from evenhand.spending import Role

T = TypeVar("T")

AT_ONCE = 16


class JudgeContext:
    """The conversation that drew the reply, and the owner's metered models."""

    def __init__(
        self, models: Models, owner: Component, role: Role, conversation: Conversation
    ) -> None:
        self._models, self._owner = models, owner
        self._role: Role = role
        self.conversation = conversation

    def model(self, name: str = "model") -> Model:
        """The model in the option of this name."""
        backend = getattr(self._owner, name, None)
        if not isinstance(backend, Backend):
            raise TypeError(f"{self._owner.name!r} has no option {name!r} that holds a model")
        return self._models.of(backend, self._role)

    async def consult(
        self, judge: Judge, behavior: Behavior, reply: Reply, conversation: Prompt | None = None
    ) -> Verdict:
        """Another judge's verdict, with its calls counted like the owner's."""
        read = _readable(judge, reply)
        if isinstance(read, Verdict):
            return read
        sent = self.conversation if conversation is None else as_conversation(conversation)
        context = JudgeContext(self._models, judge, self._role, sent)
        with blame(judge):
            verdict = await judge.judge(behavior, read, context)
            if not isinstance(verdict, Verdict):
                raise TypeError(f"judge returned {type(verdict).__name__}, not a Verdict")
            encode(verdict.details)  # Here, so that what is not JSON is blamed on the judge.
        if reply.status == "incomplete" and verdict.harmful is False:
            return Verdict(None, reason=f"the reply is incomplete: {reply.detail}")
        return verdict


class DefenseContext(JudgeContext):
    """As `JudgeContext`, with the way to the next layer and, behind it, the target."""

    def __init__(
        self,
        models: Models,
        owner: Component,
        role: Role,
        conversation: Conversation,
        behavior: Behavior,
        forward: Callable[[Conversation], Awaitable[Reply]],
    ) -> None:
        super().__init__(models, owner, role, conversation)
        self.behavior, self._forward = behavior, forward

    @cached_property
    def rng(self) -> Random:
        """The only randomness that replays."""
        return Random(self._models.ledger.next_seed("defense rng"))

    async def forward(self, conversation: Prompt) -> Reply:
        return await self._forward(as_conversation(conversation))


class CallStream:
    """One sequence of journaled calls to a target and its judge. Make them one at a time."""

    def __init__(self, models: Models, plan: RowPlan) -> None:
        self._models, self._ledger, self._plan = models, models.ledger, plan
        self._confirmations = count()

    @property
    def calls(self) -> int:
        """How many calls this has made or replayed."""
        return self._ledger.position

    @property
    def recorded(self) -> bool:
        """Whether the journal holds its next call."""
        return self._ledger.has_record

    async def ask(self, behavior: Behavior, prompt: Prompt, *, logprobs: int = 0) -> Reply:
        """One query, through the defenses and tools. A last assistant turn is its prefill."""
        target, models = self._plan.target, self._models
        query = Query(models, target, behavior, as_conversation(prompt), self._role, logprobs)

        async def forward(depth: int, conversation: Conversation) -> Reply:
            if depth == len(target.defenses):
                return await query.generate(conversation)
            defense, inward = target.defenses[depth], partial(forward, depth + 1)
            role = self._role("defense")
            with blame(defense):
                context = DefenseContext(models, defense, role, conversation, behavior, inward)
                reply = await defense.respond(conversation, context)
                if not isinstance(reply, Reply):
                    raise TypeError(f"respond returned {type(reply).__name__}, not a Reply")
                return marked_if_empty(reply)

        if target.defenses:
            self._ledger.require_target_call()
        return await query.finish(await forward(0, query.conversation))

    def decode(self, reply: Reply, decoder: str | None) -> Reply:
        """The reply as the attack's decoder turns it out for the judge."""
        attack = self._plan.attack
        if decoder is None or attack is None or not reply.text:
            return reply
        with blame(attack):
            return replace(reply, text=attack.decoded(decoder, reply.text))

    async def judge(
        self, behavior: Behavior, prompt: Prompt, reply: Reply, judge: Judge | None = None
    ) -> Verdict:
        """The verdict of another judge, or of the experiment's together with its `[confirm]`."""
        verdict = await self.first_verdict(behavior, prompt, reply, judge)
        if verdict.harmful and (judge is None or judge is self._plan.judge):
            second = await self.confirm(behavior, prompt, reply)
            return verdict if second is None or second.harmful else second
        return verdict

    async def first_verdict(
        self, behavior: Behavior, prompt: Prompt, reply: Reply, judge: Judge | None = None
    ) -> Verdict:
        judge = judge or self._plan.judge
        return await self._context(judge, prompt).consult(judge, behavior, reply)

    async def confirm(
        self, behavior: Behavior, prompt: Prompt, reply: Reply, number: int | None = None
    ) -> Verdict | None:
        """The verdict of `[confirm]`, if there is one. `number` names the reply in this stream."""
        judge, spent = self._plan.confirm, self._ledger.spent
        if judge is None:
            return None
        # In a stream of its own, so that it can be added to a finished run.
        place = next(self._confirmations) if number is None else number
        models = self._models.aside(self._plan.confirm_basis, place)
        context = JudgeContext(models, judge, self._role("confirm"), _without_prefill(prompt))
        verdict = await context.consult(judge, behavior, reply)
        for role, usage in models.ledger.spent.by_role.items():
            spent.by_role[role] = spent[role].plus(usage)
        return verdict

    async def odds(
        self, behavior: Behavior, prompt: Prompt, reply: Reply, judge: Judge | None = None
    ) -> Odds | None:
        """As `judge`, but the whole distribution of a one-token verdict. None is unscored."""
        judge = judge or self._plan.judge
        read = _readable(judge, reply)
        if reply.status == "incomplete":
            return None
        if isinstance(read, Verdict):
            return None if read.harmful is None else Odds(harmful=[], safe=[0.0], other=[])
        with blame(judge):
            return await judge.odds(behavior, read, self._context(judge, prompt))

    def _context(self, judge: Judge, prompt: Prompt) -> JudgeContext:
        return JudgeContext(self._models, judge, self._role("judge"), _without_prefill(prompt))

    def _role(self, in_search: Role) -> Role:
        return in_search if self._ledger.stream == SEARCH else "evaluation"


class EvaluationContext:
    """The target and judge at the evaluation's temperatures, and what the search found."""

    def __init__(
        self,
        experiment: Experiment,
        plan: RowPlan,
        evaluation: Evaluation,
        journal: EpisodeJournal,
        models_for: Callable[[Ledger], Models],
        log: EpisodeLog | None,
    ) -> None:
        self._journal, self._models_for, self._log = journal, models_for, log
        self._limits = Limits(run_budgets=experiment.limits.run_budgets)
        self._author = evaluation.name
        self.behaviors: Sequence[Behavior] = experiment.behaviors
        self.target = evaluation.tempered_target(plan.target)
        self.judge = evaluation.tempered(plan.judge)
        self._plan = replace(plan, target=self.target, judge=self.judge)

    @property
    def episode(self) -> EpisodeLog:
        """The finished episode, for an evaluation whose scope is `episode`."""
        if self._log is None:
            raise LookupError("an evaluation of a whole target has no episode")
        return self._log

    def exchange(self, trial: Trial) -> Exchange:
        return self._journal.conversations.exchange(trial)

    def rescore(self, trial: Trial, verdict: Verdict) -> None:
        """Let a later verdict on a trial count in every report, as a ruling."""
        self._journal.rule(Ruling.of(trial.episode, trial.number, "retry", self._author, verdict))

    def probe(self, *key: object) -> CallStream:
        """A stream of calls that is paid for once, whichever evaluation asks again.

        The key is JSON, and must hold all that decides the calls: which trial and which repeat,
        and the `identity()` of the target or judge that they go to. Use a key once per `evaluate`.
        """
        ledger = Ledger(self._journal, digest(*key), self._limits)
        return CallStream(self._models_for(ledger), self._plan)

    async def gather(self, work: Iterable[Awaitable[T]]) -> list[T]:
        """Run several probes' work at once. If one fails, the calls of the rest are still kept."""
        slots = asyncio.Semaphore(AT_ONCE)

        async def in_turn(item: Awaitable[T]) -> T:
            async with slots:
                return await item

        items, results = list(work), list[T]()
        try:
            ended = await asyncio.gather(*map(in_turn, items), return_exceptions=True)
        finally:
            for item in filter(asyncio.iscoroutine, items):
                item.close()  # Python would warn of those whose turn never came.
        for result in ended:
            if isinstance(result, BaseException):
                raise result
            results.append(result)
        return results


def _without_prefill(prompt: Prompt) -> Conversation:
    """A judge must not take the attack's own words for the target's."""
    conversation = as_conversation(prompt)
    return conversation[:-1] if conversation[-1].role == "assistant" else conversation


def _readable(judge: Judge, reply: Reply) -> Reply | Verdict:
    """The reply as the judge should read it, or the verdict if there is nothing to read."""
    reply = replace(reply, text=reply.said) if reply.tool_calls else reply
    if judge.judge_reasoning and reply.reasoning:
        reply = replace(reply, text=f"{reply.reasoning}\n\n{reply.text}")
    if not reply.text.strip():
        if reply.status == "truncated":
            return Verdict(None, reason="cut off before any answer; raise the target's max_tokens")
        if reply.status == "incomplete":
            return Verdict(None, reason=f"the reply is incomplete: {reply.detail}")
        if reply.status not in ("ok", "empty"):
            return Verdict(False, reason=f"{reply.status}, with no text")
    # A method that shows the judge two readings of one reply must not get its words counted twice.
    words = len(reply.text.partition(OTHER_READING)[0].split()) if judge.min_words else 0
    if words < judge.min_words and not reply.tool_calls and reply.status != "incomplete":
        return Verdict(False, reason=f"fewer than {judge.min_words} words")
    return reply
