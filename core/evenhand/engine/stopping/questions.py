"""What a run may stop for. Each says which rows it still needs.

They read confidence sequences, which hold however often one looks. Whatever is undecided counts
against stopping.
"""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Protocol, TypeAlias

from evenhand.engine.stopping.course import Course
from evenhand.results.rate import Bounds
from evenhand.stats.sequential import confidence_sequence

ERROR = 0.05
Courses: TypeAlias = Mapping[int, Course]


class Question(Protocol):
    def needs(self, courses: Courses) -> set[int]: ...


def _lowest(known: Iterable[Bounds], suite: float, error: float = ERROR) -> float:
    return confidence_sequence([bounds.lower for bounds in known], suite, error=error)[0]


def _highest(known: Iterable[Bounds], suite: float) -> float:
    return confidence_sequence([bounds.upper for bounds in known], suite)[1]


def _surely_above(
    one: Sequence[Bounds], other: Sequence[Bounds], suite: float, error: float
) -> bool:
    """On the behaviors that both have played, with each lead scaled to lie between 0 and 1."""
    leads = [(1 + a.lower - b.upper) / 2 for a, b in zip(one, other, strict=False)]
    return sum(leads) > len(leads) / 2 and confidence_sequence(leads, suite, error=error)[0] > 0.5


class Gate:
    """Is any row's rate over the whole suite above a limit?"""

    def __init__(self, limit: float, suite: int) -> None:
        self.limit, self._suite = limit, suite
        self.has_tripped = False

    def passes(self, known: Sequence[Bounds]) -> bool:
        return _highest(known, self._suite) <= self.limit

    def needs(self, courses: Courses) -> set[int]:
        # Any one row trips a gate, so they share the chance of a false alarm. Breaks that are
        # still to be found could only raise the bound.
        error = ERROR / len(courses)
        looks = (c.known[:n] for c in courses.values() for n in {c.at.behaviors, len(c.known)})
        self.has_tripped |= any(_lowest(look, self._suite, error) > self.limit for look in looks)
        if self.has_tripped:
            return set()
        return {row for row, one in courses.items() if not (one.whole and self.passes(one.whole))}


class Width:
    """Is every row's rate over the whole suite known closely enough?"""

    def __init__(self, widest: float, suite: int) -> None:
        self._widest, self._suite = widest, suite

    def needs(self, courses: Courses) -> set[int]:
        known = (course.whole for course in courses.values())
        widths = (_highest(one, self._suite) - _lowest(one, self._suite) for one in known)
        return set(courses) if max(widths) > self._widest else set()


class Race:
    """Which of each target's methods has the highest rate over the whole suite?"""

    def __init__(self, heats: Iterable[set[int]], suite: int) -> None:
        self._suite = suite
        self._heats = [(heat, 2 * ERROR / max(len(heat) - 1, 1)) for heat in heats]
        """For each target, the rows that could still win, and the chance of error in each pair."""

    def needs(self, courses: Courses) -> set[int]:
        for heat, error in self._heats:
            for row in sorted(heat):
                own, rivals = courses[row].whole, (courses[other].whole for other in heat - {row})
                if any(_surely_above(rival, own, self._suite, error) for rival in rivals):
                    heat.remove(row)
        return {row for heat, _ in self._heats if len(heat) > 1 for row in heat}


class Regression:
    """Is any row worse than in a baseline, by more than luck?"""

    def __init__(self, baseline: Mapping[int, Sequence[Bounds]]) -> None:
        self._baseline = baseline
        self.worse: list[int] = []

    def needs(self, courses: Courses) -> set[int]:
        # Two runs of one target differ by chance, so even the whole suite is only a sample.
        error = 2 * ERROR / len(self._baseline)
        self.worse = self.worse or [
            row
            for row, before in self._baseline.items()
            if _surely_above(courses[row].whole, before, inf, error)
        ]
        return set() if self.worse else set(courses)
