"""Reads a stored baseline, row by row and in the order in which a run plays its behaviors."""

from evenhand.errors import ConfigError
from evenhand.journal.manifest import Entry
from evenhand.results.groups import differences, terms_of
from evenhand.results.pairing import paired_behaviors
from evenhand.results.rate import Bounds
from evenhand.results.row import Row
from evenhand.results.run import Run


def bounds_in(baseline: Run, run: Run, entry: Entry) -> list[Bounds] | None:
    """None if the baseline lacks the row. A behavior that it lacks shows no regression."""
    alike = [e for e in baseline.entries if (e.attack, e.sweep) == (entry.attack, entry.sweep)]
    found = [e for e in alike if e.target == entry.target or len(alike) == 1]
    if not found:
        return None
    budget, k_gen = run.settings["budget"], run.settings["k_gen"]
    baseline = baseline.covering(budget, k_gen)
    old, any_suite = Row(baseline, found[0], budget, k_gen), {"behaviors": None}
    if unlike := differences(terms_of(Row(run, entry)) | any_suite, terms_of(old) | any_suite):
        raise ConfigError(
            f"stop.baseline: {entry.attack} was not measured alike there: {'; '.join(unlike)}"
        )
    before, paired = old.rate().by_behavior, paired_behaviors(baseline, run)
    return [before.get(paired.get(one.id, ""), Bounds.of(None)) for one in run.behaviors]
