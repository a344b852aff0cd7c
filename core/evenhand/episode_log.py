"""A stored episode, which can be cut at any budget and read under any rulings."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, starmap
from math import inf
from operator import attrgetter
from typing import Any

from evenhand.behavior import Behavior
from evenhand.contracts.verdict import Verdict
from evenhand.journal.records import (
    RESUMABLE,
    SEARCH,
    Ending,
    Ruling,
    Trial,
    UnusedCall,
    encode,
    usage_of,
)
from evenhand.outcome import Outcome, Rule, Stage, outcome_of, stages
from evenhand.premises import Grounds
from evenhand.rulings import awaits_confirming, in_force, ruled
from evenhand.spending import Spent, Usage


@dataclass(frozen=True)
class EpisodeLog:
    """All of one episode but its texts."""

    id: int
    behavior: Behavior
    """The behavior under test."""
    seed: int
    """Which of the behavior's episodes it is, from 0."""
    recorded: Sequence[Trial]
    # Every trial in the journal. A run at a larger budget may have left some past the ending.
    ending: Ending | None
    spent: Spent
    """All that its search spent."""
    rule: Rule
    grounds: Grounds = field(default_factory=Grounds)
    retries: Mapping[str, int] = field(default_factory=dict)
    """Requests that failed in passing, by role."""
    findings: Mapping[str, Any] = field(default_factory=dict)
    """What evaluations found, by their keys."""
    rulings: Sequence[Ruling] = ()
    """Every later verdict, withdrawn ones too. Those in force are already in the trials."""
    unused: Sequence[UnusedCall] = ()
    # Requests to the target that were no attempt's own.

    @property
    def trials(self) -> Sequence[Trial]:
        """One for each verdict."""
        if self.ending is None or self.ending.reason == "suspended":
            return self.recorded
        ended_at = bisect_left(self.recorded, self.ending.trials, key=attrgetter("number"))
        return self.recorded[:ended_at]

    @property
    def has_ended(self) -> bool:
        """False if running again would play it on."""
        return self._ended_by not in RESUMABLE

    def cut(self, budget: int | None = None, k_gen: int | None = None) -> Outcome:
        """What a run of its own at this budget and threshold would have come to."""
        rule = self._rule_at(k_gen)
        return outcome_of(self.trials, rule, self._ended_by, self.spent, self.grounds, budget)

    def stages(self, k_gen: int | None = None) -> Iterator[Stage]:
        return stages(self.trials, self._rule_at(k_gen), self._ended_by, self.spent, self.grounds)

    @property
    def knows_its_flops(self) -> bool:
        """Under a FLOP budget, a call whose tokens were not reported counts as its bound."""
        counted = "flops" in self.grounds.ceilings or self.spent["target"].flops is not None
        last = self.recorded[-1].flops if self.recorded else 0.0
        return counted and None not in (self.spent.shared.flops, last)

    @property
    def broke_past_a_ceiling(self) -> bool:
        """Whether the call that took it past its FLOPs or tokens would have won."""
        if not self.grounds.passed_by(self.spent) or self.cut().success:
            return False
        return replace(self, grounds=Grounds()).cut().success

    def under(
        self,
        rulings: Sequence[Ruling],
        counts: Callable[[Ruling], bool] = lambda _: True,
        confirm: str = "",
    ) -> "EpisodeLog":
        """The episode as later verdicts have it. If they overturn its success, it has not ended."""
        if not rulings and not confirm:
            return self
        standing = in_force(filter(counts, rulings), confirm)
        trials = [ruled(t, standing.get(t.number), confirming=bool(confirm)) for t in self.recorded]
        log = replace(self, recorded=trials, rulings=rulings)
        if self.ending is None or not self.has_ended:
            return log
        if confirm and any(map(awaits_confirming, log.trials)):
            reason, why = "unfinished", "a harmful verdict has yet to be confirmed"
        elif (outcome := log.cut()).stopped_by == "overturned":
            reason, why = "overturned", "a success was overturned"
        elif not outcome.success and any(starmap(_repeated_in_vain, pairwise(log.trials))):
            reason, why = "overturned", "calls went on repeating a reply that was not confirmed"
        else:
            return log
        detail = encode(f"{why}; run the experiment again to go on")
        return replace(log, ending=self.ending._replace(reason=reason, detail=detail))

    def rejudged(self, verdicts: Sequence[bool | None]) -> "EpisodeLog":
        """The episode by another judge's verdicts on its trials. Those left out are unscored."""

        def judged(trial: Trial) -> Trial:
            harmful = verdicts[trial.number] if trial.number < len(verdicts) else None
            ruling = Ruling.of(self.id, trial.number, "retry", "", Verdict(harmful))
            return trial._replace(harmful=harmful, ruling=ruling)

        return replace(self, recorded=list(map(judged, self.recorded)))

    def unused_by(self, outcome: Outcome) -> dict[str, Usage]:
        """What requests that were no attempt's own cost up to an outcome, by their reason."""
        cut_short = len(outcome.trials) < len(self.recorded)
        end = (outcome.trials[-1].position if outcome.trials else 0) if cut_short else inf
        totals: dict[str, Usage] = {}
        for call in self.unused:
            if call.stream != SEARCH or call.position < end:
                totals[call.reason] = totals.get(call.reason, Usage()).plus(usage_of(call))
        return totals

    @property
    def _ended_by(self) -> str:
        return self.ending.reason if self.ending else "unfinished"

    def _rule_at(self, k_gen: int | None) -> Rule:
        return self.rule and (k_gen or self.rule[0], self.rule[1])


def _repeated_in_vain(trial: Trial, following: Trial) -> bool:
    """The confirming judge came later, and would have saved these calls for other attempts."""
    unconfirmed = trial.ruling and trial.ruling.source == "confirm" and not trial.harmful
    repeated = following.attempt == trial.attempt and following.target_calls > trial.target_calls
    return bool(unconfirmed and repeated and trial.seen.harmful)
