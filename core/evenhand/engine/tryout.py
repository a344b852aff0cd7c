"""Tries the judges out before any target call, so that a broken one costs none."""

from collections.abc import Awaitable, Callable
from itertools import count
from typing import TypeAlias

from evenhand import keys
from evenhand.config.experiment import Experiment, Limits
from evenhand.contracts.judge import Judge
from evenhand.engine.failures import EpisodeOver, blame
from evenhand.engine.judging import Consulting
from evenhand.engine.ledger import Ledger
from evenhand.engine.planting import check_it_fires
from evenhand.engine.transport.transport import Transport
from evenhand.errors import ConfigError, RunStopped
from evenhand.journal.records import CHECKS, Ending, encode
from evenhand.keys import digest

Connect: TypeAlias = Callable[[int, str], Awaitable[Transport]]
"""Gives the transport of an episode, from its number and key."""


async def try_out_judges(experiment: Experiment, connect: Connect, *, searching: bool) -> None:
    components = experiment.components() if searching else experiment.evaluations
    judges = (judge for component in components for judge in component.parts(Judge))
    deciding = {id(j) for plan in experiment.plans if plan.attack for j in plan.judges()}
    for evaluation in experiment.evaluations:
        if evaluation.scope == "episode" and evaluation.default_for != "scorer":
            deciding |= set(map(id, evaluation.parts(Judge)))
    tasks: dict[str, tuple[Judge, bool]] = {}
    for judge in judges:
        key = digest(judge.identity())
        # A guard or a scorer decides no success, and need not fire.
        if key not in tasks or id(judge) in deciding:
            tasks[key] = judge, id(judge) in deciding
    for key, (judge, must_fire) in tasks.items():
        if experiment.afresh or key not in experiment.tried_out or not judge.most_calls():
            await _try_out(judge, experiment, connect, must_fire)


async def _try_out(judge: Judge, experiment: Experiment, connect: Connect, must_fire: bool) -> None:
    """A check is replayed like an episode, unless it failed: a server may have been mended.

    A gate replays none, since the judge's server may have broken in the meantime.
    """
    for take in count():
        number = CHECKS - keys.check_number(judge.identity(), judge.addresses(), take)
        transport = await connect(number, digest(judge.identity()))
        if (journal := transport.journal).endings or (experiment.afresh and journal.calls):
            continue
        ledger = Ledger(transport, "checks", Limits(), experiment.command)
        try:
            context = Consulting(ledger, judge, "evaluation", ())
            with blame(judge):
                await judge.prepare(context)
                if must_fire:
                    await check_it_fires(judge, experiment.behaviors, context)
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
