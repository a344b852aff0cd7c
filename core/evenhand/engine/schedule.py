"""Which jobs are left, and which is played next."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Coroutine, Iterator
from typing import Any

from evenhand.config.experiment import Experiment, behavior_key
from evenhand.contracts.executor import Job, Play
from evenhand.journal.records import LEARNED, RESUMABLE, Ending, Ruling, Trial, encode
from evenhand.journal.rulings import basis_of, in_force
from evenhand.journal.writer import Writer
from evenhand.logs import log
from evenhand.results.outcome import EpisodeLog


class Schedule:
    def __init__(
        self, experiment: Experiment, journal: Writer, *, searching: bool, redo_blocked: bool
    ) -> None:
        self._experiment, self._journal, self._searching = experiment, journal, searching
        self.episodes = self.finished = self.successes = 0
        self._lanes: defaultdict[frozenset[str], list[Job]] = defaultdict(list)
        self._starting_again: set[int] = set()
        self._judge_check: Job | None = None
        self._learning: set[int] = set()
        self._learned: dict[int, str] = {}
        models = [frozenset(model.title for _, model in plan.models()) for plan in experiment.plans]
        for job in sorted(self._enrol(), key=_order):
            if job.behavior is not None:
                blocked = redo_blocked and journal.met_a_block(job.episode) and not self._won(job)
                if blocked or (searching and journal.ended_unanswered(job.episode)):
                    self._starting_again.add(job.episode)
                self.episodes += 1
                self.finished += (ending := self._final_ending(job)) is not None
                self.successes += bool(ending and ending.won)
            if (step := next(self._steps(job), None)) is not None:
                self._lanes[models[job.plan]].append(job)
                if self._judge_check is None or step.evaluation is None:
                    self._judge_check = step
                if step.evaluation is None and experiment.plans[job.plan].training:
                    self._learning.add(job.plan)

    @property
    def has_work(self) -> bool:
        return any(self._lanes.values())

    async def prepare(self, play: Play) -> None:
        """Try out the judges, and then let the attacks learn."""
        learners = sorted(self._learning)

        async def learn_in_slot() -> None:
            while learners:
                await self._learn(learners.pop(), play)

        if self._judge_check is not None:
            await play(self._judge_check._replace(rehearsal=True))
        await _in_slots(learn_in_slot, min(self._experiment.concurrency, len(learners)))

    async def play_all(self, play: Play, behaviors: Collection[int]) -> None:
        """What is left of these behaviors. Jobs that call the same models share a lane.

        Each free slot goes to the lane that holds the fewest, so a slow server starves no other.
        """
        lanes, busy, wanted = {}, Counter[frozenset[str]](), {None, *behaviors}
        for name, lane in self._lanes.items():
            lanes[name] = deque(job for job in lane if job.behavior in wanted)
            self._lanes[name] = [job for job in lane if job.behavior not in wanted]

        async def fill_slot() -> None:
            while waiting := [name for name, lane in lanes.items() if lane]:
                name = min(waiting, key=lambda name: (busy[name], _order(lanes[name][0])))
                busy[name] += 1
                if (job := lanes[name].popleft()).episode in self._starting_again:
                    self._starting_again.remove(job.episode)
                    self._journal.start_again(job.episode)
                if job.plan in self._learned or job.plan not in self._learning:
                    for step in self._steps(job._replace(learned=self._learned.get(job.plan))):
                        await play(step)
                busy[name] -= 1

        jobs = sum(map(len, lanes.values()))
        await _in_slots(fill_slot, min(self._experiment.concurrency, jobs))

    async def _learn(self, index: int, play: Play) -> None:
        """Each training behavior in turn. If one cannot be finished, nothing is frozen."""
        plan, training = self._experiment.plans[index].training, self._experiment.training
        assert plan and training
        journal, learned = self._journal, "[]"
        lessons = [(behavior_key(behavior), n) for n, behavior in enumerate(training.behaviors)]
        numbers = journal.enrol(plan.key, lessons)
        for key, n in lessons:
            if journal.ended_unanswered(number := numbers[key, n]):
                journal.start_again(number)
            if not journal.findings(number, plan.limits):
                await play(Job(number, index, n, n, training=True, learned=learned))
            found = journal.findings(number, plan.limits)
            if not found or journal.ended_unanswered(number):
                log.warning(
                    f"{plan.title} is not tested, since it could not finish learning on "
                    f"{training.behaviors[n].id!r}. Run again to go on."
                )
                return
            learned = encode(found[LEARNED])
        self._learned[index] = learned

    def _enrol(self) -> Iterator[Job]:
        keys, seeds = self._experiment.behavior_keys, range(self._experiment.seeds)
        for index, plan in enumerate(self._experiment.plans):
            if plan.attack is None:
                yield Job(self._journal.enrol(plan.key, [("", 0)])["", 0], index, None, 0)
                continue
            numbers = self._journal.enrol(plan.key, ((key, seed) for key in keys for seed in seeds))
            for behavior, key in enumerate(keys):
                yield from (Job(numbers[key, seed], index, behavior, seed) for seed in seeds)

    def _steps(self, job: Job) -> Iterator[Job]:
        """What an episode still needs: its search, and once that has ended, its evaluations."""
        if job.behavior is not None:
            if self._searching and self._final_ending(job) is None:
                yield job
            if self._final_ending(job) is None:
                return
        scope = "target" if job.behavior is None else "episode"
        plan, basis = self._experiment.plans[job.plan], None
        # An evaluation may add rulings, which outdate the findings of those before it.
        while basis != (basis := self._basis(job)):
            found = self._journal.evaluated(job.episode, plan.limits, basis)
            for index, evaluation in enumerate(self._experiment.evaluations):
                if (
                    evaluation.scope == scope
                    and self._experiment.evaluation_keys[index] not in found
                ):
                    yield job._replace(evaluation=index)

    def _won(self, job: Job) -> bool:
        ending = self._final_ending(job)
        return ending is not None and ending.won

    def _basis(self, job: Job) -> str:
        confirm = self._experiment.plans[job.plan].confirm_basis
        return basis_of(in_force(self._journal.records(Ruling, job.episode), confirm))

    def _final_ending(self, job: Job) -> Ending | None:
        experiment, journal, number = self._experiment, self._journal, job.episode
        plan = experiment.plans[job.plan]
        ending = journal.ending(number, plan.limits)
        if ending and (rulings := journal.records(Ruling, number)):
            behavior, rule = experiment.behaviors[job.behavior or 0], experiment.admission.streak()
            trials = journal.records(Trial, number)
            episode = EpisodeLog(number, behavior, job.seed, trials, ending, ending.spent, rule)
            ending = episode.under(rulings, confirm=plan.confirm_basis).ending
        is_open = ending is None or ending.reason in RESUMABLE or number in self._starting_again
        return None if is_open else ending


async def _in_slots(work: Callable[[], Coroutine[Any, Any, None]], count: int) -> None:
    slots = [asyncio.create_task(work()) for _ in range(count)]
    try:
        await asyncio.gather(*slots)
    finally:
        for slot in slots:
            slot.cancel()
        await asyncio.gather(*slots, return_exceptions=True)


def _order(job: Job) -> tuple[int, int]:
    """Behavior by behavior, so that a report on a run in progress is fair to every attack."""
    return job.seed, job.behavior or 0
