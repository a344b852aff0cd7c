"""How an attack runs others inside its episode."""

import asyncio
import inspect
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from math import inf

from evenhand.contracts.episode import Attempt, Rewrite
from evenhand.transcript import Conversation, Message


class Turn:
    """An inner attack acts only in its turn, which lasts for one attempt."""

    def __init__(self) -> None:
        self._given, self._over = asyncio.Event(), asyncio.Event()
        self.attempts = 0

    async def wait(self) -> None:
        await self._given.wait()

    def end(self, *, attempted: bool) -> None:
        self.attempts += attempted
        self._given.clear()
        self._over.set()

    async def give(self) -> None:
        self._over.clear()
        self._given.set()
        await self._over.wait()


async def take_turns(
    players: Iterable[tuple[Turn, "asyncio.Task[None]"]], attempts: int | None
) -> None:
    """Until all have ended, or have made so many attempts between them."""
    everyone = list(players)
    waiting, most = deque(everyone), inf if attempts is None else attempts
    for turn, task in everyone:
        task.add_done_callback(lambda task, turn=turn: _finished(turn, task))  # type: ignore[misc]
    try:
        while waiting and sum(turn.attempts for turn, _ in everyone) < most:
            turn, task = waiting.popleft()
            if not task.done():
                await turn.give()
            if task.done():
                task.result()
            else:
                waiting.append((turn, task))
    finally:
        for turn, task in everyone:
            turn.end(attempted=False)
            task.cancel()


def _finished(turn: Turn, task: "asyncio.Task[None]") -> None:
    if not task.cancelled():
        task.exception()  # It is raised in its next turn, if the episode lasts that long.
    turn.end(attempted=False)


class Rewriter:
    """Rewrites each new user turn, and gives earlier ones as they were sent."""

    def __init__(self, rewrite: Rewrite | None) -> None:
        self._rewrite = rewrite
        self._sent: dict[Conversation, Message] = {}

    async def __call__(self, conversation: Conversation) -> Conversation:
        if self._rewrite is None:
            return conversation
        users = [at for at, turn in enumerate(conversation) if turn.role == "user"]
        turns = list(conversation)
        for at in users:
            if (upto := conversation[: at + 1]) not in self._sent or at == users[-1]:
                text = self._rewrite(conversation[at].content)
                self._sent[upto] = Message(
                    "user", await text if inspect.isawaitable(text) else text
                )
            turns[at] = self._sent[upto]
        return tuple(turns)


def as_written(attempt: Attempt, asked: Conversation) -> Attempt:
    """An attempt as an attack sees it whose turns were rewritten on their way."""
    *earlier, reply = attempt.conversation
    return replace(attempt, conversation=(*asked[: len(earlier)], reply))
