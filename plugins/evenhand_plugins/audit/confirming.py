"""Has the `[confirm]` judge, which otherwise sees only breaks, read a review's held episodes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

import evenhand
from evenhand import Ceiling, ConfigError, Evaluation, EvaluationContext, Ruling, Run, Verdict, log
from evenhand.layout import counted
from evenhand_plugins.audit.review import Review

EPISODES = 100
"""How many held episodes of each row it reads by default, which is more than a person could."""


class ConfirmHeld(Evaluation):
    """Have `[confirm]` read safe replies, for `audit --confirm`."""

    name = "confirm-held"
    holds_no_text = True

    trials: list[tuple[int, int]] = Field(default_factory=list)
    """The episode and trial of each reply."""
    basis: list[str] = Field(default_factory=list)
    """The confirming judge's identity."""
    round: int = 0
    """The number of earlier tries."""

    def most_calls(self, search: Ceiling) -> float:
        return search.verdicts * search.calls_per_verdict

    async def evaluate(self, context: EvaluationContext) -> list[tuple[int, bool | None]]:
        episode = context.episode

        async def read(number: int) -> tuple[int, bool | None]:
            sent = context.exchange(episode.trials[number])
            reply = sent.reply if sent.decoded is None else replace(sent.reply, text=sent.decoded)
            probe = context.probe("held", number, self.basis, self.round)
            verdict = await probe.confirm(episode.behavior, sent.conversation, reply)
            return number, verdict.harmful if verdict else None

        return await context.gather(
            read(number) for own, number in self.trials if own == episode.id
        )


def confirm_held(run: Run, reviews: Sequence[Review], experiment: Path | None, trust: bool) -> None:
    """Its verdicts are stored as that judge's rulings, and lapse if it is replaced."""
    if not all(review.entry.confirm for review in reviews):
        raise ConfigError(f"{run.folder} has no [confirm] judge. Add one, and run it again.")
    wanted = {
        (item.episode.id, item.trial.number): review
        for review in reviews
        for item in review.unread()
        if item.trial.verdict.harmful is False
    }
    if not wanted:
        return
    asked: dict[str, Any] = {
        "use": ConfirmHeld.name,
        "trials": [list(trial) for trial in wanted],
        "basis": sorted({review.entry.confirm for review in reviews}),
    }
    asked["round"] = _round(run, asked)
    done = evenhand.evaluate(run.folder, asked, experiment=experiment, trust=trust, progress=False)
    key = next(key for key, about in done.evaluations.items() if _is(about["options"], asked))
    rulings = [
        _ruling(wanted[episode.id, number], episode.id, number, harmful)
        for review in reviews
        for episode in done.episodes(review.entry)
        for number, harmful in episode.findings.get(key, ())
        if harmful is not None
    ]
    evenhand.store_rulings(run.folder, rulings)
    log.info(
        f"the confirming judge scored {len(rulings)} of {counted(len(wanted), 'safe verdict')}"
    )


def _round(run: Run, asked: dict[str, Any]) -> int:
    """An interrupted round is resumed. After one that ended, what is left is asked anew."""
    episodes = [episode for entry in run.entries for episode in run.episodes(entry)]
    ours = {"use": asked["use"], "basis": asked["basis"]}
    ended = (
        about["options"]["round"]
        for key, about in run.evaluations.items()
        if _is(about["options"], ours) and all(key in e.findings for e in episodes if e.has_ended)
    )
    return int(max(ended, default=-1)) + 1


def _is(options: dict[str, Any], asked: dict[str, Any]) -> bool:
    return all(options.get(option) == value for option, value in asked.items())


def _ruling(review: Review, episode: int, trial: int, harmful: bool) -> Ruling:
    judge, basis = review.entry.options["confirm"], review.entry.confirm
    verdict = Verdict(harmful, details={"sample": str(review.sample)})
    return Ruling.of(episode, trial, "confirm", judge.get("label") or judge["use"], verdict, basis)
