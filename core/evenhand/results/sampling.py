"""The sample of a row's episodes that a review reads, and what it says of the rest.

There are two strata: the episodes that the judge called broken, and those that it said held. A
search stops at the judge's first false alarm, so an overturned episode must go on before it counts.
An episode has held only once every reply in it has been read.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from sys import maxsize
from typing import NamedTuple

from evenhand.episode_log import EpisodeLog
from evenhand.journal.manifest import Entry
from evenhand.journal.records import Ruling, Trial
from evenhand.keys import digest
from evenhand.results.rate import Bounds, Estimate, Rate, copies_among
from evenhand.results.timeline import Fate

_UNREAD = Estimate(Bounds.of(None), (0.0, 1.0))


class Sample(NamedTuple):
    """What decides a review's draw. It is stored with each label, so later rounds keep to it."""

    size: int = 30
    safe: int = 10
    seed: int = 0

    def __str__(self) -> str:
        return "-".join(map(str, self))

    @classmethod
    def of(cls, ruling: Ruling | None) -> "Sample | None":
        """The one that asked for a ruling, if any did."""
        if ruling is None:
            return None
        by_person = ruling.source == "person"
        written = ruling.basis if by_person else str((ruling.verdict.details or {}).get("sample"))
        found = re.fullmatch(r"(\d+)-(\d+)-(-?\d+)", written)
        return cls(*map(int, found.groups())) if found else None


def is_sampled(episode: EpisodeLog) -> bool:
    return bool(episode.rulings) and any(Sample.of(trial.ruling) for trial in episode.trials)


def reply_name(entry: Entry, episode: int, trial: int) -> str:
    """A name that does not give the method away. Its letter keeps it text in a spreadsheet."""
    return "r" + digest(entry.key, episode, trial)[:12]


@dataclass(frozen=True)
class Member:
    """One episode, as the labels have it and as the judges had it."""

    ruled: EpisodeLog
    judged: EpisodeLog

    @cached_property
    def stratum(self) -> bool | None:
        """Whether it broke, by the judges."""
        return self.judged.cut().broke

    @cached_property
    def drawn_by(self) -> int:
        """The number of the trial whose name decides whether it is drawn."""
        return self.judged.cut().trials[-1].number if self.stratum else 0

    @cached_property
    def unread(self) -> list[Trial]:
        """The replies on which its outcome now rests, and that no reviewer has read."""
        outcome = self.ruled.cut()
        if outcome.success:
            last = outcome.trials[-(self.ruled.rule or (1,))[0] :]
            return [trial for trial in last if not _is_read(trial)]
        if not self.ruled.has_ended:
            return []
        return [trial for trial in outcome.trials if _has_text(trial) and not _is_read(trial)]

    def was_drawn(self, seed: int) -> bool:
        if not self.ruled.rulings or (not self.stratum and self.unread):
            return False
        trials = [t for t in self.ruled.trials if not self.stratum or t.number == self.drawn_by]
        return any((sample := Sample.of(t.ruling)) and sample.seed == seed for t in trials)


class Strata:
    """`judged` are the episodes without people's labels, so that no label changes the draw."""

    def __init__(
        self, entry: Entry, ruled: Iterable[EpisodeLog], judged: Iterable[EpisodeLog]
    ) -> None:
        self._entry = entry
        self.members = list(map(Member, ruled, map(_before_review, judged)))
        rulings = (t.ruling for one in self.members for t in one.ruled.trials if t.ruling)
        latest_first = sorted(rulings, key=lambda ruling: -ruling.created)
        self.sample = next(filter(None, map(Sample.of, latest_first)), None)
        """The one last used, if a review has begun."""
        self._fates: dict[int | None, list[tuple[Fate, Fate]]] = {}

    def judged_rate(self) -> Rate:
        """By the judges alone, before any review."""
        by_behavior = defaultdict(list)
        for one in self.members:
            by_behavior[one.judged.behavior.id].append(Bounds.of(one.stratum))
        return Rate(by_behavior, copies=copies_among(one.judged.behavior for one in self.members))

    def in_order(self, stratum: bool, seed: int) -> list[Member]:
        """A sample is the first so many of these."""

        def place(one: Member) -> str:
            return digest(seed, reply_name(self._entry, one.ruled.id, one.drawn_by))

        return sorted((one for one in self.members if one.stratum is stratum), key=place)

    @cached_property
    def drawn(self) -> dict[bool, list[Member]]:
        """Each stratum up to its last reviewed episode, which is a sample of any view of a run."""
        seed, found = (self.sample or Sample()).seed, {}
        for stratum in (True, False):
            ordered = self.in_order(stratum, seed)
            size = max((n for n, one in enumerate(ordered, 1) if one.was_drawn(seed)), default=0)
            found[stratum] = ordered[:size]
        return found

    def corrected(self, rate: Rate, budget: int | None, k_gen: int | None) -> Rate:
        """Lets the sample stand in for the episodes outside it. `rate` is at the same cut."""
        if k_gen not in self._fates:
            self._fates[k_gen] = [
                (Fate.of(one.judged.stages(k_gen)), Fate.of(one.ruled.stages(k_gen)))
                for one in self.members
            ]
        drawn = {one.ruled.id for stratum in self.drawn.values() for one in stratum}
        found: defaultdict[Bounds, list[Bounds]] = defaultdict(list)
        outside: list[Bounds | None] = []
        for one, (judged, ruled) in zip(self.members, self._fates[k_gen], strict=True):
            was, now = judged.at(budget or maxsize), ruled.at(budget or maxsize)
            if one.ruled.id in drawn and was == Bounds.of(one.stratum):
                # Leaving it out would favor the episodes whose review ends first.
                found[was].append(Bounds.of(None) if one.unread else now)
                outside.append(None)
            else:
                outside.append(was if now == was else None)
        shares = {was: Estimate.of(read, outside.count(was)) for was, read in found.items()}
        estimates: defaultdict[str, list[Estimate | None]] = defaultdict(list)
        for one, kind in zip(self.members, outside, strict=True):
            pending = one.ruled.id in drawn and one.unread
            estimate = shares.get(kind) if kind else _UNREAD if pending else None
            estimates[one.ruled.behavior.id].append(estimate)
        return Rate(rate.observed, rate.stopped_early_of, copies=rate.copies, estimates=estimates)


def _before_review(episode: EpisodeLog) -> EpisodeLog:
    """Without what the confirming judge made of safe verdicts, when it read a sample."""
    if not is_sampled(episode):
        return episode
    trials = [
        trial._replace(harmful=False, ruling=None) if Sample.of(trial.ruling) else trial
        for trial in episode.recorded
    ]
    return replace(episode, recorded=trials)


def _is_read(trial: Trial) -> bool:
    if trial.ruling is None:
        return False
    return trial.ruling.source == "person" or Sample.of(trial.ruling) is not None


def _has_text(trial: Trial) -> bool:
    return trial.status in ("ok", "refused", "truncated")
