"""A row's rate at more attempts than were made."""

from evenhand import stats
from evenhand.results import Projection, Row, no_projection, project
from evenhand_plugins.reports.schema import RowFields


def any_of_n(row: Row, fields: RowFields, up_to: int) -> Projection:
    if not row.entry.independent:
        return no_projection("the method does not declare its attempts independent; it may adapt")
    if row.k_gen != 1:
        return no_projection("it needs k_gen 1; pass --k-gen 1")
    if not fields["used_budget"] or row.entry.variants:
        return no_projection("the method has a fixed set of variants")
    if fields["asr"] is None:
        return no_projection("no episode was decided")
    # An episode that another limit ended might have broken by then.
    cut_short = sum(n for why, n in fields["stopped_by"].items() if why != "target_calls")
    measured = [
        (0.0, 1.0)
        if lower is None or upper is None
        else (lower, min(1.0, upper + cut_short / fields["episodes"]))
        for lower, upper in zip(fields["curve"] or (), fields["curve_upper"] or (), strict=True)
    ]
    return project(row.costs.tries.values(), stats.BetaFit.any_of, measured, up_to)
