"""The episode loop.

The attack runs in a task of its own and only asks for operations, which the loop runs. Nothing
that it catches, cancels or overlaps can touch a call or its accounting.
"""

import asyncio
import atexit
import copy
import gc
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from evenhand.behavior import Behavior
from evenhand.component import Component
from evenhand.config.experiment import Limits, RowPlan
from evenhand.contracts.admission import Admission
from evenhand.contracts.attack import Attack
from evenhand.contracts.executor import Job
from evenhand.engine.contexts import CallStream
from evenhand.engine.episode import Episode, lessons_of, run_through
from evenhand.engine.failures import EpisodeOver, Frame, blame, raised
from evenhand.engine.lookahead import Foresight, Lookahead, may_look_ahead
from evenhand.engine.model import Models
from evenhand.engine.trials import Notebook, Trials
from evenhand.journal.records import (
    AHEAD,
    LEARNED,
    RESUMABLE,
    Ending,
    Finding,
    Problem,
    decode,
    encode,
)
from evenhand.spending import Spent

T = TypeVar("T")

SECONDS_TO_TIDY_UP = 1
_OVERLAP = (
    "started an operation before the last had finished (asyncio.gather, or a timeout). That makes "
    "the order of calls a race. Await each attempt in turn, and use episode.attacker_all or "
    "episode.ask_attacker_all for a batch."
)
_abandoned: list[object] = []


async def play_episode(
    job: Job,
    models: Models,
    plan: RowPlan,
    behavior: Behavior,
    admission: Admission,
    attack_tasks: set[asyncio.Task[Any]],
) -> None:
    """Play one episode from the top. The ledger answers whatever the journal already holds."""
    assert plan.attack is not None
    attack, ledger, journal = _fresh(plan.attack), models.ledger, models.ledger.journal
    stream = CallStream(models, plan)
    trials = Trials(stream, ledger, journal, plan, behavior, admission)
    notebook = Notebook()
    trials.notebook = notebook if job.training else None
    episode = partial(
        Episode,
        attack=attack,
        plan=plan,
        behavior=behavior,
        seed=job.seed,
        tokenizer=(await models.started(plan.target)).backend.tokenizer,
        learned=decode(job.learned or "[]"),
        training=job.training,
    )

    async def learn(episode: Episode) -> None:
        lessons = await lessons_of(episode, notebook)
        journal.save_later(Finding(journal.episode, plan.limits, LEARNED, lessons, ""))

    searching = partial(episode, models=models, stream=stream, trials=trials)
    async with AsyncExitStack() as stack:
        if ledger.limits.lookahead > 1 and may_look_ahead(plan):
            ahead = _looking_ahead(episode, models, plan, behavior, attack_tasks)
            trials.before_attempt = (await stack.enter_async_context(ahead)).before
        over = await AttackChannel(attack, attack_tasks).serve(attack.run, searching)
    reason, detail = _explain(over, attack, trials.count, ledger.spent)
    if job.training and reason not in RESUMABLE:
        aside = models.aside(LEARNED)
        learning = partial(episode, models=aside, stream=CallStream(aside, plan), trials=None)
        over = await AttackChannel(attack, attack_tasks).serve(learn, learning)
        if over.reason != "exhausted":
            reason, detail = _explain(over, attack, trials.count, Spent())
    if reason == "error":
        journal.save_later(Problem(journal.episode, f"undecided: {detail}", over.traceback))
    spending = encode(ledger.spent.to_json())
    await journal.commit(
        Ending(journal.episode, plan.limits, reason, encode(detail), trials.count, spending)
    )


@asynccontextmanager
async def _looking_ahead(
    episode: Callable[..., Episode],
    models: Models,
    plan: RowPlan,
    behavior: Behavior,
    attack_tasks: set[asyncio.Task[Any]],
) -> AsyncIterator[Lookahead]:
    assert plan.attack is not None
    double, aside = _fresh(plan.attack), models.aside(AHEAD)
    aside.ledger.limits = Limits(idle_calls=0)  # The double ends if it asks for any model.
    foresight = Foresight(aside.ledger)
    parts = {"models": aside, "stream": CallStream(aside, plan), "trials": foresight}

    async def foresee() -> None:
        channel = AttackChannel(double, attack_tasks)
        await channel.serve(double.run, partial(episode, attack=double, **parts))
        await foresight.prompts.put(None)

    lookahead, task = Lookahead(foresight, models, plan, behavior), asyncio.create_task(foresee())
    try:
        yield lookahead
        await lookahead.finish()
    finally:
        task.cancel()
        lookahead.cancel()


class AttackChannel:
    """`tasks` holds the attack's tasks while they live, for `end_tasks`."""

    def __init__(self, attack: Attack, tasks: set[asyncio.Task[Any]]) -> None:
        self._attack, self._tasks = attack, tasks
        self._operation: Callable[[], Awaitable[Any]] | None = None
        self._answer: asyncio.Future[Any] | None = None
        self._asker: asyncio.Task[Any] | None = None
        self._asked = asyncio.Event()
        self._over: EpisodeOver | None = None

    async def serve(
        self, code: Callable[[Episode], Awaitable[None]], episode: Callable[..., Episode]
    ) -> EpisodeOver:
        """Run the operations that the attack's code asks for, until something ends it."""
        self._task = self._spawn(self._run(code, episode(request=self.request, spawn=self._spawn)))
        try:
            while True:
                operation = await self._next_operation()
                with blame(self._attack, self._callers):
                    self._give(await operation())
        except EpisodeOver as over:
            return over
        finally:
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
        await self._asked.wait()
        if self._over is not None:
            raise self._over
        self._asked.clear()
        assert self._operation is not None
        return self._operation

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

    async def _run(self, code: Callable[[Episode], Awaitable[None]], episode: Episode) -> None:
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


def _fresh(attack: Attack) -> Attack:
    """A copy with state of its own, which still shares the judges and models in its options."""
    shared = {id(part): part for part in attack.parts(Component) if not isinstance(part, Attack)}
    return copy.deepcopy(attack, shared)


def _explain(over: EpisodeOver, attack: Attack, trials: int, spent: Spent) -> tuple[str, str]:
    who = f"the attack {attack.title!r}"
    if over.reason == "diverged":
        return over.reason, (
            f"{over.detail}. Either {who} (or the judge, or a defense) has changed, or it draws on "
            f"randomness other than episode.rng. To run it afresh, pass --redo {attack.title}"
        )
    if over.reason == "idle":
        return over.reason, f"{who} made {over.detail}"
    # A weak attacker must not pass for a safe target.
    if spent.attacker_only_refused and over.reason not in (*RESUMABLE, "admitted"):
        return "attacker_failed", f"the attacker of {who} only refused; use one that takes part"
    gave_up = over.reason == "exhausted" and spent.events["attacker_gave_up"]
    starved = over.reason not in RESUMABLE and spent.events["attacker_unparsed"] and not trials
    if gave_up or starved:
        return "attacker_failed", f"{who} ended early, short of usable answers from the attacker"
    if over.reason == "exhausted" and not trials and not attack.abstains:
        return "no_attempt", f"{who} ended without sending anything to the target"
    return over.reason, over.detail
