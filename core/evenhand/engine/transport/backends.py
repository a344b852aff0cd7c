"""Starts each back end once, shares it between roles, and loads its weights in its turn."""

import asyncio
import os
import weakref
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from evenhand.config.experiment import Experiment, model_key, whatever_the_role
from evenhand.contracts.backend import Backend
from evenhand.contracts.executor import Recorder
from evenhand.engine.failures import raised
from evenhand.engine.transport.retries import StartedBackend
from evenhand.engine.transport.turns import Turn, Turns, turn_of
from evenhand.errors import ConfigError, EvenhandError
from evenhand.journal.records import Note, encode

USUAL_IN_FLIGHT = 128
SPARE_FILES = 64


class Backends:
    def __init__(self, experiment: Experiment, recorder: Recorder) -> None:
        self._recorder, self._most_in_flight = recorder, _most_in_flight(experiment)
        self._experiment, self._turns = experiment, Turns(experiment)
        self._instances: list[tuple[object, Backend]] = []
        self._started: dict[int, StartedBackend] = {}
        self._loaded: dict[str, Turn] = {}
        self._by_table: dict[int, StartedBackend] = {}
        self._starting = asyncio.Lock()
        self._closers = AsyncExitStack()
        self._has_made_room = False

    async def started(self, model: Backend) -> StartedBackend:
        if id(model) not in self._by_table:
            self._by_table[id(model)] = await self._shared(model)
            weakref.finalize(model, self._by_table.pop, id(model), None)
        return self._by_table[id(model)]

    async def load_those_that_stay(self) -> None:
        """Of the models that were started, all that take no turns."""
        async with self._starting:
            if not self._has_made_room:
                self._has_made_room = True
                self._make_room()
            for backend in [started.backend for started in self._started.values()]:
                if turn_of(backend) not in self._turns.taken:
                    with _as_bad_input(backend):
                        await backend.load_weights()

    @asynccontextmanager
    async def turn(self, row: int, *, load: bool) -> AsyncIterator[None]:
        """While it lasts, this row's target has its place to itself."""
        async with self._turns.of(row) as turn:
            if turn:
                await self._free_others(turn)
            if turn and load:
                backend = (await self.started(self._experiment.plans[row].target)).backend
                with _as_bad_input(backend):
                    await backend.load_weights()
            yield

    async def close(self) -> None:
        self._by_table.clear()
        await self._closers.aclose()

    async def _free_others(self, turn: Turn) -> None:
        async with self._starting:
            if self._loaded.get(turn.place) != turn:
                others = {other for other in self._turns.taken if other.place == turn.place}
                for started in self._started.values():
                    if turn_of(started.backend) in others - {turn}:
                        await started.backend.free_weights()
                self._loaded[turn.place] = turn

    def _make_room(self) -> None:
        for _, model in self._experiment.models():
            self._instance(model)
        groups: defaultdict[object, list[Backend]] = defaultdict(list)
        for _, backend in self._instances:
            takes_turns = turn_of(backend) in self._turns.taken
            groups[backend.takes_turns_at if takes_turns else id(backend)].append(backend)
        for _, backend in self._instances:
            backend.make_room(list(groups.values()))

    def _instance(self, model: Backend) -> Backend:
        # Compared by value: two secrets have one repr, and must not share a client.
        wanted = (type(model), whatever_the_role(model, vars))
        for options, backend in self._instances:
            if options == wanted:
                return backend
        self._instances.append((wanted, backend := model.model_copy()))
        return backend

    async def _shared(self, model: Backend) -> StartedBackend:
        backend = self._instance(model)
        async with self._starting:
            if id(backend) not in self._started:
                self._started[id(backend)] = await self._start(backend)
            return self._started[id(backend)]

    async def _start(self, backend: Backend) -> StartedBackend:
        with _as_bad_input(backend):
            await backend.start()
        self._closers.push_async_callback(backend.close)
        started = StartedBackend(backend, self._recorder, self._most_in_flight)
        facts = {"model": backend.title, **backend.facts(), "parameters": started.parameters}
        await self._recorder.commit([Note("models", model_key(backend), encode(facts))])
        return started


@contextmanager
def _as_bad_input(backend: Backend) -> Iterator[None]:
    try:
        yield
    except EvenhandError:
        raise
    except Exception as error:
        detail = raised(backend, error).detail
        raise ConfigError(f"cannot start {backend.title}: {detail}") from error


def _most_in_flight(experiment: Experiment) -> int:
    """For each model. A call may hold a socket, and a process has only so many."""
    files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    models = len({model_key(model) for _, model in experiment.models()})
    wanted = max(experiment.concurrency, USUAL_IN_FLIGHT)
    return wanted if files < 0 else max(1, min(wanted, (files - SPARE_FILES) // models))
