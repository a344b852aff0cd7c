"""What runs in a worker's process."""

import os
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any

from evenhand import Call, Job, Pace, Worker
from evenhand_plugins.cluster.link import Link
from evenhand_plugins.cluster.packing import PackedExperiment


class RemoteRecorder:
    """The driver's recorder, as a worker reaches it."""

    def __init__(self, link: Link) -> None:
        self._link = link

    async def history(self, episode: int) -> Any:
        return await self._link.call("history", episode)

    async def commit(self, records: Sequence[Any]) -> None:
        await self._link.call("commit", records)

    async def reserve(self, episode: int, stream: str, position: int, call: Call) -> None:
        await self._link.call("reserve", episode, stream, position, call)

    def turn(self, pace: Pace) -> AbstractAsyncContextManager[None]:
        return self._link.hold("turn", pace)


class EvenhandWorker:
    """Ray carries only batches of bytes, so its logs never see an option or a text."""

    def __init__(self, gpus: float) -> None:
        if 0 < gpus < 1:  # Ray only books the share. The back ends must keep to it.
            os.environ["EVENHAND_GPU_SHARE"] = str(gpus)
        self._link = Link(self)
        self._closers = AsyncExitStack()

    async def receive(self, batch: bytes) -> None:
        self._link.receive(batch)

    async def outgoing(self) -> bytes:
        return await self._link.outgoing()

    async def start(self, packed: PackedExperiment) -> None:
        worker = Worker(packed.unpack(), RemoteRecorder(self._link))
        self._worker = await self._closers.enter_async_context(worker)

    async def play(self, job: Job) -> None:
        await self._worker.play(job)

    async def stop(self) -> None:
        await self._closers.aclose()
