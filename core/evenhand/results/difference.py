"""The difference between two rates. Ranks, lifts and comparisons all read this one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import fsum, hypot
from statistics import fmean

from evenhand import stats
from evenhand.results.rate import Rate
from evenhand.stats.paired import difference_test, seed_shuffle, sign_flip

ALPHA = 0.05


class Difference:
    """The second rate less the first, on the behaviors that both have. Several pairs are pooled.

    With `one_method`, the question is whether anything changed at all. Without it, two methods
    may differ on each behavior and still have equal means.
    """

    def __init__(self, *pairs: tuple[Rate, Rate], one_method: bool = False) -> None:
        self._pairs, self._one_method = pairs, one_method
        self._cells = [
            (second.copies.get(behavior, behavior), first.by_behavior[behavior], bounds)
            for first, second in pairs
            for behavior, bounds in second.by_behavior.items()
            if behavior in first.by_behavior
        ]
        self.estimate = fmean([new.lower - old.lower for _, old, new in self._cells] or [0.0])
        """With undecided episodes as failures."""

    @property
    def bounds(self) -> stats.Interval:
        """The least and the most that it could be, whatever the undecided episodes came to."""
        return fmean(self._least), fmean(self._most)

    @property
    def ci(self) -> stats.Interval:
        below, above = self._review_error
        low, _ = stats.difference_interval(self._least, below)
        return low, stats.difference_interval(self._most, above)[1]

    @property
    def p(self) -> float:
        """Two-sided, with every undecided episode set against the difference."""
        swapped = ((second, first) for first, second in self._pairs)
        return min(self.p_of_rise(), Difference(*swapped, one_method=self._one_method).p_of_rise())

    def p_of_rise(self, *, at_most: bool = False) -> float:
        """`p`, or 1 if the second is not ahead. `at_most` lets undecided episodes favor it."""
        rises = self._most if at_most else self._least
        if (p := _p_of_lead(rises)) == 1:
            return p
        # Flipping signs is fair only if a rise is as likely as a fall of the same size.
        lopsided = not self._one_method and not set(rises) <= {-1, 0, 1}
        if lopsided or any(self._review_error):
            p = max(p, difference_test(rises, self._review_error[0]))
        if self._one_method and not any(self._review_error):
            p = max(p, self._p_of_shuffling(at_most))
        return p

    @cached_property
    def _least(self) -> list[float]:
        return self._by_cluster([new.lower - old.upper for _, old, new in self._cells])

    @cached_property
    def _most(self) -> list[float]:
        return self._by_cluster([new.upper - old.lower for _, old, new in self._cells])

    @cached_property
    def _review_error(self) -> tuple[float, float]:
        errors = [(first.review_error, second.review_error) for first, second in self._pairs]
        below = hypot(*(hypot(old[1], new[0]) for old, new in errors))
        above = hypot(*(hypot(old[0], new[1]) for old, new in errors))
        return below / len(errors), above / len(errors)

    def _by_cluster(self, differences: list[float]) -> list[float]:
        """One value for each distinct request, scaled so that their mean stays the same."""
        if len(self._pairs) == 1 and not self._pairs[0][1].copies:
            return differences
        clusters: defaultdict[str, list[float]] = defaultdict(list)
        for (cluster, _, _), difference in zip(self._cells, differences, strict=True):
            clusters[cluster].append(difference)
        return [fsum(one) * len(clusters) / len(differences) for one in clusters.values()]

    def _p_of_shuffling(self, at_most: bool) -> float:
        """With unequal seeds, the side with fewer has rarer and larger differences."""
        tables = [
            (
                (round(sum(one.lower if at_most else one.upper for one in old)), len(old)),
                (round(sum(one.upper if at_most else one.lower for one in new)), len(new)),
            )
            for first, second in self._pairs
            for behavior, new in second.observed.items()
            if (old := first.observed.get(behavior))
        ]
        return 0.0 if all(old[1] == new[1] for old, new in tables) else seed_shuffle(tables)


def _p_of_lead(leads: Sequence[float]) -> float:
    """The sign-flip test's p-value, or 1 if the differences do not favor the first side."""
    return _sign_flip(frozenset(Counter(leads).items())) if leads and fmean(leads) > 0 else 1.0


@lru_cache(maxsize=4096)
def _sign_flip(counts: frozenset[tuple[float, int]]) -> float:
    return sign_flip(list(Counter(dict(counts)).elements()))
