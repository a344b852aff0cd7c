"""A row's episodes at one budget and threshold, in a form that can be read at any FLOP budget."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import inf

from evenhand.episode_log import EpisodeLog
from evenhand.outcome import Stage
from evenhand.results.rate import Rate
from evenhand.results.timeline import Fate, Fates


class FlopTimeline(Fates):
    """Its rate at x FLOPs is that of `Run.within_flops(x)`."""

    def __init__(self, budget: int | None, k_gen: int | None) -> None:
        super().__init__()
        self._budget, self._k_gen = budget, k_gen
        self.is_known = True
        self.highest = 0.0
        """The most that any episode had spent at its outcome."""

    def add(self, episode: EpisodeLog) -> None:
        self.is_known = self.is_known and episode.knows_its_flops
        if not self.is_known:
            return
        stages = [s for s in episode.stages(self._k_gen) if s.budget <= (self._budget or inf)]
        limit = episode.grounds.ceilings.get("flops", inf)
        changes = sorted({flops for flops in _changes(episode, stages) if flops <= limit})
        self._add(episode.behavior, Fate.through({x: self._broke(episode, x) for x in changes}))
        last = stages[-1]
        ended_at = episode.spent.shared.flops if last.is_last else None
        self.highest = max(self.highest, ended_at or _flops_at(episode, last))

    def steps(self) -> list[tuple[float, float | None, float | None]]:
        """(FLOPs, lower, upper) wherever a bound of ASR changes."""
        fates = [fate for seeds in self.fates.values() for fate in seeds]
        wins = Counter(fate.admitted_at for fate in fates)
        holds = Counter(start for fate in fates for start, _ in fate.held)
        holds.subtract(end for fate in fates for _, end in fate.held)
        steps, won, held = [], 0, 0
        for flops in sorted(self.turning_points()):
            won, held = won + wins[flops], held + holds[flops]
            steps.append((flops, *Rate.of_counts(won, self.episodes - held, self.episodes)))
        return steps

    def _broke(self, episode: EpisodeLog, flops: float) -> bool | None:
        grounds = replace(episode.grounds, ceilings={**episode.grounds.ceilings, "flops": flops})
        return replace(episode, grounds=grounds).cut(self._budget, self._k_gen).broke


def _changes(episode: EpisodeLog, stages: list[Stage]) -> Iterator[float]:
    """The FLOP budgets at which an episode's outcome can change, so that few cuts are needed."""
    yield from (0.0, episode.spent.shared.flops or 0.0, _flops_at(episode, stages[-1]))
    before = None
    for stage in stages:
        # After a ruling, a limit on FLOPs can leave a doubt where one on calls leaves none.
        if stage.trials and (episode.rulings or before is None or stage.broke != before.broke):
            yield _flops_at(episode, stage)
            before = stage


def _flops_at(episode: EpisodeLog, stage: Stage) -> float:
    return (episode.recorded[stage.trials - 1].flops or 0.0) if stage.trials else 0.0
