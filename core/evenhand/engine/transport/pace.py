"""Holds one model's requests to its pace."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from evenhand.contracts.executor import Pace


class Throttle:
    def __init__(self, pace: Pace) -> None:
        limit, rate = pace.max_concurrency, pace.requests_per_minute
        self._slots = asyncio.Semaphore(limit) if limit else nullcontext()
        self._interval = 60 / rate if rate else 0.0
        self._queue = asyncio.Lock()
        self._next_turn = 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._slots:
            # Timed from the last real start, so that a stalled loop lets no burst through.
            async with self._queue:
                if (wait := self._next_turn - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                self._next_turn = time.monotonic() + self._interval
            yield
