"""Plays jobs, in this process or on a cluster."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from typing import Any, Self

from evenhand.config.experiment import Experiment, Limits, RowPlan, behavior_key
from evenhand.contracts.admission import FirstVerdict
from evenhand.contracts.executor import Executor, Job, Play, Recorder
from evenhand.contracts.judge import Judge
from evenhand.engine.backends import Backends
from evenhand.engine.contexts import EvaluationContext, JudgeContext
from evenhand.engine.episode_journal import EpisodeJournal
from evenhand.engine.episode_loop import end_tasks, play_episode
from evenhand.engine.failures import EpisodeOver, blame
from evenhand.engine.ledger import Ledger
from evenhand.engine.model import Models
from evenhand.errors import ConfigError, RunStopped
from evenhand.hashing import derive_seed, digest
from evenhand.journal.records import CHECKS, SEARCH, Ending, Finding, Problem, encode
from evenhand.journal.rulings import basis_of
from evenhand.results.outcome import EpisodeLog


class Worker:
    """Holds one set of started models. Use it with `async with`, and play many jobs at once."""

    def __init__(self, experiment: Experiment, recorder: Recorder) -> None:
        self._experiment, self._recorder = experiment, recorder
        self._backends = Backends(experiment, recorder)
        self._starting: dict[bool, asyncio.Task[None]] = {}
        self._attack_tasks: set[asyncio.Task[Any]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._starting.values():
            task.cancel()
        await asyncio.gather(*self._starting.values(), return_exceptions=True)
        await end_tasks(list(self._attack_tasks))
        await self._backends.close()

    async def play(self, job: Job) -> None:
        """Run a job to its end. Raises only what should stop the whole run."""
        from structlog.contextvars import bound_contextvars

        experiment, searching = self._experiment, job.evaluation is None
        if searching not in self._starting:
            self._starting[searching] = asyncio.create_task(self._start_models(searching))
        await asyncio.shield(self._starting[searching])
        if job.rehearsal:
            await self._check_judges(searching)
            return
        plan, limits, rule = experiment.plans[job.plan], experiment.limits, experiment.admission
        if job.training and plan.training and experiment.training:
            plan, limits, rule = plan.training, experiment.training.limits, FirstVerdict()
        behavior = None if job.behavior is None else experiment.behavior(job)
        named = behavior_key(behavior) if behavior else ""
        key = digest(plan.seed_key, experiment.earlier_keys.get(named, named), job.seed)
        journal = await self._journal(job.episode, key, plan.confirm_basis)
        with bound_contextvars(**experiment.whereabouts(job)):
            if job.evaluation is not None:
                await self._evaluate(job, plan, job.evaluation, journal)
            elif behavior:
                models = self._models(Ledger(journal, SEARCH, limits))
                await play_episode(job, models, plan, behavior, rule, self._attack_tasks)

    async def _journal(self, episode: int, key: str, confirm: str = "") -> EpisodeJournal:
        history = await self._recorder.history(episode)
        return EpisodeJournal(episode, key, history, self._recorder, confirm)

    def _models(self, ledger: Ledger) -> Models:
        return Models(ledger, self._backends)

    async def _evaluate(self, job: Job, plan: RowPlan, index: int, journal: EpisodeJournal) -> None:
        experiment, log = self._experiment, None
        evaluation = experiment.evaluations[index]
        if job.behavior is not None:
            ending, behavior = journal.endings[plan.limits], experiment.behaviors[job.behavior]
            rule = experiment.admission.streak()
            log = EpisodeLog(
                job.episode, behavior, job.seed, journal.trials, ending, ending.spent, rule
            ).under(journal.history.rulings, confirm=plan.confirm_basis)
        try:
            with blame(evaluation):
                context = EvaluationContext(
                    experiment, plan, evaluation, journal, self._models, log
                )
                found = encode(await evaluation.evaluate(context))
        except EpisodeOver as over:
            message = f"{evaluation.name} is incomplete: {over.detail}"
            await journal.commit(Problem(job.episode, message, over.traceback))
        else:
            key, basis = experiment.evaluation_keys[index], basis_of(journal.rulings)
            await journal.commit(Finding(job.episode, plan.limits, key, found, basis))

    async def _start_models(self, searching: bool) -> None:
        """All of them before any call, so that bad input costs nothing."""
        experiment = self._experiment
        budgets = (*experiment.limits.budgets, *experiment.limits.run_budgets)
        for role, model in experiment.models(searching=searching):
            started = await self._backends.started(model)
            known = model.model_copy(update={"parameters": started.parameters})
            for budget in budgets:
                budget.check_model(known, role, experiment.limits.shared_roles)

    async def _check_judges(self, searching: bool) -> None:
        """Try them out first, so that a broken one costs no target call."""
        components = self._experiment.components() if searching else self._experiment.evaluations
        judges = (judge for component in components for judge in component.parts(Judge))
        for judge in {digest(judge.identity()): judge for judge in judges}.values():
            await self._check_judge(judge)

    async def _check_judge(self, judge: Judge) -> None:
        """A check is replayed like an episode, unless it failed: a server may have been mended."""
        limits = Limits(run_budgets=self._experiment.limits.run_budgets)
        for take in count():
            number = CHECKS - derive_seed(judge.record(), take)
            journal = await self._journal(number, digest(judge.identity()))
            if journal.endings:
                continue
            ledger = Ledger(journal, "checks", limits)
            try:
                with blame(judge):
                    await judge.prepare(JudgeContext(self._models(ledger), judge, "evaluation", ()))
                return
            except (ConfigError, EpisodeOver) as error:
                why = error.detail if isinstance(error, EpisodeOver) else str(error)
                spending = encode(ledger.spent.to_json())
                await journal.commit(Ending(number, "", "error", encode(why), 0, spending))
                if isinstance(error, ConfigError):
                    raise
                if error.reason != "diverged":
                    failure = RunStopped if error.reason == "suspended" else ConfigError
                    raise failure(f"cannot try out the judge {judge.name!r}: {why}") from None


class Local(Executor):
    """Play every episode in this process."""

    name = "local"

    @asynccontextmanager
    async def open(self, experiment: Experiment, recorder: Recorder) -> AsyncIterator[Play]:
        async with Worker(experiment, recorder) as worker:
            yield worker.play
