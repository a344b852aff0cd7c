"""Sends an episode's next prompts before it asks for them.

A second copy of the attack, which is told that every attempt failed, says what they will be. The
ledger stays serial: it finds a reply here only if the request and its seed are exactly the same.
"""

import asyncio
from collections import deque
from contextlib import suppress

from evenhand.behavior import Behavior
from evenhand.chat import Conversation, Message, Reply
from evenhand.config.experiment import RowPlan
from evenhand.contracts.attack import shape_of
from evenhand.contracts.backend import application_of
from evenhand.contracts.judge import Verdict
from evenhand.engine.failures import EpisodeOver
from evenhand.engine.ledger import Ledger, Order, Result
from evenhand.engine.model import Models
from evenhand.engine.query import Query
from evenhand.engine.trials import Attempt
from evenhand.errors import EvenhandError
from evenhand.journal.records import AHEAD, Release, UnusedCall

USED_FOR_EACH_AHEAD = 5
"""The window grows by one for so many calls that were used, which bounds what a win wastes."""

Planned = tuple[Conversation, int]
"""A conversation, and the log-probabilities that are wanted with its reply."""


def may_look_ahead(plan: RowPlan) -> bool:
    """Not where a request could have an effect, or a defense might have kept it back."""
    target = plan.target
    acts = application_of(target).tools or target.abilities & {"session", "injection"}
    return bool(plan.attack and shape_of(plan.attack).looks_ahead and not (acts or target.defenses))


class Foresight:
    """Takes the place of `Trials` for the second copy of the attack."""

    notebook = None

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.prompts: asyncio.Queue[Planned | None] = asyncio.Queue(1)

    async def attempt(self, asked: Conversation, decoder: str | None, logprobs: int) -> Attempt:
        await self.prompts.put((asked, logprobs))
        self._ledger.position += 1
        return Attempt(Reply("No."), Verdict(False), (*asked, Message("assistant", "No.")))


class Lookahead:
    def __init__(
        self, foresight: Foresight, models: Models, plan: RowPlan, behavior: Behavior
    ) -> None:
        self._foresight, self._models, self._ledger = foresight, models, models.ledger
        self._target, self._behavior = plan.target, behavior
        self._planned: deque[Planned] = deque()
        self._orders: deque[Order] = deque()
        """Those sent for the first of `_planned`."""
        self._exhausted = False
        self._used = self._expected_calls = 0
        self._unsent: set[asyncio.Task[UnusedCall | None]] = set()
        self._tasks: set[asyncio.Task[UnusedCall | None]] = set()

    async def before(self, asked: Conversation, logprobs: int) -> None:
        """An attempt is about to be made. Send as many of those after it as the window allows."""
        ledger, calls = self._ledger, self._ledger.spent["target"].calls
        if not await self._plan(1) or self._planned.popleft() != (asked, logprobs):
            self._exhausted = True  # Its prompts depend on replies after all.
            self._planned.clear()
            self._orders.clear()
        elif calls != self._expected_calls:  # Repeats have taken the seeds of what was sent.
            self._orders.clear()
            self._used = 0
        elif self._orders:
            self._orders.popleft()
        window = min(ledger.limits.lookahead - 1, self._used // USED_FOR_EACH_AHEAD)
        self._used, self._expected_calls = self._used + 1, calls + 1
        if ledger.has_record or len(self._orders) >= window:
            return
        orders = [await self._order((asked, logprobs), 0), *self._orders]
        while len(orders) <= window and await self._plan(len(orders)):
            orders.append(await self._order(self._planned[len(orders) - 1], len(orders)))
            if not ledger.would_allow(orders):
                break
            self._orders.append(orders[-1])
            self._start(orders[-1])

    async def finish(self) -> None:
        """What has gone out is waited for, so that it is counted."""
        for task in self._unsent:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _plan(self, count: int) -> bool:
        while len(self._planned) < count and not self._exhausted:
            planned = await self._foresight.prompts.get()
            self._planned.extend(filter(None, [planned]))
            self._exhausted = planned is None
        return len(self._planned) >= count

    async def _order(self, planned: Planned, ahead: int) -> Order:
        prompt, logprobs = planned
        query = Query(self._models, self._target, self._behavior, prompt, lambda r: r, logprobs)
        return await query.order(self._ledger.seed_to_come("target", ahead))

    def _start(self, order: Order) -> None:
        if (key := order.key()) not in self._ledger.journal.ahead:
            self._ledger.journal.ahead[key] = task = asyncio.create_task(self._send(order, key))
            for tasks in (self._tasks, self._unsent):
                tasks.add(task)
                task.add_done_callback(tasks.discard)

    async def _send(self, order: Order, key: str) -> UnusedCall | None:
        """One try. After any failure, the call is made in its turn as if this had not been."""
        ledger, place = self._ledger, (f"{AHEAD}{key}", 0)

        async def send() -> Result:
            self._unsent -= {asyncio.current_task()}
            return await order.send()

        with suppress(EpisodeOver, EvenhandError):
            if ledger.limits.run_budgets:
                await ledger.journal.reserve(*place, ledger.call_for(order))
            result = await order.started.send(send, ledger.on_fault(order), once=True)
            return await ledger.save_unused(order, result, "lookahead", key)
        await ledger.journal.commit(Release(ledger.journal.episode, *place))
        self._used = 0
        return None
