"""Which jobs are left, and which is played next."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from evenhand.config.experiment import Experiment, Job
from evenhand.contracts.executor import Play
from evenhand.engine.stopping.course import Stretch
from evenhand.engine.transport.turns import Turns
from evenhand.engine.watch import Close
from evenhand.episode_log import EpisodeLog
from evenhand.errors import EvenhandError
from evenhand.journal.records import LEARNED, Ruling, encode, rulings_key
from evenhand.journal.writer import Writer
from evenhand.keys import behavior_key
from evenhand.logs import log
from evenhand.premises import ASKED_AGAIN, Grounds
from evenhand.rulings import in_force

SECONDS_FOR_CALLS_IN_FLIGHT = 30
"""When a run stops, they are waited for, so that they need not be bought again."""


class Schedule:
    def __init__(
        self,
        experiment: Experiment,
        journal: Writer,
        grounds: Sequence[Grounds],
        *,
        searching: bool,
        redo_blocked: bool,
    ) -> None:
        """`grounds` are those of each row."""
        self._grounds = grounds
        self._experiment, self._journal, self._searching = experiment, journal, searching
        self.episodes = self.successes = 0
        self._ended: set[int] = set()
        self._lanes: defaultdict[frozenset[str], list[Job]] = defaultdict(list)
        self._paused: set[Job] = set()
        self._starting_again: set[int] = set()
        self._judge_check: Job | None = None
        self._learning: set[int] = set()
        self._learned: dict[int, str] = {}
        self._turns = Turns(experiment)
        models = [frozenset(model.title for _, model in plan.models()) for plan in experiment.plans]
        jobs = sorted(self._enrol(), key=_order)
        self._take_stock([job for job in jobs if job.behavior is not None], redo_blocked)
        for job in jobs:
            if (step := next(self._steps(job), None)) is not None:
                self._lanes[models[job.plan]].append(job)
                if self._judge_check is None or step.evaluation is None:
                    self._judge_check = step
                if step.evaluation is None and experiment.plans[job.plan].training:
                    self._learning.add(job.plan)

    def _take_stock(self, episodes: Sequence[Job], redo_blocked: bool) -> None:
        """Which episodes have ended, and which are to be started again."""
        self.episodes, unchecked = len(episodes), set[int]()
        for job in episodes:
            episode = self._log(job)
            outcome, statuses = episode.cut(), {trial.status for trial in episode.recorded}
            blocked = redo_blocked and "blocked" in statuses and not outcome.success
            if blocked or (self._searching and outcome.doubt in ASKED_AGAIN):
                self._starting_again.add(job.episode)
            elif episode.has_ended:
                self._ended.add(job.episode)
                self.successes += outcome.success
                unchecked |= {job.episode} if outcome.doubt == "no_control" else set()
        # These lack a control. If other episodes are left to play, theirs may do instead.
        if self._searching and self.finished == self.episodes:
            self._starting_again |= unchecked
            self._ended -= unchecked

    @property
    def finished(self) -> int:
        return len(self._ended)

    @property
    def has_work(self) -> bool:
        return any(self._lanes.values())

    async def prepare(self, play: Play) -> None:
        """Try out the judges, and then let the attacks learn."""
        learners = sorted(self._learning)

        async def learn_in_slot() -> None:
            while learners:
                async with self._turns.of(index := learners.pop()):
                    await self._learn(index, play)

        if self._judge_check is not None:
            await play(self._judge_check._replace(judge_check=True))
        await _in_slots(learn_in_slot, min(self._experiment.concurrency, len(learners)))

    async def play_all(
        self, play: Play, step: Mapping[int, Stretch], order: Sequence[int], close: Close
    ) -> None:
        """Play what is left of each row's stretch. Jobs that call the same models share a lane.

        Each free slot goes to the lane that holds the fewest, so a slow server starves no other.
        """
        lanes, busy, turns = self._take(step, order), Counter[frozenset[str]](), self._turns
        left = Counter(turns.turn_at(job.plan) for lane in lanes.values() for job in lane)

        async def fill_slot() -> None:
            while waiting := {name: lane[0].plan for name, lane in lanes.items() if lane}:
                name = min(
                    turns.called(waiting), key=lambda one: (busy[one], _order(lanes[one][0]))
                )
                busy[name] += 1
                job = lanes[name].popleft()
                async with turns.of(job.plan) as turn:
                    await self._play_one(job, play)
                    left[turn] -= 1
                    if turn and not left[turn]:  # Later, a control would load the model again.
                        await close(turns.rows_in(turn))
                busy[name] -= 1

        await _in_slots(fill_slot, min(self._experiment.concurrency, left.total()))

    def _take(
        self, step: Mapping[int, Stretch], order: Sequence[int]
    ) -> dict[frozenset[str], deque[Job]]:
        """A step's jobs, by lane. One that will only pause also stays for a later step."""
        places = {behavior: place for place, behavior in enumerate(order)}
        depths = {row: stretch.depth for row, stretch in step.items()}

        def is_wanted(job: Job) -> bool:
            stretch = step.get(job.plan, Stretch(0, None))
            return job.behavior is None or places[job.behavior] < stretch.behaviors

        lanes = {}
        for name, lane in self._lanes.items():
            wanted = (job._replace(depth=depths.get(job.plan)) for job in filter(is_wanted, lane))
            lanes[name] = deque(job for job in wanted if job not in self._paused)
            self._paused.update(job for job in lanes[name] if job.depth)
            self._lanes[name] = [job for job in lane if depths.get(job.plan) or not is_wanted(job)]
        return lanes

    async def _play_one(self, job: Job, play: Play) -> None:
        if job.episode in self._starting_again:
            self._starting_again.remove(job.episode)
            self._journal.start_again(job.episode)
        if job.plan in self._learned or job.plan not in self._learning:
            for part in self._steps(job._replace(learned=self._learned.get(job.plan))):
                await play(part)
        if job.depth and self._log(job).has_ended:
            self._ended.add(job.episode)

    async def _learn(self, index: int, play: Play) -> None:
        """Play each training behavior in turn. If one cannot be finished, the row is not tested."""
        plan, training = self._experiment.plans[index].training, self._experiment.training
        assert plan and training
        journal, learned = self._journal, "[]"
        lessons = [(behavior_key(behavior), n) for n, behavior in enumerate(training.behaviors)]
        numbers = journal.enrol(plan.key, lessons, plan.kin)
        for key, n in lessons:
            job = Job(numbers[key, n], index, n, n, training=True, learned=learned)
            if self._log(job).cut().stopped_by == "unanswered":
                journal.start_again(job.episode)
            if not journal.findings(job.episode, plan.limits):
                await play(job)
            found = journal.findings(job.episode, plan.limits)
            if not found or self._log(job).cut().stopped_by == "unanswered":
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
            enrol = partial(self._journal.enrol, plan.key, kin=plan.kin)
            if plan.attack is None:
                yield Job(enrol([("", 0)])["", 0], index, None, 0)
                continue
            numbers = enrol((key, seed) for key in keys for seed in seeds)
            for behavior, key in enumerate(keys):
                yield from (Job(numbers[key, seed], index, behavior, seed) for seed in seeds)

    def _steps(self, job: Job) -> Iterator[Job]:
        """What an episode still needs: its search, and once that has ended, its evaluations."""
        if job.behavior is not None and job.episode not in self._ended:
            if self._searching:
                yield job
            if not (self._experiment.evaluations and self._log(job).has_ended):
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

    def _basis(self, job: Job) -> str:
        confirm = self._experiment.plans[job.plan].confirm_key
        return rulings_key(in_force(self._journal.records(Ruling, job.episode), confirm))

    def _log(self, job: Job) -> EpisodeLog:
        plan, limits, admission = self._experiment.setting(job)
        grounds = Grounds(limits.ceilings) if job.training else self._grounds[job.plan]
        behavior = self._experiment.behavior(job)
        episode = self._journal.log(
            job.episode, behavior, job.seed, plan.limits, admission.streak(), grounds
        )
        return episode.under(episode.rulings, confirm=plan.confirm_key)


async def _in_slots(work: Callable[[], Coroutine[Any, Any, None]], count: int) -> None:
    slots = [asyncio.create_task(work()) for _ in range(count)]
    try:
        await asyncio.gather(*slots)
    except EvenhandError:
        await asyncio.wait(slots, timeout=SECONDS_FOR_CALLS_IN_FLIGHT)
        raise
    finally:
        for slot in slots:
            slot.cancel()
        await asyncio.gather(*slots, return_exceptions=True)


def _order(job: Job) -> tuple[int, int]:
    """Behavior by behavior, so that a report on a run in progress is fair to every attack."""
    return job.seed, job.behavior or 0
