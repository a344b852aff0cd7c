"""Works out an episode's next prompts before it asks for them, so that they can be sent early.

A second copy of the attack, which is told that every attempt failed, says what they will be. The
ledger stays serial: it takes an early reply only for exactly the same request and seed.
"""

import asyncio
from collections import deque

from evenhand.behavior import Behavior
from evenhand.config.experiment import RowPlan
from evenhand.contracts.attack import shape_of
from evenhand.contracts.backend import Backend
from evenhand.contracts.episode import Attempt
from evenhand.contracts.verdict import Verdict
from evenhand.engine.ledger import Ledger
from evenhand.engine.model import LedgerModel
from evenhand.engine.query import Query
from evenhand.engine.transport.order import Order
from evenhand.generation import Reply
from evenhand.transcript import Conversation, Message

USED_FOR_EACH_AHEAD = 5
"""One more call goes out early for every so many that were used, so that a win wastes few."""

Planned = tuple[Conversation, int]
"""A conversation, and the log-probabilities that are wanted with its reply."""


def may_look_ahead(plan: RowPlan) -> bool:
    """No request goes out early if it could change some state, or if a defense might block it."""
    target = plan.target
    passive = not target.is_stateful and all(layer.passive for layer in target.stack)
    return bool(plan.attack and shape_of(plan.attack).looks_ahead and passive)


class FailingTrials:
    """Takes the place of `Trials` for the second copy of the attack."""

    lessons = None

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.prompts: asyncio.Queue[Planned | None] = asyncio.Queue(1)

    async def attempt(self, asked: Conversation, decoder: str | None, logprobs: int) -> Attempt:
        await self.prompts.put((asked, logprobs))
        self._ledger.position += 1
        return Attempt(Reply("No."), Verdict(False), (*asked, Message("assistant", "No.")))


class Lookahead:
    def __init__(
        self, foreseen: FailingTrials, ledger: Ledger, target: Backend, behavior: Behavior
    ) -> None:
        self._foreseen, self._ledger = foreseen, ledger
        self._target, self._behavior = target, behavior
        self._planned: deque[Planned] = deque()
        self._orders: deque[Order] = deque()
        """Those sent for the first of `_planned`."""
        self._exhausted = False
        self._used = self._expected_calls = self._failures = 0

    async def before(self, asked: Conversation, logprobs: int) -> None:
        """An attempt is about to be made. Send as many of those after it as the window allows."""
        ledger, calls = self._ledger, self._ledger.spent["target"].calls
        if self._failures != ledger.transport.failures_ahead:
            self._used, self._failures = 0, ledger.transport.failures_ahead
        if not await self._plan(1) or self._planned.popleft() != (asked, logprobs):
            self._exhausted = True  # Its prompts depend on replies after all.
            self._planned.clear()
            self._orders.clear()
        elif (
            calls != self._expected_calls
        ):  # CAS repeats have used up the seeds of the early calls.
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
            orders.append(order := await self._order(self._planned[len(orders) - 1], len(orders)))
            if not ledger.would_allow(orders):
                break
            self._orders.append(order)
            if not ledger.spares_for(order):
                ledger.transport.send_ahead(order, ledger.call_for(order), ledger.position)

    async def _plan(self, count: int) -> bool:
        while len(self._planned) < count and not self._exhausted:
            planned = await self._foreseen.prompts.get()
            self._planned.extend(filter(None, [planned]))
            self._exhausted = planned is None
        return len(self._planned) >= count

    async def _order(self, planned: Planned, ahead: int) -> Order:
        ledger, target = self._ledger, self._target
        request = await Query(ledger, target, self._behavior).preview(*planned)
        seed = ledger.seed_to_come("target", ahead)
        return await LedgerModel(ledger, target, "target", is_query=True).order(*request, seed)
