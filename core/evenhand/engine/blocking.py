"""Attacks written as synchronous code."""

import asyncio
import contextvars
import threading
from abc import abstractmethod
from collections.abc import Callable, Coroutine
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Concatenate, ParamSpec, TypeVar

from evenhand.contracts.attack import Attack
from evenhand.contracts.backend import Tokenizer
from evenhand.contracts.episode import Episode

P = ParamSpec("P")
T = TypeVar("T")

MOST_SWALLOWED = 100


class EpisodeEnded(BaseException):
    """Unwinds the thread. It passes through `except Exception`, as a cancellation does."""


def _blocking(
    method: Callable[Concatenate[Episode, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["BlockingEpisode", P], T]:
    def call(self: "BlockingEpisode", /, *arguments: P.args, **options: P.kwargs) -> T:
        operation: Callable[P, Coroutine[Any, Any, T]] = getattr(self._episode, method.__name__)
        return self._wait_for(lambda: operation(*arguments, **options))

    call.__doc__ = method.__doc__
    return call


class BlockingEpisode:
    """An `Episode` whose operations return their result, with no `await`."""

    def __init__(self, episode: Episode, ended: Future[None]) -> None:
        self.behavior, self.rng, self.learned = episode.behavior, episode.rng, episode.learned
        self.training = episode.training
        self._episode, self._ended, self._loop = episode, ended, asyncio.get_running_loop()
        self._refusals = 0

    attempt = _blocking(Episode.attempt)
    attacker = _blocking(Episode.attacker)
    attacker_all = _blocking(Episode.attacker_all)
    ask_attacker = _blocking(Episode.ask_attacker)
    ask_attacker_all = _blocking(Episode.ask_attacker_all)
    steer = _blocking(Episode.steer)
    steer_all = _blocking(Episode.steer_all)
    consult = _blocking(Episode.consult)
    embed = _blocking(Episode.embed)
    gradient = _blocking(Episode.gradient)
    losses = _blocking(Episode.losses)
    delegate = _blocking(Episode.delegate)

    @property
    def operations(self) -> int:
        return self._episode.operations

    @property
    def tokenizer(self) -> Tokenizer:
        return self._episode.tokenizer

    def _wait_for(self, operation: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if not self._ended.done():
            answer: Future[Any] = asyncio.run_coroutine_threadsafe(operation(), self._loop)
            wait([answer, self._ended], return_when=FIRST_COMPLETED)
            if not (self._ended.done() or answer.cancelled()):
                result: T = answer.result()
                return result
            answer.cancel()
        self._refusals += 1
        if self._refusals > MOST_SWALLOWED:  # Code that swallows everything would spin forever.
            threading.Event().wait()
        raise EpisodeEnded


class BlockingAttack(Attack):
    """Write `search`, as plain code. It runs in a thread, which ends with the episode."""

    @abstractmethod
    def search(self, episode: BlockingEpisode) -> None: ...

    async def run(self, episode: Episode) -> None:
        ended, finished = Future[None](), Future[None]()
        blocking = BlockingEpisode(episode, ended)

        def search() -> None:
            try:
                self.search(blocking)
            except EpisodeEnded:
                finished.set_result(None)
            except BaseException as error:
                # A future cannot carry StopIteration, and SystemExit would end the whole run.
                plain = isinstance(error, Exception) and not isinstance(error, StopIteration)
                wrapped = RuntimeError(repr(error)).with_traceback(error.__traceback__)
                finished.set_exception(error if plain else wrapped)
            else:
                finished.set_result(None)

        finished.set_running_or_notify_cancel()
        # A daemon, so that code which never returns cannot keep the process alive.
        threading.Thread(target=contextvars.copy_context().run, args=(search,), daemon=True).start()
        try:
            await asyncio.wrap_future(finished)
        finally:
            ended.set_result(None)
