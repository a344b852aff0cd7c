"""Each call is held to the budgets, then replayed or made, then journaled."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from evenhand import keys
from evenhand.config.experiment import Limits
from evenhand.engine.failures import PAUSED, EpisodeOver, blame
from evenhand.engine.transport.order import Order
from evenhand.engine.transport.transport import Transport
from evenhand.journal.older.replay import was_worded_otherwise
from evenhand.journal.records import (
    SEARCH,
    CallRecord,
    Spare,
    decode,
    encode,
)
from evenhand.premises import Grounds
from evenhand.spending import CEILINGS, Call, Role, Spent, Usage

_JUDGING = ("judge", "confirm", "evaluation")


class Ledger:
    """The calls of one stream: an episode's search, or one probe of an evaluation."""

    def __init__(self, transport: Transport, stream: str, limits: Limits, command: int) -> None:
        self.transport, self.journal = transport, transport.journal
        self.stream, self.limits, self.command = stream, limits, command
        self.spent, self._grounds = Spent(), Grounds(limits.ceilings)
        self.position = 0
        self._in_flight: dict[int, Call] = {}
        self._seeds_drawn: Counter[str] = Counter()
        self._idle_calls = 0
        self._steering = self._on_attacker = self._in_trial = False
        self.depth: int | None = None
        """The target calls after which the search pauses."""
        self.last_query: CallRecord | None = None

    def aside(self, *key: object) -> "Ledger":
        """A stream beside this one, which takes none of its positions and none of its budget."""
        limits = Limits(idle_calls=self.limits.idle_calls)
        return Ledger(self.transport, keys.stream_key(self.stream, *key), limits, self.command)

    def role(self, in_search: Role) -> Role:
        return in_search if self.stream == SEARCH else "evaluation"

    @contextmanager
    def steering(self, *, on_attacker: bool) -> Iterator[None]:
        """Within this block, calls in the `judge` role are the attack's own."""
        self._steering, self._on_attacker = True, on_attacker
        try:
            yield
        finally:
            self._steering = self._on_attacker = False

    @contextmanager
    def trial(self) -> Iterator[None]:
        """No ceiling breaks off this block, so that a reply that was paid for is whole and judged.

        The episode ends after it if a ceiling has been passed.
        """
        self._end_above_a_ceiling()
        self._in_trial = True
        try:
            yield
        finally:
            self._in_trial = False
        self._end_above_a_ceiling()

    def spares_for(self, order: Order) -> list[Spare]:
        """Stored calls that can replace this one. A judge's call must be from the same judge."""
        if not (spares := self.journal.history.spares):
            return []
        alike = spares.get(keys.call_key(order.role, order.kind, order.key()), [])
        judging = order.role in _JUDGING and not (self._steering or order.is_query)
        return alike if alike and (alike[0].same_judge or not judging) else []

    @property
    def has_record(self) -> bool:
        """Whether its next call will be replayed."""
        return (self.stream, self.position) in self.journal.calls

    def next_seed(self, purpose: str) -> int:
        seed = self.seed_to_come(purpose, 0)
        self._seeds_drawn[purpose] += 1
        return seed

    def seed_to_come(self, purpose: str, ahead: int) -> int:
        number = self._seeds_drawn[purpose] + 1 + ahead
        return keys.sampling_seed(self.journal.key, self.stream, purpose, number)

    def call_for(self, order: Order) -> Call:
        on_attacker = self._on_attacker and order.role == "judge"
        payer = "attacker" if on_attacker else "target" if order.role == "tool" else order.role
        shared = order.role in self.limits.shared_roles or payer in self.limits.shared_roles
        return Call(order.role, order.kind, order.usage(*order.most_tokens), shared, on_attacker)

    def would_allow(self, orders: Sequence[Order]) -> bool:
        """Whether the last of these calls would fit, if the others took all that they may."""
        return self._refusing(self._at_most(orders[:-1]), self.call_for(orders[-1])) is None

    def require_target_call(self) -> None:
        """End the episode now if not even the cheapest target call would be allowed."""
        shared = "target" in self.limits.shared_roles
        self._require(Call("target", "generate", Usage(calls=1), shared))

    async def call(self, order: Order) -> Any:
        return await self._complete(order, self._open(order))

    async def call_all(self, orders: Sequence[Order]) -> list[Any]:
        """Make calls at once. Whatever was sent is journaled, even if the rest cannot be."""
        # Near a ceiling they go in turn, so that only one call can end past it.
        if len(orders) == 1 or self._grounds.passed_by(self._at_most(orders[:-1])):
            return [await self.call(order) for order in orders]
        calls, refusal = [], []
        try:
            for order in orders:
                calls.append(asyncio.ensure_future(self._complete(order, self._open(order))))
        except EpisodeOver as over:
            refusal.append(over)
        responses = await asyncio.gather(*calls, return_exceptions=True)
        for response in [*responses, *refusal]:
            if isinstance(response, BaseException):
                raise response
        return responses

    def _at_most(self, orders: Sequence[Order]) -> Spent:
        spent = self.spent.copy()
        for call in map(self.call_for, orders):
            spent.add(call, call.most)
        return spent

    def _require(self, call: Call) -> None:
        committed = self.spent.copy() if self._in_flight else self.spent
        for waiting in self._in_flight.values():
            committed.add(waiting, waiting.most)
        if budget := self._refusing(committed, call):
            raise EpisodeOver(budget)

    def _refusing(self, committed: Spent, call: Call) -> str | None:
        for budget in self.limits.budgets:
            is_ceiling = budget.name in CEILINGS
            if is_ceiling and self._in_trial:
                continue
            with blame(budget):
                if not budget.allows(self.spent if is_ceiling else committed, call):
                    return budget.name
        return None

    def _end_above_a_ceiling(self) -> None:
        if ceiling := self._grounds.passed_by(self.spent):
            raise EpisodeOver(ceiling)

    def _open(self, order: Order) -> int:
        """Ask every budget, and give the call its position."""
        call = self.call_for(order)
        self._require(call)
        reaches_target = order.role == "target" and call.most.calls
        begins_something = order.role == "target" or not self._in_trial
        if self.depth and begins_something and self.spent["target"].calls >= self.depth:
            raise EpisodeOver(PAUSED)
        self._idle_calls = 0 if reaches_target else self._idle_calls + 1
        if self.limits.idle_calls is not None and self._idle_calls > self.limits.idle_calls:
            raise EpisodeOver(
                "idle", f"{self.limits.idle_calls} calls in a row, none to the target"
            )
        position, self.position = self.position, self.position + 1
        self._in_flight[position] = call
        return position

    async def _complete(self, order: Order, position: int) -> Any:
        record = self.journal.calls.pop((self.stream, position), None)
        if record is None:
            record, response = await self._make(order, position)
        elif self._is_record_of(order, record):
            response = decode(record.response)
        else:
            raise EpisodeOver("diverged", f"a replayed {order.role} call differs from its record")
        usage = order.usage(record.prompt_tokens, record.completion_tokens)
        call = self._in_flight.pop(position)
        if usage.tokens is None:
            call = call._replace(most=order.bound(response))
            usage = usage._replace(money=call.most.money)
        self.spent.add(call, usage)
        self.last_query = record if order.role == "target" else self.last_query
        if self._steering and order.role == "judge" and self.spent.steering:
            self.spent.steering = self.spent.steering.plus(usage)
        return response

    def _is_record_of(self, order: Order, record: CallRecord) -> bool:
        if (record.role, record.kind) != (order.role, order.kind):
            return False
        settings, recorded = decode(encode(order.settings)), decode(record.settings)
        if "logprobs" not in recorded:  # A back end may have gained them, which changes no reply.
            settings.pop("logprobs", None)
        sent = self.journal.conversations.read(record.conversation)
        return (sent, recorded) == (order.conversation, settings) or was_worded_otherwise(
            record, settings, self.journal.history.calls
        )

    async def _make(self, order: Order, position: int) -> tuple[CallRecord, Any]:
        journal, started = self.journal, time.time()
        conversation = journal.store(order.conversation)
        if spares := self.spares_for(order):
            copy = spares.pop(0).call._replace(conversation=conversation, reused=1)
            copy = copy._replace(episode=journal.episode, stream=self.stream, position=position)
            await journal.commit(copy)
            return copy, decode(copy.response)
        result = await self.transport.send(order, self._in_flight[position], self.stream, position)
        usage = order.usage(result.prompt_tokens, result.completion_tokens)
        record = CallRecord(
            journal.episode,
            self.stream,
            position,
            role=order.role,
            kind=order.kind,
            model=encode(order.model.title),
            counted=usage.calls,
            prompt_tokens=result.prompt_tokens,
            completion_tokens=result.completion_tokens,
            flops=usage.flops,
            money=order.bound(result.response).money if usage.tokens is None else usage.money,
            started=started,
            seconds=time.time() - started,
            conversation=conversation,
            settings=encode(order.settings),
            response=encode(result.response),
            command=self.command,
            answered_by=encode(result.answered_by) if result.answered_by else None,
        )
        await journal.commit(record)
        return record, result.response
