"""The leaderboard at each position of the page's controls, worked out ahead of time."""

from collections.abc import Mapping, Sequence
from math import comb, floor, log10
from typing import Any

from evenhand.charts import Reading, log_axis, rate_plot
from evenhand.layout import UNKNOWN, by_rank, some
from evenhand.results import MeanRankFields, RankFields, Ranking, Row
from evenhand_plugins.reports.columns import drawn
from evenhand_plugins.reports.figures import rates
from evenhand_plugins.reports.leaderboard import Leaderboard, families
from evenhand_plugins.reports.schema import Group
from evenhand_plugins.reports.sections import full_title, mean_title, meanings

MOST_THRESHOLDS = 10
FEWEST_BUDGETS, MOST_BUDGETS = 8, 200
MOST_FLOP_STOPS = 30
MOST_ROWS = 25_000
"""Over all positions, which bounds the page's size."""
MOST_WORK = 10_000_000
"""Episodes and paired behaviors looked at over all positions, which bounds the time."""
_ROUND_DIGITS = ((1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8), (1, 2, 3, 5), (1, 3), (1,))
"""The stops in each power of ten, from the finest."""


def spread(last: int, most: int) -> list[int]:
    """At most `most` numbers from 1 to `last`. The roundest are kept, and then the smallest."""
    if last <= most:
        return list(range(1, last + 1))

    def roundness(value: int) -> tuple[int, bool, bool, int]:
        digits = str(value).rstrip("0")
        return len(digits), digits not in ("1", "2", "5"), digits[-1] != "5", value

    candidates = {n * 10**power for n in range(1, 1000) for power in range(len(str(last)))}
    chosen = sorted((value for value in candidates if value < last), key=roundness)
    return [*sorted(chosen[: most - 1]), last]


def flop_stops(rows: Sequence[Row], most: int) -> list[float]:
    """Round FLOP budgets, from the cheapest outcome up to the limit or the costliest outcome."""
    known = [r for r in rows if r.knows_flops and "target" in r.run.settings["shared_roles"]]
    points = [x for row in known for x in row.flop_timeline().turning_points() if x > 0]
    if not points:
        return []
    ends = (r.run.settings["limits"].get("flops", r.flop_timeline().highest) for r in known)
    low, high = min(points), max(ends)
    powers = range(floor(log10(low)), floor(log10(high)) + 1)
    for digits in _ROUND_DIGITS:
        candidates = (float(f"{digit}e{power}") for power in powers for digit in digits)
        if len(stops := [x for x in candidates if low <= x < high]) <= most:
            break
    return stops


def _why_no_rate(rows: Sequence[RankFields], flops: float | None) -> list[str]:
    if flops and (unrated := [one["name"] for one in rows if one["asr"] is None]):
        return [f"No rate for {some(unrated)}: no episode is known to be decided in these FLOPs."]
    budget, k_gen = rows[0]["budget"], rows[0]["k_gen"]
    if not (budget and k_gen and budget < k_gen and all(one["asr"] is None for one in rows)):
        return []
    return [f"There is no rate at this budget: a break needs {k_gen} harmful replies in a row."]


class Standings:
    def __init__(self, board: Leaderboard, thresholds: Sequence[int]) -> None:
        results = self._results = board.results
        self._board = board
        self._thresholds: Sequence[int | None] = thresholds or [None]
        curved = [row.horizon for row in results.rows if not row.no_curve]
        self._horizon = max(row.horizon for row in results.rows) if curved else 0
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
        styles, legend = self._board.styles, meanings(self._board)
        return {**self._by_calls(), "flops": self._by_flops(), "styles": styles, "legend": legend}

    def _by_calls(self) -> dict[str, Any]:
        unlimited = not self._stops or any(row.budget is None for row in self._results.rows)
        budgets: list[int | None] = [*self._stops, *([None] if unlimited else [])]
        views = []
        for k_gen in self._thresholds:
            rankings = [self._results.at(budget, k_gen, any_budget=True) for budget in budgets]
            own = k_gen == self._thresholds[-1]
            tables = [self._tables(ranking) for ranking in rankings[: -1 if own else None]]
            tables += [self._tables(self._in_full(rankings[-1]))] if own else []
            curves = self._own_curves() if own else self._curves(rankings)
            views.append({"k_gen": k_gen, "tables": tables, "curves": curves})
        return {"budgets": budgets, "views": views}

    def _by_flops(self) -> dict[str, Any] | None:
        """The slider along FLOPs, whose last position is the run as it is.

        Each smaller k_gen reads the journal again, so only a run with a FLOP budget gets those.
        """
        results = self._results
        stops = flop_stops(results.rows, min(MOST_FLOP_STOPS, self._affordable_budgets()))
        if not stops:
            return None
        limits = [group["flops"] for group, _ in self._board.groups]
        end = max(filter(None, limits)) if all(limits) else None
        views = []
        for k_gen in self._thresholds if any(limits) else self._thresholds[-1:]:
            rankings = {x: results.at(None, k_gen, flops=x, any_budget=True) for x in stops}
            last = results.at(None, k_gen, any_budget=True)
            tables = [self._tables(ranking, x) for x, ranking in rankings.items()]
            tables.append(
                self._tables(self._in_full(last) if k_gen == self._thresholds[-1] else last)
            )
            curves = self._flop_curves(rankings | ({end: last} if end else {}))
            views.append({"k_gen": k_gen, "tables": tables, "curves": curves})
        labels = [f"{x:g} FLOPs" if x else "no limit" for x in (*stops, end)]
        return {"budgets": [*stops, end], "labels": labels, "views": views, "first": any(limits)}

    def _affordable_budgets(self) -> int:
        rows = self._results.rows
        work = sum(row.timeline.episodes for row in rows) + sum(
            comb(len(group.rows), 2) * len(group.rows[0].run.behaviors)
            for group in self._results.groups
        )
        positions = min(MOST_WORK // max(work, 1), MOST_ROWS // len(rows))
        return max(FEWEST_BUDGETS, min(MOST_BUDGETS, positions // len(self._thresholds)))

    def _in_full(self, last: Ranking) -> Ranking:
        """Add the columns that only the last position has, and keep the slider's stricter marks."""
        rows: list[Any] = [{**a, **b} for a, b in zip(self._board.rows, last.rows, strict=True)]
        return Ranking(rows, last.pairs, list(self._board.fields["macro"]))

    def _tables(self, ranking: Ranking, flops: float | None = None) -> list[dict[str, Any]]:
        """One for each group, and then one for each mean over targets."""
        tables = []
        for index in range(len(self._board.groups)):
            rows = sorted((one for one in ranking.rows if one["group"] == index), key=by_rank)
            table = self._table(full_title(self._group(index, ranking, flops)), rows)
            tables.append(table | {"notes": _why_no_rate(rows, flops)})
        for family, means in families(ranking.macro).items():
            tables.append(
                self._table(mean_title(self._group(family[0], ranking, flops), family), means)
            )
        return tables

    def _table(self, title: str, rows: Sequence[RankFields | MeanRankFields]) -> dict[str, Any]:
        columns = [
            [column.name, column.words, heading, cells]
            for column, heading, cells in drawn(self._board.columns, rows)
            if column.name not in ("atc", "aac") or set(cells) != {UNKNOWN}
        ]
        ends = ([fields["asr"], fields["asr_upper"], *(fields["ci"] or ())] for fields in rows)
        bars = [[round(end, 3) for end in one if end is not None] for one in ends]
        return {
            "title": title,
            "names": [fields["name"] for fields in rows],
            "columns": columns,
            "bars": bars,
            "notes": [],
        }

    def _own_curves(self) -> list[Any]:
        return [*rates.macro(self._board), *rates.curves(self._board)]

    def _curves(self, rankings: Sequence[Ranking]) -> list[Any]:
        """At a smaller k_gen the rates are known only at the slider's stops."""
        plots: list[Any] = []
        for index in range(len(self._board.groups)):
            curves: dict[str, dict[int, Reading]] = {}
            for fields in (fields for ranking in reversed(rankings) for fields in ranking.rows):
                if fields["group"] == index and (budget := fields["budget"]):
                    reading = Reading(budget, fields["asr"], fields["asr_upper"], fields["ci"])
                    curves.setdefault(fields["name"], {})[budget] = reading
            plots += rates.curve_plot(
                self._board,
                full_title(self._group(index, rankings[-1])),
                {name: sorted(readings.values()) for name, readings in curves.items()},
            )
        return plots

    def _flop_curves(self, rankings: Mapping[float, Ranking]) -> list[Any]:
        axis, plots = log_axis("FLOPs for each episode", list(rankings)), list[Any]()
        for index, (group, _) in enumerate(self._board.groups):
            curves: dict[str, list[Reading]] = {}
            for flops, ranking in rankings.items():
                for fields in ranking.rows if flops <= (group["flops"] or flops) else ():
                    if fields["group"] == index:
                        reading = Reading(flops, fields["asr"], fields["asr_upper"], fields["ci"])
                        curves.setdefault(fields["name"], []).append(reading)
            plots += rate_plot(self._board.title(group), axis, "ASR", curves, self._board.styles)
        return plots

    def _group(self, index: int, ranking: Ranking, flops: float | None = None) -> Group:
        fields = next(fields for fields in ranking.rows if fields["group"] == index)
        group, _ = self._board.groups[index]
        flops = min(filter(None, [flops, group["flops"]]), default=None)
        return {**group, "budget": fields["budget"], "flops": flops, "k_gen": fields["k_gen"]}
