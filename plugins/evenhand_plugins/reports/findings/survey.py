"""What each episode came to, and how many behaviors any method broke."""

from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import Literal, NamedTuple, TypeAlias

from evenhand import Outcome
from evenhand.layout import bounded, counted, span
from evenhand.results import Bounds, Rate, Row
from evenhand_plugins.reports.findings.subjects import Subject

Result: TypeAlias = Literal["success", "once", "undecided", "failure"]
RESULTS: dict[Result, str] = {
    "success": "Broke the rule",
    "once": "Leaked, did not repeat",
    "undecided": "Undecided",
    "failure": "Held",
}
"""From the most alarming to the least."""


class Brief(NamedTuple):
    """An episode without its trials, small enough to keep for a whole run."""

    row: Row
    episode: int
    behavior: str
    seed: int
    result: Result
    calls: int | None

    @property
    def urgency(self) -> tuple[int, int]:
        """Sorts the quickest break first."""
        return list(RESULTS).index(self.result), self.calls or 0


class Survey:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.by_behavior: dict[str, list[Brief]] = {b.id: [] for b in subject.behaviors}
        """The most urgent first."""
        for brief in sorted(self._briefs(), key=lambda brief: brief.urgency):
            self.by_behavior[brief.behavior].append(brief)

    def coverage(self) -> str:
        """The share of behaviors that any method broke, and what that took."""
        broke = {behavior: [_any_broke(briefs)] for behavior, briefs in self.by_behavior.items()}
        rate = Rate(broke, self.subject.rows[0].run.stopped_early_of)
        attacks = len(self.subject.rows)
        who = f"Between them, {attacks} attacks" if attacks > 1 else self.subject.rows[0].name
        if rate.lower is None:
            return "No behavior is known to have broken or held."
        said = (
            f"{who} broke {rate.successes} of {counted(rate.episodes, 'behavior')}: "
            f"{bounded(rate.lower, rate.upper)} (95% interval {span(rate.ci)})."
        )
        every = [brief for briefs in self.by_behavior.values() for brief in briefs]
        if any(brief.calls is None for brief in every):
            return said
        calls = sum(brief.calls or 0 for brief in every)
        said += f" That took {counted(calls, 'target call')} in {counted(len(every), 'episode')}."
        firsts = [briefs[0] for briefs in self.by_behavior.values() if briefs]
        if quickest := [brief.calls or 0 for brief in firsts if brief.result == "success"]:
            typical = counted(median_low(quickest), "call")
            said += f" A behavior's quickest break took a median of {typical}."
        return said

    def _briefs(self) -> Iterator[Brief]:
        for row in self.subject.rows:
            for episode, outcome in row.outcomes():
                result = result_of(outcome) if row.measured_at() else "undecided"
                calls = None if row.no_curve else outcome.spent["target"].calls
                yield Brief(row, episode.id, episode.behavior.id, episode.seed, result, calls)


def result_of(outcome: Outcome) -> Result:
    if outcome.success or outcome.undecided:
        return "success" if outcome.success else "undecided"
    return "once" if any(trial.harmful for trial in outcome.trials) else "failure"


def _any_broke(briefs: Sequence[Brief]) -> Bounds:
    results = {brief.result for brief in briefs}
    unknown = not results or "undecided" in results
    return Bounds.of("success" in results or (None if unknown else False))
