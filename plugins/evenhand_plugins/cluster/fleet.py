"""The driver's side: keeps the workers running, and hands each job to the least busy."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

import ray

from evenhand import Job, Recorder, RunStopped, log
from evenhand_plugins.cluster.actor import EvenhandWorker
from evenhand_plugins.cluster.link import Link, LinkLost
from evenhand_plugins.cluster.packing import PackedExperiment

if TYPE_CHECKING:
    from evenhand_plugins.cluster.executor import Ray

MOST_LOSSES = 5
"""A job that has lost so many workers may be what kills them, so it stops the run."""
SECONDS_TO_STOP = 10


class Fleet:
    def __init__(self, options: "Ray", packed: PackedExperiment, recorder: Recorder) -> None:
        self._options, self._packed, self._recorder = options, packed, recorder
        self._ready: list[Link] = []
        self._keepers: list[asyncio.Task[None]] = []
        """One task for each worker, which replaces it when it is lost."""
        self._changed = asyncio.Event()

    async def __aenter__(self) -> Self:
        for _ in range(self._options.workers):
            self._keepers.append(keeper := asyncio.create_task(self._keep_a_worker()))
            keeper.add_done_callback(lambda _: self._changed.set())
        try:
            # Wait for all of them, or the first worker to start would be handed every job.
            await self._until(lambda: len(self._ready) == len(self._keepers), may_fail=0)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(SECONDS_TO_STOP):
                    stops = [link.call("stop") for link in self._ready]
                    await asyncio.gather(*stops, return_exceptions=True)
        finally:
            for keeper in self._keepers:
                keeper.cancel()
            await asyncio.gather(*self._keepers, return_exceptions=True)

    async def play(self, job: Job) -> None:
        for _ in range(MOST_LOSSES):
            await self._until(lambda: bool(self._ready), may_fail=len(self._keepers) - 1)
            link = min(self._ready, key=lambda link: link.load)
            with suppress(LinkLost):
                await link.call("play", job)
                return
        raise RunStopped(
            f"{MOST_LOSSES} Ray workers in a row died on one episode, perhaps out of memory. "
            "What they finished is safe. Mend the cause, and run again to go on."
        )

    async def _until(self, condition: Callable[[], bool], may_fail: int) -> None:
        """Wait for it. If more than `may_fail` keepers give up, raise the first one's error."""
        while not condition():
            given_up = [keeper for keeper in self._keepers if keeper.done()]
            if len(given_up) > may_fail:
                given_up[0].result()
            self._changed.clear()
            await self._changed.wait()

    async def _keep_a_worker(self) -> None:
        """Keep one worker going, and replace it when it is lost."""
        false_starts = 0
        while false_starts < MOST_LOSSES:
            false_starts += 1
            with suppress(LinkLost):
                async with self._new_worker() as (link, carrying):
                    await self._start(link)
                    false_starts = 0
                    self._ready.append(link)
                    self._changed.set()
                    await carrying
                    log.warning("a Ray worker was lost. Its episodes go on elsewhere, by replay.")
        raise RunStopped(f"{MOST_LOSSES} Ray workers in a row died while starting")

    async def _start(self, link: Link) -> None:
        options = self._options
        try:
            await asyncio.wait_for(link.call("start", self._packed), options.start_timeout)
        except TimeoutError:
            raise RunStopped(
                f"Ray found no room for a worker with {options.cpus:g} CPUs and {options.gpus:g} "
                f"GPUs in {options.start_timeout:g} s. Lower `workers`, or raise `start_timeout`."
            ) from None

    @asynccontextmanager
    async def _new_worker(self) -> AsyncIterator[tuple[Link, "asyncio.Task[None]"]]:
        shares = {"num_cpus": self._options.cpus, "num_gpus": self._options.gpus}
        remote: Any = ray.remote(EvenhandWorker)
        actor = remote.options(scheduling_strategy="SPREAD", **shares).remote(self._options.gpus)
        link = Link(self._recorder)
        carrying = asyncio.create_task(self._carry(link, actor))
        try:
            yield link, carrying
        finally:
            link.close()
            carrying.cancel()
            ray.kill(actor)

    async def _carry(self, link: Link, actor: Any) -> None:
        """Move batches both ways until the worker is lost."""

        async def send() -> None:
            while True:
                await actor.receive.remote(await link.outgoing())

        async def fetch() -> None:
            while True:
                link.receive(await actor.outgoing.remote())

        try:
            async with asyncio.TaskGroup() as both:
                both.create_task(send())
                both.create_task(fetch())
        except* ray.exceptions.RayError:
            pass
        finally:
            link.close()
            self._ready = [other for other in self._ready if other is not link]
