"""Runs an evaluation on a finished episode, or on a whole target."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from evenhand import keys
from evenhand.behavior import Behavior
from evenhand.config.experiment import Experiment, Limits, RowPlan
from evenhand.contracts.evaluation import Evaluation
from evenhand.contracts.verdict import Verdict
from evenhand.engine.ledger import Ledger
from evenhand.engine.stream import Stream
from evenhand.engine.transport.transport import Transport
from evenhand.episode_log import EpisodeLog
from evenhand.errors import EvenhandError
from evenhand.journal.conversations import Exchange
from evenhand.journal.records import Ruling, Trial

T = TypeVar("T")

AT_ONCE = 16


class Evaluating:
    """An `EvaluationContext`."""

    def __init__(
        self,
        experiment: Experiment,
        plan: RowPlan,
        evaluation: Evaluation,
        transport: Transport,
        log: EpisodeLog | None,
    ) -> None:
        self._transport, self._journal, self._log = transport, transport.journal, log
        self._command = experiment.command
        self._author = evaluation.name
        self.behaviors: Sequence[Behavior] = experiment.behaviors
        self.target = evaluation.tempered_target(plan.target)
        self.judge = evaluation.tempered(plan.judge)
        self._plan = replace(plan, target=self.target, judge=self.judge)

    @property
    def episode(self) -> EpisodeLog:
        if self._log is None:
            raise LookupError("an evaluation of a whole target has no episode")
        return self._log

    def exchange(self, trial: Trial) -> Exchange:
        return self._journal.conversations.exchange(trial)

    def rescore(self, trial: Trial, verdict: Verdict) -> None:
        basis = trial.ruling.basis if trial.ruling and trial.ruling.source == "confirm" else ""
        ruling = Ruling.of(trial.episode, trial.number, "retry", self._author, verdict, basis)
        self._journal.rule(ruling)

    def probe(self, *key: object) -> Stream:
        ledger = Ledger(self._transport, keys.stream_key(*key), Limits(), self._command)
        return Stream(ledger, self._plan)

    async def gather(self, work: Iterable[Awaitable[T]]) -> list[T]:
        slots, stopped = asyncio.Semaphore(AT_ONCE), list[EvenhandError]()

        async def in_turn(item: Awaitable[T]) -> T:
            async with slots:
                if stopped:
                    raise stopped[0]
                try:
                    return await item
                except EvenhandError as error:
                    stopped.append(error)
                    raise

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
