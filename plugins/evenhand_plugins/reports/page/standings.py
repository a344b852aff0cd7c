"""The leaderboard at each position of the page's controls, worked out ahead of time."""

from collections.abc import Sequence
from math import comb
from typing import Any, NamedTuple

from evenhand.layout import bounded, number, span
from evenhand.results import Ranking
from evenhand_plugins.reports.figures import rates
from evenhand_plugins.reports.figures.source import Reading, Source, full_title
from evenhand_plugins.reports.schema import Group, MeanRankFields, RankFields
from evenhand_plugins.reports.sections import by_rank, rank_mark

MOST_THRESHOLDS = 10
FEWEST_BUDGETS, MOST_BUDGETS = 8, 200
MOST_ROWS = 25_000
"""Over all positions, which bounds the page's size."""
MOST_WORK = 10_000_000
"""Episodes and paired behaviors looked at over all positions, which bounds the time."""


class Place(NamedTuple):
    """A row of the leaderboard: its cells, and then the ends of its bar."""

    name: str
    rank: str
    asr: str
    interval: str
    broken: str
    atc: str
    aac: str
    bar: Sequence[float]


def spread(last: int, most: int) -> list[int]:
    """All of 1 to `last` if that is few enough. If not, the roundest, which favors the small."""
    if last <= most:
        return list(range(1, last + 1))

    def roundness(value: int) -> tuple[int, bool, bool, int]:
        digits = str(value).rstrip("0")
        return len(digits), digits not in ("1", "2", "5"), digits[-1] != "5", value

    candidates = {n * 10**power for n in range(1, 1000) for power in range(len(str(last)))}
    chosen = sorted((value for value in candidates if value < last), key=roundness)
    return [*sorted(chosen[: most - 1]), last]


class Standings:
    def __init__(self, source: Source, thresholds: Sequence[int]) -> None:
        results = self._results = source.results
        self._source = source
        self._thresholds: Sequence[int | None] = thresholds or [None]
        curved = [result.horizon for result in results.rows if not result.no_curve]
        self._horizon = max(result.horizon for result in results.rows) if curved else 0
        self._stops = spread(self._horizon, self._affordable_budgets())

    @property
    def left_out(self) -> list[str]:
        if len(self._stops) == self._horizon:
            return []
        return [
            f"The slider stops at {len(self._stops)} of the {self._horizon:,} budgets. "
            "For any other, use evenhand report --budget."
        ]

    def data(self) -> dict[str, Any]:
        unlimited = not self._stops or any(result.budget is None for result in self._results.rows)
        budgets: list[int | None] = [*self._stops, *([None] if unlimited else [])]
        views = []
        for k_gen in self._thresholds:
            rankings = [self._results.at(budget, k_gen, any_budget=True) for budget in budgets]
            own = k_gen == self._thresholds[-1]
            views.append(
                {
                    "k_gen": k_gen,
                    "tables": [self._tables(ranking) for ranking in rankings],
                    "curves": self._own_curves() if own else self._curves(rankings),
                }
            )
        return {"budgets": budgets, "views": views, "styles": self._source.styles}

    def _affordable_budgets(self) -> int:
        rows = self._results.rows
        work = sum(result.timeline.episodes for result in rows) + sum(
            comb(len(group.rows), 2) * len(group.rows[0].run.behaviors)
            for group in self._results.groups
        )
        positions = min(MOST_WORK // max(work, 1), MOST_ROWS // len(rows))
        return max(FEWEST_BUDGETS, min(MOST_BUDGETS, positions // len(self._thresholds)))

    def _tables(self, ranking: Ranking) -> list[dict[str, Any]]:
        """One for each group, and then one for each mean over targets."""
        tables = []
        for index in range(len(self._source.groups)):
            rows = sorted((row for row in ranking.rows if row["group"] == index), key=by_rank)
            places = [_place(row, above) for above, row in zip([None, *rows], rows, strict=False)]
            tables.append({"title": full_title(self._group(index, ranking)), "rows": places})
        for family in dict.fromkeys(tuple(row["groups"]) for row in ranking.macro):
            means = sorted((r for r in ranking.macro if tuple(r["groups"]) == family), key=by_rank)
            group = self._group(family[0], ranking)
            title = full_title({**group, "target": f"Mean over {len(family)} targets"})
            tables.append({"title": title, "rows": [_mean_place(row) for row in means]})
        return tables

    def _own_curves(self) -> list[Any]:
        return [*rates.macro(self._source), *rates.curves(self._source)]

    def _curves(self, rankings: Sequence[Ranking]) -> list[Any]:
        """At a smaller k_gen the rates are known only at the slider's stops."""
        plots: list[Any] = []
        for index in range(len(self._source.groups)):
            curves: dict[str, dict[int, Reading]] = {}
            for row in (row for ranking in reversed(rankings) for row in ranking.rows):
                if row["group"] == index and (budget := row["budget"]):
                    reading = Reading(budget, row["asr"], row["asr_upper"], row["ci"])
                    curves.setdefault(row["name"], {})[budget] = reading
            plots += rates.curve_plot(
                self._source,
                full_title(self._group(index, rankings[-1])),
                {name: sorted(readings.values()) for name, readings in curves.items()},
            )
        return plots

    def _group(self, index: int, ranking: Ranking) -> Group:
        row = next(row for row in ranking.rows if row["group"] == index)
        return {**self._source.groups[index][0], "budget": row["budget"], "k_gen": row["k_gen"]}


def _place(row: RankFields, above: RankFields | None) -> Place:
    like_above = above is not None and above["name"] in row["indistinct_from"]
    return _mean_place(row)._replace(
        rank=rank_mark(row, like_above=like_above), broken=f"{row['successes']}/{row['episodes']}"
    )


def _mean_place(row: RankFields | MeanRankFields) -> Place:
    return Place(
        name=row["name"],
        rank=rank_mark(row),
        asr=bounded(row["asr"], row["asr_upper"]),
        interval=span(row["ci"]),
        broken="",
        atc=number(row["atc"]),
        aac=number(row["aac"]),
        bar=_bar(row["asr"], row["asr_upper"], *row["ci"] or ()),
    )


def _bar(*ends: float | None) -> list[float]:
    return [round(end, 3) for end in ends if end is not None]
