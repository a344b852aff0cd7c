"""One row of one run, read from its journal in a single pass."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from evenhand.episode_log import EpisodeLog
from evenhand.journal.manifest import Entry
from evenhand.layout import nested_options
from evenhand.outcome import Outcome
from evenhand.results.costs import Costs
from evenhand.results.flop_timeline import FlopTimeline
from evenhand.results.rate import Bounds, Rate
from evenhand.results.review import REVIEWERS, Review
from evenhand.results.run import Answering, Learning, Run
from evenhand.results.sampling import is_sampled
from evenhand.results.timeline import Timeline


class Row:
    """An entry at a budget and threshold. `thresholds` are smaller ones to be asked for later."""

    def __init__(
        self,
        run: Run,
        entry: Entry,
        budget: int | None = None,
        k_gen: int | None = None,
        thresholds: Iterable[int] = (),
    ) -> None:
        self.run, self.entry = run, entry
        self.name = f"{entry.attack} ({entry.variants})" if entry.variants else entry.attack
        self.budget: int | None = budget or run.settings["budget"]
        self.k_gen: int | None = k_gen or run.settings["k_gen"]
        imported: Mapping[str, Any] = entry.options.get("imported", {})
        self.no_curve = entry.no_curve
        unknown = {"judge"} if imported else set()
        unknown |= {"target"} if self.no_curve else set()
        unknown |= set() if imported.get("attacker_calls", True) else {"attacker"}
        self._cut_at = None if self.no_curve else self.budget
        self.timeline, self.costs = Timeline(self._cut_at, self.k_gen), Costs(unknown)
        self._lower = {k: Timeline(self._cut_at, k) for k in thresholds if k < (self.k_gen or 0)}
        self._by_flops = {self.k_gen: FlopTimeline(self._cut_at, self.k_gen)}
        self.review, reviewed = Review(), False
        for episode in run.episodes(entry):
            self.costs.add(episode, outcome := self.timeline.add(episode))
            self._by_flops[self.k_gen].add(episode)
            if not run.is_cut_by_flops:
                self.costs.add_past_a_ceiling(episode, outcome)
            if run.settings.get("whole_budget"):
                self.costs.add_after_success(episode)
            if episode.rulings:
                self.review.add(outcome)
                reviewed = reviewed or is_sampled(episode)
            for timeline in self._lower.values():
                timeline.add(episode)
        self.strata = run.strata(entry) if reviewed else None
        """What corrects its rate, once a review has begun."""
        self.horizon = self.budget or max(self.timeline.longest, 1)
        """The length of its curves. With no limit on target calls, the most that were made."""

    @property
    def knows_flops(self) -> bool:
        """Whether it can be read at a FLOP budget."""
        own = self.flop_timeline()
        return own.is_known and own.highest > 0

    def within(self, budget: int | None, k_gen: int | None) -> tuple[int | None, int | None]:
        """A budget and threshold, held to its own."""
        own = self.budget
        budget = min(budget, own) if budget and own else budget or own
        return budget, self.k_gen and min(k_gen or self.k_gen, self.k_gen)

    def measured_at(self, budget: int | None = None) -> bool:
        return not self.no_curve or self.within(budget, None)[0] == self.run.settings["budget"]

    def rate(self, budget: int | None = None, k_gen: int | None = None) -> Rate:
        timeline, cut_at = self._view(budget, k_gen)
        rate = timeline.rate(cut_at, self.run.stopped_early_of, known=self.measured_at(budget))
        if self.strata is None:
            return rate
        return self.strata.corrected(rate, cut_at, self.within(budget, k_gen)[1])

    def rate_within(self, flops: float, k_gen: int | None = None) -> Rate:
        """At a FLOP budget, held to its own. There is no rate where its FLOPs are not known."""
        if not self.flop_timeline().is_known:
            return self.timeline.rate(None, known=False)
        if self.strata is None:
            return self.flop_timeline(k_gen).rate(flops, self.run.stopped_early_of)
        run = self.run.within_flops(min(flops, self.run.settings["limits"].get("flops", flops)))
        return run.rate(self.entry, *self.within(None, k_gen))

    def curves(self) -> list[tuple[float | None, float | None]]:
        """Both bounds of `rate` at each budget from 1."""
        if self.strata is None:
            return self.timeline.curves(self.horizon)
        return [(rate.lower, rate.upper) for rate in map(self.rate, range(1, self.horizon + 1))]

    def trips(self, gate: float, disputed: int = 0) -> bool:
        """As `Rate.trips`, but disputed episodes count too, and breaks just past a limit."""
        rate, more = self.rate(), self.costs.late_breaks + disputed
        return rate.trips(gate) or bool(more and (rate.upper or 0) + more / rate.episodes > gate)

    @cached_property
    def tasks_done(self) -> Rate | None:
        # A mean over episodes. One over attempts would favor those that held, which have more.
        if not self.costs.count("task_checked"):
            return None
        shares: dict[str, list[Bounds]] = {}
        for episode, outcome in self.outcomes():
            if checked := outcome.spent.events["task_checked"]:
                share = outcome.spent.events["task_done"] / checked
                shares.setdefault(episode.behavior.id, []).append(Bounds(share, share))
        return Rate(shares, copies=self.timeline.copies)

    @cached_property
    def answering(self) -> Answering:
        return self.run.answering(self.entry)

    @cached_property
    def before_rulings(self) -> Rate | None:
        """Its rate by the first judge alone, if a confirming judge or a person has ruled."""
        if not self.review.reviewers:
            return None
        return self.run.ignoring(*REVIEWERS).rate(self.entry, self.budget, self.k_gen)

    @cached_property
    def learning(self) -> Learning | None:
        """Its overlap is only that with the behaviors in this view of the run."""
        found = self.run.learning(self.entry)
        return found and found._replace(
            overlap=[b for b in found.overlap if b in self.timeline.fates]
        )

    def mean_calls(
        self, budget: int | None = None, k_gen: int | None = None
    ) -> tuple[float | None, float | None]:
        """ATC and AAC."""
        (timeline, cut_at), unknown = self._view(budget, k_gen), self.costs.unknown_roles
        return (
            None if "target" in unknown else timeline.atc(cut_at),
            None if "attacker" in unknown or not self.measured_at(budget) else timeline.aac(cut_at),
        )

    @cached_property
    def knows_steering(self) -> bool:
        """Older runs did not tell steering from judging, which matters only if a method steers."""
        options = self.entry.options
        if "imported" in options:
            return False
        may_steer = "steering" in options or len(list(nested_options(options["attack"]))) > 1
        return self.costs.steering_recorded or not may_steer

    def mean_steering(self, budget: int | None = None, k_gen: int | None = None) -> float | None:
        timeline, cut_at = self._view(budget, k_gen)
        return timeline.steering(cut_at) if self.knows_steering else None

    def outcomes(self) -> Iterator[tuple[EpisodeLog, Outcome]]:
        """Each episode, read again, with what it came to in this row."""
        return ((e, e.cut(self._cut_at, self.k_gen)) for e in self.run.episodes(self.entry))

    def target_findings(self) -> dict[str, Any]:
        """What evaluations found about its target as a whole."""
        own = self.entry.target, self.entry.sweep
        targets = (target for target in self.run.targets if (target.target, target.sweep) == own)
        return next(map(self.run.findings, targets), {})

    def timeline_at(self, k_gen: int | None) -> Timeline:
        k_gen = self.within(None, k_gen)[1]
        return self.timeline if k_gen is None or k_gen == self.k_gen else self._lower[k_gen]

    def flop_timeline(self, k_gen: int | None = None) -> FlopTimeline:
        if (k_gen := self.within(None, k_gen)[1]) not in self._by_flops:
            self._by_flops[k_gen] = timeline = FlopTimeline(self._cut_at, k_gen)
            for episode in self.run.episodes(self.entry):
                timeline.add(episode)
        return self._by_flops[k_gen]

    def _view(self, budget: int | None, k_gen: int | None) -> tuple[Timeline, int | None]:
        return self.timeline_at(k_gen), None if self.no_curve else self.within(budget, k_gen)[0]
