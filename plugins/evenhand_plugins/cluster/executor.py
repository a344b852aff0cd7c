"""The `ray` executor and its options."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from pydantic import Field

from evenhand import Executor, Experiment, Job, Recorder, require_extra


class Ray(Executor):
    """Play episodes on Ray workers."""

    name = "ray"

    address: str | None = Field(None, min_length=1)
    """A cluster to join: HOST:PORT, or "auto". By default one starts on loopback."""
    workers: int = Field(2, ge=1, le=1024, strict=True)
    """How many workers share the experiment's `concurrency`."""
    gpus: float = Field(0, ge=0)
    """GPUs for each worker, or a fraction. With 0, each gets what its models need, or an even share
    of one."""
    cpus: float = Field(1, ge=0)
    """CPUs for each worker."""
    start_timeout: float = Field(600, gt=0)
    """Seconds to wait for a worker to start."""

    def model_post_init(self, _: Any) -> None:
        require_extra("ray", "ray")

    @asynccontextmanager
    async def open(
        self, experiment: Experiment, recorder: Recorder
    ) -> AsyncIterator[Callable[[Job], Awaitable[None]]]:
        from evenhand_plugins.cluster.connection import connected, gpus_found
        from evenhand_plugins.cluster.fleet import Fleet
        from evenhand_plugins.cluster.gpus import gpus_for_each
        from evenhand_plugins.cluster.packing import PackedExperiment

        packed = PackedExperiment.pack(experiment)
        with connected(self):
            gpus = self.gpus or gpus_for_each(experiment, self.workers, gpus_found())
            async with Fleet(self.model_copy(update={"gpus": gpus}), packed, recorder) as fleet:
                yield fleet.play
