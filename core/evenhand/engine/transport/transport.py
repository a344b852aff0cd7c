"""Sends one episode's requests: in their session, perhaps ahead of their turn, and with retries."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from uuid import uuid4

from evenhand.contracts.executor import Recorder
from evenhand.engine.episode_journal import EpisodeJournal
from evenhand.engine.failures import EpisodeOver
from evenhand.engine.transport.backends import Backends
from evenhand.engine.transport.order import Generation, Order, Result
from evenhand.engine.transport.salvage import Salvage
from evenhand.engine.transport.sessions import Sessions
from evenhand.errors import EvenhandError
from evenhand.generation import Reply
from evenhand.journal.records import (
    AHEAD,
    SEARCH,
    Fault,
    Release,
    UnusedCall,
    UnusedReason,
    Used,
    decode,
    encode,
)
from evenhand.spending import Call
from evenhand.text.gists import holds_nothing

TRIES_FOR_AN_ANSWER = 3


class Transport:
    def __init__(
        self,
        journal: EpisodeJournal,
        recorder: Recorder,
        backends: Backends,
        *,
        reserving: bool,
        seed: int = 0,
    ) -> None:
        self.journal, self.started, self.turn = journal, backends.started, recorder.turn
        self.seed = seed
        self._recorder, self._reserving = recorder, reserving
        self._sessions: defaultdict[str, Sessions] = defaultdict(Sessions)
        self._ahead: dict[str, UnusedCall | asyncio.Task[UnusedCall | None]] = {
            call.request: call for call in journal.history.unused if call.reason == "lookahead"
        }
        self._tasks: set[asyncio.Task[UnusedCall | None]] = set()
        self._unsent: set[asyncio.Task[UnusedCall | None]] = set()
        self._salvage = Salvage()
        self.failures_ahead = 0
        self.rebuilt = [call for call in journal.history.unused if call.reason == "rebuild"]

    async def send(self, order: Order, call: Call, stream: str, position: int) -> Result:
        """The call at this position of a stream. An early reply must be for this request."""
        journal = self.journal
        early = self._ahead.pop(order.key(), None) if self._ahead else None
        if early := await early if isinstance(early, asyncio.Task) else early:
            journal.save_later(Used(journal.episode, early.request))
            return Result.of(Reply.from_json(decode(early.response)))
        if self._reserving:
            most = order.usage(*(_most_requests(order) * n for n in order.most_tokens))
            await self._recorder.reserve(
                journal.episode, stream, position, call._replace(most=most)
            )
        try:
            send = partial(self._send_once, order, stream, position)
            if order.kind == "tool":
                return await send()
            return await self._answer_to(order, stream, send)
        except (EpisodeOver, EvenhandError) as failure:
            why = failure.detail if isinstance(failure, EpisodeOver) else str(failure)
            if reply := self._salvage.in_place_of_failure(order, why):
                return Result.of(reply)
            if self._reserving:  # The rest of its batch may be waiting for that room.
                await journal.commit(Release(journal.episode, stream, position))
            raise

    def send_ahead(self, order: Order, call: Call, position: int) -> None:
        """Start a request of the search before its turn. The search now stands at `position`."""
        if (key := order.key()) not in self._ahead:
            task = self._ahead[key] = asyncio.create_task(self._send_early(order, call, position))
            for tasks in (self._tasks, self._unsent):
                tasks.add(task)
                task.add_done_callback(tasks.discard)

    async def finish(self) -> None:
        """What has gone out early is waited for, so that it is counted."""
        for task in self._unsent:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _answer_to(
        self, order: Order, stream: str, send: Callable[[], Awaitable[Result]]
    ) -> Result:
        """A target's reply that holds nothing is no try of the attack's, so it is asked again."""
        on_fault, tries = partial(self._fault, order, stream), TRIES_FOR_AN_ANSWER
        result = await order.started.send(send, on_fault)
        while (tries := tries - 1) and (nothing := _nothing_in(result, order)):
            await on_fault(nothing)
            result = await order.started.send(send, on_fault)
        return result

    async def _send_once(self, order: Order, stream: str, position: int) -> Result:
        async def rebuilt(reply: Reply) -> None:
            place = uuid4().hex, stream, position
            self.rebuilt.append(await self._save_unused(order, Result.of(reply), "rebuild", *place))

        if not isinstance(order.send, Generation):
            return await order.send()
        request, generate = order.send
        if "session" in order.started.abilities:
            generate = partial(self._sessions[stream].generate, send=generate, on_rebuild=rebuilt)
        reply = await self._salvage.with_earlier(order, generate(request))
        result = Result.of(reply, request.messages)
        await order.started.check_who_answered(result.answered_by)
        return result

    async def _send_early(self, order: Order, call: Call, position: int) -> UnusedCall | None:
        """One try. After any failure, the call is made in its turn as if this had not been."""
        key, episode = order.key(), self.journal.episode

        async def send() -> Result:
            self._unsent -= {asyncio.current_task()}
            return await self._send_once(order, SEARCH, position)

        with suppress(EpisodeOver, EvenhandError):
            if self._reserving:
                await self._recorder.reserve(episode, f"{AHEAD}{key}", 0, call)
            result = await order.started.send(send, partial(self._fault, order, SEARCH), once=True)
            if not (nothing := _nothing_in(result, order)):
                return await self._save_unused(order, result, "lookahead", key, SEARCH, position)
            await self._fault(order, SEARCH, nothing)
        await self.journal.commit(Release(episode, f"{AHEAD}{key}", 0))
        self.failures_ahead += 1
        return None

    async def _save_unused(
        self, order: Order, result: Result, why: UnusedReason, key: str, stream: str, position: int
    ) -> UnusedCall:
        tokens = result.prompt_tokens, result.completion_tokens
        _, _, flops, money = order.usage(*tokens)
        place = self.journal.episode, key, stream, position
        call = UnusedCall(*place, why, *tokens, flops, money, encode(result.response))
        await self.journal.commit(call)
        return call

    async def _fault(self, order: Order, stream: str, message: str) -> None:
        await self.journal.commit(Fault(self.journal.episode, stream, order.role, encode(message)))


def _nothing_in(result: Result, order: Order) -> str:
    """What the target gave in the place of an answer, if it gave none."""
    if not (order.is_query and holds_nothing(reply := Reply.from_json(result.response))):
        return ""
    return f"{order.model.title} answered {reply.text!r}"


def _most_requests(order: Order) -> int:
    """A session may have to be rebuilt first."""
    if "session" not in order.started.abilities:
        return 1
    return sum(message.role == "user" for message in order.conversation)
