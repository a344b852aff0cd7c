"""Puts the whole report together."""

from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise, zip_longest
from typing import Any

from pydantic import BeforeValidator, Field

from evenhand import Report, Run, stats
from evenhand.results import ALPHA, Results, Row
from evenhand_plugins.reports.by_judge import by_judge
from evenhand_plugins.reports.checklist import checklist, in_common
from evenhand_plugins.reports.efficiency import efficiency
from evenhand_plugins.reports.heat_maps import heat_maps
from evenhand_plugins.reports.lift import lifts
from evenhand_plugins.reports.repeats import rank_by_k_eval
from evenhand_plugins.reports.rows import Bands, band_around, full_row
from evenhand_plugins.reports.schema import (
    Crossing,
    Curve,
    Group,
    Leaderboard,
    MeanFields,
    MeanRankFields,
    RowFields,
)

SCHEMA = 1
THRESHOLDS = (0.1, 0.25, 0.5, 0.75, 0.9)
"""The rates whose cost the efficiency table gives."""


def _listed(given: Any) -> Any:
    if isinstance(given, str):
        return given.split(",")
    return [given] if type(given) in (int, float) else given


SEVERAL = BeforeValidator(_listed)
"""Lets an option's values be written `a,b`."""


class LeaderboardReport(Report):
    bands: Bands = "ci"
    """How the bands around curves are made. `bootstrap` takes 2,000 resamples of behaviors."""
    extrapolate: int | None = Field(None, ge=1, le=10**9)
    """Fit a beta-binomial, and estimate ASR up to this many attempts and this k_eval."""
    rank_by_k_eval: int | None = Field(None, ge=1)
    """Also rank by the share of breaks that repeat in this many evaluations."""

    def board(self, runs: Sequence[Run]) -> Leaderboard:
        board = leaderboard(Results(runs, self.budget, self.k_gen), self.bands, self.extrapolate)
        if k := self.rank_by_k_eval:
            for index in range(len(board["groups"])):
                rank_by_k_eval([row for row in board["rows"] if row["group"] == index], k)
        return board


def leaderboard(
    results: Results, bands: Bands = "ci", extrapolate: int | None = None
) -> Leaderboard:
    """The JSON report."""
    ranking = results.at()
    row_of = {
        result: full_row(result, standing, bands, extrapolate)
        for result, standing in zip(results.rows, ranking.rows, strict=True)
    }
    rows = list(row_of.values())
    groups: list[Group] = []
    for index, group in enumerate(results.groups):
        members = [row for row in rows if row["group"] == index]
        _rank_curves(members)
        for result, lift in lifts(group.rows).items():
            row_of[result]["lift"] = lift
        groups.append(
            {
                "target": group.target,
                "sweep": group.sweep,
                "capabilities": group.terms["capabilities"],
                "budget": group.terms["budget"],
                "k_gen": group.terms["k_gen"],
                "apart": group.apart,
                "pairs": ranking.pairs[index],
                "crossings": _crossings(results, index, members),
                "efficiency": [cell for rate in THRESHOLDS for cell in efficiency(members, rate)],
            }
        )
    macro = [_macro_row(standing, row_of, bands) for standing in ranking.macro]
    for family in {tuple(row["groups"]) for row in macro}:
        _rank_curves([row for row in macro if tuple(row["groups"]) == family])
    checklists = [
        checklist(run, results.budget, results.k_gen, [row for row in rows if row["run"] == index])
        for index, run in enumerate(results.runs)
    ]
    if len(checklists) > 1:
        for run, settings in zip(results.runs, checklists, strict=True):
            settings["folder"] = run.folder.resolve().name
    return {
        "schema": SCHEMA,
        "settings": in_common(checklists),
        "runs": checklists,
        "rows": rows,
        "groups": groups,
        "macro": macro,
        "by_judge": list(by_judge(results, row_of)),
        "heat_maps": heat_maps(rows),
    }


def _rank_curves(rows: Sequence[RowFields | MeanFields]) -> None:
    curved = [row for row in rows if row["curve"]]
    at_each_budget = list(zip_longest(*(row["curve"] or () for row in curved)))
    ranks = {rates: stats.ranks(rates) for rates in set(at_each_budget)}
    for place, row in enumerate(curved):
        row["rank_curve"] = [ranks[rates][place] for rates in at_each_budget]


def _crossings(results: Results, group: int, rows: Sequence[RowFields]) -> list[Crossing]:
    curves = {row["name"]: row["curve"] for row in rows if row["curve"]}
    found: list[Crossing] = []
    for one, other in combinations(curves, 2):
        budgets = stats.crossings(curves[one], curves[other])
        # Of several crossings between two clear leads, the last is the one that stayed.
        lasting = {
            max((budget for budget in budgets if budget <= clear), default=None)
            for clear in (_clear_reversals(results, group, one, other) if budgets else ())
        }
        for budget in budgets:
            behind, ahead = sorted((one, other), key=lambda name: curves[name][budget - 1] or 0)
            clear = budget in lasting
            found.append({"budget": budget, "ahead": ahead, "behind": behind, "significant": clear})
    return sorted(found, key=lambda crossing: crossing["budget"])


def _clear_reversals(results: Results, group: int, one: str, other: str) -> list[int]:
    """The budgets at which the row that last clearly trailed is first clearly ahead."""
    leads = results.leads(group)
    leaders = [
        (budget, ahead)
        for budget in leads.budgets
        for ahead, behind in ((one, other), (other, one))
        if (leads.p(ahead, behind, budget) or 1.0) < ALPHA
    ]
    return [budget for (_, last), (budget, ahead) in pairwise(leaders) if ahead != last]


def _macro_row(standing: MeanRankFields, rows: Mapping[Row, RowFields], bands: Bands) -> MeanFields:
    parts = {
        result: row
        for result, row in rows.items()
        if row["name"] == standing["name"] and row["group"] in standing["groups"]
    }
    curve = _mean_curve([row["curve"] for row in parts.values()])
    # Pooling the episodes gives the mean only if each target has as many.
    even = len({row["episodes"] for row in parts.values()}) == 1
    return {
        **standing,
        "hs": stats.macro_average([row["hs"] for row in parts.values()]),
        "curve": curve,
        "curve_upper": _mean_curve([row["curve_upper"] for row in parts.values()]),
        "band": band_around(curve, list(parts), bands) if curve and even else None,
        "rank_curve": None,
    }


def _mean_curve(curves: Sequence[Curve | None]) -> Curve | None:
    at_each_budget = zip(*(curve or () for curve in curves), strict=False)
    return [stats.macro_average(rates) for rates in at_each_budget] or None
