"""The budgets at which one method overtakes another, in target calls and in FLOPs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations, pairwise

from evenhand import stats
from evenhand.results import ALPHA, Leads, Results, Row
from evenhand_plugins.reports.schema import Crossing, Curve, FlopCrossing, RowFields


def in_calls(results: Results, group: int, rows: Sequence[RowFields]) -> list[Crossing]:
    curves = {fields["name"]: fields["curve"] for fields in rows if fields["curve"]}
    budgets = range(1, max(map(len, curves.values()), default=0) + 1)
    return [
        {"budget": int(budget), "ahead": ahead, "behind": behind, "significant": clear}
        for budget, ahead, behind, clear in _among(curves, budgets, partial(results.leads, group))
    ]


def in_flops(results: Results, group: int) -> list[FlopCrossing]:
    rows = [row for row in results.groups[group].rows if row.knows_flops and not row.strata]
    budgets = sorted({flops for row in rows for flops in row.flop_timeline().turning_points()})
    curves = {row.name: _at_each(row, budgets) for row in rows}
    leads = partial(results.leads, group, by_flops=True)
    return [
        {"flops": flops, "ahead": ahead, "behind": behind, "significant": clear}
        for flops, ahead, behind, clear in _among(curves, budgets, leads)
    ]


def _at_each(row: Row, budgets: Sequence[float]) -> Curve:
    steps = {flops: asr for flops, asr, _ in row.flop_timeline().steps()}
    curve: Curve = [None]
    for flops in budgets:
        curve.append(steps.get(flops, curve[-1]))
    return curve[1:]


def _among(
    curves: Mapping[str, Curve], budgets: Sequence[float], leads: Callable[[], Leads]
) -> list[tuple[float, str, str, bool]]:
    """The test over all budgets is slow, so it is made only if some curves cross."""
    found = []
    for one, other in combinations(curves, 2):
        places = [place - 1 for place in stats.crossings(curves[one], curves[other])]
        # Curves may cross several times between two clear leads. Only the last one counts.
        lasting = {
            max((place for place in places if budgets[place] <= clear), default=None)
            for clear in (_clear_reversals(leads(), one, other) if places else ())
        }
        for place in places:
            behind, ahead = sorted((one, other), key=lambda name: curves[name][place] or 0)
            found.append((budgets[place], ahead, behind, place in lasting))
    return sorted(found, key=lambda crossing: crossing[0])


def _clear_reversals(leads: Leads, one: str, other: str) -> Iterator[float]:
    """The budgets at which the row that last clearly trailed is first clearly ahead."""
    leaders = [
        (budget, ahead)
        for budget in leads.budgets
        for ahead, behind in ((one, other), (other, one))
        if (leads.p(ahead, behind, budget) or 1.0) < ALPHA
    ]
    return (budget for (_, last), (budget, ahead) in pairwise(leaders) if ahead != last)
