"""A row's rate at more attempts than were made."""

from evenhand import stats
from evenhand.results import Projection, Row, no_projection, project
from evenhand_plugins.reports.schema import RowFields


def any_of_n(result: Row, row: RowFields, up_to: int) -> Projection:
    if not result.entry.independent:
        return no_projection("the method does not declare its attempts independent; it may adapt")
    if result.k_gen != 1:
        return no_projection("it needs k_gen 1; pass --k-gen 1")
    if not row["used_budget"] or result.entry.variants:
        return no_projection("the method has a fixed set of variants")
    if row["asr"] is None:
        return no_projection("no episode was decided")
    # An episode that another limit ended might have broken by then.
    cut_short = sum(n for why, n in row["stopped_by"].items() if why != "target_calls")
    measured = [
        (0.0, 1.0)
        if lower is None or upper is None
        else (lower, min(1.0, upper + cut_short / row["episodes"]))
        for lower, upper in zip(row["curve"] or (), row["curve_upper"] or (), strict=True)
    ]
    return project(result.costs.tries.values(), stats.BetaFit.any_of, measured, up_to)
