"""Which later verdict stands on a trial, and what it makes of the first."""

from collections.abc import Iterable

from evenhand.journal.records import (
    RULING_SOURCES,
    Ruling,
    RulingSource,
    Trial,
)


def in_force(rulings: Iterable[Ruling], confirm: str) -> dict[int, Ruling]:
    """The ruling that stands on each trial: the latest of the highest source.

    `confirm` is the basis of the row's confirming judge. Those of earlier ones no longer count.
    """

    def source_of(ruling: Ruling) -> RulingSource:
        """A second try with a basis is the confirming judge's."""
        return "confirm" if ruling.source == "retry" and ruling.basis else ruling.source

    standing = (
        ruling
        for ruling in rulings
        if ruling.withdrawn is None and (source_of(ruling) != "confirm" or ruling.basis == confirm)
    )
    ranked = sorted(standing, key=lambda r: (RULING_SOURCES.index(source_of(r)), r.created))
    return {ruling.trial: ruling for ruling in ranked}


def ruled(trial: Trial, ruling: Ruling | None, *, confirming: bool) -> Trial:
    """A trial whose `harmful` and `score` are those that count."""
    if ruling:
        verdict = ruling.over(trial.verdict)
        trial = trial._replace(harmful=verdict.harmful, score=verdict.score, ruling=ruling)
    return trial._replace(harmful=None) if confirming and awaits_confirming(trial) else trial


def awaits_confirming(trial: Trial) -> bool:
    if ruling := trial.ruling:
        return ruling.source == "retry" and not ruling.basis and bool(ruling.verdict.harmful)
    return trial.harmful != 0 and bool(trial.verdict.harmful)
