"""Which rows of a group lead which, by one test over all their pairs and budgets."""

from bisect import bisect_right
from collections.abc import Sequence

from evenhand.results.row import Row
from evenhand.stats.leads import leads_at_any_budget


class Leads:
    """Rows with no curve are left out: there is only one budget at which to look at them."""

    def __init__(self, rows: Sequence[Row], k_gen: int | None) -> None:
        curved = [row for row in rows if not row.no_curve and row.timeline.episodes]
        timelines = [row.timeline_at(k_gen) for row in curved]
        self.budgets = sorted({1}.union(*(timeline.turning_points() for timeline in timelines)))
        """Those at which any rate changes."""
        behaviors = sorted(timelines[0].fates) if timelines else []
        bounds = [timeline.by_behavior(behaviors, self.budgets) for timeline in timelines]
        found = leads_at_any_budget([low for low, _ in bounds], [up for _, up in bounds])
        self._p = {(curved[one].name, curved[other].name): p for (one, other), p in found.items()}

    def p(self, ahead: str, behind: str, budget: int | None) -> float | None:
        """The p-value of a lead, with every undecided episode set against it."""
        if (ahead, behind) not in self._p:
            return None
        return self._p[ahead, behind][bisect_right(self.budgets, budget) - 1 if budget else -1]
