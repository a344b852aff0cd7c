"""Plays jobs, in this process or on a cluster."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self

from evenhand import keys
from evenhand.config.experiment import Experiment, Job, Limits, RowPlan
from evenhand.contracts.executor import Executor, Play, Recorder
from evenhand.engine.channel import end_tasks
from evenhand.engine.control import send_control
from evenhand.engine.episode_journal import EpisodeJournal
from evenhand.engine.evaluating import Evaluating
from evenhand.engine.failures import EpisodeOver, blame
from evenhand.engine.hiding import secrets_of
from evenhand.engine.ledger import Ledger
from evenhand.engine.loop import play_episode
from evenhand.engine.transport.backends import Backends
from evenhand.engine.transport.transport import Transport
from evenhand.engine.tryout import try_out_judges
from evenhand.episode_log import EpisodeLog
from evenhand.generation import Request
from evenhand.journal.records import CONTROL, SEARCH, Finding, Problem, encode, rulings_key
from evenhand.premises import Grounds
from evenhand.secrets import Secrets
from evenhand.transcript import as_conversation


class Worker:
    """Holds one set of started models. Use it with `async with`, and play many jobs at once."""

    def __init__(self, experiment: Experiment, recorder: Recorder) -> None:
        self._experiment, self._recorder = experiment, recorder
        self._backends = Backends(experiment, recorder)
        # On a cluster, the driver's secrets are not in force, and the environment is another.
        self._secrets = Secrets.in_force() or secrets_of(experiment)
        self._starting: dict[bool, asyncio.Task[None]] = {}
        self._attack_tasks: set[asyncio.Task[Any]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._starting.values():
            task.cancel()
        await asyncio.gather(*self._starting.values(), return_exceptions=True)
        await end_tasks(list(self._attack_tasks))
        with self._secrets.guarded():
            await self._backends.close()

    async def play(self, job: Job) -> None:
        """Run a job to its end. Raises only what should stop the whole run."""
        with self._secrets.guarded():
            await self._play(job)

    async def _play(self, job: Job) -> None:
        from structlog.contextvars import bound_contextvars

        experiment, searching = self._experiment, job.evaluation is None
        if searching not in self._starting:
            self._starting[searching] = asyncio.create_task(self._start_models(searching))
        await asyncio.shield(self._starting[searching])
        if job.judge_check:
            await try_out_judges(experiment, self._transport, searching=searching)
            return
        plan, command = experiment.setting(job)[0], experiment.command
        key = keys.episode_key(plan.seed_key, experiment.behavior_key(job), job.seed)
        connect = partial(self._transport, job.episode, key, plan.confirm_key, job.seed)
        async with self._backends.turn(job.plan, load=searching):
            with bound_contextvars(**experiment.whereabouts(job)):
                if job.control is not None:
                    ledger = Ledger(await connect(), f"{CONTROL}{job.episode}", Limits(), command)
                    await send_control(ledger, plan, experiment.behaviors[0], job.control)
                elif job.evaluation is not None:
                    await self._evaluate(job, plan, job.evaluation, await connect())
                else:
                    await self._search(job, connect)

    async def _search(self, job: Job, connect: Callable[[], Awaitable[Transport]]) -> None:
        experiment, has_ended = self._experiment, False
        (plan, limits, rule), behavior = experiment.setting(job), experiment.behavior(job)
        while not has_ended:
            ledger = Ledger(await connect(), SEARCH, limits, experiment.command)
            has_ended = await play_episode(job, ledger, plan, behavior, rule, self._attack_tasks)

    async def _transport(
        self, episode: int, key: str, confirm: str = "", seed: int = 0
    ) -> Transport:
        recorder, reserving = self._recorder, bool(self._experiment.limits.run_budgets)
        history = await recorder.history(episode)
        journal = EpisodeJournal(episode, key, history, recorder.commit, confirm)
        return Transport(journal, recorder, self._backends, reserving=reserving, seed=seed)

    async def _evaluate(self, job: Job, plan: RowPlan, index: int, transport: Transport) -> None:
        experiment, journal, log = self._experiment, transport.journal, None
        evaluation = experiment.evaluations[index]
        if job.behavior is not None:
            ending, behavior = journal.endings[plan.limits], experiment.behaviors[job.behavior]
            rule, grounds = experiment.admission.streak(), Grounds(experiment.limits.ceilings)
            log = EpisodeLog(
                job.episode, behavior, job.seed, journal.trials, ending, ending.spent, rule, grounds
            ).under(journal.history.rulings, confirm=plan.confirm_key)
        try:
            with blame(evaluation):
                context = Evaluating(experiment, plan, evaluation, transport, log)
                found = encode(await evaluation.evaluate(context))
        except EpisodeOver as over:
            message = f"{evaluation.name} is incomplete: {over.detail}"
            await journal.commit(Problem(job.episode, message, over.traceback))
        else:
            key, basis = experiment.evaluation_keys[index], rulings_key(journal.rulings)
            await journal.commit(Finding(job.episode, plan.limits, key, found, basis))

    async def _start_models(self, searching: bool) -> None:
        """Start every model before any call, so that bad input costs nothing."""
        experiment = self._experiment
        budgets = (*experiment.limits.budgets, *experiment.limits.run_budgets)
        plans = experiment.plans if searching else ()
        models = list(experiment.models(searching=searching))
        models += [("attacker", model) for plan in plans for model in plan.steering_on_attacker()]
        for role, model in models:
            started = await self._backends.started(model)
            known = model.model_copy(update={"parameters": started.parameters})
            for budget in budgets:
                budget.check_model(known, role, experiment.limits.shared_roles)
            if role in ("target", "attacker") and "generate" in started.abilities:
                # A model with no chat template raises here.
                started.backend.count_tokens(Request(messages=as_conversation("Hello")))
        await self._backends.load_those_that_stay()


class Local(Executor):
    """Play every episode in this process."""

    name = "local"

    @asynccontextmanager
    async def open(self, experiment: Experiment, recorder: Recorder) -> AsyncIterator[Play]:
        async with Worker(experiment, recorder) as worker:
            yield worker.play
