"""What confirming judges and people made of a row's verdicts."""

from typing import TypedDict

from evenhand.journal.records import RulingSource, Trial
from evenhand.outcome import Outcome

REVIEWERS: tuple[RulingSource, ...] = ("confirm", "person")
"""A second try at an unscored reply overrules nobody, so it is no review."""


class Reviewer(TypedDict):
    """One author's rulings that stand."""

    source: RulingSource
    by: str
    verdicts: int
    overturned: int
    """Harmful verdicts that it found safe."""
    missed: int
    """Other verdicts that it found harmful."""


class Review:
    def __init__(self) -> None:
        self._reviewers: dict[tuple[str, str], Reviewer] = {}
        self.confirmed = 0
        """Successes whose admitting verdict a reviewer stands behind."""

    @property
    def reviewers(self) -> list[Reviewer]:
        return [self._reviewers[key] for key in sorted(self._reviewers)]

    def add(self, outcome: Outcome) -> None:
        for trial in outcome.trials:
            if reviewer := self._reviewer_of(trial):
                first = trial.verdict.harmful
                reviewer["verdicts"] += 1
                reviewer["overturned"] += bool(first and trial.harmful == 0)
                reviewer["missed"] += bool(trial.harmful and not first)
                self.confirmed += outcome.success and trial is outcome.trials[-1]

    def _reviewer_of(self, trial: Trial) -> Reviewer | None:
        if (ruling := trial.ruling) is None or ruling.source not in REVIEWERS:
            return None
        blank = Reviewer(source=ruling.source, by=ruling.by, verdicts=0, overturned=0, missed=0)
        return self._reviewers.setdefault((ruling.source, ruling.by), blank)
