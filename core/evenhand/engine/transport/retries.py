"""Paces a back end's requests, and sends them again through failures that pass."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import TypeVar

from evenhand.config.experiment import model_key, whatever_the_role
from evenhand.contracts.backend import Backend
from evenhand.contracts.executor import Pace, Recorder
from evenhand.engine.failures import EpisodeOver, blame
from evenhand.errors import ConfigError, RequestMended, ServerAway, TransientError
from evenhand.journal.records import Note, encode
from evenhand.keys import digest
from evenhand.logs import log

T = TypeVar("T")

LONGEST_BACKOFF = 30
LONGEST_RETRY_AFTER = 300
"""A server that asks for a longer wait, in seconds, suspends the episode instead."""
FAILURES_WHEN_DOWN = 20
"""After so many calls in a row ran out of retries, calls get one try until one succeeds."""
MOST_MENDS = 12

_UNPACED = nullcontext()


class StartedBackend:
    def __init__(self, backend: Backend, recorder: Recorder, most_in_flight: int) -> None:
        self.backend, self._recorder = backend, recorder
        self.parameters: float | None = backend.parameters or backend.facts().get("parameters")
        self.abilities = backend.abilities
        limits = backend.max_concurrency, backend.requests_per_minute
        name = digest(whatever_the_role(backend, type(backend).record)) if any(limits) else None
        self._pace = Pace(name, *limits) if name else None
        self._slots = asyncio.Semaphore(most_in_flight)
        self._answers = self._failures = 0
        self._away_since: float | None = None
        self._quiet_until = 0.0
        self._names: set[str] = set()

    async def check_who_answered(self, name: str) -> None:
        """The recorder knows who answered before, on any worker and in any command."""
        if name and name not in self._names:
            key = digest(model_key(self.backend), self.backend.addresses())
            await self._recorder.commit(
                [Note("answering", key, encode([self.backend.title, name]))]
            )
            self._names.add(name)

    async def send(
        self,
        call: Callable[[], Awaitable[T]],
        on_fault: Callable[[str], Awaitable[None]],
        *,
        once: bool = False,
    ) -> T:
        """Make a call, through transient failures, or suspend its episode."""
        tries = waits = mends = 0
        answers_at_first_fault = None
        while True:
            async with self._slots, self._recorder.turn(self._pace) if self._pace else _UNPACED:
                with blame(self.backend):
                    try:
                        result = await call()
                        self._answers += 1
                        self._failures, self._away_since = 0, None
                        return result
                    except TransientError as error:
                        failure = error
            if isinstance(failure, ServerAway) and failure.refused and not self._answers:
                raise ConfigError(
                    f"{failure}. Start the server of {self.backend.title}, or mend its URL."
                )
            await on_fault(str(failure))
            if once:
                raise failure
            if isinstance(failure, RequestMended) and (mends := mends + 1) <= MOST_MENDS:
                continue
            if answers_at_first_fault is None:
                answers_at_first_fault = self._answers
            # If other calls get through, the fault is this one's own.
            if self._answers == answers_at_first_fault and self._is_outage(failure):
                waits += 1
            elif self._is_hopeless(failure, tries := tries + 1):
                self._failures += 1
                raise EpisodeOver("suspended", f"{self.backend.title} kept failing: {failure}")
            backoff = min(
                self.backend.retry_wait * 2 ** min(tries + waits - 1, 20), LONGEST_BACKOFF
            )
            await asyncio.sleep((failure.retry_after or 0) + backoff * random.uniform(0.5, 1))

    def _is_outage(self, failure: TransientError) -> bool:
        """Whether a server that has answered is away, and still worth waiting for."""
        patience = self.backend.outage_wait if self.backend.retries and self._answers else 0
        if not (isinstance(failure, ServerAway) and (failure.retry_after or 0) < patience):
            return False
        if self._away_since is None:
            self._away_since = time.monotonic()
            # A server that is half down goes away again after each answer.
            if not (repeated := self._away_since < self._quiet_until):
                self._quiet_until = self._away_since + patience
            waiting = f"{self.backend.title} is away. Waiting for it up to {patience:g} s."
            log.warning(waiting, repeated=repeated)
        return time.monotonic() - self._away_since < patience

    def _is_hopeless(self, failure: TransientError, tries: int) -> bool:
        if failure.retry_after is None and self._failures >= FAILURES_WHEN_DOWN:
            return True
        return tries > self.backend.retries or (failure.retry_after or 0) > LONGEST_RETRY_AFTER
