"""The one thread that touches a model, so that the event loop never waits for arithmetic."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import ExitStack, suppress
from typing import Any, NoReturn, Protocol, TypeVar

from evenhand import Reply, Request, RunStopped, TransientError

T = TypeVar("T")

GATHER_SECONDS = 0.005
"""How long an idle model waits for more requests to join the first."""


class Batcher(Protocol):
    """Writes replies, a step at a time."""

    @property
    def busy(self) -> bool: ...

    def add(self, request: Request, future: "Future[Reply]") -> None: ...

    def step(self) -> None: ...


class Stopped(BaseException):
    """Unwinds the thread from inside a forward pass."""


def settle(future: "Future[T]", outcome: T | Exception) -> None:
    """Give a caller its result or error, unless it has stopped waiting."""
    with suppress(InvalidStateError):
        if isinstance(outcome, StopIteration):
            # asyncio cannot pass this one on, and would leave the caller waiting for ever.
            error = RuntimeError(f"the model raised {outcome!r}")
            error.__cause__ = outcome
            future.set_exception(error)
        elif isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


class ModelThread:
    """Runs jobs in order, and advances the batch of replies between them."""

    def __init__(self) -> None:
        self.batcher: Batcher | None = None
        self.cleanup = ExitStack()
        """Unwound in the thread, when it ends."""
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._unanswered: set[Future[Any]] = set()
        self._ending: Exception | None = None
        """What callers are told once the thread has ended."""
        self._stopped = threading.Event()
        # A daemon, since a download cannot be interrupted and must not hold up Ctrl-C.
        self._thread = threading.Thread(target=self._work, name="evenhand-model", daemon=True)
        self._thread.start()

    async def call(self, function: Callable[[], T]) -> T:
        return await self._submit(lambda future: settle(future, function()))

    async def generate(self, request: Request) -> Reply:
        batcher = self.batcher
        assert batcher is not None, "only a language model generates"
        return await self._submit(lambda future: batcher.add(request, future))

    def has_jobs(self) -> bool:
        return not self._jobs.empty()

    def raise_if_stopped(self) -> None:
        if self._stopped.is_set():
            raise Stopped

    def stop(self) -> None:
        self._stopped.set()
        self._jobs.put(self.raise_if_stopped)

    async def close(self) -> None:
        self.stop()
        await asyncio.to_thread(self._thread.join)
        self.batcher = None

    async def _submit(self, begin: "Callable[[Future[T]], None]") -> T:
        future: Future[T] = Future()

        def job() -> None:
            try:
                if not future.cancelled():
                    begin(future)
            except Exception as error:
                settle(future, error)

        self._unanswered.add(future)
        future.add_done_callback(self._unanswered.discard)
        self._jobs.put(job)
        if self._ending:
            settle(future, self._ending)
        return await asyncio.wrap_future(future)

    def _take_turns(self, batcher: Batcher) -> None:
        """Run the waiting jobs, then write replies for as long, so that neither starves."""
        began = time.monotonic()
        for _ in range(self._jobs.qsize()):
            self._jobs.get()()
        until = time.monotonic() + (time.monotonic() - began)
        batcher.step()
        while batcher.busy and time.monotonic() < until:
            batcher.step()

    def _work(self) -> None:
        try:
            with self.cleanup:
                self._serve()
        except Stopped:
            self._ending = TransientError("the model was unloaded before it answered")
        except BaseException as error:  # A panic in the tokenizer, for one, is no Exception.
            self._ending = RunStopped(f"the thread that runs the model has died of {error!r}")
        for future in self._unanswered.copy():
            settle(future, self._ending)

    def _serve(self) -> NoReturn:
        while True:
            if self.batcher and self.batcher.busy:
                self._take_turns(self.batcher)
            else:
                self._jobs.get()()
                self._stopped.wait(GATHER_SECONDS)
