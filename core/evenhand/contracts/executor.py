"""Where episodes are played, and what passes between there and the journal."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol, TypeAlias

from evenhand.component import Component
from evenhand.config.experiment import Experiment, Job
from evenhand.journal.records import History, Record
from evenhand.spending import Call


class Pace(NamedTuple):
    """How hard the whole run may press one model, however many workers call it."""

    model: str
    max_concurrency: int | None
    requests_per_minute: float | None


class Recorder(Protocol):
    async def history(self, episode: int) -> History:
        """What an episode has done so far. Asked each time that one of its jobs starts."""

    async def commit(self, records: Sequence[Record]) -> None:
        """Return once the records are in the journal."""

    async def reserve(self, episode: int, stream: str, position: int, call: Call) -> None:
        """Hold a call's bound against the run-wide budgets. Asked only if there are any."""

    def turn(self, pace: Pace) -> AbstractAsyncContextManager[None]:
        """Wait until a request may go out, and hold its place. Asked only of a paced model."""


Play: TypeAlias = Callable[[Job], Awaitable[None]]


class Executor(Component):
    """Write `open`. The core chooses which job is next and keeps the journal."""

    kind = "executor"

    @abstractmethod
    def open(self, experiment: Experiment, recorder: Recorder) -> AbstractAsyncContextManager[Play]:
        """Start `Worker`s that reach `recorder`, and give the function that plays a job on one.

        Jobs, and all that passes to and from the recorder, can be pickled. A job that was cut
        short can be played again anywhere. The first job is played alone.
        """
