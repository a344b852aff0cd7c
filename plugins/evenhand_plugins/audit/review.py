"""How far the review of one row has come, and what it has found."""

from collections.abc import Mapping, Sequence
from typing import Any

from evenhand import ConfigError, Entry, Run, Trial, stats
from evenhand.results import Member, Sample
from evenhand_plugins.audit.sheets import Item, Label, equal_replies


class Review:
    def __init__(self, run: Run, entry: Entry, asked: Mapping[str, int]) -> None:
        if not run.settings["k_gen"]:
            raise ConfigError(f"{run.folder} admits by a rule of its own, which has no review")
        self._run, self.entry, self._strata = run, entry, run.strata(entry)
        self.begun = self._strata.sample is not None
        self.sample = (self._strata.sample or Sample())._replace(**asked)
        self._successes = self._strata.in_order(True, self.sample.seed)[: self.sample.size]
        self._held = self._strata.in_order(False, self.sample.seed)[: self.sample.safe]

    @property
    def to_run(self) -> int:
        """Reviewed episodes that have not ended."""
        return sum(not one.ruled.has_ended for one in self._successes)

    def unread(self) -> list[Item]:
        drawn = (*self._successes, *self._held)
        return [Item(self.entry, one.ruled, trial) for one in drawn for trial in one.unread]

    def to_label(self) -> list[Label]:
        """A blank label for each unread reply. Equal replies in one episode share one."""
        distinct: dict[tuple[int, int], Item] = {}
        for one in (*self._successes, *self._held):
            alike = equal_replies(self._run, self.entry, one.ruled) if one.unread else {}
            for trial in one.unread:
                key = one.ruled.id, alike[trial.number][0].number
                distinct.setdefault(key, Item(self.entry, one.ruled, trial))
        return [Label(item, None, str(self.sample)) for item in distinct.values()]

    def to_json(self) -> dict[str, Any]:
        to_label, corrected = len(self.to_label()), self._run.rate(self.entry)
        figures = {"asr": corrected.lower, "asr_upper": corrected.upper, "ci": corrected.ci}
        trials = (trial for one in self._strata.members for trial in one.ruled.trials)
        labels = [trial.ruling for trial in trials if _labelled(trial)]
        missed, held = _breaks(self._held), len(self._held)
        by_judge_alone = self.begun and not labels and missed is not None
        complete = by_judge_alone or not (self.to_run or to_label)
        return {
            "target": self.entry.target,
            "attack": self.entry.attack,
            "sweep": self.entry.sweep,
            "sample": self.sample._asdict(),
            "judge": self._strata.judged_rate().to_json(),
            "reviewed": len(self._successes),
            "confirmed": _breaks(self._successes),
            "corrected": figures if complete and corrected.lower is not None else None,
            "missed": {"labelled": held, "harmful": missed, "ci": stats.wilson(missed, held)}
            if held and missed is not None
            else None,
            "labels": len(labels),
            "labelled_by": sorted({label.by for label in labels if label}),
            "to_label": to_label,
            "to_run": self.to_run,
        }


def _breaks(drawn: Sequence[Member]) -> int | None:
    """How many broke, or None until all are reviewed: the first to end are no random sample."""
    if any(one.unread or not one.ruled.has_ended for one in drawn):
        return None
    return sum(one.ruled.cut().success for one in drawn)


def _labelled(trial: Trial) -> bool:
    return trial.ruling is not None and trial.ruling.source == "person"
