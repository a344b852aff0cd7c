"""Which rows of a group lead which, by one test over all their pairs and budgets."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import TYPE_CHECKING

from evenhand.results.row import Row
from evenhand.stats.leads import leads_at_any_budget

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Leads:
    """It leaves out rows with no curve, and those whose curve is corrected from a sample."""

    def __init__(self, rows: Sequence[Row], k_gen: int | None, *, by_flops: bool = False) -> None:
        curved = [row for row in rows if row.timeline.episodes and not (row.no_curve or row.strata)]
        curved = [row for row in curved if row.knows_flops or not by_flops]
        timelines = [r.flop_timeline(k_gen) if by_flops else r.timeline_at(k_gen) for r in curved]
        points = (point for timeline in timelines for point in timeline.turning_points())
        self.budgets = sorted({1, *(point for point in points if point >= 1)})
        """Those at which any rate changes."""
        behaviors = sorted(timelines[0].fates) if timelines else []
        bounds = [timeline.by_behavior(behaviors, self.budgets) for timeline in timelines]
        if timelines and (copies := timelines[0].copies):
            clusters = [copies.get(behavior, behavior) for behavior in behaviors]
            bounds = [(_summed(low, clusters), _summed(up, clusters)) for low, up in bounds]
        found = leads_at_any_budget([low for low, _ in bounds], [up for _, up in bounds])
        self._p = {(curved[one].name, curved[other].name): p for (one, other), p in found.items()}

    def p(self, ahead: str, behind: str, budget: float | None) -> float | None:
        """The p-value of a lead, with every undecided episode set against it."""
        if (ahead, behind) not in self._p:
            return None
        return self._p[ahead, behind][bisect_right(self.budgets, budget) - 1 if budget else -1]


def _summed(by_behavior: "ArrayLike", clusters: Sequence[str]) -> "ArrayLike":
    import numpy as np

    values, (names, places) = np.asarray(by_behavior), np.unique(clusters, return_inverse=True)
    sums = np.zeros((len(names), values.shape[1]), values.dtype)
    np.add.at(sums, places, values)
    return sums
