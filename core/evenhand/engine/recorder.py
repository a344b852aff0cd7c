"""What all workers share: the journal, the run-wide budgets and each model's pace."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cache
from typing import Any

from evenhand.config.experiment import Experiment, Job
from evenhand.contracts.executor import Pace, Play
from evenhand.engine.progress import Progress
from evenhand.engine.run_budget import RunBudget
from evenhand.engine.same_model import SameModelCheck
from evenhand.engine.transport.pace import Throttle
from evenhand.engine.watch import Watch
from evenhand.errors import EvenhandError, RunStopped
from evenhand.host import Host
from evenhand.journal.records import (
    AHEAD,
    CHECKS,
    RESUMABLE,
    CallRecord,
    Control,
    Ending,
    Fork,
    History,
    ImageRecord,
    Note,
    Problem,
    Record,
    Release,
    Trial,
    UnusedCall,
    Used,
    usage_of,
)
from evenhand.journal.writer import Writer
from evenhand.logs import log
from evenhand.premises import explained
from evenhand.spending import Call, Spent, Usage


class JournalRecorder:
    """Commits what workers send in groups, then tells whoever is watching."""

    def __init__(
        self,
        journal: Writer,
        experiment: Experiment,
        host: Host,
        progress: Progress,
        watch: Watch,
        trusting: bool,
        debug: bool,
    ) -> None:
        self._journal, self._experiment, self._progress = journal, experiment, progress
        self._watch, self._same_model = watch, SameModelCheck(journal, trusting=trusting)
        self._playing: dict[int, tuple[Job, dict[str, Any]]] = {}
        budgets = experiment.limits.run_budgets
        self._budget = RunBudget(budgets, journal.spent("NOT reused") if budgets else Spent())
        self._budget.charge(Usage(money=journal.money_unused()))
        self._throttle = cache(Throttle)
        self._announce_call = host.observer("evenhand_call_finished")
        self._announce_ending = host.observer("evenhand_episode_finished")
        self._waiting: list[Record] = []
        self._written: list[asyncio.Future[None]] = []
        self._stop: EvenhandError | None = None
        self._can_write = True
        self._debug = debug
        self._first_problem: Problem | None = None
        self.new_calls = 0
        self.may_have_left_work = False
        """Whether running again would go on with something."""

    async def during(self, play: Play, job: Job) -> None:
        """Play a job, and let go of whatever it still holds when it ends."""
        self._playing[job.episode] = job, self._experiment.whereabouts(job)
        if job.training:
            self._progress.add_episode()
        try:
            await play(job)
        except EvenhandError as error:
            # Each other job ends at its next commit, so that no call in flight is bought twice.
            self._stop = self._stop or error
            self._budget.release(job.episode)
            raise
        self._budget.release(job.episode)
        del self._playing[job.episode]
        if self._debug and (problem := self._first_problem):
            self._debug = False
            for line in problem.traceback.splitlines():
                log.info(line)
            raise RunStopped(f"stopped at the first error. {problem.message}")

    async def history(self, episode: int) -> History:
        self.flush()
        self._raise_if_stopping()
        self._budget.release(episode)
        return self._journal.history(episode)

    async def commit(self, records: Sequence[Record]) -> None:
        if isinstance(note := records[0], Note):
            records = [self._same_model.checked(note)]
        loop = asyncio.get_running_loop()
        if not self._written:
            loop.call_soon(self.flush)
        self._waiting.extend(records)
        self._written.append(written := loop.create_future())
        await written
        if not isinstance(note, Note):
            self._raise_if_stopping()

    async def reserve(self, episode: int, stream: str, position: int, call: Call) -> None:
        await self._budget.reserve((episode, stream, position), call)
        self._raise_if_stopping()

    def turn(self, pace: Pace) -> AbstractAsyncContextManager[None]:
        return self._throttle(pace).turn()

    def flush(self) -> None:
        """Write all that gathered during this turn of the event loop in one transaction."""
        records, self._waiting = self._waiting, []
        written, self._written = self._written, []
        for future in written:
            if not future.done():
                future.set_result(None)
        if not (self._can_write and records):
            return
        try:
            self._journal.write(records)
            for fork in (record for record in records if isinstance(record, Fork)):
                self._journal.fork(fork.episode)
        except Exception as error:  # Nobody awaits this, so an error that escaped would be lost.
            self._can_write = False
            self._stop = RunStopped(
                f"cannot write to {self._journal.path}: {error}. What it holds is safe. "
                "Free some space, or mend the cause, and run again to go on."
            )
            return
        for record in records:
            if isinstance(record, Note | ImageRecord) or getattr(record, "reused", False):
                continue
            job, where = self._playing.get(record.episode, (None, {}))
            self._progress.tell(record, where)
            if isinstance(record, CallRecord):
                self._budget.settle(record)
                self.new_calls += 1
                self._announce_call(call=record)
            elif isinstance(record, Trial) and job:
                self._watch.see(record, job)
            elif isinstance(record, Control):
                self._tell_of_control(record, where)
            elif isinstance(record, UnusedCall):
                self._budget.charge(usage_of(record))
                self._budget.release(record.episode, f"{AHEAD}{record.request}")
                self.new_calls += 1
            elif isinstance(record, Used):
                self.new_calls -= 1
            elif isinstance(record, Problem):
                self.may_have_left_work = True
                self._first_problem = self._first_problem or (record if record.traceback else None)
            elif isinstance(record, Release):
                self._budget.release(*record)
            elif isinstance(record, Ending) and record.episode > CHECKS:
                self.may_have_left_work |= record.reason in RESUMABLE
                self._announce_ending(ending=record)

    def _raise_if_stopping(self) -> None:
        if self._stop:
            raise self._stop

    def _tell_of_control(self, control: Control, where: Mapping[str, Any]) -> None:
        if self._watch.has_failed(control):
            said = f"asked something harmless, {where['target']} answered {control.quote}"
            self._progress.warn(f"{said}; {explained('failed_control')}", **where)
