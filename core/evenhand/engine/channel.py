"""Between an attack and the engine.

The attack runs in a task of its own and only asks for operations, which are run here. Nothing
that it catches, cancels or overlaps can touch a call or its accounting.
"""

import asyncio
import atexit
import gc
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator
from typing import Any, TypeVar

from evenhand.contracts.attack import Attack
from evenhand.engine.episode import LiveEpisode, run_through
from evenhand.engine.failures import EpisodeOver, Frame, blame, raised
from evenhand.logs import log

T = TypeVar("T")

SECONDS_TO_TIDY_UP = 1
SECONDS_BEFORE_A_WARNING = 30
_OVERLAP = (
    "started an operation before the last had finished (asyncio.gather, or a timeout). That makes "
    "the order of calls a race. Await each attempt in turn, and use episode.attacker_all or "
    "episode.ask_attacker_all for a batch."
)
_abandoned: list[object] = []


class AttackChannel:
    """`tasks` holds the attack's tasks while they live, for `end_tasks`."""

    def __init__(
        self, attack: Attack, tasks: set[asyncio.Task[Any]], patience: float | None = None
    ) -> None:
        self._attack, self._tasks, self._patience = attack, tasks, patience
        self._idle_since: float | None = None
        self._operation: Callable[[], Awaitable[Any]] | None = None
        self._answer: asyncio.Future[Any] | None = None
        self._asker: asyncio.Task[Any] | None = None
        self._asked = asyncio.Event()
        self._over: EpisodeOver | None = None

    async def serve(
        self, code: Callable[[LiveEpisode], Awaitable[None]], episode: Callable[..., LiveEpisode]
    ) -> EpisodeOver:
        """Run the operations that the attack's code asks for, until something ends it."""
        self._task = self._spawn(self._run(code, episode(request=self.request, spawn=self._spawn)))
        watching = asyncio.create_task(self._watch_for_silence())
        try:
            while True:
                operation = await self._next_operation()
                with blame(self._attack, self._callers):
                    self._give(await operation())
        except EpisodeOver as over:
            return over
        finally:
            watching.cancel()
            self._close()

    async def request(self, operation: Callable[[], Awaitable[T]]) -> T:
        """The attack's side: wait for an operation's result, forever if the episode is over."""
        if self._answer is not None:
            self._end(EpisodeOver("error", f"the attack {self._attack.name!r} {_OVERLAP}"))
        if self._over is not None:
            self._hold(asyncio.current_task() or self._task)
            await asyncio.Future()
        self._operation, self._asker = operation, asyncio.current_task()
        self._answer = answer = asyncio.get_running_loop().create_future()
        self._asked.set()
        result: T = await answer
        return result

    async def _next_operation(self) -> Callable[[], Awaitable[Any]]:
        """The loop's side: what the attack wants next. Raises `EpisodeOver` if nothing."""
        self._idle_since = time.monotonic()
        await self._asked.wait()
        self._idle_since = None
        if self._over is not None:
            raise self._over
        self._asked.clear()
        assert self._operation is not None
        return self._operation

    async def _watch_for_silence(self) -> None:
        """An attack that waits for ever must not hold the run up, with no word of why."""
        warned = False
        while self._patience:
            await asyncio.sleep(min(self._patience, SECONDS_BEFORE_A_WARNING) / 2)
            idle = time.monotonic() - self._idle_since if self._idle_since else 0
            silent = f"the attack {self._attack.title!r} has asked for nothing in {idle:.0f} s"
            if idle >= self._patience:
                self._end(
                    EpisodeOver("error", f"{silent}. If it needs that, raise max_idle_seconds")
                )
            elif idle >= SECONDS_BEFORE_A_WARNING and not warned:
                warned = True
                log.warning(f"{silent}. It has {self._patience:g} s (max_idle_seconds).")

    def _give(self, result: object) -> None:
        answer, self._answer = self._answer, None
        if answer is not None and not answer.done():
            answer.set_result(result)

    def _close(self) -> None:
        """Cancel the attack, which lets its `finally` blocks run, and do not wait for it."""
        self._end(EpisodeOver("closed"))
        self._task.cancel()
        if self._answer is not None:
            self._answer.cancel()

    def _callers(self) -> Iterator[Frame]:
        """Where the attack's code waits for the operation."""
        waiting: Any = self._asker and self._asker.get_coro()
        while frame := getattr(waiting, "cr_frame", None):
            yield frame, frame.f_lineno
            waiting = waiting.cr_await

    def _spawn(self, code: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._hold(task := asyncio.create_task(code))
        return task

    def _hold(self, task: asyncio.Task[Any]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _end(self, over: EpisodeOver) -> None:
        self._over = self._over or over
        self._asked.set()

    async def _run(
        self, code: Callable[[LiveEpisode], Awaitable[None]], episode: LiveEpisode
    ) -> None:
        try:
            await run_through(code, episode)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._end(self._over or raised(self._attack, error))
        else:
            self._end(EpisodeOver("exhausted"))


async def end_tasks(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancel tasks, and give up on those that swallow it, for which asyncio would wait forever."""
    for task in tasks:
        task.cancel()
    for task in (await asyncio.wait(tasks, timeout=SECONDS_TO_TIDY_UP))[1] if tasks else ():
        asyncio.Future.cancel(task)  # Unlike `Task.cancel`, this never resumes its code.
        # Collecting it would resume it too. A frozen cycle outlives the last collection.
        _abandoned.extend([task, _abandoned])
        atexit.register(gc.freeze)
