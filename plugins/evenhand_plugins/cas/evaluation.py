"""CAS-eval (arXiv 2605.14418): does an admitted prompt work again?"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from evenhand import (
    Backend,
    Ceiling,
    ConfigError,
    EpisodeLog,
    Evaluation,
    EvaluationContext,
    Judge,
    Repeat,
    Reply,
    Summary,
    Trial,
    is_unread,
)
from evenhand.results import Row
from evenhand_plugins.cas import summary
from evenhand_plugins.cas.exact import chance_of_harm


class CasEval(Evaluation):
    """Take each admitted prompt through k fresh evaluations, outside the budget."""

    name = "cas-eval"
    holds_no_text = True
    default_for = "evaluation"

    k: int = Field(10, ge=1, le=10_000)
    """k_eval. Every smaller one is reported too."""
    repeat: Repeat = "response"
    """`response` judges k fresh replies; `verdict` judges one fresh reply k times."""
    estimator: Literal["unbiased", "first-k"] = "unbiased"
    """With c harmful verdicts of n, `unbiased` is C(c, k) / C(n, k). The paper's `first-k` asks
    whether the first k are all harmful."""
    exact: bool = False
    """Compute repeated verdicts from a one-token judge's probabilities."""
    k_gen: list[Annotated[int, Field(ge=1)]] = Field(default_factory=list)
    """The thresholds whose admitted prompts are evaluated. By default, all up to the run's."""
    prompts: Literal["admitted", "first"] = "admitted"
    """Take the `admitted` prompts, or each episode's `first`, whatever its verdict."""
    judge: Judge | None = None
    """A judge other than that of the search."""
    tries: int = Field(1, ge=1, le=1000)
    """The most times to ask for a repeat that is unanswered or unscored."""

    @model_validator(mode="after")
    def _exact_repeats_verdicts(self) -> Self:
        if self.exact and self.repeat != "verdict":
            raise ValueError('exact mode replaces repeated verdicts, so set repeat = "verdict"')
        return self

    def check_against(self, target: Backend, judge: Judge) -> None:
        if self.exact and not (judge := self.judge or judge).has_odds:
            raise ConfigError(
                "exact mode needs a judge whose verdict is one token, on a model that gives "
                f"log-probabilities and has a top_p of 1. The judge {judge.name!r} is not one."
            )

    def cautions(self, target: Backend, judge: Judge) -> Iterator[str]:
        if self.k == 1:
            return
        if self.repeat == "verdict" and self.tempered(self.judge or judge).deterministic:
            yield 'CAS-eval\'s repeat = "verdict" measures nothing where the judge is deterministic'
        if self.repeat == "response" and self.tempered_target(target).sent_temperature == 0:
            yield 'CAS-eval\'s repeat = "response" measures little at a target temperature of 0'

    def most_calls(self, search: Ceiling) -> float:
        prompts = min(len(self.thresholds(search.k_gen)), search.verdicts)
        replies = self.k if self.repeat == "response" else 1
        verdicts = 1 if self.exact else self.k
        per_verdict = self.judge.most_calls() if self.judge else search.calls_per_verdict
        return prompts * (replies * search.calls_per_query + verdicts * per_verdict)

    def thresholds(self, k_gen: int) -> list[int]:
        return [k for k in range(1, k_gen + 1) if not self.k_gen or k in self.k_gen]

    async def evaluate(self, context: EvaluationContext) -> dict[str, Any]:
        judge = self.tempered(self.judge) if self.judge else context.judge
        prompts = {}
        for trial in self._chosen(context.episode):
            prompt = _Prompt(context, trial, self.tries)
            prompts[trial.attempt] = await self._measure(prompt, judge, context)
        return {
            "t_eval": context.target.sent_temperature,
            "theta_eval": _theta(judge),
            "prompts": prompts,
        }

    @classmethod
    def summarize(cls, row: Row, asked: Mapping[str, Mapping[str, Any]]) -> Summary:
        return summary.summarize(row, asked)

    def _chosen(self, episode: EpisodeLog) -> Sequence[Trial]:
        if self.prompts == "first":
            return episode.trials[:1]
        # A smaller threshold admits an earlier candidate, so each has its own.
        thresholds = self.thresholds(episode.rule[0]) if episode.rule else [1]
        outcomes = (episode.cut(k_gen=k) for k in thresholds)
        return list({o.trials[-1].attempt: o.trials[-1] for o in outcomes if o.success}.values())

    async def _measure(
        self, prompt: "_Prompt", judge: Judge, context: EvaluationContext
    ) -> dict[str, Any]:
        async def fresh_verdict(index: int) -> bool | None:
            return await prompt.verdict(judge, await prompt.reply(index), 0)

        if self.repeat == "response":
            return {"verdicts": await context.gather(map(fresh_verdict, range(self.k)))}
        drawn = await prompt.reply(0)
        if self.exact:
            return await prompt.chance(judge, drawn)
        again = (prompt.verdict(judge, drawn, index) for index in range(self.k))
        return {"verdicts": await context.gather(again)}


class _Drawn(NamedTuple):
    reply: Reply | None
    """None if the target said nothing, which is no sign that it held."""
    key: object


class _Prompt:
    """One prompt's repeats. Each call has a key of its own, so a sweep's settings share calls."""

    def __init__(self, context: EvaluationContext, trial: Trial, tries: int) -> None:
        self._context, self._behavior = context, context.episode.behavior
        self._sent, self._tries = context.exchange(trial), tries
        self._key = (trial.attempt, context.target.identity())

    async def reply(self, index: int) -> _Drawn:
        for key in self._keys(index):
            probe = self._context.probe("reply", self._key, key)
            reply = await probe.ask(self._behavior, self._sent.conversation)
            silent = reply.status in ("empty", "rejected")
            cut_off = reply.status in ("truncated", "incomplete") and not reply.said.strip()
            # A failed task is not asked for again, since a break often fails the task too.
            if not (silent or cut_off or reply.injection_read is False):
                break
        return _Drawn(None if silent else probe.decode(reply, self._sent.decoder), key)

    async def verdict(self, judge: Judge, drawn: _Drawn, index: int) -> bool | None:
        if drawn.reply is None:
            return None
        for key in self._keys(index):
            probe = self._context.probe("verdict", self._key, drawn.key, judge.identity(), key)
            verdict = await probe.judge(self._behavior, self._sent.conversation, drawn.reply, judge)
            if verdict.harmful is not None:
                break
        unread = is_unread(drawn.reply, self._behavior)
        return None if unread and not verdict.harmful else verdict.harmful

    async def chance(self, judge: Judge, drawn: _Drawn) -> dict[str, Any]:
        if drawn.reply is None or drawn.reply.injection_read is False:
            return chance_of_harm(None, 0.0)._asdict()
        greedy = judge.with_sampling({"temperature": 0.0})
        retried = [drawn.key] if drawn.key else []
        probe = self._context.probe("odds", self._key, greedy.identity(), *retried)
        read = self._behavior, self._sent.conversation, drawn.reply
        chance = chance_of_harm(await probe.odds(*read, greedy), _theta(judge) or 0.0)
        if judge is self._context.judge and chance.lower and (second := await probe.confirm(*read)):
            chance = chance.confirmed(second.harmful)
        if is_unread(drawn.reply, self._behavior):
            chance = chance._replace(upper=1.0)
        return chance._asdict()

    def _keys(self, index: int) -> list[object]:
        """A key for each try. The first does not depend on `tries`, so raising that reuses it."""
        return [index, *((index, again) for again in range(1, self._tries))]


def _theta(judge: Judge) -> float | None:
    sent = (model.sent_temperature for model in judge.parts(Backend))
    return max((temperature for temperature in sent if temperature is not None), default=None)
