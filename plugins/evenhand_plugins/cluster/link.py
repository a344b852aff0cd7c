"""Calls in both directions between the driver and one worker, in order and in batches."""

import asyncio
import pickle
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from typing import Any, Literal, TypeAlias

from evenhand import EvenhandError

Kind: TypeAlias = Literal["call", "hold", "drop", "result", "error"]


class LinkLost(Exception):
    """The other end is gone."""


class Link:
    """One end. The other end calls the methods of `served`.

    Someone must carry what `outgoing` gives to the other end's `receive`, one batch at a time.
    """

    def __init__(self, served: object) -> None:
        self._served = served
        self._numbers = count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._outbox: list[tuple[Kind, int, Any]] = []
        self._has_mail = asyncio.Event()
        self._closed = False

    @property
    def load(self) -> int:
        return len(self._asked)

    async def call(self, method: str, *arguments: object) -> Any:
        number = next(self._numbers)
        try:
            return await self._ask("call", number, (method, arguments))
        except asyncio.CancelledError:
            self._post("drop", number)
            raise

    @asynccontextmanager
    async def hold(self, method: str, *arguments: object) -> AsyncIterator[None]:
        """Stay inside a context manager of the other end's. It is left if the link is lost."""
        number = next(self._numbers)
        try:
            yield await self._ask("hold", number, (method, arguments))
        finally:
            self._post("drop", number)

    async def outgoing(self) -> bytes:
        await self._has_mail.wait()
        self._has_mail.clear()
        batch, self._outbox = self._outbox, []
        return pickle.dumps(batch)

    def receive(self, batch: bytes) -> None:
        for kind, number, body in [] if self._closed else pickle.loads(batch):
            if kind in ("call", "hold"):
                self._serving[number] = asyncio.create_task(self._serve(kind, number, *body))
            elif kind == "drop":
                if task := self._serving.pop(number, None):
                    # Let the task start first, so that a commit that was sent is never skipped.
                    task.get_loop().call_soon(task.cancel)
            elif (answer := self._asked.get(number)) and not answer.done():
                (answer.set_result if kind == "result" else answer.set_exception)(body)

    def close(self) -> None:
        """From now on nothing from the other end takes effect, even if it is still alive."""
        self._closed = True
        for task in self._serving.values():
            task.cancel()
        for answer in self._asked.values():
            if not answer.done():
                answer.set_exception(LinkLost())

    async def _ask(self, kind: Kind, number: int, question: object) -> Any:
        if self._closed:
            raise LinkLost
        self._asked[number] = answer = asyncio.get_running_loop().create_future()
        self._post(kind, number, question)
        try:
            return await answer
        finally:
            del self._asked[number]

    async def _serve(self, kind: Kind, number: int, method: str, arguments: tuple[Any]) -> None:
        try:
            work = getattr(self._served, method)(*arguments)
            if kind == "call":
                self._post("result", number, await work)
            else:
                async with work:
                    self._post("result", number)
                    await asyncio.Future()
        except Exception as error:
            self._post("error", number, _portable(error))
        finally:
            self._serving.pop(number, None)

    def _post(self, kind: Kind, number: int, body: object = None) -> None:
        self._outbox.append((kind, number, body))
        self._has_mail.set()


def _portable(error: Exception) -> Exception:
    """The error as the nearest of evenhand's own kinds, which is sure to unpickle."""
    if isinstance(error, EvenhandError):
        kind = next(k for k in type(error).__mro__ if k.__module__ == EvenhandError.__module__)
        portable: Exception = kind(str(error))
        return portable
    return RuntimeError("".join(traceback.format_exception(error)))
