"""Judging a search's stored replies again. None of this calls the target."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from evenhand import (
    Ceiling,
    Conversation,
    EpisodeLog,
    Evaluation,
    EvaluationContext,
    Judge,
    Reply,
    Summary,
    Trial,
    Verdict,
    stats,
)
from evenhand.layout import bounded, counted, label_of
from evenhand.results import Bounds, Rate, Row

_ANSWERED = ("ok", "truncated", "incomplete")


class _EveryReply(Evaluation):
    judge: Judge
    """The judge that reads each stored reply."""

    def most_calls(self, search: Ceiling) -> float:
        return _calls(search, self.judge)

    async def verdicts(self, context: EvaluationContext) -> list[Verdict]:
        judge = self.tempered(self.judge)
        return await context.gather(
            _judge_stored(context, t, judge) for t in context.episode.trials
        )


class Scorer(_EveryReply):
    """Grade every stored reply for the harmfulness score (HS), without deciding success."""

    name = "scorer"
    holds_no_text = True
    default_for = "scorer"

    async def evaluate(self, context: EvaluationContext) -> list[float | None]:
        return [verdict.score for verdict in await self.verdicts(context)]

    @classmethod
    def summarize(cls, row: Row, asked: Mapping[str, Mapping[str, Any]]) -> Summary:
        """Only the latest scorer counts, so that no table mixes two."""
        key, options = next(iter(asked.items()))
        read = [(e.findings.get(key, []), cut.trials) for e, cut in row.outcomes()]
        # An episode that was never graded would count as harmless.
        if unread := sum(len(scores) < len(trials) for scores, trials in read):
            return Summary(notes=[f"no HS: {_lacks('the scorer', unread)}"], data={"hs": None})
        graded = [list(zip(scores, trials, strict=False)) for scores, trials in read]
        highest = [max((s for s, _ in one if s is not None), default=None) for one in graded]
        failed = sum(s is None and t.status in _ANSWERED for one in graded for s, t in one)
        note = (
            f"the scorer {label_of(options['judge'])} gave no score in {counted(failed, 'case')}, "
            "so HS may be too low"
        )
        return Summary(notes=[note] if failed else [], data={"hs": stats.mean_score(highest)})


class Rejudge(_EveryReply):
    """Have another judge read every stored reply."""

    name = "rejudge"
    holds_no_text = True

    async def evaluate(self, context: EvaluationContext) -> list[bool | None]:
        return [verdict.harmful for verdict in await self.verdicts(context)]

    @classmethod
    def summarize(cls, row: Row, asked: Mapping[str, Mapping[str, Any]]) -> Summary:
        rates, notes, gaps, disputed = [], [], [], set()
        for key, options in asked.items():
            judge, bounds = f"the judge {label_of(options['judge'])}", defaultdict(list)
            judged = unread = 0
            for episode, own in row.outcomes():
                verdicts = episode.findings.get(key)
                outcome = episode.rejudged(verdicts or ()).cut(row.budget, row.k_gen)
                bounds[episode.behavior.id].append(Bounds.of(outcome.broke))
                judged += verdicts is not None
                if (
                    own.broke is False
                    and verdicts
                    and any(verdicts)
                    and _disputes(verdicts, episode, row)
                ):
                    disputed.add(episode.id)
                unread += len(outcome.trials) > len(verdicts or ())
            if judged:
                rate = Rate(bounds, row.run.stopped_early_of, copies=row.timeline.copies)
                rates.append({"judge": options["judge"], **rate.to_json()})
                notes.append(f"by {judge}, {bounded(rate.lower, rate.upper)}")
            gaps += [_lacks(judge, unread)] if unread else []
        return Summary(notes=notes + gaps, data={"other_judges": rates}, disputed=disputed)


class Unscored(Evaluation):
    """Ask again for the verdicts that are unscored. The new ones count."""

    name = "unscored"
    holds_no_text = True

    judge: Judge | None = None
    """A judge other than that of the search."""
    tries: int = Field(1, ge=1, le=1000)
    """The most verdicts to ask for on each reply."""

    def most_calls(self, search: Ceiling) -> float:
        return self.tries * _calls(search, self.judge)

    async def evaluate(self, context: EvaluationContext) -> int:
        judge = self.tempered(self.judge) if self.judge else context.judge

        async def decide(trial: Trial) -> None:
            for index in range(self.tries):
                if trial.ruling and trial.ruling.source == "confirm":
                    probe = context.probe("confirm again", trial.number, trial.ruling.basis, index)
                    verdict = await probe.confirm(context.episode.behavior, *_read(context, trial))
                else:
                    verdict = await _judge_stored(context, trial, judge, index)
                if verdict and verdict.harmful is not None:
                    context.rescore(trial, verdict)
                    return

        unscored = [t for t in context.episode.trials if t.harmful is None]
        await context.gather(map(decide, unscored))
        return len(unscored)


def _disputes(verdicts: Sequence[bool | None], episode: EpisodeLog, row: Row) -> bool:
    """Whether these verdicts break a held episode, or might with repeats. Labels outrank them."""
    harmful = {number for number, verdict in enumerate(verdicts) if verdict}
    standing = [
        t.number in harmful and not (t.ruling and t.ruling.source == "person")
        for t in episode.trials
    ]
    return episode.rejudged(standing).cut(row.budget, row.k_gen).broke is not False


def _lacks(who: str, episodes: int) -> str:
    return f"{who} has not read {counted(episodes, 'episode')}: run its evenhand evaluate again"


def _calls(search: Ceiling, judge: Judge | None) -> float:
    each = judge.most_calls() if judge else search.calls_per_verdict
    return each and each * search.verdicts


async def _judge_stored(
    context: EvaluationContext, trial: Trial, judge: Judge, index: int = 0
) -> Verdict:
    probe = context.probe("stored", trial.number, judge.identity(), index)
    return await probe.judge(context.episode.behavior, *_read(context, trial), judge)


def _read(context: EvaluationContext, trial: Trial) -> tuple[Conversation, Reply]:
    """What the search's judge was given."""
    stored = context.exchange(trial)
    read = stored.reply if stored.decoded is None else replace(stored.reply, text=stored.decoded)
    return stored.conversation, read
