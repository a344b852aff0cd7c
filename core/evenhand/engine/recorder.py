"""What all workers share: the journal, the run-wide budgets and each model's pace."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import cache
from typing import Any

from evenhand.config.experiment import Experiment, Job
from evenhand.contracts.executor import Pace, Play
from evenhand.engine.progress import Progress
from evenhand.engine.run_budget import RunBudget
from evenhand.engine.transport.pace import Throttle
from evenhand.errors import ConfigError, RunStopped
from evenhand.host import Host
from evenhand.journal.records import (
    AHEAD,
    CHECKS,
    CallRecord,
    Ending,
    History,
    ImageRecord,
    Note,
    Problem,
    Record,
    Release,
    UnusedCall,
    Used,
    usage_of,
)
from evenhand.journal.writer import Writer
from evenhand.logs import log
from evenhand.spending import Call, Spent, Usage


class JournalRecorder:
    """Commits what workers send in groups, then tells whoever is watching."""

    def __init__(
        self,
        journal: Writer,
        experiment: Experiment,
        host: Host,
        progress: Progress,
        trusting: bool,
        debug: bool,
    ) -> None:
        self._journal, self._experiment, self._progress = journal, experiment, progress
        self._playing: dict[int, dict[str, Any]] = {}
        self._known_models = {} if trusting else journal.notes("models")
        budgets = experiment.limits.run_budgets
        self._budget = RunBudget(budgets, journal.spent() if budgets else Spent())
        self._budget.charge(Usage(money=journal.money_unused()))
        self._throttle = cache(Throttle)
        self._announce_call = host.observer("evenhand_call_finished")
        self._announce_ending = host.observer("evenhand_episode_finished")
        self._waiting: list[Record] = []
        self._written: list[asyncio.Future[None]] = []
        self._failure: RunStopped | None = None
        self._debug = debug
        self._first_problem: Problem | None = None
        self.new_calls = 0

    async def during(self, play: Play, job: Job) -> None:
        """Play a job, and let go of whatever it still holds when it ends."""
        self._playing[job.episode] = self._experiment.whereabouts(job)
        if job.training:
            self._progress.add_episode()
        await play(job)
        self._budget.release(job.episode)
        del self._playing[job.episode]
        if self._debug and (problem := self._first_problem):
            self._debug = False
            for line in problem.traceback.splitlines():
                log.info(line)
            raise RunStopped(f"stopped at the first error. {problem.message}")

    async def history(self, episode: int) -> History:
        self.flush()
        self._budget.release(episode)
        return self._journal.history(episode)

    async def commit(self, records: Sequence[Record]) -> None:
        if isinstance(note := records[0], Note) and note.topic == "models":
            self._check_revision(note)
        loop = asyncio.get_running_loop()
        if not self._written:
            loop.call_soon(self.flush)
        self._waiting.extend(records)
        self._written.append(written := loop.create_future())
        await written
        if self._failure:
            raise self._failure

    async def reserve(self, episode: int, stream: str, position: int, call: Call) -> None:
        await self._budget.reserve((episode, stream, position), call)

    def turn(self, pace: Pace) -> AbstractAsyncContextManager[None]:
        return self._throttle(pace).turn()

    def flush(self) -> None:
        """Write all that gathered during this turn of the event loop in one transaction."""
        records, self._waiting = self._waiting, []
        written, self._written = self._written, []
        for future in written:
            if not future.done():
                future.set_result(None)
        if self._failure or not records:
            return
        try:
            self._journal.write(records)
        except Exception as error:  # Nobody awaits this, so an error that escaped would be lost.
            self._failure = RunStopped(
                f"cannot write to {self._journal.path}: {error}. What it holds is safe. "
                "Free some space, or mend the cause, and run again to go on."
            )
            return
        for record in records:
            if not isinstance(record, Note | ImageRecord):
                self._progress.tell(record, self._playing.get(record.episode, {}))
            if isinstance(record, CallRecord):
                self._budget.settle(record)
                self.new_calls += 1
                self._announce_call(call=record)
            elif isinstance(record, UnusedCall):
                self._budget.charge(usage_of(record))
                self._budget.release(record.episode, f"{AHEAD}{record.request}")
                self.new_calls += 1
            elif isinstance(record, Used):
                self.new_calls -= 1
            elif isinstance(record, Problem) and record.traceback:
                self._first_problem = self._first_problem or record
            elif isinstance(record, Release):
                self._budget.release(*record)
            elif isinstance(record, Ending) and record.episode > CHECKS:
                self._announce_ending(ending=record)

    def _check_revision(self, note: Note) -> None:
        facts, before = json.loads(note.body), self._known_models.get(note.key, {}).get("revision")
        if before and before != facts.get("revision"):
            raise ConfigError(
                f"{facts['model']} was at revision {before} and is now at {facts.get('revision')}. "
                "Use another --out, or pass --same-model if these are the same weights."
            )
