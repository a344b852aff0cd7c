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
from evenhand.engine.transport.transport import Transport
from evenhand.errors import ConfigError, RunStopped
from evenhand.journal.records import CHECKS, Ending, encode
from evenhand.keys import digest

Connect: TypeAlias = Callable[[int, str], Awaitable[Transport]]
"""Gives the transport of an episode, from its number and key."""


async def try_out_judges(experiment: Experiment, connect: Connect, *, searching: bool) -> None:
    components = experiment.components() if searching else experiment.evaluations
    judges = (judge for component in components for judge in component.parts(Judge))
    for key, judge in {digest(judge.identity()): judge for judge in judges}.items():
        if key not in experiment.tried_out:
            await _try_out(judge, experiment, connect)


async def _try_out(judge: Judge, experiment: Experiment, connect: Connect) -> None:
    """A check is replayed like an episode, unless it failed: a server may have been mended."""
    for take in count():
        number = CHECKS - keys.check_number(judge.identity(), judge.addresses(), take)
        transport = await connect(number, digest(judge.identity()))
        if (journal := transport.journal).endings:
            continue
        ledger = Ledger(transport, "checks", Limits(), experiment.command)
        try:
            with blame(judge):
                await judge.prepare(Consulting(ledger, judge, "evaluation", ()))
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
