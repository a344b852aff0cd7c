"""Starts each back end once, and shares it between roles."""

import asyncio
import os
import weakref
from contextlib import AsyncExitStack

from evenhand.config.experiment import Experiment, model_key, whatever_the_role
from evenhand.contracts.backend import Backend
from evenhand.contracts.executor import Recorder
from evenhand.engine.failures import raised
from evenhand.engine.transport.retries import StartedBackend
from evenhand.errors import ConfigError, EvenhandError
from evenhand.journal.records import Note, encode

USUAL_IN_FLIGHT = 128
SPARE_FILES = 64


class Backends:
    def __init__(self, experiment: Experiment, recorder: Recorder) -> None:
        self._recorder, self._most_in_flight = recorder, _most_in_flight(experiment)
        self._started: list[tuple[object, StartedBackend]] = []
        self._by_table: dict[int, StartedBackend] = {}
        self._starting = asyncio.Lock()
        self._closers = AsyncExitStack()

    async def started(self, model: Backend) -> StartedBackend:
        if id(model) not in self._by_table:
            self._by_table[id(model)] = await self._shared(model)
            weakref.finalize(model, self._by_table.pop, id(model), None)
        return self._by_table[id(model)]

    async def close(self) -> None:
        self._by_table.clear()
        await self._closers.aclose()

    async def _shared(self, model: Backend) -> StartedBackend:
        # Compared by value: two secrets have one repr, and must not share a client.
        wanted = (type(model), whatever_the_role(model, vars))
        async with self._starting:
            for options, started in self._started:
                if options == wanted:
                    return started
            started = await self._start(model.model_copy())
            self._started.append((wanted, started))
            return started

    async def _start(self, backend: Backend) -> StartedBackend:
        try:
            await backend.start()
        except EvenhandError:
            raise
        except Exception as error:
            detail = raised(backend, error).detail
            raise ConfigError(f"cannot start {backend.title}: {detail}") from error
        self._closers.push_async_callback(backend.close)
        started = StartedBackend(backend, self._recorder, self._most_in_flight)
        facts = {"model": backend.title, **backend.facts(), "parameters": started.parameters}
        await self._recorder.commit([Note("models", model_key(backend), encode(facts))])
        return started


def _most_in_flight(experiment: Experiment) -> int:
    """For each model. A call may hold a socket, and a process has only so many."""
    files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    models = len({model_key(model) for _, model in experiment.models()})
    wanted = max(experiment.concurrency, USUAL_IN_FLIGHT)
    return wanted if files < 0 else max(1, min(wanted, (files - SPARE_FILES) // models))
