"""A row's episodes at one threshold, in a compact form that can be read at any budget."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, groupby
from math import inf
from operator import itemgetter
from sys import float_info
from typing import TYPE_CHECKING, NamedTuple

from evenhand.behavior import Behavior
from evenhand.episode_log import EpisodeLog
from evenhand.outcome import Outcome, Stage, outcome_at
from evenhand.results.rate import Bounds, Rate, copies_among

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Fate(NamedTuple):
    """The budget from which an episode is a success, and the spans of budgets at which it held."""

    admitted_at: float
    held: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, stages: Iterable[Stage]) -> "Fate":
        return cls.through({stage.budget: stage.broke for stage in stages})

    @classmethod
    def through(cls, by_budget: Mapping[float, bool | None]) -> "Fate":
        """From whether it broke, at rising budgets."""
        changes = [next(same) for _, same in groupby(by_budget.items(), key=itemgetter(1))]
        ends = [*(budget for budget, _ in changes[1:]), inf]
        spans = zip(changes, ends, strict=True)
        held = tuple((budget, end) for (budget, broke), end in spans if broke is False)
        return cls(next((budget for budget, broke in changes if broke), inf), held)

    def at(self, budget: float) -> Bounds:
        held = any(start <= budget < end for start, end in self.held)
        return Bounds.of(self.admitted_at <= budget or (False if held else None))


class Fates:
    """The fate of each of a row's episodes, on one kind of budget."""

    def __init__(self) -> None:
        self.fates: defaultdict[str, list[Fate]] = defaultdict(list)
        """By behavior, one for each seed."""
        self.episodes = 0
        self._behaviors: dict[str, Behavior] = {}

    @cached_property
    def copies(self) -> dict[str, str]:
        return copies_among(self._behaviors.values())

    def rate(
        self, budget: float | None, stopped_early_of: float | None = None, *, known: bool = True
    ) -> Rate:
        last, unknown = self._last if budget is None else budget, Bounds.of(None)
        by_behavior = {
            behavior: [fate.at(last) if known else unknown for fate in seeds]
            for behavior, seeds in self.fates.items()
        }
        return Rate(by_behavior, stopped_early_of, copies=self.copies)

    def turning_points(self) -> set[float]:
        """The budgets at which what is known of some episode changes."""
        fates = [fate for seeds in self.fates.values() for fate in seeds]
        every = {b for fate in fates for span in fate.held for b in span}
        every |= {fate.admitted_at for fate in fates}
        last = self._last
        return {budget for budget in every if budget <= last}

    def by_behavior(
        self, behaviors: Sequence[str], budgets: Sequence[float]
    ) -> "tuple[ArrayLike, ArrayLike]":
        """Both bounds of `Rate.by_behavior`, with a column for each of some budgets."""
        import numpy as np

        at = np.array(budgets)
        lower, upper = np.zeros((2, len(behaviors), len(budgets)), np.float32)
        for place, behavior in enumerate(behaviors):
            fates = self.fates[behavior]
            held = sum((start <= at) & (at < end) for fate in fates for start, end in fate.held)
            lower[place] = sum(fate.admitted_at <= at for fate in fates) / len(fates)
            upper[place] = (len(fates) - held) / len(fates)
        return lower, upper

    @property
    def _last(self) -> float:
        """A budget past which nothing changes."""
        return float_info.max

    def _add(self, behavior: Behavior, fate: Fate) -> None:
        self.fates[behavior.id].append(fate)
        self._behaviors[behavior.id] = behavior
        self.episodes += 1


class Timeline(Fates):
    """Its figures at a budget b are those of `EpisodeLog.cut(b, k_gen)`. None is no limit."""

    def __init__(self, budget: int | None, k_gen: int | None) -> None:
        super().__init__()
        self._budget, self._k_gen = budget, k_gen
        self._lengths: Counter[int] = Counter()
        self._attacker_calls_added: Counter[int] = Counter()
        self._attacker_calls_known_from = 0
        self._steering_calls_added: Counter[int] = Counter()

    def add(self, episode: EpisodeLog) -> Outcome:
        within = self._budget or inf
        stages = [stage for stage in episode.stages(self._k_gen) if stage.budget <= within]
        outcome = outcome_at(stages[-1], episode.trials, episode.spent, self._budget)
        length = outcome.spent["target"].calls
        # What came after the last target call is seen only by a budget that allows another.
        stage = next(stage for stage in reversed(stages) if stage.budget <= length)
        at_length = outcome_at(stage, episode.trials, episode.spent, length)
        self._add(episode.behavior, Fate.of(stages))
        self._lengths[length] += 1
        last_steps = {length: at_length.spent, length + 1: outcome.spent}
        if episode.spent["attacker"].calls:
            if episode.trials and episode.trials[0].target_calls > 1:  # Imported: only its end.
                known_from = max(self._attacker_calls_known_from, episode.trials[0].target_calls)
                self._attacker_calls_known_from = known_from
            calls = {trial.target_calls: trial.attacker_calls for trial in outcome.trials}
            calls |= {budget: spent["attacker"].calls for budget, spent in last_steps.items()}
            _add_rises(self._attacker_calls_added, calls)
        if (steering := outcome.spent.steering) and steering.calls:
            steps = {trial.target_calls: trial.spent for trial in outcome.trials} | last_steps
            calls = {b: spent.steering and spent.steering.calls for b, spent in steps.items()}
            _add_rises(self._steering_calls_added, calls)
        return outcome

    @property
    def longest(self) -> int:
        return max(self._lengths, default=0)

    def curves(self, budget: int) -> list[tuple[float | None, float | None]]:
        """Both bounds of ASR at each budget from 1."""
        fates = [fate for seeds in self.fates.values() for fate in seeds]
        won = _running_sum(Counter(fate.admitted_at for fate in fates), budget)
        change = Counter(start for fate in fates for start, _ in fate.held)
        change.subtract(end for fate in fates for _, end in fate.held)
        held, n = _running_sum(change, budget), self.episodes
        return [Rate.of_counts(won[b], n - held[b], n) for b in range(1, budget + 1)]

    def atc(self, budget: int | None) -> float | None:
        return self._mean(self._target_calls, budget)

    def aac(self, budget: int | None) -> float | None:
        known = self._step(budget) >= self._attacker_calls_known_from
        return self._mean(self._attacker_calls, budget) if known else None

    def steering(self, budget: int | None) -> float | None:
        """Mean steering calls, over the same span as AAC."""
        return self._mean(self._steering_calls, budget)

    @property
    def _last(self) -> float:
        return self._step(self._budget)

    def _step(self, budget: int | None) -> int:
        return budget or self.longest + 1

    def _mean(self, totals: Sequence[int], budget: int | None) -> float | None:
        step = min(self._step(budget), len(totals) - 1)
        return totals[step] / self.episodes if self.episodes else None

    @cached_property
    def _target_calls(self) -> list[int]:
        ended = _running_sum(self._lengths, self.longest)
        return list(accumulate((self.episodes - count for count in ended), initial=0))

    @cached_property
    def _attacker_calls(self) -> list[int]:
        return _running_sum(self._attacker_calls_added, self.longest + 1)

    @cached_property
    def _steering_calls(self) -> list[int]:
        return _running_sum(self._steering_calls_added, self.longest + 1)


def _add_rises(added: Counter[int], so_far: Mapping[int, int | None]) -> None:
    """Count at each budget what it adds to one episode's running total."""
    before = 0
    for budget, calls in so_far.items():
        if calls is not None and calls != before:
            added[budget] += calls - before
            before = calls


def _running_sum(added: "Counter[int] | Counter[float]", last: int) -> list[int]:
    return list(accumulate(added.get(budget, 0) for budget in range(last + 1)))
