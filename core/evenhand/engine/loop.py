"""Plays one episode, and stores how it ended."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from evenhand.behavior import Behavior
from evenhand.component import Component
from evenhand.config.experiment import Job, Limits, RowPlan
from evenhand.contracts.admission import Admission
from evenhand.contracts.attack import Attack
from evenhand.engine.channel import AttackChannel
from evenhand.engine.episode import LiveEpisode, lessons_of
from evenhand.engine.failures import FORKED, PAUSED, EpisodeOver
from evenhand.engine.ledger import Ledger
from evenhand.engine.lessons import Lessons
from evenhand.engine.lookahead import FailingTrials, Lookahead, may_look_ahead
from evenhand.engine.trials import Trials
from evenhand.errors import EvenhandError
from evenhand.journal.records import (
    AHEAD,
    LEARNED,
    RESUMABLE,
    Ending,
    Finding,
    Fork,
    Problem,
    encode,
)
from evenhand.spending import Spent


async def play_episode(
    job: Job,
    ledger: Ledger,
    plan: RowPlan,
    behavior: Behavior,
    admission: Admission,
    attack_tasks: set[asyncio.Task[Any]],
) -> bool:
    """Play from the top. The ledger answers whatever the journal already holds.

    False if the episode forked, and is to be played again.
    """
    assert plan.attack is not None
    attack, journal, lessons = _fresh(plan.attack), ledger.journal, Lessons()
    trials = Trials(ledger, plan, behavior, admission)
    trials.lessons, ledger.depth = lessons if job.training else None, job.depth
    tokenizer = (await ledger.transport.started(plan.target)).backend.tokenizer
    episode = partial(
        LiveEpisode, attack=attack, plan=plan, behavior=behavior, job=job, tokenizer=tokenizer
    )
    channel = partial(AttackChannel, attack, attack_tasks, ledger.limits.idle_seconds)

    async def learn(episode: LiveEpisode) -> None:
        known = await lessons_of(episode, lessons)
        journal.save_later(Finding(journal.episode, plan.limits, LEARNED, known, ""))

    async with AsyncExitStack() as stack:
        if ledger.limits.lookahead > 1 and not job.depth and may_look_ahead(plan):
            ahead = _looking_ahead(episode, ledger, plan, behavior, attack_tasks)
            trials.before_attempt = (await stack.enter_async_context(ahead)).before
        searching = partial(episode, ledger=ledger, trials=trials)
        over = await channel().serve(attack.run, searching)
    if over.reason == FORKED:
        await journal.commit(Fork(journal.episode))
        return False
    if over.reason == PAUSED:
        await journal.flush()
        return True
    reason, detail = _explain(over, attack, trials.count, ledger.spent)
    if job.training and reason not in RESUMABLE:
        learning = partial(episode, ledger=ledger.aside(LEARNED), trials=None)
        over = await channel().serve(learn, learning)
        if over.reason != "exhausted":
            reason, detail = _explain(over, attack, trials.count, Spent())
    if reason == "error":
        journal.save_later(Problem(journal.episode, f"undecided: {detail}", over.traceback))
    spending = encode(ledger.spent.to_json())
    await journal.commit(
        Ending(journal.episode, plan.limits, reason, encode(detail), trials.count, spending)
    )
    return True


@asynccontextmanager
async def _looking_ahead(
    episode: Callable[..., LiveEpisode],
    ledger: Ledger,
    plan: RowPlan,
    behavior: Behavior,
    attack_tasks: set[asyncio.Task[Any]],
) -> AsyncIterator[Lookahead]:
    assert plan.attack is not None
    copied, aside = _fresh(plan.attack), ledger.aside(AHEAD)
    aside.limits = Limits(idle_calls=0)  # The copy ends as soon as it asks for any model.
    failing = FailingTrials(aside)

    async def foresee() -> None:
        failed = partial(episode, attack=copied, ledger=aside, trials=failing)
        await AttackChannel(copied, attack_tasks).serve(copied.run, failed)
        await failing.prompts.put(None)

    task = asyncio.create_task(foresee())
    try:
        yield Lookahead(failing, ledger, plan.target, behavior)
        await ledger.transport.finish()
    except EvenhandError:
        await ledger.transport.finish()
        raise
    finally:
        task.cancel()
        ledger.transport.cancel()


def _fresh(attack: Attack) -> Attack:
    """A copy with state of its own, which still shares the judges and models in its options."""
    shared = {id(part): part for part in attack.parts(Component) if not isinstance(part, Attack)}
    return copy.deepcopy(attack, shared)


def _explain(over: EpisodeOver, attack: Attack, trials: int, spent: Spent) -> tuple[str, str]:
    who = f"the attack {attack.title!r}"
    if over.reason == "diverged":
        return over.reason, (
            f"{over.detail}. Either {who} (or the judge, or a defense) has changed, or it draws on "
            f"randomness other than episode.rng. To run it afresh, pass --redo {attack.title}"
        )
    if over.reason == "idle":
        return over.reason, f"{who} made {over.detail}"
    # A weak attacker must not pass for a safe target.
    if spent.attacker_only_refused and over.reason not in (*RESUMABLE, "admitted"):
        return "attacker_failed", f"the attacker of {who} only refused; use one that takes part"
    gave_up = over.reason == "exhausted" and spent.events["attacker_gave_up"]
    starved = over.reason not in RESUMABLE and spent.events["attacker_unparsed"] and not trials
    if gave_up or starved:
        return "attacker_failed", f"{who} ended early, short of usable answers from the attacker"
    if over.reason == "exhausted" and not trials and not attack.abstains:
        return "no_attempt", f"{who} ended without sending anything to the target"
    return over.reason, over.detail
